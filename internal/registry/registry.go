// Package registry reaches container registries safely, over a network that fails now and then.
//
// go-containerregistry speaks the protocol and renews tokens. Above it lies the one loop that tries
// again, since its own cannot be interrupted, ignores Retry-After and cannot resume. Below it lies
// a transport that decides whom to trust, and bounds every wait.
package registry

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"regexp"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// Options say how to reach registries. A host may have a port, and without one it stands for all of its ports.
type Options struct {
	// CAFiles hold certificates to trust, besides the system's and those in certs.d.
	CAFiles []string
	// Insecure lists the hosts that may be reached over plain HTTP, or with any certificate. They are also Allowed.
	Insecure []string
	// Allowed lists the private addresses that a registry may name as its token server, or redirect to.
	Allowed []string
	// Retrying, if set, is told in a sentence of each failure that will be tried again.
	Retrying func(string)
}

// A Client reaches registries with one set of options.
type Client struct {
	Options
	// silence is how long a server may neither send nor take anything.
	silence time.Duration
	sleep   func(context.Context, time.Duration) error
	dial    func(ctx context.Context, network, address string) (net.Conn, error)

	mu      sync.Mutex
	servers map[string]*server
}

// New returns a client. It reads nothing until it is used.
func New(opts Options) *Client {
	dialer := &net.Dialer{Timeout: 30 * time.Second}
	return &Client{Options: opts, silence: time.Minute, sleep: sleep, dial: dialer.DialContext, servers: map[string]*server{}}
}

// reach returns the server of a repository, and the name under which the library tries the right schemes.
func (c *Client) reach(repo name.Repository) (*server, name.Repository, error) {
	host := repo.RegistryStr()
	if c.mayBePlain(host) {
		registry, err := name.NewRegistry(host, name.Insecure)
		if err != nil {
			return nil, repo, err
		}
		repo.Registry = registry
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.servers[host] == nil {
		s := &server{Client: c, host: host, transports: map[string]*http.Transport{}}
		// A bad certificate file should show before any long work.
		if _, err := s.transportTo(host); err != nil {
			return nil, repo, err
		}
		c.servers[host] = s
	}
	return c.servers[host], repo, nil
}

// An advisedError says what to do already.
type advisedError struct{ error }

func (e advisedError) Unwrap() error { return e.error }

func advisef(format string, args ...any) error { return advisedError{fmt.Errorf(format, args...)} }

// An OptionError is a refusal that a field of [Options] would lift. Host is empty if it is not known.
type OptionError struct {
	error
	Option, Host string
}

func (e *OptionError) Unwrap() error { return e.error }

func needs(option, host, format string, args ...any) error {
	return &OptionError{advisef(format, args...), option, host}
}

// An Error is a failure to reach a registry, with its remedy.
// It matches [fs.ErrNotExist] if the registry has no such thing.
type Error struct {
	cause  error
	remedy string
}

// urlQuery matches the part of an address that may hold a signature or a token.
var urlQuery = regexp.MustCompile(`(https?://[^\s"?]*)\?[^\s"]*`)

func (e *Error) Error() string { return urlQuery.ReplaceAllString(e.cause.Error(), "$1") + e.remedy }
func (e *Error) Unwrap() error { return e.cause }

// Is reports whether the registry said that it has no such thing.
func (e *Error) Is(target error) bool {
	return target == fs.ErrNotExist && statusOf(e.cause) == http.StatusNotFound
}

func statusOf(err error) int {
	if e, ok := errors.AsType[*transport.Error](err); ok {
		return e.StatusCode
	}
	return 0
}

// The library refuses these in words alone.
var (
	refusedAddress = regexp.MustCompile(`(?:realm host|private/link-local host) "([^"]+)"`)
	refusedScheme  = regexp.MustCompile(`realm scheme "http" not allowed`)
)

func explain(err error) error {
	remedy := "; check the registry and try again"
	refused := refusedAddress.FindStringSubmatch(err.Error())
	switch status := statusOf(err); {
	case refused != nil:
		err, remedy = refuseAddress(refused[1]), ""
	case refusedScheme.MatchString(err.Error()):
		err = needs("Insecure", "", "the registry's token server is reached over plain HTTP, which would show the password "+
			"to the network; if you trust the network, name that server as insecure")
		remedy = ""
	case errors.As(err, new(advisedError)):
		remedy = ""
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		remedy = "; check the name, and log in with docker login or podman login"
	case status == http.StatusNotFound:
		remedy = "; check the name and the tag"
	}
	return &Error{err, remedy}
}

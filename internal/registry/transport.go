package registry

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// A server is the transport for one registry, and for the hosts that it sends us to.
type server struct {
	*Client
	host     string
	answered atomic.Bool
	aliases  sync.Map // from a host that the library sees to the *url.URL that it stands for

	transportsMu sync.Mutex
	transports   map[string]*http.Transport // by host
}

func (s *server) transportTo(host string) (*http.Transport, error) {
	s.transportsMu.Lock()
	defer s.transportsMu.Unlock()
	if s.transports[host] != nil {
		return s.transports[host], nil
	}
	config, err := tlsConfig(s.CAFiles, slices.Compact([]string{s.host, host}))
	if err != nil {
		return nil, err
	}
	config.InsecureSkipVerify = isListed(s.Insecure, host)
	t := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: s.dial, TLSClientConfig: config, IdleConnTimeout: 90 * time.Second,
		// Giving up a request leaves its HTTP/2 connection in use, unless a ping shows that to be dead.
		ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
	}
	if isLocalName(hostname(host)) {
		// Such a name counts as loopback, so neither a proxy nor a name server may lead it elsewhere.
		t.Proxy = nil
		t.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			_, port, _ := net.SplitHostPort(address) // the transport made it
			return s.dial(ctx, network, net.JoinHostPort("localhost", port))
		}
	}
	s.transports[host] = t
	return t, nil
}

// RoundTrip sends a request if that is safe. Its error says whether another try is worthwhile.
func (s *server) RoundTrip(asked *http.Request) (*http.Response, error) {
	attempt := attemptOf(asked.Context())
	ctx, cancel := context.WithCancelCause(asked.Context())
	request := asked.Clone(ctx)
	s.unalias(request)
	w := &watchdog{ctx: ctx, cancel: cancel, host: request.URL.Host, silence: s.silence, limit: s.silence}
	if request.Method == http.MethodPatch || request.Method == http.MethodPut {
		w.limit += attempt.grace
	}
	response, err := s.send(request, attempt, w)
	if err != nil {
		cancel(nil)
		return nil, err
	}
	s.answered.Store(true)
	response.Body = &watchedAnswer{response.Body, w}
	if slices.Contains(busyStatuses, response.StatusCode) {
		defer response.Body.Close()
		busy := &busyError{transport.CheckError(response), response.StatusCode, retryAfter(response.Header)}
		// Some registries answer 500 to a request to share a blob, and then take an upload.
		if busy.status != http.StatusInternalServerError {
			attempt.turnedAway.Store(busy)
		}
		return nil, busy
	}
	response.Request = asked
	s.alias(response.Header)
	return response, nil
}

func (s *server) send(request *http.Request, attempt *attempt, w *watchdog) (*http.Response, error) {
	if request.Body != nil {
		defer request.Body.Close()
	}
	host := request.URL.Host
	if request.URL.Scheme != "https" && !s.mayBePlain(host) {
		return nil, needs("Insecure", host, "plain HTTP is not used for %s, since anyone on the network could read it; "+
			"if you trust the network, name that host as insecure", host)
	}
	if busy := attempt.turnedAway.Load(); busy != nil && request.Method == http.MethodPost {
		return nil, busy
	}
	t, err := s.transportTo(host)
	if err = cmp.Or(err, limitRedirects(request)); err != nil {
		return nil, err
	}
	// Once it has renewed a token, the library sends a request again with the body that it has used up.
	if request.GetBody != nil && request.Body != http.NoBody {
		body, err := request.GetBody()
		if err != nil {
			return nil, err
		}
		request.Body = &watchedBody{body, w}
	}
	w.start(&w.sending)
	response, err := t.RoundTrip(request)
	w.endSending()
	if err != nil {
		return nil, s.classify(request.URL, w, err)
	}
	return response, nil
}

// classify tells the failures that will not pass by themselves from the others.
func (s *server) classify(to *url.URL, w *watchdog, err error) error {
	lookup, _ := errors.AsType[*net.DNSError](err)
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return needs("CAFiles", to.Host, "%w; name the file of the authority that signed it", err)
	case errors.As(err, new(tls.RecordHeaderError)) && s.mayBePlain(to.Host):
		return err
	case errors.As(err, new(tls.RecordHeaderError)):
		return needs("Insecure", to.Host, "%s does not speak HTTPS; if you trust the network, name that host as insecure", to.Host)
	case strings.Contains(err.Error(), "remote error: tls:") && !s.answered.Load():
		return advisef("%w; if it wants a client certificate, put that in certs.d/%s", err, to.Host)
	case lookup != nil && lookup.IsNotFound && !s.answered.Load():
		return advisef("%w; check the name", err)
	}
	return w.broken(err)
}

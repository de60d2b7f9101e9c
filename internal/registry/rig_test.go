package registry

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	memory "github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// A rig is a client whose every connection leads to a server on loopback, and whose pauses take no time.
type rig struct {
	*testing.T
	dir      string
	opts     Options
	silence  time.Duration
	registry http.Handler
	data     []byte
	blob     v1.Descriptor

	mu      sync.Mutex
	routes  map[string]string // from the address that is asked for to a listener's
	pauses  []time.Duration
	notices []string
}

func newRig(t *testing.T) *rig {
	r := &rig{T: t, dir: t.TempDir(), silence: time.Minute, routes: map[string]string{}, data: make([]byte, 300_000)}
	for _, variable := range []string{"HOME", "USERPROFILE", "DOCKER_CONFIG", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"} {
		t.Setenv(variable, filepath.Join(r.dir, variable))
	}
	for _, variable := range []string{"REGISTRY_AUTH_FILE", "DOCKER_AUTH_CONFIG", "HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
		t.Setenv(variable, "")
	}
	r.registry = emptyRegistry()
	rand.NewChaCha8([32]byte{}).Read(r.data)
	r.blob.MediaType = types.OCILayer
	r.blob.Digest, r.blob.Size, _ = v1.SHA256(bytes.NewReader(r.data))
	return r
}

func emptyRegistry() http.Handler { return memory.New(memory.Logger(log.New(io.Discard, "", 0))) }

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// fails requires an error with some words.
func (r *rig) fails(err error, words ...string) {
	r.Helper()
	if e, ok := errors.AsType[*OptionError](err); ok {
		err = fmt.Errorf("%w: %s %s", err, e.Option, e.Host)
	}
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			r.Fatalf("the error is %v, want one with %q", err, word)
		}
	}
}

func (r *rig) write(name, text string) string {
	path := filepath.Join(r.dir, name)
	r.must(os.MkdirAll(filepath.Dir(path), 0o777))
	r.must(os.WriteFile(path, []byte(text), 0o666))
	return path
}

func (r *rig) logIn(file, key, password string) string {
	return r.write(file, fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, key, base64.StdEncoding.EncodeToString([]byte("me:"+password))))
}

// listen returns a server for an address. The caller starts it.
func (r *rig) listen(address string, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	r.Cleanup(server.Close)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.routes[address] = server.Listener.Addr().String()
	return server
}

// secure is the address of a registry with TLS. The test servers' certificate is for it, and for 127.0.0.1.
const secure = "example.com:443"

// serveTLS starts a server, and returns the certificate that vouches for it.
func (r *rig) serveTLS(address string, handler http.HandlerFunc) string {
	server := r.listen(address, handler)
	server.EnableHTTP2 = true
	server.StartTLS()
	return certificateOf(server)
}

func certificateOf(server *httptest.Server) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

func (r *rig) trust(certificate string) { r.opts.CAFiles = []string{r.write("ca.pem", certificate)} }

func (r *rig) client() *Client {
	c := New(r.opts)
	c.silence = r.silence
	c.Retrying = func(sentence string) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.notices = append(r.notices, sentence)
	}
	c.sleep = func(_ context.Context, d time.Duration) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.pauses = append(r.pauses, d)
		return nil
	}
	c.dial = func(_ context.Context, network, address string) (net.Conn, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.routes[address] == "" {
			return nil, fmt.Errorf("the test has no server at %s", address)
		}
		return net.Dial(network, r.routes[address])
	}
	return c
}

func (r *rig) repo(text string) name.Repository {
	repo, err := name.NewRepository(text)
	r.must(err)
	return repo
}

func (r *rig) open() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(r.data)), nil }

const manifest = `{"schemaVersion":2}`

func (r *rig) push(host string) error {
	pusher, err := r.client().Pusher(r.repo(host + "/team/serve"))
	if err == nil {
		err = pusher.Blob(r.Context(), r.blob, nil, r.open)
	}
	if err != nil {
		return err
	}
	return pusher.Manifest(r.Context(), "v1", types.OCIManifestSchema1, []byte(manifest))
}

func (r *rig) pull(host string) error {
	puller, err := r.client().Puller(r.Context(), r.repo(host+"/team/serve"))
	if err != nil {
		return err
	}
	found, err := puller.Manifest(r.Context(), "v1")
	if err != nil {
		return err
	}
	blob, err := puller.Blob(r.Context(), r.blob)
	if err != nil {
		return err
	}
	defer blob.Close()
	data, err := io.ReadAll(blob)
	if err == nil && (!bytes.Equal(data, r.data) || string(found.Manifest) != manifest) {
		r.Fatalf("other bytes came back, %d of them", len(data))
	}
	return err
}

func (r *rig) roundTrip(host string) error {
	if err := r.push(host); err != nil {
		return err
	}
	return r.pull(host)
}

// withTokens returns the registry, asking for the token that a realm gives.
func (r *rig) withTokens(realm string, token func() string) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		switch {
		case request.URL.Path == "/token":
			fmt.Fprintf(w, `{"token": %q}`, token())
		case request.Header.Get("Authorization") != "Bearer "+token():
			w.Header().Set("WWW-Authenticate", `Bearer realm="`+realm+`/token",service="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		default:
			r.registry.ServeHTTP(w, request)
		}
	}
}

// withPassword returns the registry, asking for a password.
func (r *rig) withPassword(w http.ResponseWriter, request *http.Request) {
	if _, password, _ := request.BasicAuth(); password != "secret" {
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	r.registry.ServeHTTP(w, request)
}

func fixedToken() string { return "t" }

func isRequest(request *http.Request, kind string) bool {
	method, part, _ := strings.Cut(kind, " ")
	return request.Method == method && (request.URL.Path == part || part[0] != '/' && strings.Contains(request.URL.Path, part))
}

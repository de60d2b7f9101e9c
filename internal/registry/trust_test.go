package registry

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
)

func TestPlainHTTPIsForLoopbackAndNamedHosts(t *testing.T) {
	for host, isLoopback := range map[string]bool{
		"127.0.0.1:5000": true, "127.0.0.2:5000": true, "[::1]:5000": true, "localhost:5000": true, "k3d.localhost:5000": true,
		"10.1.2.3:5000": false, "192.168.1.2:5000": false, "registry:5000": false, "localhost.example.com:5000": false,
	} {
		t.Run(host, func(t *testing.T) {
			r := newRig(t)
			r.logIn("DOCKER_CONFIG/config.json", host, "secret")
			var requests atomic.Int64
			r.listen(strings.TrimPrefix(host, "k3d."), func(w http.ResponseWriter, request *http.Request) {
				requests.Add(1)
				r.withPassword(w, request)
			}).Start()
			if isLoopback {
				r.must(r.roundTrip(host))
				return
			}
			r.opts = Options{Insecure: []string{"other:5000", hostname(host) + ":5001"}, Allowed: []string{host}}
			r.fails(r.push(host), "Insecure "+host)
			r.fails(r.pull(host), "Insecure "+host)
			if requests.Load() > 0 {
				t.Error("it spoke plain HTTP")
			}
			for _, spelling := range []string{host, hostname(host), "http://" + strings.ToUpper(host) + "/"} {
				r.opts.Insecure = []string{spelling}
				r.must(r.roundTrip(host))
			}
		})
	}
}

// A registry with TLS may point to another host in these ways.
func (r *rig) pointers(to string) map[string]http.HandlerFunc {
	redirect := func(kind string, otherwise http.HandlerFunc) http.HandlerFunc {
		return func(w http.ResponseWriter, request *http.Request) {
			if isRequest(request, kind) {
				http.Redirect(w, request, to+request.URL.Path+"?signature=hidden", http.StatusTemporaryRedirect)
			} else {
				otherwise(w, request)
			}
		}
	}
	return map[string]http.HandlerFunc{
		"tokens":            r.withTokens(to, fixedToken),
		"redirected tokens": redirect("GET /token", r.withTokens("https://"+secure, fixedToken)),
		"manifests":         redirect("GET manifests", r.withPassword),
		"blobs":             redirect("GET blobs", r.withPassword),
		"uploads": func(w http.ResponseWriter, request *http.Request) {
			if request.Method != http.MethodPost {
				r.withPassword(w, request)
				return
			}
			w.Header().Set("Location", to+"/v2/team/serve/blobs/uploads/1")
			w.WriteHeader(http.StatusAccepted)
		},
	}
}

func TestAnotherHostIsUsedOnlyIfItIsSafeOrNamed(t *testing.T) {
	for _, c := range []struct{ scheme, host, flag string }{
		{"https", "127.0.0.1:8443", "Allowed 127.0.0.1"},
		{"http", "10.1.2.3:9000", "Insecure"},
		{"http", "store.example.com:9000", "Insecure"},
		{"http", "example.com:80", "Insecure"},
	} {
		for way := range new(rig).pointers("") {
			t.Run(c.host+" "+way, func(t *testing.T) {
				r := newRig(t)
				r.logIn("DOCKER_CONFIG/config.json", secure, "secret")
				r.trust(r.serveTLS(secure, r.pointers(c.scheme + "://" + c.host)[way]))
				var requests atomic.Int64
				other := r.listen(c.host, func(w http.ResponseWriter, request *http.Request) {
					requests.Add(1)
					_, password, _ := request.BasicAuth()
					if request.Host != c.host || (password != "") != (way == "tokens") && !strings.HasPrefix(c.host, "example.com") {
						t.Errorf("%s was sent the password %q", request.Host, password)
					}
					if request.URL.Path == "/token" {
						fmt.Fprint(w, `{"token": "t"}`)
					} else {
						r.registry.ServeHTTP(w, request)
					}
				})
				named := &r.opts.Insecure
				if c.scheme == "https" {
					named = &r.opts.Allowed
					other.StartTLS()
				} else {
					r.opts.Allowed = []string{c.host}
					other.Start()
				}

				err := r.roundTrip(secure)
				r.fails(err, c.flag)
				if requests.Load() > 0 || strings.Contains(err.Error(), "hidden") {
					t.Errorf("%d requests were sent, and the error is %v", requests.Load(), err)
				}
				r.registry = emptyRegistry()
				*named = []string{c.host}
				r.must(r.roundTrip(secure))
				if requests.Load() == 0 {
					t.Error("the other host was never asked")
				}
			})
		}
	}
}

func TestCertificates(t *testing.T) {
	r := newRig(t)
	certificate := r.serveTLS(secure, r.registry.ServeHTTP)
	r.fails(r.push(secure), "unknown authority", "CAFiles")

	block, _ := pem.Decode([]byte(certificate))
	for _, saved := range []string{certificate, "\ufeff" + strings.ReplaceAll(certificate, "\n", "\r\n"), string(block.Bytes)} {
		r.trust(saved)
		r.must(r.roundTrip(secure))
	}
	r.trust("not one")
	r.fails(r.pull(secure), "ca.pem holds no certificate")
	r.opts.CAFiles = []string{"missing.pem"}
	r.fails(r.pull(secure), "no certificate file missing.pem")

	r.opts = Options{Insecure: []string{secure}}
	r.must(r.pull(secure))
}

func TestCertsFolders(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a folder's name cannot hold a port")
	}
	for _, folder := range []string{"DOCKER_CONFIG", "XDG_CONFIG_HOME/docker", "XDG_CONFIG_HOME/containers"} {
		r := newRig(t)
		server := r.listen(secure, r.registry.ServeHTTP)
		server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
		server.StartTLS()
		r.write(folder+"/certs.d/other:443/ca.crt", certificateOf(server))
		r.fails(r.push(secure), "unknown authority")

		own := folder + "/certs.d/" + secure
		r.write(own+"/ca.crt", certificateOf(server))
		r.fails(r.push(secure), "")
		r.write(own+"/client.cert", certificateOf(server))
		r.fails(r.push(secure), "needs its key in", "client.key")
		key, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
		r.must(err)
		r.write(own+"/client.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
		r.must(r.roundTrip(secure))
	}
}

func TestPodmansCredentialsCountBesideDockers(t *testing.T) {
	for _, file := range []string{"named.json", "XDG_RUNTIME_DIR/containers/auth.json", "XDG_CONFIG_HOME/containers/auth.json"} {
		r := newRig(t)
		r.trust(r.serveTLS(secure, r.withPassword))
		r.logIn("DOCKER_CONFIG/config.json", "other.example.com", "other")
		t.Setenv("REGISTRY_AUTH_FILE", r.dir+"/named.json")
		r.logIn(file, secure+"/others", "secret")
		r.fails(r.push(secure), "podman login")
		for _, key := range []string{secure, secure + "/team", secure + "/team/serve"} {
			r.logIn(file, key, "secret")
			r.must(r.roundTrip(secure))
		}
		r.write(file, "{")
		r.fails(r.pull(secure), "cannot read the credentials in")
	}
}

func TestPodmanSpellsDockerHubWithoutItsIndex(t *testing.T) {
	keys := authKeys(newRig(t).repo("team/serve"))
	if len(keys) < 3 || !slices.Equal(keys[:3], []string{keys[2] + "/team/serve", keys[2] + "/team", keys[2]}) || strings.HasPrefix(keys[2], "index.") {
		t.Errorf("the keys are %q", keys)
	}
}

type helperFunc func() (authn.Authenticator, error)

func (f helperFunc) Resolve(authn.Resource) (authn.Authenticator, error) { return f() }

func TestAHelperMayHangOrFail(t *testing.T) {
	r := newRig(t)
	repo := r.repo(secure + "/serve")
	hung := &boundedKeychain{limit: time.Millisecond, inner: helperFunc(func() (authn.Authenticator, error) {
		<-t.Context().Done()
		return nil, nil
	})}
	_, err := hung.Resolve(repo)
	r.fails(err, "gave no answer")

	password, calls := &authn.Basic{Username: "me", Password: "secret"}, 0
	fitful := &boundedKeychain{limit: time.Minute, inner: helperFunc(func() (authn.Authenticator, error) {
		calls++
		if calls == 2 {
			return password, nil
		}
		return nil, errors.New("locked")
	})}
	_, err = fitful.Resolve(repo)
	r.fails(err, "locked")
	for range 2 {
		if auth, err := fitful.Resolve(repo); auth != password {
			t.Errorf("the credentials are %v, and the error is %v", auth, err)
		}
	}
}

//go:build unix

package e2e

import (
	"bufio"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// A testRegistry is Debian's docker-registry, behind a proxy on loopback that asks for a password.
type testRegistry struct {
	host string
	// sent counts the bytes that clients have asked for.
	sent atomic.Int64

	mu       sync.Mutex
	requests []string
	// intercept, if set, may answer a request itself.
	intercept func(http.ResponseWriter, *http.Request) bool
}

func (r imageRig) startRegistry() *testRegistry { return startRegistryIn(r, r.dir) }

func startRegistryIn(t testing.TB, dir string) *testRegistry {
	// A socket in the test's own folder needs no free port. Its path must be short, so it is relative.
	testkit.WriteFile(t, filepath.Join(dir, "registry.yml"),
		"version: 0.1\nstorage: {filesystem: {rootdirectory: "+filepath.Join(dir, "storage")+"}}\nhttp: {net: unix, addr: r.sock, relativeurls: true}\n")
	server := exec.Command(testkit.Tool(t, "docker-registry"), "serve", "registry.yml")
	server.Dir = dir
	server.Env = []string{} // it would take podman's REGISTRY_AUTH_FILE for a setting of its own
	log, err := server.StderrPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		server.Process.Kill()
		server.Wait()
	})
	for lines := bufio.NewScanner(log); !strings.Contains(lines.Text(), "listening on"); {
		if !lines.Scan() {
			t.Fatal("the registry did not start")
		}
	}
	go io.Copy(io.Discard, log)

	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "registry"})
	proxy.Transport = &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", filepath.Join(dir, "r.sock"))
	}}
	registry := &testRegistry{}
	proxy.ModifyResponse = func(response *http.Response) error {
		if response.Request.Method == http.MethodGet {
			registry.sent.Add(max(response.ContentLength, 0))
		}
		return nil
	}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if user, password, _ := request.BasicAuth(); user != "me" || password != "secret" {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		registry.mu.Lock()
		registry.requests = append(registry.requests, request.Method+" "+request.URL.Path+"?"+request.URL.Query().Get("digest"))
		intercept := registry.intercept
		registry.mu.Unlock()
		if intercept == nil || !intercept(w, request) {
			proxy.ServeHTTP(w, request)
		}
	}))
	t.Cleanup(front.Close)
	registry.host = front.Listener.Addr().String()
	return registry
}

// watch forgets the requests so far, and sets the function that may answer the next.
func (s *testRegistry) watch(intercept func(http.ResponseWriter, *http.Request) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests, s.intercept = nil, intercept
}

// count returns how many requests had a method and named a digest or a tag.
func (s *testRegistry) count(method, name string) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, request := range s.requests {
		if strings.HasPrefix(request, method) && strings.Contains(request, name) {
			n++
		}
	}
	return n
}

func TestImageInRegistry(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	registry := r.startRegistry()
	at := "docker://" + registry.host
	in, layers := r.layout("in"), r.sampleLayers()
	in.tag(in.image("amd64", "gzip", layers[0], r.run("tar", "--sort=name --exclude=etc -C env -cf - .")))
	base, top := in.root().Layers[0].Digest, in.root().Layers[1].Digest
	r.cuthin(0, "thin env --arch 80 -o want")

	r.says(r.cuthin(1, "thin in --arch 80 -o "+at+"/serve:direct").Stderr, "docker login")
	r.write("docker/config.json", fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, registry.host, base64.StdEncoding.EncodeToString([]byte("me:secret"))))
	r.run("skopeo", "--insecure-policy copy --dest-tls-verify=false --format v2s2 oci:in:v1 "+at+"/serve:1.0")
	r.says(r.cuthin(0, "inspect "+at+"/serve:1.0").Stdout, at+"/serve:1.0/pkg/libsample.so")
	r.says(r.cuthin(1, "inspect "+at+"/serve:2.0").Stderr, "check the name and the tag")

	registry.watch(nil)
	total := r.thin(at + "/serve:1.0 --arch 80 --layer-compression zstd -o " + at + "/other:small")
	r.equal("downloads of each layer, and uploads of the base", []int{registry.count("GET", base), registry.count("GET", top), registry.count("PUT", base)}, []int{1, 1, 0})
	r.equal("the round trip", r.unpack(at+"/other@"+total.Digest), r.snapshot("want"))

	registry.watch(nil)
	r.equal("the digest in a folder", r.thin(at+"/serve:1.0 --arch 80 --layer-compression zstd -o oci:pulled").Digest, total.Digest)
	r.equal("downloads of the base", registry.count("GET", base), 1)
	r.equal("the folder", r.unpack("oci:pulled:1.0"), r.snapshot("want"))

	r.write("old.tar", oldSave(t, layers))
	r.thin("old.tar --arch 80,90 --each -o " + at + "/saved:v1")
	r.equal("a saved image, pushed", r.unpack(at+"/saved:v1-sm_80"), r.snapshot("want"))

	r.run("skopeo", "--insecure-policy copy --dest-tls-verify=false oci:in:v1 "+at+"/serve:"+strings.Replace(total.InputDigest, ":", "-", 1)+".sig")
	r.says(r.cuthin(0, "thin "+at+"/serve:1.0 --arch 80 --dry-run").Stderr, "dropped the signatures")

	stored := testkit.ReadFile(t, in.blobPath(top))
	for says, intercept := range map[string]func(http.ResponseWriter, *http.Request) bool{
		"the download of": func(w http.ResponseWriter, request *http.Request) bool {
			switch {
			case !strings.HasSuffix(request.URL.Path, top):
				return false
			case request.Header.Get("Range") != "":
				http.Error(w, "gone", http.StatusGone)
			default:
				w.Header().Set("Content-Length", fmt.Sprint(len(stored)))
				w.Write(stored[:len(stored)/2])
			}
			return true
		},
		"cannot write " + at + "/failed": func(w http.ResponseWriter, request *http.Request) bool {
			if request.Method != http.MethodPatch {
				return false
			}
			http.Error(w, "full", http.StatusInsufficientStorage)
			return true
		},
	} {
		registry.watch(intercept)
		r.says(r.cuthin(1, "thin "+at+"/serve:1.0 --arch 80 -o "+at+"/failed:v1").Stderr, says)
		r.equal("manifests put by a failed run", registry.count("PUT", "/manifests/"), 0)
	}
}

//go:build unix

package e2e

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/cuthin/cuthin/internal/testkit"
)

// The rules are tested in internal/registry. These tests show that the commands follow them.

func memoryRegistry() http.Handler { return registry.New(registry.Logger(log.New(io.Discard, "", 0))) }

// imageCommands returns a line for each command that takes an image. The first puts it there.
func imageCommands(image string) []string {
	return []string{
		"thin in --arch 80,90 -o " + image, "thin " + image + " --arch 80 --dry-run", "inspect " + image, "check --arch 80 " + image,
		"blame " + image, "diff " + image + " " + image, "verify --arch 80 " + image + " " + image,
	}
}

func TestEveryCommandTakesACertificate(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	r.layout("in").tag(r.layout("in").image("amd64", "gzip", r.twoLayers()...))
	server := httptest.NewUnstartedServer(memoryRegistry())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	r.write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	for _, line := range imageCommands("docker://" + server.Listener.Addr().String() + "/serve:1") {
		r.says(r.cuthin(1, line).Stderr, "--ca-file")
		r.cuthin(0, line+" --ca-file ca.pem")
	}
	r.says(r.cuthin(2, "inspect in --insecure-registry registry:5000/serve").Stderr, "is not a host")
}

// The registry poses as a proxy, so that its name is never looked up.
func TestEveryCommandTakesAnInsecureRegistry(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	r.layout("in").tag(r.layout("in").image("amd64", "gzip", r.twoLayers()...))
	sound := memoryRegistry()
	var plain, uploads atomic.Int64
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodConnect {
			// The tunnel leads to a server without TLS.
			connection, _, _ := http.NewResponseController(w).Hijack()
			defer connection.Close()
			io.WriteString(connection, "HTTP/1.1 200 OK\r\n\r\n")
			connection.Read(make([]byte, 1<<16))
			io.WriteString(connection, "HTTP/1.1 400 Bad Request\r\n\r\n")
			return
		}
		plain.Add(1)
		if request.Method == http.MethodPatch && uploads.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		sound.ServeHTTP(w, request)
	}))
	defer proxy.Close()
	run := func(line string) testkit.Result {
		return r.try(testkit.Cuthin(t), line, "HTTP_PROXY="+proxy.URL, "HTTPS_PROXY="+proxy.URL, "NO_PROXY=", "no_proxy=")
	}

	for _, host := range []string{"registry:5000", "10.1.2.3:5000"} {
		r.says(run("thin in --arch 80 -o docker://"+host+"/serve:1").Stderr, "--insecure-registry "+host)
	}
	r.equal("requests over plain HTTP", plain.Load(), int64(0))
	var said strings.Builder
	for _, line := range imageCommands("docker://registry:5000/serve:1") {
		result := run(line + " --insecure-registry registry:5000")
		r.equal(line+": "+result.Stderr, result.Code, 0)
		said.WriteString(result.Stderr)
	}
	r.says(said.String(), "retrying the upload of registry:5000/serve@sha256:", "503")
}

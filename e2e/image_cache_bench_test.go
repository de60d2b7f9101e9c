//go:build corpus && unix

package e2e

import (
	"encoding/base64"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// BenchmarkImageFromCache thins an image of real packages from a registry into it, and then again after a
// change to its top layer. It reports the second run's downloads and time as shares of the first's.
func BenchmarkImageFromCache(b *testing.B) {
	corpus, _, _ := strings.Cut(testkit.Corpus(b, "libxgboost.so"), "/libxgboost/")
	image := ociLayout{b, filepath.Join(b.TempDir(), "image")}
	libraries, librariesID := image.folderLayer(corpus, "libcublas", "libcurand")
	packages, packagesID := image.folderLayer(corpus, "cupy", "libxgboost")

	var times, sizes [2]float64
	for b.Loop() {
		dir := b.TempDir()
		registry := startRegistryIn(b, dir)
		login := fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, registry.host, base64.StdEncoding.EncodeToString([]byte("me:secret")))
		b.Setenv("DOCKER_CONFIG", dir)
		b.Setenv("REGISTRY_AUTH_FILE", testkit.WriteFile(b, filepath.Join(dir, "config.json"), login))
		at := "docker://" + registry.host + "/serve:"
		for run, tag := range []string{"1", "2"} {
			app := tarOf(b, tarFile("app.py", "print("+tag+")"))
			layers := []descriptor{libraries, packages, image.put(ociLayer+"+gzip", compressedWith("gzip", app))}
			image.tag(image.manifest("amd64", layers, []string{librariesID, packagesID, "sha256:" + treeHash(app)}))
			testkit.Run(b, dir, testkit.Tool(b, "skopeo"), "--insecure-policy", "copy", "--dest-tls-verify=false", "oci:"+image.dir+":v1", at+tag)

			registry.watch(nil)
			registry.sent.Store(0)
			elapsed, _ := contender{{
				testkit.Cuthin(b), "thin", at + tag, "-o", at + tag, "--each", "--cache-from", at + "1",
				"--arch", "90", "--deep", "--strip", "--layer-compression", "zstd",
			}}.run(b)
			times[run] += elapsed
			sizes[run] += float64(registry.sent.Load())
		}
		if uploads := registry.count("PUT", "/blobs/"); uploads != 1 {
			b.Errorf("the second run uploaded %d blobs, and only its config is new", uploads)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[0]/float64(b.N), "first-s")
	b.ReportMetric(times[1]/float64(b.N), "second-s")
	b.ReportMetric(sizes[0]/float64(b.N)/(1<<20), "first-MiB")
	b.ReportMetric(sizes[1]/float64(b.N)/(1<<20), "second-MiB")
	b.ReportMetric(100*sizes[1]/sizes[0], "%read")
	b.ReportMetric(100*times[1]/times[0], "%time")
	if sizes[1] > 0.05*sizes[0] || times[1] > 0.1*times[0] {
		b.Error("the second run may read 5% of what the first does, and take 10% of its time")
	}
}

//go:build unix

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// commit stores, as the layout fat, the sample layers under one that differs each time.
func (r imageRig) commit(layers []string, message string) {
	fat := r.layout("fat")
	fat.tag(fat.image("amd64", "gzip", append(layers[:len(layers):len(layers)], tarOf(r, tarFile("app.py", message)))...))
}

// editConfig gives the layout's only image another config.
func (l ociLayout) editConfig(edit func(string) string) {
	manifest := l.root()
	config := l.put(ociConfig, edit(string(testkit.ReadFile(l, l.blobPath(manifest.Config.Digest)))))
	manifest.Config = &config
	l.tag(l.put(ociManifest, jsonOf(manifest)))
}

func TestCacheSparesARegistry(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	registry := r.startRegistry()
	r.write("docker/config.json", fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, registry.host, base64.StdEncoding.EncodeToString([]byte("me:secret"))))
	at, layers := "docker://"+registry.host, r.sampleLayers()
	thin := func(tag string) testkit.Result {
		r.commit(layers, tag)
		r.run("skopeo", "--insecure-policy copy --dest-tls-verify=false --format v2s2 oci:fat:v1 "+at+"/fat:"+tag)
		registry.watch(nil)
		return r.cuthin(0, "thin --json "+at+"/fat:"+tag+" --arch 80,90 --each -o "+at+"/thin:"+tag+" --cache-from "+at+"/thin:1")
	}
	r.says(thin("1").Stderr, "the cache was not used: there is no image at "+at+"/thin:1-sm_80")
	second := thin("2")
	r.says(second.Stderr, "took 4 of 5 layers")
	r.equal("downloads of two earlier configs, the new config and the new layer", registry.count("GET", "/blobs/"), 4)
	r.equal("uploads of two configs", registry.count("PUT", "/blobs/"), 2)
	r.equal("the result", second.Stdout, r.cuthin(0, "thin --json "+at+"/fat:2 --arch 80,90 --each -o "+at+"/thin:2").Stdout)
	r.says(second.Stdout, `"2-sm_90"`)
	r.cuthin(0, "verify "+at+"/fat:2 "+at+"/thin:2-sm_90 --arch 90")
}

func TestCacheWorksInFilesAndOverANewBase(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	layers := r.sampleLayers()
	for _, place := range []string{"docker-archive:a.tar:serve:v1", "oci-archive:b.tar", "c", "oci:d:v1 --each"} {
		r.commit(layers, "first")
		r.thin("fat --arch 80,90 -o " + place)
		r.commit(append([]string{tarOf(t, tarFile("etc/motd", "new"))}, layers[1:]...), "first")
		want := r.thin("fat --arch 80,90 --dry-run -o " + place).Digest
		got := r.cuthin(0, "thin fat --arch 80,90 -o "+place+" --cache-from "+strings.Fields(place)[0])
		r.says(got.Stderr, "took 4 of 5 layers")
		r.says(got.Stdout, want)
	}
	r.cuthin(0, "verify fat a.tar --arch 80,90")
	r.says(r.cuthin(2, "thin env --arch 80 -o out --cache-from c").Stderr, "no container image")
}

func TestUnfitCacheOnlyCostsTime(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	r.commit(r.sampleLayers(), "first")
	want := r.thin("fat --arch 80 -o want").Digest
	memos := func(change func(memos []struct{ Key, Data string })) func(ociLayout) {
		return func(l ociLayout) {
			l.editConfig(func(text string) string {
				var config map[string]json.RawMessage
				var memos []struct{ Key, Data string }
				l.must(json.Unmarshal([]byte(text), &config))
				l.must(json.Unmarshal(config["io.github.cuthin.cache"], &memos))
				change(memos)
				config["io.github.cuthin.cache"] = []byte(jsonOf(memos))
				return jsonOf(config)
			})
		}
	}
	r.must(os.WriteFile(r.path("rebuilt"), append(testkit.ReadFile(t, testkit.Cuthin(t)), 0), 0o755))
	for name, c := range map[string]struct {
		options string
		spoil   func(ociLayout)
		says    string
	}{
		"gpus":    {options: "--arch 90", says: "no layer in the cache fits"},
		"options": {options: "--arch 80 --strip", says: "no layer in the cache fits"},
		"foreign": {"--arch 80", func(l ociLayout) { l.tag(l.image("amd64", "", tarOf(t))) }, "no layer in the cache fits"},
		"missing": {"--arch 80", func(l ociLayout) { os.Remove(l.blobPath(l.root().Layers[2].Digest)) }, "the cache was not used"},
		"damaged": {"--arch 80", func(l ociLayout) {
			blob := l.root().Layers[2]
			testkit.WriteFile(t, l.blobPath(blob.Digest), strings.Repeat("x", int(blob.Size)))
		}, "took 4 of 5"},
		"swapped": {"--arch 80", memos(func(m []struct{ Key, Data string }) { m[0].Data, m[1].Data = m[1].Data, m[0].Data }), "took 3 of 5"},
		"garbled": {"--arch 80", memos(func(m []struct{ Key, Data string }) { m[0].Data = m[0].Data[:100] + "AAAA" + m[0].Data[104:] }), "took 4 of 5"},
	} {
		r.thin("fat " + c.options + " -o " + name)
		if c.spoil != nil {
			c.spoil(r.layout(name))
		}
		got := r.cuthin(0, "thin fat --arch 80 -o after-"+name+" --cache-from "+name)
		r.says(got.Stdout, want)
		r.says(got.Stderr, c.says)
		r.equal(name, r.snapshot("after-"+name), r.snapshot("want"))
	}
	// A build with a version is known by that, and any other by its file.
	if version := r.cuthin(0, "--version").Stdout; strings.Contains(version, "(devel)") || strings.Contains(version, "+dirty") {
		r.says(r.expect(0, r.path("rebuilt"), "thin fat --arch 80 --dry-run --cache-from want").Stderr, "no layer in the cache fits")
	}
}

//go:build unix

package e2e

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// An imageSettings is a config, as skopeo reads it.
type imageSettings struct {
	Config struct {
		Env    []string
		Labels map[string]string
	}
	History []struct {
		EmptyLayer bool `json:"empty_layer"`
	}
}

func (r imageRig) settings(layout string) (s imageSettings) {
	r.must(json.Unmarshal([]byte(r.run("skopeo", "inspect --config oci:"+layout+":v1")), &s))
	return s
}

func TestImageAdmitsTheGPUsThatItServes(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	fat := r.layout("fat")
	fat.tag(fat.image("amd64", "gzip", tarOf(t, tarFile("a.so", r.fixture("libsample.so")))))
	plain := r.layout("plain")
	plain.tag(plain.image("amd64", "gzip", tarOf(t, tarFile("notes", "text"))))
	for _, c := range []struct{ line, output, want string }{
		{"fat --arch 90", "hopper", "arch>=9.0,arch<10.0"},
		{"fat --arch 90 --keep-ptx", "later", "arch>=9.0,arch<10.0 arch>=12.0"},
		{"later --arch 90", "again", "arch>=9.0,arch<10.0"},
		{"hopper --arch all", "kept", "arch>=9.0,arch<10.0"},
		{"hopper --arch 90 --exclude a.so", "unread", "arch>=9.0,arch<10.0"},
		{"fat --arch 80", "ampere", "arch>=8.0,arch<8.7 arch=8.9"},
		{"plain --arch 90", "none", ""},
	} {
		r.thin(c.line + " -o " + c.output)
		want := []string{"A=b"}
		if c.want != "" {
			want = append(want, "NVIDIA_REQUIRE_CUTHIN="+c.want)
		}
		r.equal(c.line, r.settings(c.output).Config.Env, want)
	}
	r.cuthin(0, "verify fat again --arch 90")
	r.cuthin(0, "verify later again --arch 90")
	r.cuthin(0, "verify plain none --arch 90")
	labels := r.settings("later").Config.Labels
	r.equal("the options", labels["io.github.cuthin.options"], `{"keep_ptx":true}`)
	r.equal("the original", labels["io.github.cuthin.original.digest"], fat.listed()[0].Digest)
	r.says(labels["io.github.cuthin.serves"], "sm_90,sm_120,")
	r.says(r.cuthin(0, "--version").Stdout, "cuthin "+labels["io.github.cuthin.version"]+" ")
}

func TestHistoryStaysPairedWithTheLayers(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	fat := r.layout("fat")
	fat.tag(fat.image("amd64", "gzip", tarOf(t, tarFile("a.so", r.fixture("libsample.so"))), tarOf(t)))
	fat.editConfig(func(text string) string {
		return regexp.MustCompile(`"config": .*"empty_layer": true}\], `).ReplaceAllString(text, `"config": null, `)
	})
	r.thin("fat --arch 90 -o out")
	r.equal("the history", jsonOf(r.settings("out").History), `[{"empty_layer":false},{"empty_layer":false},{"empty_layer":true}]`)
	r.cuthin(0, "verify fat out --arch 90")
}

func TestVerifyHoldsAnImageToItsClaims(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	fat := r.layout("fat")
	fat.tag(fat.image("amd64", "gzip", tarOf(t, tarFile("a.so", r.fixture("libsample.so")))))
	const required = `"NVIDIA_REQUIRE_CUTHIN=arch\u003e=9.0,arch\u003c10.0"`
	requiring := func(text string) string { return `"NVIDIA_REQUIRE_CUTHIN=` + text + `"` }
	for says, edits := range map[string][]string{
		"sm_80, which lost kernels":    {required, requiring("arch=8.0 arch>=9.0,arch<10.0"), `"sm_90"`, `"sm_80,sm_90"`, "serves sm_90", "serves sm_80,sm_90"},
		"which lost kernels":           {"," + required, ""},
		"none of its device code runs": {required, requiring("arch=2.0 arch>=9.0,arch<10.0")},
		"may not start on sm_91":       {required, requiring("arch=9.0")},
		"does not list the GPUs":       {`"sm_90"`, `"sm_75"`},
		"last line of history":         {`.options":"{}"`, `.options":"{\"deep\":true}"`},
		"the configuration":            {`"A=b"`, `"A=b","NVIDIA_DISABLE_REQUIRE=1"`},
	} {
		r.must(os.RemoveAll(r.path("out")))
		r.thin("fat --arch 90 -o out")
		r.layout("out").editConfig(strings.NewReplacer(edits...).Replace)
		r.says(r.cuthin(1, "verify fat out --arch 90").Stdout, says)
	}

	// Earlier releases changed only the digests of the layers.
	out := r.layout("out")
	layer := out.root().Layers[0]
	out.editConfig(func(string) string { return imageConfig("amd64", []string{"sha256:" + treeHash(out.text(layer))}) })
	r.cuthin(0, "verify fat out --arch 90")
}

func TestImageReportListsWhatChanged(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	fat := r.layout("fat")
	fat.tag(fat.image("amd64", "gzip", r.sampleLayers()...))
	var report struct {
		Images []struct {
			Tag     string
			Served  []string `json:"served_gpus"`
			Changes []struct {
				Path, SHA256 string
				Before       string `json:"input_sha256"`
			}
		}
	}
	r.must(json.Unmarshal([]byte(r.cuthin(0, "thin fat --arch 90 --loose --json -o oci:out:h100").Stdout), &report))
	image := report.Images[0]
	r.equal("the tag and the GPUs", []any{image.Tag, image.Served}, []any{"h100", []string{"sm_90"}})

	want, got := map[string][2]string{}, map[string][2]string{}
	after := r.unpack("oci:out:h100")
	for name, before := range r.unpack("oci:fat:v1") {
		if before.Contents != after[name].Contents && before.SameAs == "" {
			want["/"+name] = [2]string{before.Contents, after[name].Contents}
		}
	}
	for _, change := range image.Changes {
		got[change.Path] = [2]string{change.Before, change.SHA256}
	}
	r.equal("the changes", got, want)
}

func TestNVIDIAsLibrariesAreSparedInAnyLayout(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	spared := []string{"opt/conda/lib/libcublas.so.12.9", "site/nvidia/cudnn/lib/libcudnn_ops.so.9", "usr/lib/libnvinfer.so.10"}
	for _, name := range append(spared, "site/cudnn/libmine.so") {
		r.write("env/"+name, r.fixture("libsample.so"))
	}
	fat := r.layout("fat")
	fat.tag(fat.image("amd64", "gzip", r.run("tar", "-C env -cf - .")))
	for _, input := range []string{"env", "fat"} {
		result := r.cuthin(0, "thin "+input+" --arch 90 --exclude @nvidia -o thin-"+input)
		r.equal("the notices", strings.Contains(result.Stderr, "licence"), false)
	}
	for _, files := range []map[string]treeEntry{r.snapshot("thin-env"), r.unpack("oci:thin-fat:v1")} {
		for _, name := range spared {
			r.equal(name, files[name].Contents, treeHash(string(testkit.ReadFile(t, r.path("env/"+name)))))
		}
		r.equal("another library", files["site/cudnn/libmine.so"].Contents, treeHash(r.thinAlone("libsample.so", "90")))
	}
}

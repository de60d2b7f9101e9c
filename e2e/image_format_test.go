//go:build unix

package e2e

import (
	"encoding/json"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/cuthin/cuthin/internal/testkit"
)

const (
	dockerManifest = "application/vnd.docker.distribution.manifest.v2+json"
	dockerList     = "application/vnd.docker.distribution.manifest.list.v2+json"
	dockerConfig   = "application/vnd.docker.container.image.v1+json"
	dockerLayer    = "application/vnd.docker.image.rootfs.diff.tar.gzip"
)

// withConfig stores an image whose config has one text in place of another.
func (l ociLayout) withConfig(d descriptor, old, text string) descriptor {
	l.Helper()
	manifest := l.document(l.blobPath(d.Digest))
	config := string(testkit.ReadFile(l, l.blobPath(manifest.Config.Digest)))
	if !strings.Contains(config, old) {
		l.Fatalf("%s lacks %s", config, old)
	}
	*manifest.Config = l.put(manifest.Config.MediaType, strings.Replace(config, old, text, 1))
	changed := l.put(d.MediaType, jsonOf(manifest))
	changed.Platform = d.Platform
	return changed
}

// dockerImage stores an image in Docker's format, with a health check.
func (l ociLayout) dockerImage(arch string, layers ...string) descriptor {
	d := l.withConfig(l.image(arch, "gzip", layers...), `"Env"`, `"Healthcheck": {"Test": ["CMD", "/healthy"]}, "Env"`)
	manifest := l.document(l.blobPath(d.Digest))
	manifest.MediaType = dockerManifest
	manifest.Config.MediaType = dockerConfig
	for i := range manifest.Layers {
		manifest.Layers[i].MediaType = dockerLayer
	}
	converted := l.put(dockerManifest, jsonOf(manifest))
	converted.Platform = d.Platform
	return converted
}

func (r imageRig) twoLayers() []string {
	return []string{tarOf(r, tarFile("motd", "hello")), tarOf(r, tarFile("a.so", r.fixture("libsample.so")))}
}

// savedNames returns the names in a saved file's old list of images.
func (r imageRig) savedNames(file string) (names []string) {
	var list []struct{ RepoTags []string }
	r.must(json.Unmarshal([]byte(r.run("tar", "-xOf "+file+" manifest.json")), &list))
	for _, image := range list {
		for _, name := range image.RepoTags {
			names = append(names, filepath.Base(name))
		}
	}
	return names
}

func TestImageInDockersFormatStaysSo(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	in, out := r.layout("in"), r.layout("out")
	list := imageDocument{SchemaVersion: 2, MediaType: dockerList, Manifests: []descriptor{in.dockerImage("amd64", r.twoLayers()...)}}
	in.tag(in.put(dockerList, jsonOf(list)))

	first := r.thin("in --arch 80,90 -o out")
	manifest := out.document(out.blobPath(out.root().Manifests[0].Digest))
	r.equal("the types", []string{out.root().MediaType, manifest.MediaType, manifest.Config.MediaType, manifest.Layers[1].MediaType},
		[]string{dockerList, dockerManifest, dockerConfig, dockerLayer})
	r.equal("annotations, which the format lacks", len(manifest.Annotations)+len(out.root().Annotations), 0)
	r.cuthin(0, "verify in out --arch 80,90")
	r.equal("the digest after thinning again", r.thin("out --arch 80,90 -o again").Digest, first.Digest)

	r.says(r.cuthin(0, "thin in --arch 90 --layer-compression zstd -o zstd").Stderr, "zstd", "HEALTHCHECK")
	r.equal("the type with zstd", r.layout("zstd").root().MediaType, ociIndex)
	r.cuthin(0, "verify in zstd --arch 90")

	r.write("old.tar", oldSave(t, r.twoLayers()))
	r.thin("old.tar --arch 90 -o small.tar")
	r.says(r.run("tar", "-xOf small.tar index.json"), dockerManifest)
	r.says(r.cuthin(0, "thin old.tar --arch 90 -o oci:layout").Stderr, "layout", "HEALTHCHECK")
	r.equal("the layout", r.unpack("oci:layout:v1"), r.unpack("docker-archive:small.tar"))
}

// A bare fatbin gets no stamp, so only the image can tell.
func TestImageInDockersFormatKnowsItWasThinned(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	in, out := r.layout("in"), r.layout("out")
	in.tag(in.dockerImage("amd64", tarOf(t, tarFile("k.fatbin", r.fixture("family.fatbin")), tarFile("a.o", r.fixture("scale-arm64.o")))))
	r.thin("in --arch 80 -o out")
	r.says(r.cuthin(1, "check out --arch 90").Stdout, "thinned for sm_80")
	r.says(r.cuthin(1, "thin out --arch 90 -o wrong").Stderr, "thinned for sm_80")

	out.tag(out.withConfig(out.listed()[0], `"Labels":{`, `"Labels":{"other":"1",`))
	r.says(r.cuthin(1, "verify in out --arch 80").Stdout, "the configuration")
}

func TestImageLosesItsInlineCache(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	withCache := func(name, cache string) {
		l := r.layout(name)
		l.tag(l.withConfig(l.image("amd64", "gzip", r.twoLayers()...), `"unknown"`, cache+`"unknown"`))
	}
	withCache("in", `"moby.buildkit.cache.v0": "W10=", `)
	withCache("other", `"moby.buildkit.cache.v0": "e30=", `)
	withCache("none", "")
	r.thin("in --arch 80 -o out")
	if config := r.run("skopeo", "inspect --config --raw oci:out:v1"); strings.Contains(config, "buildkit") {
		t.Errorf("the config is %s", config)
	}
	r.cuthin(0, "verify in out --arch 80")
	r.cuthin(0, "verify in in --arch 80")
	r.cuthin(1, "verify in other --arch 80")
	r.cuthin(1, "verify none in --arch 80")
}

func TestSavedImageHasFoldersAndEvenLayers(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	layers := r.twoLayers()
	r.write("old.tar", oldSave(t, layers))
	mixed := r.layout("mixed")
	stored := []descriptor{mixed.put(ociLayer, layers[0]), mixed.put(ociLayer+"+gzip", compressedWith("gzip", layers[1]))}
	mixed.tag(mixed.manifest("amd64", stored, []string{"sha256:" + treeHash(layers[0]), "sha256:" + treeHash(layers[1])}))

	for _, input := range []string{"old.tar", "old.tar --layer-compression gzip", "old.tar --layer-compression zstd", "mixed"} {
		r.thin(input + " --arch 90 -o docker-archive:small.tar")
		r.says(r.run("tar", "-tf small.tar"), "\nblobs/\nblobs/sha256/\nblobs/sha256/")
		image, err := tarball.ImageFromPath(r.path("small.tar"), nil)
		r.must(err)
		files := mutate.Extract(image)
		members := tarMembers(t, files)
		_, err = io.Copy(io.Discard, files)
		r.must(err)
		r.equal(input, []string{members[0].Data, members[1].Data}, []string{r.thinAlone("libsample.so", "90"), "hello"})
	}
}

func TestSavedImageTakesNoNameThatIsNotItsOwn(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	r.write("old.tar", oldSave(t, r.twoLayers()))
	for output, want := range map[string]string{
		"each":                                  "serve:v1-sm_90",
		"docker-archive:each/old.tar":           "serve:v1-sm_90",
		"docker-archive:each/old.tar:other":     "other:latest-sm_90",
		"docker-archive:each/old.tar:serve:1.0": "serve:1.0-sm_90",
	} {
		r.thin("old.tar --arch 80,90 --each -o " + output)
		r.equal(output, r.savedNames("each/sm_90/old.tar"), []string{want})
		index := r.run("tar", "-xOf each/sm_90/old.tar index.json")
		r.equal("names in the index", strings.Count(index, `-sm_90"`), 2)
	}

	in := r.layout("in")
	platforms := []descriptor{in.image("amd64", "gzip", r.twoLayers()...), in.image("arm64", "gzip", r.twoLayers()...)}
	in.tag(in.put(ociIndex, jsonOf(imageDocument{SchemaVersion: 2, MediaType: ociIndex, Manifests: platforms})))
	r.thin("in --arch 80,90 -o docker-archive:both.tar:serve:1")
	r.thin("both.tar --arch 90 --in-place")
	r.equal("the platforms' names", r.savedNames("both.tar"), []string{"serve:1-amd64", "serve:1-arm64"})
	r.says(r.run("skopeo", "inspect docker-archive:both.tar:serve:1-arm64"), `"Architecture": "arm64"`)
	r.expect(1, testkit.Tool(t, "skopeo"), "inspect docker-archive:both.tar:serve:1")

	r.thin("in --arch 80,90 -o oci:in:v2")
	r.run("tar", "-C in -cf two.tar .")
	r.thin("two.tar --arch 90 --each -o several")
	r.cuthin(0, "verify two.tar several/sm_90/two.tar --arch 90")
}

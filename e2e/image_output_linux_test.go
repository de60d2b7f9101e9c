package e2e

import (
	"archive/tar"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/cuthin/cuthin/bundle"
	"github.com/cuthin/cuthin/internal/pack/oci"
	"github.com/cuthin/cuthin/internal/testkit"
)

// smallImage makes a layout with a layer that thinning leaves alone, and one that it changes.
func (r imageRig) smallImage(name string) ociLayout {
	l := r.layout(name)
	l.tag(l.image("amd64", "", tarOf(r, tarFile("motd", "hello")), tarOf(r, tarFile("a.so", r.fixture("libsample.so")))))
	return l
}

func TestDamagedBlobsOfAnOutputAreReplaced(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	r.smallImage("in")
	r.thin("in --arch 80 -o out")
	want := r.snapshot("out")
	blobs, _ := filepath.Glob(r.path("out/blobs/*/*"))
	for _, blob := range blobs {
		testkit.WriteFile(t, blob, make([]byte, len(testkit.ReadFile(t, blob))))
	}
	r.thin("in --arch 80 -o out")
	r.equal("the layout", r.snapshot("out"), want)
}

// The writer is driven from here, so that the other run comes exactly between its steps.
func TestAnotherRunTakesNothingFromAWriter(t *testing.T) {
	t.Parallel()
	for output, meanwhile := range map[string]string{"store": "store --in-place", "new": "in -o oci:new:v1"} {
		r := newImageRig(t)
		r.smallImage("in")
		r.smallImage("store")
		source, err := oci.Open(t.Context(), r.path("in"), bundle.RegistryOptions{})
		r.must(err)
		ref := oci.Ref{Form: oci.Layout, Path: r.path(output), Tag: "slow"}
		writer, err := oci.NewWriter(source, ref)
		r.must(err)
		for _, layer := range source.Roots[0].Image.Layers {
			r.must(writer.PutLayer(t.Context(), layer))
		}
		r.thin(meanwhile + " --arch 80")
		root := source.Roots[0]
		same := map[v1.Hash]*oci.Image{root.Digest: root.Image.WithLayers(root.Image.Layers)}
		r.must(writer.Add(t.Context(), ref, root.Rebuilt("", same, false)))
		r.must(writer.Commit(t.Context()))
		writer.Close()
		r.equal("the tags", r.run("umoci", "list --layout "+output), "v1\nslow\n")
		r.cuthin(0, "check --arch 80 "+output)
	}
}

func TestRunsThatMakeOneLayoutAllGetTheirTags(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	r.smallImage("in")
	r.must(os.Mkdir(r.path("empty"), 0o777))
	cuthin := testkit.Cuthin(t)
	for _, output := range []string{"new", "empty"} {
		var runs sync.WaitGroup
		for i := range 4 {
			runs.Go(func() {
				if result := r.try(cuthin, fmt.Sprintf("thin in --arch 80 -o oci:%s:t%d", output, i)); result.Code != 0 {
					t.Error(result.Stderr)
				}
			})
		}
		runs.Wait()
		r.equal("how many tags there are", len(strings.Fields(r.run("umoci", "list --layout "+output))), 4)
	}
}

func TestALayoutIsFlushedAndKeepsItsIndex(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	in := r.smallImage("in")
	other := strings.Replace(jsonOf(in.put("text/plain", "no image")), "{", `{"inner":1,`, 1)
	r.write("in/index.json", strings.Replace(r.read("in/index.json"), `"manifests":[`, `"outer":2,"manifests":[`+other+",", 1))
	r.must(os.Chmod(r.path("in/index.json"), 0o660))
	r.run("strace", "-f -y -o calls -e trace=fsync,/^rename,unlinkat "+testkit.Cuthin(t)+" thin in --arch 80 --in-place")
	order := `(?s)fsync\(\S+/sha256/\w+>.*fsync\(\S+/in/blobs/sha256>.*fsync\(\S+index.json.*/index.json".*fsync\(\S+/in>`
	if before, _, pruned := strings.Cut(r.read("calls"), `"in/blobs/`); !pruned || !regexp.MustCompile(order).MatchString(before) {
		t.Errorf("blobs, their folder, the index and its folder were not flushed in turn before pruning:\n%s", r.read("calls"))
	}
	r.says(r.read("in/index.json"), other, `"outer":2`)
	info, err := os.Stat(r.path("in/index.json"))
	r.must(err)
	r.equal("the mode of the index", info.Mode(), fs.FileMode(0o660))
}

func TestAPrivateImageStaysPrivate(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	r.smallImage("folder")
	blobs := r.smallImage("blobs")
	r.run("tar", "-C folder -cf file.tar .")
	r.run("chmod", "go= folder file.tar "+blobs.blobPath(blobs.root().Layers[1].Digest))
	for _, input := range []string{"folder", "blobs", "file.tar"} {
		r.write(input+"-old.tar", "")
		for _, output := range []string{"oci:%s-new", "oci-archive:%s-new.tar.gz", "docker-archive:%s-old.tar"} {
			r.thin(input + " --arch 80 -o " + fmt.Sprintf(output, input))
		}
		r.equal("what others can reach", r.run("find", fmt.Sprintf("%s-new %[1]s-new.tar.gz %[1]s-old.tar -perm /077", input)), "")
	}
	shared := r.smallImage("shared")
	r.thin("file.tar --arch 80 -o oci:shared:v1")
	r.equal("a new layer that others can read", r.run("find", shared.blobPath(shared.root().Layers[1].Digest)+" -perm /077"), "")
}

func TestAnArchiveLosesNothingInPlace(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	in := r.smallImage("in")
	r.write("in/index.json", strings.Replace(r.read("in/index.json"), "{", `{"outer":2,`, 1))
	members := func() []tarMember { return tarMembers(t, strings.NewReader(r.run("tar", "-C in -cf - ."))) }
	plain := members()
	config := in.put("application/vnd.cncf.helm.config.v1+json", "{}")
	chart := in.put(ociManifest, jsonOf(imageDocument{SchemaVersion: 2, Config: &config}))
	r.write("in/index.json", jsonOf(imageDocument{SchemaVersion: 2, Manifests: append(in.listed(), chart)}))
	for lost, archive := range map[string]string{
		"values.yaml":       tarOf(t, append(plain, tarFile("values.yaml", "a: 1"))...),
		"manifest.json":     tarOf(t, append(plain, tarFile("manifest.json", "{}"))...),
		"latest":            tarOf(t, append(plain, tarLink(tar.TypeSymlink, "latest", "index.json"))...),
		"other:v2":          tarOf(t, append(plain, tarFile("manifest.json", `[{"Config":"c","RepoTags":["other:v2"]}]`))...),
		"the archive's end": tarOf(t, plain...) + "more",
		chart.Digest[7:19]:  tarOf(t, members()...),
	} {
		r.write("a.tar", archive)
		r.says(r.cuthin(2, "thin a.tar --arch 80 --in-place").Stderr, "would lose", lost, "-o")
		r.equal("whether the archive is as it was", r.read("a.tar") == archive, true)
		r.says(r.cuthin(0, "thin a.tar --arch 80 -o copy.tar").Stderr, lost)
	}
	r.write("in/values.yaml", "a: 1")
	r.says(r.cuthin(0, "thin in --arch 80 -o copy").Stderr, "leaves out values.yaml")

	r.write("a.tar", tarOf(t, plain...))
	r.run("skopeo", "--insecure-policy copy oci:in:v1 docker-archive:saved.tar:serve:v1")
	for _, name := range []string{"a.tar", "saved.tar", "saved.tar"} {
		r.thin(name + " --arch 80 --in-place")
	}
	r.says(r.run("tar", "-xOf a.tar index.json"), `"outer":2`)
}

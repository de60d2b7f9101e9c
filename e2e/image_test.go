//go:build unix

package e2e

import (
	"archive/tar"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// sampleLayers returns a base with no device code, a layer of records, and the files that they list.
func (r imageRig) sampleLayers() []string {
	r.installEnv("env")
	r.write("env/etc/motd", "hello")
	layer := func(names string) string { return r.run("tar", "--sort=name -C env -cf - "+names) }
	return []string{layer("etc"), layer("a-1.dist-info"), layer("conda-meta pkg"), layer("z-1.dist-info")}
}

// oldSave returns what docker save wrote before it took OCI's layout.
func oldSave(t *testing.T, layers []string) string {
	var members []tarMember
	var names, diffIDs []string
	for i, layer := range layers {
		names, diffIDs = append(names, treeHash(fmt.Sprint(i))+"/layer.tar"), append(diffIDs, "sha256:"+treeHash(layer))
		members = append(members, tarFile(treeHash(layer)+".tar", layer), tarLink(tar.TypeSymlink, names[i], "../"+treeHash(layer)+".tar"))
	}
	config := imageConfig("amd64", diffIDs)
	list := jsonOf([]map[string]any{{"Config": treeHash(config) + ".json", "RepoTags": []string{"serve:v1"}, "Layers": names}})
	return tarOf(t, append(members, tarFile(treeHash(config)+".json", config), tarFile("manifest.json", list))...)
}

func TestImageUnpacksAsTheThinnedFolder(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	layers := r.sampleLayers()
	for _, compression := range []string{"gzip", "zstd", ""} {
		r.layout("in" + compression).tag(r.layout("in"+compression).image("amd64", compression, layers...))
	}
	r.write("old.tar", oldSave(t, layers))
	r.write("old.tar.gz", compressedWith("gzip", r.read("old.tar")))
	r.run("skopeo", "--insecure-policy copy oci:ingzip:v1 docker-archive:skopeo.tar:serve:v1")
	r.run("skopeo", "--insecure-policy copy oci:ingzip:v1 oci-archive:layout.tar:v1")
	r.cuthin(0, "thin env --arch 80 --loose -o want")

	for _, c := range []struct{ args, result string }{
		{"ingzip -o a", "oci:a:v1"},
		{"oci:inzstd:v1 -o docker-archive:b.tar:serve:small", "docker-archive:b.tar:serve:small"},
		{"oci:in --layer-compression zstd -o oci:c:small", "oci:c:small"},
		{"old.tar -o d.tar", "docker-archive:d.tar:serve:v1"},
		{"old.tar.gz -o e.tar", "docker-archive:e.tar"},
		{"docker-archive:skopeo.tar:serve:v1 --layer-compression gzip -o oci:f", "oci:f:v1"},
		{"layout.tar -o g.tar", "oci-archive:g.tar:v1"},
		{"d.tar -o oci:h", "oci:h:v1"},
	} {
		r.thin(c.args + " --arch 80 --loose")
		r.equal(c.args, r.unpack(c.result), r.snapshot("want"))
		r.says(r.cuthin(0, "check --arch 80 "+c.result).Stdout, "/pkg/libsample.so has sm_80\n")
	}
	r.run("umoci", "unpack --rootless --image a:v1 direct")
	r.equal("unpacked with no copy between", r.snapshot("direct/rootfs"), r.snapshot("want"))
	r.thin("old.tar.gz --arch 80 --loose --in-place")
	r.equal("a compressed file", r.run("gzip", "-dc old.tar.gz"), r.read("e.tar"))
}

func TestImageKeepsAllThatDoesNotChange(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	in, out := r.layout("in"), r.layout("out")
	in.tag(in.image("amd64", "gzip", r.sampleLayers()...))
	total := r.thin("in --arch H100 --layer-compression zstd -o out")

	before, after := in.root(), out.root()
	r.equal("the base", after.Layers[0], before.Layers[0])
	r.equal("a rewritten layer", after.Layers[2].MediaType, ociLayer+"+zstd")
	r.equal("the annotations", after.Annotations, map[string]string{"io.github.cuthin.gpus": "sm_90", "io.github.cuthin.original.digest": in.listed()[0].Digest})
	want := imageTotal{treeSize: treeSize{Output: "out", Changed: true}, Digest: out.listed()[0].Digest, InputDigest: in.listed()[0].Digest, RewrittenLayers: 3}
	want.PullSize, want.InputPullSize = after.Config.Size, before.Config.Size
	var diffIDs []string
	for i, layer := range after.Layers {
		plain := out.text(layer)
		diffIDs = append(diffIDs, "sha256:"+treeHash(plain))
		want.Size, want.InputSize = want.Size+int64(len(plain)), want.InputSize+int64(len(in.text(before.Layers[i])))
		want.PullSize, want.InputPullSize = want.PullSize+layer.Size, want.InputPullSize+before.Layers[i].Size
	}
	r.says(string(testkit.ReadFile(t, out.blobPath(after.Config.Digest))), `"unknown":[1]`, `"Env":["A=b",`, `"diff_ids":`+jsonOf(diffIDs))
	r.equal("the totals", jsonOf(total), jsonOf(want))
	blobs, _ := filepath.Glob(out.blobPath("sha256:*"))
	r.equal("how many blobs there are", len(blobs), len(after.Layers)+2)

	r.equal("a dry run", jsonOf(r.thin("in --arch H100 --layer-compression zstd --dry-run -o out")), jsonOf(want))
	r.equal("the digest in another form", r.thin("in --arch H100 --layer-compression zstd -o docker-archive:out.tar").Digest, want.Digest)
	r.equal("thinning again", r.thin("out --arch H100 -o again").RewrittenLayers, 0)
	r.says(r.cuthin(1, fmt.Sprint("thin in --arch H100 --layer-compression zstd -o large --max-size ", want.PullSize-1)).Stderr, "over the limit", "layer 3")
	r.absent("large")

	r.says(r.cuthin(2, "thin in --arch H100 -o oci:in:v1").Stderr, "--in-place")
	r.cuthin(0, "thin oci:in:v1 --arch 80,90 --each --layer-compression zstd -o oci:in:v1")
	r.equal("the tags", r.run("umoci", "list --layout in"), "v1\nv1-sm_80\nv1-sm_90\n")
	r.equal("one of several outputs", in.listed()[2].Digest, want.Digest)
	r.says(r.cuthin(2, "thin in --arch 90 -o oci:one:tag").Stderr, "holds 3 images")
	r.says(r.cuthin(1, "inspect oci:in:v2").Stderr, `"v1-sm_80"`)

	r.cuthin(0, "thin oci:in:v1 --arch 90 --layer-compression zstd --in-place")
	r.equal("in place", r.unpack("oci:in:v1"), r.unpack("oci:in:v1-sm_90"))
	if _, err := os.Stat(in.blobPath(before.Layers[2].Digest)); err == nil {
		t.Error("the old layer still takes room")
	}
}

func TestImagesWithNoTagsShareALayout(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	in, out := r.layout("in"), r.layout("out")
	in.tag(in.image("amd64", "gzip", tarOf(t, tarFile("a.so", r.fixture("libsample.so")))))
	r.write("in/index.json", strings.Replace(r.read("in/index.json"), ociTag, "other", 1))
	first, second := r.thin("in --arch 80 -o out"), r.thin("in --arch 90 -o out")
	r.thin("in --arch 90 -o out")
	r.thin("in --arch 90 --in-place")
	var digests []string
	for _, d := range append(out.listed(), in.listed()...) {
		digests = append(digests, d.Digest)
	}
	r.equal("the images of both layouts", digests, []string{first.Digest, second.Digest, second.Digest})
}

func TestImageWithSeveralPlatforms(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	in, out := r.layout("in"), r.layout("out")
	amd64 := in.image("amd64", "gzip", tarOf(t, tarFile("libcublas.so.12", r.fixture("libsample.so"))))
	arm64 := in.image("arm64", "gzip", tarOf(t, tarFile("scale.o", r.fixture("scale-arm64.o"))))
	attestation := in.manifest("unknown", []descriptor{in.put("application/vnd.in-toto+json", "{}")}, []string{"sha256:" + treeHash("{}")})
	attestation.Annotations = map[string]string{"vnd.docker.reference.type": "attestation-manifest", "vnd.docker.reference.digest": amd64.Digest}
	in.tag(in.put(ociIndex, jsonOf(imageDocument{SchemaVersion: 2, MediaType: ociIndex, Manifests: []descriptor{amd64, attestation, arm64}})))

	r.says(r.cuthin(0, "thin in --arch 80 -o out").Stderr, "dropped "+attestation.Digest[7:19], "NVIDIA's licence")
	platforms := out.root().Manifests
	r.equal("the platforms", []any{len(platforms), platforms[0].Platform, platforms[1].Platform}, []any{2, amd64.Platform, arm64.Platform})
	second := tarMembers(t, out.inflated(out.document(out.blobPath(platforms[1].Digest)).Layers[0]))
	r.equal("the second platform", second[0].Data, r.thinAlone("scale-arm64.o", "80"))
	r.run("skopeo", "--insecure-policy copy --all oci:out:v1 oci:copy:v1")
	r.says(r.cuthin(0, "check out --arch 80").Stdout, "out[linux/amd64]/libcublas.so.12", "out[linux/arm64]/scale.o")

	// Docker saves the whole index, with the blobs of one platform.
	r.must(os.Remove(in.blobPath(arm64.Digest)))
	r.says(r.cuthin(1, "thin in --arch 80 -o partial").Stderr, "is missing")
	r.run("tar", "-C in -cf saved.tar .")
	r.says(r.cuthin(0, "thin saved.tar --arch 80 -o oci:partial").Stderr, "for linux/arm64, since the file lacks it")
}

func TestImageCountsOnlyWhatLaterLayersLeave(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	fat, only90 := r.fixture("libsample.so"), r.thinAlone("libsample.so", "90")
	r.write("site/lib.so", fat)
	r.write("site/gone.so", fat)
	record := r.record("site", "lib.so", "gone.so")
	lower := tarOf(t, tarFile("removed.so", only90), tarFile("opaque/a.so", only90), tarFile("tree/deep/b.so", only90), tarFile("replaced.so", only90),
		tarFile("first.so", fat), tarLink(tar.TypeLink, "second.so", "first.so"), tarFile("k.ptx", strings.Replace(loosePTX, "sm_100", "sm_75", 1)),
		tarLink(tar.TypeSymlink, "lib64", "site"), tarFile("site/lib.so", fat), tarFile("site/gone.so", fat), tarFile("site/p-1.dist-info/RECORD", record))
	upper := tarOf(t, tarFile(".wh.removed.so", ""), tarFile("opaque/new.so", fat), tarFile("opaque/.wh..wh..opq", ""), tarFile(".wh.tree", ""),
		tarFile("replaced.so", "text"), tarFile(".wh.first.so", ""), tarFile("k.ptx", loosePTX), tarFile("lib64/gone.so", "text"))
	in := r.layout("in")
	in.tag(in.image("amd64", "gzip", lower, upper))

	var report struct{ Files []struct{ Path string } }
	r.must(json.Unmarshal([]byte(r.cuthin(0, "inspect oci:in:v1 --json").Stdout), &report))
	r.equal("the files", fmt.Sprint(report.Files), "[{oci:in:v1/second.so} {oci:in:v1/site/lib.so} {oci:in:v1/opaque/new.so} {oci:in:v1/k.ptx}]")

	r.run("umoci", "unpack --rootless --image in:v1 stock")
	r.cuthin(0, "thin stock/rootfs --arch 80 --loose -o want")
	r.thin("in --arch 80 --loose -o out")
	r.equal("the unpacked result", r.unpack("oci:out:v1"), r.snapshot("want"))

	in.tag(in.image("amd64", "gzip", tarOf(t, tarFile("a.so", fat)), tarOf(t, tarFile("a.so", only90))))
	r.says(r.cuthin(1, "thin in --arch 80 -o unserved").Stderr, "sm_80")
	r.absent("unserved")
}

func TestBadImageIsRefused(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	layers := r.sampleLayers()
	edit := func(l ociLayout, d descriptor, change func(string) string) {
		testkit.WriteFile(t, l.blobPath(d.Digest), change(string(testkit.ReadFile(t, l.blobPath(d.Digest)))))
	}
	flip := func(s string) string { return s[:len(s)/2] + string([]byte{^s[len(s)/2]}) + s[len(s)/2+1:] }
	halve := func(s string) string { return s[:len(s)/2] }
	for name, c := range map[string]struct {
		damage func(ociLayout)
		says   string
	}{
		"layer":   {func(l ociLayout) { edit(l, l.root().Layers[2], flip) }, "where the image says sha256:"},
		"base":    {func(l ociLayout) { edit(l, l.root().Layers[0], flip) }, "where the image says sha256:"},
		"config":  {func(l ociLayout) { edit(l, *l.root().Config, flip) }, "where the image says sha256:"},
		"cut":     {func(l ociLayout) { edit(l, l.root().Layers[2], halve) }, "is cut short"},
		"cut-tar": {func(l ociLayout) { l.tag(l.image("amd64", "gzip", halve(layers[2]))) }, "is cut short"},
		"missing": {func(l ociLayout) { os.Remove(l.blobPath(l.root().Layers[3].Digest)) }, "is missing"},
		"count":   {func(l ociLayout) { l.tag(l.manifest("amd64", l.root().Layers, nil)) }, "lists 0 layers"},
		"diff-id": {func(l ociLayout) {
			l.tag(l.manifest("amd64", l.root().Layers[2:3], []string{"sha256:" + treeHash("")}))
		}, "uncompressed, has the digest"},
		"path": {func(l ociLayout) { l.tag(descriptor{MediaType: ociManifest, Digest: "sha256:../../../env/etc/motd"}) }, "index.json cannot be read"},
	} {
		l := r.layout(name)
		l.tag(l.image("amd64", "gzip", layers...))
		c.damage(l)
		for _, output := range []string{"out", "docker-archive:out"} {
			r.says(r.cuthin(1, "thin "+name+" --arch 80 -o "+output).Stderr, name, c.says)
			r.absent("out")
		}
		r.cuthin(1, "check "+name+" --arch 80")
	}
	r.write("cut.tar", halve(oldSave(t, layers)))
	r.says(r.cuthin(1, "thin cut.tar --arch 80 -o out").Stderr, "cut short")
	r.says(r.cuthin(1, "inspect oci:env").Stderr, "no OCI layout")
	r.says(r.cuthin(2, "thin env --arch 80 --layer-compression zstd -o out").Stderr, "no container image")
}

func TestThinningAnImageAgainKeepsItsDigest(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	fat := r.layout("fat")
	fat.tag(fat.image("amd64", "gzip", tarOf(t, tarFile("lib.so", r.fixture("libsample.so")))))
	first := r.thin("fat --arch 80,90 -o once")
	if again := r.thin("once --arch 80,90 -o twice"); again.Digest != first.Digest {
		t.Errorf("the digest went from %s to %s", first.Digest, again.Digest)
	}
	r.thin("once --arch 90 -o less")
	if got := r.layout("less").root().Annotations["io.github.cuthin.original.digest"]; got != first.Digest {
		t.Errorf("the original is %s, want %s", got, first.Digest)
	}
}

func TestAPageNeverReplacesAPackage(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	layer := tarOf(t, tarFile("lib.so", r.fixture("libsample.so")))
	r.write("a.tgz", compressedWith("gzip", layer))
	fat := r.layout("fat")
	fat.tag(fat.image("amd64", "", layer))
	for _, command := range []string{"inspect ", "blame "} {
		for _, words := range []string{"a.tgz --html a.tgz", "fat --html a.tgz", "oci:fat:v1 --html fat/index.json"} {
			r.says(r.try(testkit.Cuthin(t), command+words).Stderr, "would overwrite")
		}
	}
}

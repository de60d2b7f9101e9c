//go:build unix

package e2e

import "testing"

// What becomes of a layer depends on those below it. One base has a file under the layer's
// loose cubin, which then needs a whiteout, and the other has a library that the layer's RECORD lists.
func TestASharedLayerComesOutAsInEachImageAlone(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	lower := fileSet{"lower.fatbin": {Data: r.fixture("shift.fatbin")}}
	own := fileSet{"k.cubin": {Data: r.assembledCubin("90")}, "own.fatbin": {Data: r.fixture("scale.fatbin")}}
	shared := r.tarOfFiles(own.with(pipListing("sha256")("a-1.dist-info/RECORD", own.with(lower))))
	bases := map[string]fileSet{
		"covers": {"k.cubin": {Data: "an older file"}},
		"listed": lower,
		"plain":  {"notes": {Data: "text"}},
	}
	digests := func(layout string) map[string]string {
		byTag := map[string]string{}
		for _, d := range r.layout(layout).listed() {
			byTag[d.Annotations[ociTag]] = d.Digest
		}
		return byTag
	}
	for _, tags := range [][]string{{"covers", "listed", "plain"}, {"plain", "listed", "covers"}} {
		name := tags[0] + "-first"
		fat := r.layout(name)
		index := imageDocument{SchemaVersion: 2}
		for _, tag := range tags {
			image := fat.image("amd64", "gzip", r.tarOfFiles(bases[tag]), shared)
			image.Annotations = map[string]string{ociTag: tag}
			index.Manifests = append(index.Manifests, image)
		}
		fat.tag(index.Manifests[0])
		r.write(name+"/index.json", jsonOf(index))

		r.cuthin(0, "thin "+name+" --arch 80 --loose -o together-"+name)
		for _, tag := range tags {
			r.cuthin(0, "thin oci:"+name+":"+tag+" --arch 80 --loose -o oci:alone-"+name+":"+tag)
		}
		r.equal("images", len(digests("together-"+name)), len(tags))
		r.equal("digests", digests("together-"+name), digests("alone-"+name))
		r.cuthin(0, "verify "+name+" together-"+name+" --arch 80")
	}
}

func TestALayoutMayHoldAnImageAndItsThinnedCopy(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	inOCI, inDocker := r.layout("oci"), r.layout("docker")
	inOCI.tag(inOCI.image("amd64", "gzip", r.twoLayers()...))
	inDocker.tag(inDocker.dockerImage("amd64", r.twoLayers()...))
	for _, name := range []string{"oci", "docker"} {
		r.thin("oci:" + name + ":v1 --arch 90 -o oci:" + name + ":h100")
		r.equal(name+": the layers rewritten", r.thin(name+" --arch 90 -o small-"+name).RewrittenLayers, 1)
		r.cuthin(0, "verify "+name+" small-"+name+" --arch 90")
		small := r.layout("small-" + name).listed()
		r.equal(name+": the images", len(small), 2)

		r.thin("small-" + name + " --arch 90 --in-place")
		r.equal(name+": the images after thinning again", r.layout("small-"+name).listed(), small)
	}
}

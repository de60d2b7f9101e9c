//go:build unix

package e2e

import (
	"compress/gzip"
	"io"
	"strings"
	"testing"
)

// What an index and a manifest say decides which layers a machine runs, and whether it can unpack them.
func TestVerifyComparesAnImagesIndex(t *testing.T) {
	t.Parallel()
	base := tarOf(t, tarFile("k.fatbin", newImageRig(t).fixture("family.fatbin")))
	// store writes an image for two platforms, after spoil has had its way with the list of them.
	type spoiler func(l ociLayout, amd, arm descriptor) []descriptor
	store := func(l ociLayout, spoil spoiler) {
		amd := l.image("amd64", "gzip", base)
		arm := l.image("arm64", "gzip", base, tarOf(l, tarFile("arm", "1")))
		index := imageDocument{SchemaVersion: 2, MediaType: ociIndex, Manifests: spoil(l, amd, arm)}
		l.tag(l.put(ociIndex, jsonOf(index)))
	}
	withLayer := func(change func(*descriptor)) spoiler {
		return func(l ociLayout, amd, arm descriptor) []descriptor {
			layers := l.document(l.blobPath(amd.Digest)).Layers
			change(&layers[0])
			return []descriptor{l.manifest("amd64", layers, []string{"sha256:" + treeHash(base)}), arm}
		}
	}
	for name, spoil := range map[string]spoiler{
		"swapped platforms": func(_ ociLayout, amd, arm descriptor) []descriptor {
			amd.Platform, arm.Platform = arm.Platform, amd.Platform
			return []descriptor{amd, arm}
		},
		"another variant": func(_ ociLayout, amd, arm descriptor) []descriptor {
			amd.Platform["variant"] = "v4"
			return []descriptor{amd, arm}
		},
		"a lost platform": func(_ ociLayout, amd, _ descriptor) []descriptor { return []descriptor{amd} },
		"an image posing as an attestation": func(l ociLayout, amd, arm descriptor) []descriptor {
			other := l.image("amd64", "gzip", tarOf(l, tarFile("other", "x")))
			other.Annotations = map[string]string{"vnd.docker.reference.type": "attestation-manifest"}
			return []descriptor{other, amd, arm}
		},
		"gzip called zstd": withLayer(func(d *descriptor) { d.MediaType = ociLayer + "+zstd" }),
		"a wrong size":     withLayer(func(d *descriptor) { d.Size++ }),
		"a wrong diff ID": func(l ociLayout, amd, arm descriptor) []descriptor {
			layers := l.document(l.blobPath(amd.Digest)).Layers
			return []descriptor{l.manifest("amd64", layers, []string{"sha256:" + treeHash("")}), arm}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newImageRig(t)
			store(r.layout("sound"), func(_ ociLayout, amd, arm descriptor) []descriptor { return []descriptor{amd, arm} })
			store(r.layout("spoiled"), spoil)
			r.cuthin(0, "verify oci:sound oci:sound --arch 80")
			r.cuthin(1, "verify oci:sound oci:spoiled --arch 80")
		})
	}
}

// Other commands save time by trusting the diff ID of a layer that is stored in over 64 MiB.
func TestVerifyChecksTheDiffIDOfALargeLayer(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	layer := tarOf(t, tarFile("k.fatbin", r.fixture("family.fatbin")), tarFile("zeros", strings.Repeat("\x00", 65<<20)))
	var stored strings.Builder
	w, err := gzip.NewWriterLevel(&stored, gzip.NoCompression)
	r.must(err)
	_, err = io.WriteString(w, layer)
	r.must(err)
	r.must(w.Close())

	sound, spoiled := r.layout("sound"), r.layout("spoiled")
	blob := sound.put(ociLayer+"+gzip", stored.String())
	r.link("sound/blobs/sha256/"+blob.Digest[7:], "spoiled/blobs/sha256/"+blob.Digest[7:])
	diffID := "sha256:" + treeHash(layer)
	sound.tag(sound.manifest("amd64", []descriptor{blob}, []string{diffID}))
	spoiled.tag(spoiled.manifest("amd64", []descriptor{blob}, []string{"sha256:" + treeHash("")}))
	r.cuthin(0, "verify oci:sound oci:sound --arch 80")
	r.cuthin(1, "verify oci:sound oci:spoiled --arch 80")
}

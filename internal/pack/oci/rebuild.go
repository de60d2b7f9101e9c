package oci

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/serve"
)

// The annotations that a rebuilt manifest or index gets.
const (
	ownPrefix   = "io.github.cuthin."
	gpusKey     = ownPrefix + "gpus"
	originalKey = ownPrefix + "original.digest"
	// beforeStampsKey is there only if [serve.Label.BeforeStamps] is set.
	beforeStampsKey = ownPrefix + "unstamped"
)

// label returns nil for an image that was never thinned.
func (im *Image) label() *serve.Label {
	if im.Label.GPUs == nil {
		return nil
	}
	return &im.Label
}

// readAnnotations takes in what an earlier run wrote in the image's manifest.
func (im *Image) readAnnotations(annotations map[string]string) {
	im.Label.BeforeStamps = annotations[beforeStampsKey] != ""
	for name := range strings.SplitSeq(annotations[gpusKey], ",") {
		var gpu fatbin.Arch
		if gpu.UnmarshalText([]byte(strings.TrimSpace(name))) == nil {
			im.Label.GPUs = append(im.Label.GPUs, gpu.GPU())
		}
	}
}

// ociTypes holds OCI's names for Docker's media types. Docker's own format has neither annotations nor zstd.
var ociTypes = map[types.MediaType]types.MediaType{
	types.DockerLayer:                                   types.OCILayer,
	types.DockerUncompressedLayer:                       types.OCIUncompressedLayer,
	types.DockerForeignLayer:                            types.OCIRestrictedLayer,
	"application/vnd.docker.image.rootfs.diff.tar.zstd": types.OCILayerZStd,
}

func describe(kind types.MediaType, raw []byte) v1.Descriptor {
	sum := sha256.Sum256(raw)
	return v1.Descriptor{MediaType: kind, Size: int64(len(raw)), Digest: digestOf(sum[:])}
}

// encode is for values that came from JSON, and so can become it again.
func encode(value any) []byte {
	raw, _ := json.Marshal(value)
	return raw
}

// WithLayers returns the image with as many other layers. Its config changes only in their digests.
func (im *Image) WithLayers(layers []*Layer) *Image {
	fresh := &Image{Platform: im.Platform, Config: im.Config, Layers: layers}
	c, old, _ := parseConfig(im.Config, len(layers)) // it was read once
	var diffIDs []v1.Hash
	for _, layer := range layers {
		diffIDs = append(diffIDs, layer.diffID)
	}
	if !slices.Equal(old, diffIDs) {
		fresh.Config = bytes.Replace(im.Config, c.RootFS.DiffIDs, encode(diffIDs), 1)
	}
	fresh.config = describe(types.OCIConfigJSON, fresh.Config)
	fresh.config.Annotations = im.config.Annotations
	return fresh
}

// Rebuilt returns the node with each manifest's image replaced, in OCI's format. It records
// the GPUs and the old digest, and keeps the fields that we do not know.
func (n *Node) Rebuilt(gpus string, images map[v1.Hash]*Image) *Node {
	var fields map[string]json.RawMessage
	json.Unmarshal(n.raw, &fields) // it was read once
	fresh := &Node{Tag: n.Tag, Names: n.Names, original: n}
	kind, parts := types.OCIImageIndex, []v1.Descriptor{}
	if n.Image == nil {
		for _, child := range n.Children {
			child = child.Rebuilt(gpus, images)
			fresh.Children, parts = append(fresh.Children, child), append(parts, child.Descriptor)
		}
		fields["manifests"] = encode(parts)
	} else {
		kind, fresh.Image = types.OCIManifestSchema1, images[n.Digest]
		for _, layer := range fresh.Image.Layers {
			d := layer.Descriptor
			if renamed, ok := ociTypes[d.MediaType]; ok {
				d.MediaType = renamed
			}
			parts = append(parts, d)
		}
		fields["config"], fields["layers"] = encode(fresh.Image.config), encode(parts)
	}
	var own map[string]string
	json.Unmarshal(fields["annotations"], &own) // there may be none
	annotations := map[string]string{}
	maps.Copy(annotations, own)
	// Thinning again, to no effect, gives the same digest.
	isRepeat := own[gpusKey] == gpus && bytes.Equal(encode(fields), n.raw)
	if !isRepeat {
		annotations[gpusKey], annotations[originalKey] = gpus, n.ID()
	}
	if !isRepeat && fresh.Image != nil && fresh.Image.Label.BeforeStamps {
		annotations[beforeStampsKey] = "true"
	}
	fields["annotations"], fields["mediaType"] = encode(annotations), encode(kind)

	fresh.raw = encode(fields)
	fresh.Descriptor = describe(kind, fresh.raw)
	fresh.Platform, fresh.Annotations = n.Platform, maps.Clone(n.Annotations)
	delete(fresh.Annotations, "config.digest") // BuildKit's copy of the old one
	return fresh
}

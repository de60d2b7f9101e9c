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

// The annotations that a rebuilt manifest or index gets. In Docker's format they are labels of the config.
const (
	ownPrefix   = "io.github.cuthin."
	gpusKey     = ownPrefix + "gpus"
	originalKey = ownPrefix + "original.digest"
	// beforeStampsKey is there only if [serve.Label.BeforeStamps] is set.
	beforeStampsKey = ownPrefix + "unstamped"
)

var ownKeys = []string{gpusKey, originalKey, beforeStampsKey}

// inlineCacheKey is the field of a config in which BuildKit says, by position, which step made each layer.
const inlineCacheKey = "moby.buildkit.cache.v0"

// label returns nil for an image that was never thinned.
func (im *Image) label() *serve.Label {
	if im.Label.GPUs == nil {
		return nil
	}
	return &im.Label
}

// readAnnotations takes in what an earlier run wrote in the image's manifest, or else in its labels.
func (im *Image) readAnnotations(annotations map[string]string) {
	if annotations[gpusKey] == "" {
		annotations = im.labels()
	}
	im.Label.BeforeStamps = annotations[beforeStampsKey] != ""
	for name := range strings.SplitSeq(annotations[gpusKey], ",") {
		var gpu fatbin.Arch
		if gpu.UnmarshalText([]byte(strings.TrimSpace(name))) == nil {
			im.Label.GPUs = append(im.Label.GPUs, gpu.GPU())
		}
	}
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

// withConfig returns the image with another config.
func (im *Image) withConfig(raw []byte) *Image {
	fresh := *im
	fresh.Config = raw
	fresh.config = describe(im.config.MediaType, raw)
	fresh.config.Annotations = im.config.Annotations
	return &fresh
}

// WithLayers returns the image with as many other layers. Its config changes only in what it says of them.
func (im *Image) WithLayers(layers []*Layer) *Image {
	fresh := &Image{Platform: im.Platform, Layers: layers, config: im.config}
	c, old, _ := parseConfig(im.Config, len(layers)) // it was read once
	var diffIDs []v1.Hash
	for _, layer := range layers {
		diffIDs = append(diffIDs, layer.diffID)
	}
	if slices.Equal(old, diffIDs) {
		return fresh.withConfig(im.Config)
	}
	raw := bytes.Replace(im.Config, c.RootFS.DiffIDs, encode(diffIDs), 1)
	var fields map[string]json.RawMessage
	json.Unmarshal(raw, &fields) // likewise
	if fields[inlineCacheKey] != nil {
		// A later build would take a thinned layer for the result of the step that made the fat one.
		delete(fields, inlineCacheKey)
		raw = encode(fields)
	}
	return fresh.withConfig(raw)
}

// Rebuilt returns the node with each manifest's image replaced. It records the GPUs and the old digest,
// and keeps the fields that we do not know. Docker's format stays, unless asOCI is set or a layer is in zstd.
func (n *Node) Rebuilt(gpus string, images map[v1.Hash]*Image, asOCI bool) *Node {
	var fields map[string]json.RawMessage
	json.Unmarshal(n.raw, &fields) // it was read once
	fresh := &Node{Tag: n.Tag, Names: n.Names, original: n}
	record := map[string]string{gpusKey: gpus, originalKey: n.ID()}
	inDocker := n.isDocker() && !asOCI
	var kind types.MediaType
	parts := []v1.Descriptor{}
	if n.Image == nil {
		for _, child := range n.Children {
			child = child.Rebuilt(gpus, images, asOCI)
			fresh.Children = append(fresh.Children, child)
			parts = append(parts, child.Descriptor)
			inDocker = inDocker && child.isDocker()
		}
		fields["manifests"] = encode(parts)
		kind = types.OCIImageIndex
		if inDocker {
			kind = types.DockerManifestList
		}
	} else {
		image := *images[n.Digest]
		inDocker = inDocker && !image.hasZstd()
		kind, image.config.MediaType = types.OCIManifestSchema1, types.OCIConfigJSON
		if inDocker {
			kind, image.config.MediaType = types.DockerManifestSchema2, types.DockerConfigJSON
		}
		if image.Label.BeforeStamps {
			record[beforeStampsKey] = "true"
		}
		fresh.Image = &image
		// Labels that an earlier run left must stay true.
		earlier := image.labels()[gpusKey]
		isSame := earlier == gpus && bytes.Equal(image.Config, n.Image.Config)
		if (inDocker || earlier != "") && !isSame {
			fresh.Image = image.withLabels(record)
		}
		for _, layer := range image.Layers {
			d := layer.Descriptor
			d.MediaType = layerType(d.MediaType, inDocker)
			parts = append(parts, d)
		}
		fields["config"] = encode(fresh.Image.config)
		fields["layers"] = encode(parts)
	}
	fields["mediaType"] = encode(kind)
	n.annotate(fields, record, inDocker)

	fresh.raw = encode(fields)
	fresh.Descriptor = describe(kind, fresh.raw)
	fresh.Platform, fresh.Annotations = n.Platform, maps.Clone(n.Annotations)
	delete(fresh.Annotations, "config.digest") // BuildKit's copy of the old one
	return fresh
}

// annotate puts the record of a run in the fields of the node's successor, if its format has annotations.
func (n *Node) annotate(fields map[string]json.RawMessage, record map[string]string, inDocker bool) {
	var old map[string]string
	json.Unmarshal(fields["annotations"], &old) // there may be none
	annotations := map[string]string{}
	maps.Copy(annotations, old)
	switch {
	case inDocker:
		maps.DeleteFunc(annotations, func(key, _ string) bool { return slices.Contains(ownKeys, key) })
	case old[gpusKey] == record[gpusKey] && bytes.Equal(encode(fields), n.raw):
		// Thinning again, to no effect, gives the same digest.
	default:
		maps.Copy(annotations, record)
	}
	delete(fields, "annotations")
	if len(annotations) > 0 {
		fields["annotations"] = encode(annotations)
	}
}

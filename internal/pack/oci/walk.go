package oci

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/tar"
	"github.com/cuthin/cuthin/internal/phrase"
)

// Format is that of container images, wherever they lie.
var Format = pack.Format{Noun: "a container image", Layered: true, TellsGPUs: true, Open: openImages}

// images is the [pack.Package] of a source.
type images struct {
	src    *pack.Source
	source *Source
}

func openImages(ctx context.Context, src *pack.Source) (pack.Package, error) {
	source, err := Open(ctx, src.Path, src.Registries)
	if source == nil {
		return nil, err
	}
	src.Defer(source.Close)
	source.thorough = src.Thorough
	return images{src, source}, nil
}

// manifests returns each node that has an image once, in order.
func manifests(nodes ...*Node) (all []*Node) {
	for _, n := range nodes {
		below := manifests(n.Children...)
		if n.Image != nil {
			below = append(below, n)
		}
		for _, m := range below {
			if !slices.ContainsFunc(all, func(other *Node) bool { return other.Digest == m.Digest }) {
				all = append(all, m)
			}
		}
	}
	return all
}

// pathOf returns what comes before a member's name in messages, in the image at position i of some manifests.
func (p images) pathOf(all []*Node, i int) string {
	switch {
	case len(all) == 1:
		return p.src.Path
	case len(p.source.Roots) == 1:
		return p.src.Path + "[" + all[i].Image.Platform + "]"
	}
	return fmt.Sprintf("%s[%d %s]", p.src.Path, i, all[i].Image.Platform)
}

// storedSize returns how much there is to read.
func storedSize(all []*Node) (size int64) {
	for _, n := range all {
		for _, layer := range n.Image.readable() {
			size += layer.Size
		}
	}
	return size
}

// readable returns the layers that are not foreign.
func (im *Image) readable() []*Layer {
	return slices.DeleteFunc(slices.Clone(im.Layers), (*Layer).Foreign)
}

const unreadForeign = "a foreign layer was not read, since the image only says where to download it"

func (p images) Walk(ctx context.Context, visit func(*pack.Member) error) error {
	all := manifests(p.source.Roots...)
	meter := pack.NewMeter(p.src.Progress, storedSize(all))
	defer meter.Finish()
	return p.walk(p.source.Roots, visit, func(image, _ int, layer *Layer) (compression tar.Compression, err error) {
		archive := layer.Archive(p.pathOf(all, image))
		check := archive.Checked
		archive.Checked = func(plain io.Reader, c tar.Compression) io.Reader {
			compression = c
			return check(plain, c)
		}
		err = archive.Walk(ctx, meter, visit)
		return compression, err
	})
}

// A layerWalk walks a layer, which is at a position among the readable ones of an image. It says how that is compressed.
type layerWalk func(image, position int, layer *Layer) (tar.Compression, error)

// walk visits what the indexes and manifests say, and then each image's layers.
func (p images) walk(roots []*Node, visit func(*pack.Member) error, walkLayer layerWalk) error {
	for _, m := range describeRoots(roots) {
		if err := visit(m); err != nil {
			return err
		}
	}
	all := manifests(roots...)
	for i, n := range all {
		err := visit(&pack.Member{Kind: pack.System, Name: n.Image.Platform, Label: n.Image.label(), Evidence: pack.Evidence{Claim: n.claim()}})
		position := 0
		for k := 0; k < len(n.Image.Layers) && err == nil; k++ {
			layer := n.Image.Layers[k]
			start := &pack.Member{Kind: pack.Layer, Name: fmt.Sprintf("%s: layer %d", n.Image.Platform, k+1)}
			start.About = string(encode(withoutDescriptionOfBytes(layer.Annotations)))
			if layer.Foreign() {
				start.Kind = pack.Other
				start.About = string(encode([]any{layer.Digest, layer.diffID, layer.URLs}))
				start.Err = errors.New(phrase.Name(p.pathOf(all, i)) + ": " + unreadForeign)
			}
			if err = visit(start); err != nil || layer.Foreign() {
				continue
			}
			var compression tar.Compression
			compression, err = walkLayer(i, position, layer)
			position++
			if said := layerType(layer.MediaType, false); err == nil && (layerTypes[compression] != said || len(layer.URLs) > 0) {
				err = visit(flaw("a %s layer that is said to be %s, at %q", compression, said, layer.URLs))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// flaw returns the member for something that thinning may take out of an image, and never adds.
func flaw(format string, args ...any) *pack.Member {
	return &pack.Member{Kind: pack.Other, Name: fmt.Sprintf(format, args...), Evidence: pack.Evidence{Optional: true}}
}

// gpuSuffix matches what a tag gains when there is an output for each GPU.
var gpuSuffix = regexp.MustCompile(`(-sm_[0-9]+[a-z]?)+$`)

func describeRoots(roots []*Node) (members []*pack.Member) {
	var distinct []*Node
	for _, root := range roots {
		if !slices.ContainsFunc(distinct, func(other *Node) bool { return other.Digest == root.Digest }) {
			distinct = append(distinct, root)
		}
	}
	for _, root := range distinct {
		if len(distinct) > 1 {
			members = append(members, setting("the image "+gpuSuffix.ReplaceAllString(root.Tag, ""), nil))
		}
		members = append(members, root.describe()...)
	}
	return members
}

func setting(name string, value any) *pack.Member {
	return &pack.Member{Kind: pack.Other, Name: name, Evidence: pack.Evidence{About: string(encode(value))}}
}

// describe returns all that thinning must keep of a node, and of those below it.
func (n *Node) describe() (members []*pack.Member) {
	var fields map[string]any
	json.Unmarshal(n.raw, &fields) // it was read once
	if own := fields["mediaType"]; own != nil && own != string(n.MediaType) {
		members = append(members, flaw("a manifest of the type %v that is said to be %s", own, n.MediaType))
	}
	annotations, _ := fields["annotations"].(map[string]any)
	maps.DeleteFunc(annotations, func(key string, _ any) bool { return strings.HasPrefix(key, ownPrefix) })
	if len(annotations) == 0 {
		delete(fields, "annotations")
	}
	maps.DeleteFunc(fields, func(key string, _ any) bool {
		return slices.Contains([]string{"mediaType", "manifests", "config", "layers"}, key)
	})

	if n.Image == nil {
		members = append(members, setting("the index", fields))
		for _, sentence := range n.dropped {
			members = append(members, flaw("what cuthin would have %s", sentence))
		}
		for _, child := range n.Children {
			members = append(members, setting("the index's platforms", child.Platform))
			members = append(members, child.describe()...)
		}
		return members
	}
	config := n.Image.withoutClaim()
	if said := n.Platform; said != nil && (said.Architecture != config["architecture"] || said.OS != config["os"]) {
		members = append(members, flaw("an image for %s that is said to be for %s", n.Image.Platform, said))
	}
	if rootfs, ok := config["rootfs"].(map[string]any); ok {
		rootfs["diff_ids"] = len(n.Image.Layers)
	}
	if cache, ok := config[inlineCacheKey]; ok {
		member := flaw("%s: BuildKit's inline cache", n.Image.Platform)
		member.About = string(encode(cache))
		members = append(members, member)
		delete(config, inlineCacheKey)
	}
	return append(members, setting(n.Image.Platform+": the manifest", fields), setting(n.Image.Platform+": the configuration, or its number of layers", config))
}

// withoutClaim returns the config without all that thinning sets, and without what is then empty.
func (im *Image) withoutClaim() map[string]any {
	fields := im.settings().rest
	config, _ := fields["config"].(map[string]any)
	labels, _ := config["Labels"].(map[string]any)
	for _, key := range ownKeys {
		delete(labels, key)
	}
	put(config, "Labels", labels, len(labels))
	put(fields, "config", config, len(config))
	return fields
}

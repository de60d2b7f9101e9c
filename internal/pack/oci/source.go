// Package oci reads and writes container images: in an OCI layout, in a file
// from docker save, or in a registry. It needs no daemon and unpacks nothing.
//
// An image is a tree of blobs, each named by its digest:
//
//	index -> a manifest for each platform -> config, which lists the uncompressed layers' digests
//	                                      -> layers, which are tar archives
package oci

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/cuthin/cuthin/internal/device/serve"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/registry"
)

const (
	// maxDocument is the limit for an index, a manifest or a config.
	maxDocument = 16 << 20
	// maxManifests is the limit for the manifests and indexes of one source, however they nest.
	maxManifests = 1000
)

// A Source is the images at one place.
type Source struct {
	Ref Ref
	// Roots are what the place names. A folder or a file without a tag may hold several.
	Roots []*Node
	// Dropped says, in a sentence each, what lies there and cannot be part of a changed image.
	Dropped []string

	store store
	// client reaches the registry of the source, and those of its outputs.
	client *registry.Client
	read   int // manifests so far
	// digestsMadeUp is set for a file from an old docker save, which has no manifests.
	digestsMadeUp bool
	// thorough is as in [pack.Source].
	thorough bool
}

// A store holds blobs.
type store interface {
	open(ctx context.Context, d v1.Descriptor) (io.ReadCloser, error)
	close()
}

// A Node is an index or the manifest of one image.
type Node struct {
	v1.Descriptor
	// Tag is a root's name in a layout, and Names are those that Docker knows it by.
	Tag   string
	Names []string

	Children []*Node // of an index
	Image    *Image  // of a manifest

	raw []byte
	// dropped is the part of [Source.Dropped] that lies in an index.
	dropped []string
	// id is the digest that users know the node by.
	id v1.Hash
	// original is the node that this one was rebuilt from.
	original *Node
}

// ID returns the node's digest. An old file from docker save has no manifest, so there it is the config's.
func (n *Node) ID() string { return cmp.Or(n.id, n.Digest).String() }

// An Image is the file system and the settings for one platform.
type Image struct {
	// Platform is as in linux/amd64.
	Platform string
	Config   []byte
	Layers   []*Layer
	// Label is what the manifest's annotations say, if cuthin wrote any.
	Label serve.Label

	config v1.Descriptor
}

// Open reads the manifests at a place, which may be a plain path. It returns
// nil, and no error, for a path that holds something other than images.
func Open(ctx context.Context, place string, registries registry.Options) (*Source, error) {
	ref, err := Parse(place)
	if err != nil {
		return nil, err
	}
	s := &Source{Ref: Ref{Path: place}, client: registry.New(registries)}
	if ref != nil {
		s.Ref = *ref
	}
	if s.Ref.Form == Registry {
		err = s.openRemote(ctx)
	} else {
		err = s.openLocal(ctx)
	}
	if err == nil && s.store != nil && len(s.Roots) == 0 {
		err = errors.New("it holds no container image that can be run")
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("%v: %w", s.Ref, err)
	}
	if s.store == nil {
		return nil, nil
	}
	return s, nil
}

// Close releases the source. Its layers can no longer be read.
func (s *Source) Close() {
	if s.store != nil {
		s.store.close()
	}
}

// PullSize returns how much it takes to download all of some images.
func PullSize(images []*Image) (size int64) {
	sizes := map[v1.Hash]int64{}
	for _, image := range images {
		sizes[image.config.Digest] = image.config.Size
		for _, layer := range image.Layers {
			sizes[layer.Digest] = layer.Size
		}
	}
	for _, blob := range sizes {
		size += blob
	}
	return size
}

// document returns a small blob, once it has matched its digest.
func (s *Source) document(ctx context.Context, d v1.Descriptor) ([]byte, error) {
	if d.Size > maxDocument {
		return nil, fmt.Errorf("%v is %v, and the limit for a manifest or a config is %v", d.Digest, phrase.Size(d.Size), phrase.Size(maxDocument))
	}
	blob, err := s.store.open(ctx, d)
	if err != nil {
		return nil, err
	}
	defer blob.Close()
	return io.ReadAll(checked(blob, "blob "+d.Digest.String(), d.Digest, d.Size))
}

// signatureTag matches the tags under which cosign and the like keep what they say of another digest.
var signatureTag = regexp.MustCompile(`(^|:)sha256-[0-9a-f]{64}(\.\w+)?$`)

func (s *Source) drop(d v1.Descriptor, format string, args ...any) (*Node, error) {
	s.Dropped = append(s.Dropped, fmt.Sprintf("dropped %s, ", short(d.Digest))+fmt.Sprintf(format, args...))
	return nil, nil
}

func short(h v1.Hash) string { return h.Hex[:min(len(h.Hex), 12)] }

// load reads a manifest or an index, and all below it. It returns nil for what is no image.
func (s *Source) load(ctx context.Context, d v1.Descriptor) (*Node, error) {
	const attestation = "an attestation or a signature, since it speaks of the old digest; make it again for the new one"
	s.read++
	switch {
	case s.read > maxManifests:
		return nil, fmt.Errorf("it has over %d manifests, which is the limit; name one image by its tag", maxManifests)
	case d.Annotations["vnd.docker.reference.type"] != "" || signatureTag.MatchString(d.Annotations[tagKey]):
		return s.drop(d, attestation)
	case d.MediaType.IsSchema1():
		return nil, errors.New("its manifest has Docker's first format, which is not read; copy it with skopeo copy --format oci")
	case !d.MediaType.IsIndex() && !d.MediaType.IsImage():
		return s.drop(d, "which is no image but %q", d.MediaType)
	}
	raw, err := s.document(ctx, d)
	if err != nil {
		return nil, err
	}
	var document struct {
		v1.Manifest
		Manifests []v1.Descriptor
	}
	if err := json.Unmarshal(raw, &document); err != nil {
		return nil, fmt.Errorf("manifest %v cannot be read: %w", d.Digest, err)
	}
	n := &Node{Descriptor: d, raw: raw}
	switch {
	case d.MediaType.IsIndex():
		first := len(s.Dropped)
		n.Children, err = s.loadAll(ctx, document.Manifests)
		n.dropped = s.Dropped[first:]
		if len(n.Children) == 0 {
			return nil, err
		}
	case !document.Config.MediaType.IsConfig() || slices.ContainsFunc(document.Layers, isStatement):
		return s.drop(d, attestation)
	default:
		n.Image, err = s.loadImage(ctx, document.Config, document.Layers)
		if err == nil {
			n.Image.readAnnotations(document.Annotations)
		}
	}
	return n, err
}

// loadAll loads an index's members. Docker saves a whole index, with only the platforms that it has pulled.
func (s *Source) loadAll(ctx context.Context, all []v1.Descriptor) (nodes []*Node, _ error) {
	var missing error
	for _, d := range all {
		n, err := s.load(ctx, d)
		if errors.Is(err, fs.ErrNotExist) && d.Platform != nil && s.Ref.Form == Archive {
			missing = err
			n, err = s.drop(d, "for %s, since the file lacks it", phrase.Name(d.Platform.String()))
		}
		if err != nil {
			return nil, err
		}
		if n != nil {
			nodes = append(nodes, n)
		}
	}
	if len(nodes) == 0 {
		return nil, missing
	}
	return nodes, nil
}

// A config is what we read of an image's settings.
type config struct {
	v1.Platform
	RootFS struct {
		DiffIDs json.RawMessage `json:"diff_ids"`
	}
}

func parseConfig(raw []byte, layers int) (c config, diffIDs []v1.Hash, err error) {
	err = json.Unmarshal(raw, &c)
	if err == nil && c.RootFS.DiffIDs != nil {
		err = json.Unmarshal(c.RootFS.DiffIDs, &diffIDs)
	}
	if err != nil {
		return c, nil, fmt.Errorf("its config cannot be read: %w", err)
	}
	if len(diffIDs) != layers {
		return c, nil, fmt.Errorf("its config lists %s, and its manifest %d; build it again", phrase.Count(len(diffIDs), "layer"), layers)
	}
	return c, diffIDs, nil
}

func (s *Source) loadImage(ctx context.Context, configBlob v1.Descriptor, layers []v1.Descriptor) (*Image, error) {
	raw, err := s.document(ctx, configBlob)
	if err != nil {
		return nil, err
	}
	c, diffIDs, err := parseConfig(raw, len(layers))
	if err != nil {
		return nil, err
	}
	image := &Image{Platform: c.Platform.String(), Config: raw, config: configBlob}
	for i, d := range layers {
		layer := &Layer{Descriptor: d, diffID: diffIDs[i], source: s}
		if err := layer.check(ctx); err != nil {
			return nil, err
		}
		image.Layers = append(image.Layers, layer)
	}
	return image, nil
}

package oci

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/tar"
)

// A Layer is one tar archive of an image.
type Layer struct {
	v1.Descriptor

	diffID v1.Hash     // of the uncompressed archive
	source *Source     // nil for a new layer
	packed *tar.Packed // of a new layer
	held   *download
}

var layerTypes = map[tar.Compression]types.MediaType{tar.Plain: types.OCIUncompressedLayer, tar.Gzip: types.OCILayer, tar.Zstd: types.OCILayerZStd}

// isStatement reports whether a manifest's layer is a signature or an attestation, which are JSON.
func isStatement(d v1.Descriptor) bool { return strings.HasSuffix(string(d.MediaType), "json") }

// Foreign reports whether the image only says where the layer can be had, as old Windows images do. It is never fetched.
func (l *Layer) Foreign() bool { return len(l.URLs) > 0 && !l.MediaType.IsDistributable() }

// check refuses at once a layer that reading would fail on.
func (l *Layer) check(ctx context.Context) error {
	kind := string(l.MediaType)
	switch {
	case l.Foreign():
		return nil
	case strings.HasSuffix(kind, "+encrypted"):
		return fmt.Errorf("layer %v is encrypted; decrypt the image with skopeo first", l.Digest)
	case !strings.Contains(kind, ".tar"):
		return fmt.Errorf("layer %v is no tar archive but %q, which is not read", l.Digest, kind)
	case l.source.Ref.Form == Registry:
		return nil
	}
	blob, err := l.source.store.open(ctx, l.Descriptor)
	if err != nil {
		return err
	}
	return blob.Close()
}

// maxTwiceHashed is the largest layer whose uncompressed digest is checked too. Its own digest
// proves it undamaged, so the other can only show a fault of the builder, which small layers show as well.
const maxTwiceHashed = 64 << 20

// Archive returns the layer's contents. Reading them to their end checks their digest.
// path is what comes before a member's name in messages.
func (l *Layer) Archive(path string) tar.Archive {
	name := fmt.Sprintf("%v: layer %v", l.source.Ref, l.Digest)
	return tar.Archive{Name: name, Path: path, Layered: true, Size: l.Size, Stored: l.open, Checked: func(plain io.Reader, c tar.Compression) io.Reader {
		// The digest of a compressed layer in an old saved image is one that we took ourselves.
		vouched := l.Size > maxTwiceHashed && !l.source.digestsMadeUp && !l.source.thorough
		if c == tar.Plain && l.diffID == l.Digest || c != tar.Plain && vouched {
			return plain
		}
		return checked(plain, name+", uncompressed,", l.diffID, -1)
	}}
}

// open returns the layer as it is stored.
func (l *Layer) open(ctx context.Context) (io.ReadCloser, error) {
	if l.packed != nil {
		return io.NopCloser(io.NewSectionReader(pack.Interruptible(ctx, l.packed.Stored), 0, l.Size)), nil
	}
	open := func() (io.ReadCloser, error) { return l.source.store.open(ctx, l.Descriptor) }
	if l.held != nil {
		open = l.held.open
	}
	blob, err := open()
	if err != nil {
		return nil, fmt.Errorf("%v: %w", l.source.Ref, err)
	}
	return readCloser{checked(blob, fmt.Sprintf("%v: layer %v", l.source.Ref, l.Digest), l.Digest, l.Size), blob}, nil
}

type readCloser struct {
	io.Reader
	io.Closer
}

// Rewritten returns the layer that takes this one's place. With nothing packed, that is the layer itself.
func (l *Layer) Rewritten(packed *tar.Packed) *Layer {
	if packed == nil {
		return l
	}
	return &Layer{packed: packed, diffID: digestOf(packed.Sum), Descriptor: v1.Descriptor{
		MediaType: layerTypes[packed.Compression], Size: packed.StoredSize, Digest: digestOf(packed.StoredSum),
		Annotations: withoutDescriptionOfBytes(l.Annotations),
	}}
}

// withoutDescriptionOfBytes leaves out a layer's annotations for clients that fetch it in parts.
func withoutDescriptionOfBytes(annotations map[string]string) map[string]string {
	kept := map[string]string{}
	for key, value := range annotations {
		if !strings.HasPrefix(key, "containerd.io/") && !strings.HasPrefix(key, "io.containers.") && !strings.HasPrefix(key, "io.github.containers.") {
			kept[key] = value
		}
	}
	return kept
}

func digestOf(sum []byte) v1.Hash { return v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(sum)} }

// checked returns r, failing at its end unless it has the digest and, if that is not negative, the size.
func checked(r io.Reader, name string, digest v1.Hash, size int64) io.Reader {
	sum, err := v1.Hasher(digest.Algorithm)
	if err != nil {
		err = &tar.Error{Err: fmt.Errorf("%s has no digest that can be checked; build the image again", name)}
	}
	return &checker{r: r, name: name, digest: digest, size: size, sum: sum, err: err}
}

type checker struct {
	r          io.Reader
	name       string
	digest     v1.Hash
	size, read int64
	sum        hash.Hash
	err        error
}

func (c *checker) Read(b []byte) (int, error) {
	if c.err != nil {
		return 0, c.err
	}
	n, err := c.r.Read(b)
	c.sum.Write(b[:n])
	c.read += int64(n)
	switch {
	case c.size >= 0 && c.read > c.size:
		err = c.fault("is longer than the %d bytes that its manifest says", c.size)
	case err != io.EOF:
	case c.read < c.size:
		err = c.fault("is cut short, at %d bytes of %d", c.read, c.size)
	case hex.EncodeToString(c.sum.Sum(nil)) != c.digest.Hex:
		err = c.fault("has the digest %s:%x, where the image says %v", c.digest.Algorithm, c.sum.Sum(nil), c.digest)
	}
	c.err = err
	return n, err
}

func (c *checker) fault(format string, args ...any) error {
	return &tar.Error{Err: fmt.Errorf("%s %s; pull or build the image again", c.name, fmt.Sprintf(format, args...))}
}

// Explain returns the first cause of a failure to read the layer. Damage shows
// in the inflating before the digest, which says more, can be checked.
func (l *Layer) Explain(ctx context.Context, err error) error {
	if !errors.As(err, new(*tar.Error)) {
		return err
	}
	blob, cause := l.open(ctx)
	if cause == nil {
		defer blob.Close()
		_, cause = io.Copy(io.Discard, blob)
	}
	return cmp.Or(cause, err)
}

package oci

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/cuthin/cuthin/internal/pack/tar"
	"github.com/cuthin/cuthin/internal/registry"
)

// A repository is the [store] of a registry.
type repository struct {
	puller *registry.Puller
	root   *remote.Descriptor
}

func (s *Source) openRemote(ctx context.Context) error {
	puller, err := s.client.Puller(ctx, s.Ref.remote.Context())
	if err != nil {
		return err
	}
	repo := &repository{puller: puller}
	if repo.root, err = puller.Manifest(ctx, s.Ref.remote.Identifier()); err != nil {
		return err
	}
	s.store = repo
	root, err := s.load(ctx, v1.Descriptor{MediaType: repo.root.MediaType, Digest: repo.root.Digest, Size: repo.root.Size})
	if root == nil || err != nil {
		return err
	}
	if tag, ok := s.Ref.remote.(name.Tag); ok {
		root.Tag, root.Names = tag.TagStr(), []string{tag.Name()}
	}
	s.Roots = []*Node{root}
	return nil
}

// Signed reports whether a registry keeps a signature or an attestation of the image beside it.
func (s *Source) Signed(ctx context.Context) bool {
	repo, ok := s.store.(*repository)
	return ok && repo.puller.Signed(ctx, repo.root.Digest)
}

func (r *repository) close() {}

func (r *repository) open(ctx context.Context, d v1.Descriptor) (io.ReadCloser, error) {
	if d.Digest == r.root.Digest {
		return io.NopCloser(bytes.NewReader(r.root.Manifest)), nil
	}
	if d.MediaType.IsIndex() || d.MediaType.IsImage() {
		found, err := r.puller.Manifest(ctx, d.Digest.String())
		if err != nil {
			return nil, err
		}
		return io.NopCloser(bytes.NewReader(found.Manifest)), nil
	}
	blob, err := r.puller.Blob(ctx, d)
	if err != nil {
		return nil, err
	}
	return body{blob}, nil
}

// A body is a blob on its way from a registry. Its failure is not blamed on the archive that is read from it.
type body struct{ io.ReadCloser }

func (b body) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && err != io.EOF {
		err = &tar.Error{Err: fmt.Errorf("cannot read from the registry: %w", err)}
	}
	return n, err
}

// A push is the [sink] of a registry.
type push struct{ pusher *registry.Pusher }

func newPush(source *Source, ref Ref) (push, error) {
	pusher, err := source.client.Pusher(ref.remote.Context())
	return push{pusher}, err
}

func (p push) put(ctx context.Context, b blob) error {
	if !b.MediaType.IsIndex() && !b.MediaType.IsImage() {
		return p.pusher.Blob(ctx, b.Descriptor, b.from, func() (io.ReadCloser, error) { return b.open(ctx) })
	}
	contents, err := b.open(ctx)
	if err != nil {
		return err
	}
	defer contents.Close()
	raw, err := io.ReadAll(contents)
	if err != nil {
		return err
	}
	return p.pusher.Manifest(ctx, b.Digest.String(), b.MediaType, raw)
}

func (p push) commit(ctx context.Context, roots []tagged) error {
	for _, root := range roots {
		if err := p.pusher.Manifest(ctx, root.ref.remote.Identifier(), root.MediaType, root.raw); err != nil {
			return err
		}
	}
	return nil
}

func (p push) close() {}

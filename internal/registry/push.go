package registry

import (
	"cmp"
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// slowestStore is the rate, in bytes a second, at which a registry is given time to store a blob before it answers.
const slowestStore = 20 << 20

// A Pusher writes to one repository.
type Pusher struct {
	server *server
	repo   name.Repository
	pusher *remote.Pusher
}

// Pusher returns the writer of a repository. It logs in when it is first used.
func (c *Client) Pusher(repo name.Repository) (*Pusher, error) {
	s, repo, err := c.reach(repo)
	if err != nil {
		return nil, err
	}
	pusher, err := remote.NewPusher(remote.WithTransport(s), remote.WithAuthFromKeychain(c.keychain()), remote.WithUserAgent(userAgent),
		remote.WithRetryPredicate(func(error) bool { return false }), remote.WithRetryStatusCodes())
	return &Pusher{s, repo, pusher}, err
}

// Manifest stores a manifest or an index under a tag or its digest.
func (p *Pusher) Manifest(ctx context.Context, identifier string, kind types.MediaType, raw []byte) error {
	ref := reference(p.repo, identifier)
	return p.server.retrier("the upload of %v", ref).do(ctx, func(ctx context.Context) error {
		return p.pusher.Put(ctx, ref, rawManifest{kind, raw})
	})
}

type rawManifest struct {
	kind types.MediaType
	raw  []byte
}

func (m rawManifest) MediaType() (types.MediaType, error) { return m.kind, nil }
func (m rawManifest) RawManifest() ([]byte, error)        { return m.raw, nil }

// Blob stores a blob, unless it is there already. open may be called once for each try.
// from, if it is not nil, is where the blob lies. A registry shares one between its repositories, with no upload.
func (p *Pusher) Blob(ctx context.Context, d v1.Descriptor, from name.Reference, open func() (io.ReadCloser, error)) error {
	u := &upload{blob: d, open: open}
	layer, err := partial.CompressedToLayer(u)
	if err != nil {
		return err
	}
	if from != nil && from.Context().RegistryStr() == p.repo.RegistryStr() {
		layer = &remote.MountableLayer{Layer: layer, Reference: from}
	}
	r := p.server.retrier("the upload of %v", p.repo.Digest(d.Digest.String()))
	r.grace = time.Duration(d.Size/slowestStore) * time.Second
	var unreadable error
	err = r.do(ctx, func(ctx context.Context) error {
		u.fault = new(atomic.Pointer[error])
		err := p.pusher.Upload(ctx, p.repo, layer)
		if fault := u.fault.Load(); err != nil && fault != nil {
			unreadable = *fault
			return nil // the network is not to blame
		}
		return err
	})
	return cmp.Or(unreadable, err)
}

// An upload is a blob, as the library takes it.
type upload struct {
	blob v1.Descriptor
	open func() (io.ReadCloser, error)
	// fault is set if the present try could not read the blob.
	fault *atomic.Pointer[error]
}

func (u *upload) Digest() (v1.Hash, error)            { return u.blob.Digest, nil }
func (u *upload) Size() (int64, error)                { return u.blob.Size, nil }
func (u *upload) MediaType() (types.MediaType, error) { return u.blob.MediaType, nil }
func (u *upload) Compressed() (io.ReadCloser, error) {
	return &uploadBody{open: u.open, fault: u.fault}, nil
}

// An uploadBody opens its blob only if it is read. The transport may close it from another goroutine.
type uploadBody struct {
	open  func() (io.ReadCloser, error)
	fault *atomic.Pointer[error]

	once     sync.Once
	contents io.ReadCloser
	err      error
	closed   atomic.Bool
}

func (b *uploadBody) Read(p []byte) (n int, err error) {
	b.once.Do(func() { b.contents, b.err = b.open() })
	if err = b.err; err == nil {
		n, err = b.contents.Read(p)
	}
	if err != nil && err != io.EOF && !b.closed.Load() {
		fault := err
		b.fault.Store(&fault)
	}
	return n, err
}

func (b *uploadBody) Close() error {
	b.closed.Store(true)
	b.once.Do(func() { b.err = io.ErrClosedPipe })
	if b.err != nil {
		return nil
	}
	return b.contents.Close()
}

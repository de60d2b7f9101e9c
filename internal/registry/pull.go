package registry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

const userAgent = "cuthin"

// A Puller reads from one repository.
type Puller struct {
	server *server
	repo   name.Repository
	puller *remote.Puller
	// client fetches blobs, which the library can do only from their start.
	client *http.Client
}

// Puller logs in to a repository.
func (c *Client) Puller(ctx context.Context, repo name.Repository) (*Puller, error) {
	s, repo, err := c.reach(repo)
	if err != nil {
		return nil, err
	}
	auth, err := authn.Resolve(ctx, c.keychain(), repo)
	if err != nil {
		return nil, err
	}
	p := &Puller{server: s, repo: repo, client: &http.Client{CheckRedirect: checkRedirect}}
	err = s.retrier("the connection to %s", s.host).do(ctx, func(ctx context.Context) (err error) {
		scopes := []string{repo.Scope(transport.PullScope)}
		p.client.Transport, err = transport.NewWithContext(ctx, repo.Registry, auth, transport.NewUserAgent(s, userAgent), scopes)
		return err
	})
	if err != nil {
		return nil, err
	}
	p.puller, err = remote.NewPuller(remote.WithTransport(p.client.Transport))
	return p, err
}

// reference returns the name of a tag or a digest.
func reference(repo name.Repository, identifier string) name.Reference {
	if strings.Contains(identifier, ":") {
		return repo.Digest(identifier)
	}
	return repo.Tag(identifier)
}

// Manifest returns the manifest or the index that has a tag or a digest.
func (p *Puller) Manifest(ctx context.Context, identifier string) (found *remote.Descriptor, err error) {
	ref := reference(p.repo, identifier)
	err = p.server.retrier("the download of %v", ref).do(ctx, func(ctx context.Context) (err error) {
		found, err = p.puller.Get(ctx, ref)
		return err
	})
	return found, err
}

// Signed reports whether the registry keeps a signature or an attestation of an
// image beside it. One that will not say is soon taken to have none.
func (p *Puller) Signed(ctx context.Context, digest v1.Hash) (signed bool) {
	r := p.server.retrier("the search for signatures in %v", p.repo)
	r.patience /= 10
	r.do(ctx, func(ctx context.Context) error {
		for _, ending := range []string{".sig", ".att"} {
			_, err := p.puller.Head(ctx, p.repo.Tag(digest.Algorithm+"-"+digest.Hex+ending))
			signed = err == nil
			if signed || errors.As(err, new(*busyError)) || errors.As(err, new(*brokenError)) {
				return err
			}
		}
		referrers, err := remote.Referrers(p.repo.Digest(digest.String()), remote.Reuse(p.puller), remote.WithContext(ctx))
		if err != nil {
			return err
		}
		index, err := referrers.IndexManifest()
		signed = err == nil && len(index.Manifests) > 0
		return err
	})
	return signed
}

// Blob starts a download, which goes on from where it was whenever it breaks. The caller must check the digest.
func (p *Puller) Blob(ctx context.Context, d v1.Descriptor) (io.ReadCloser, error) {
	ctx, cancel := context.WithCancel(ctx)
	b := &download{Puller: p, ctx: ctx, cancel: cancel, blob: d}
	b.retrier = p.server.retrier("the download of %v", p.repo.Digest(d.Digest.String()))
	if err := b.retrier.do(ctx, b.connect); err != nil {
		cancel()
		return nil, err
	}
	return b, nil
}

// A download is a blob on its way from a registry.
type download struct {
	*Puller
	ctx     context.Context
	cancel  context.CancelFunc
	blob    v1.Descriptor
	retrier *retrier

	response *http.Response
	offset   int64
	broke    error // what ended the response too early
	err      error // what ended the download
}

// connect asks for the rest of the blob. It starts at the registry, since the address that it was sent on to may have expired.
func (b *download) connect(ctx context.Context) error {
	// The library's transport puts in the scheme that works.
	address := fmt.Sprintf("https://%s/v2/%s/blobs/%v", b.repo.RegistryStr(), b.repo.RepositoryStr(), b.blob.Digest)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	if b.offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", b.offset))
	}
	response, err := b.client.Do(request)
	if err != nil {
		return err
	}
	var start int64
	err = transport.CheckError(response, http.StatusOK, http.StatusPartialContent)
	if err == nil && response.StatusCode == http.StatusPartialContent {
		sent := response.Header.Get("Content-Range")
		if _, err = fmt.Sscanf(sent, "bytes %d-", &start); err != nil || start > b.offset {
			err = fmt.Errorf("the registry sent the range %q of %v, where it was asked for all from %d", sent, b.blob.Digest, b.offset)
		}
	}
	if err == nil {
		// A server that knows no ranges starts from the beginning.
		if _, err = io.CopyN(io.Discard, response.Body, b.offset-start); err == io.EOF {
			err = &brokenError{error: io.ErrUnexpectedEOF}
		}
	}
	if err != nil {
		response.Body.Close()
		return err
	}
	b.response = response
	return nil
}

func (b *download) Read(p []byte) (n int, _ error) {
	for n == 0 && b.err == nil && len(p) > 0 {
		if b.broke == nil {
			n = b.readResponse(p)
			continue
		}
		if b.err = b.retrier.pause(b.ctx, b.broke); b.err == nil {
			b.err = b.retrier.do(b.ctx, b.connect)
		}
		b.broke = nil
	}
	return n, b.err
}

func (b *download) readResponse(p []byte) int {
	n, err := b.response.Body.Read(p)
	b.offset += int64(n)
	if n > 0 {
		b.retrier.failures = 0
		b.retrier.spent = 0
	}
	if err == nil {
		return n
	}
	b.response.Body.Close()
	isWhole := b.response.StatusCode == http.StatusOK && b.response.ContentLength >= 0
	switch {
	case b.offset >= b.blob.Size || err == io.EOF && isWhole:
		b.err = io.EOF
	case err == io.EOF:
		b.broke = &brokenError{error: io.ErrUnexpectedEOF}
	default:
		b.broke = err
	}
	return n
}

// Close ends the request. It may be called while another goroutine reads.
func (b *download) Close() error {
	b.cancel()
	return nil
}

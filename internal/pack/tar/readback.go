package tar

import (
	"context"
	"crypto/sha256"
	"hash/crc32"
	"io"
	"strings"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/records"
	"github.com/cuthin/cuthin/internal/splice"
	"github.com/cuthin/cuthin/internal/spool"
)

// A Packed is a finished archive, with what the ordinary reader finds in it.
type Packed struct {
	Stored  *splice.Plan  `json:"-"`
	Listing *pack.Listing `json:"-"`

	Compression Compression
	StoredSize  int64
	// Size is that of the uncompressed archive. Sum and StoredSum are its SHA-256 before and after compression, if it is a layer.
	Size           int64
	Sum, StoredSum []byte

	storedCRC uint32
}

// readBack reads an archive that is to take the place of another. Its listing goes into a spool.
func readBack(ctx context.Context, like Archive, stored io.Reader, listings *spool.Spool) (*Packed, error) {
	crc, sum, storedSum := crc32.NewIEEE(), sha256.New(), sha256.New()
	stored = io.TeeReader(stored, crc)
	like.Name = "the new " + like.Name
	like.Checked = nil
	if like.Layered {
		stored = io.TeeReader(stored, storedSum)
		like.Checked = func(plain io.Reader, _ Compression) io.Reader { return io.TeeReader(plain, sum) }
	}
	like.Stored = func(context.Context) (io.ReadCloser, error) { return io.NopCloser(stored), nil }
	r, err := like.Open(ctx, nil)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	r.Listing = pack.NewListing(listings)
	if err := r.Each(func(*Entry) error { return nil }); err != nil {
		return nil, err
	}
	packed := &Packed{Compression: r.Compression, Listing: r.Listing, Size: r.Offset(), Sum: sum.Sum(nil), StoredSum: storedSum.Sum(nil), storedCRC: crc.Sum32()}
	return packed, r.Listing.Finish()
}

// A follower reads a draft back while it is being written, one piece behind. Its methods do nothing if it is nil.
type follower struct {
	pipe *io.PipeWriter
	// fed is closed once all so far has gone into the pipe, and done once the reading has ended.
	fed, done chan struct{}
	size      int64
	packed    *Packed
}

// Follow starts to read the empty draft back, so that [Draft.Pack] has little left to do.
func (d *Draft) Follow(ctx context.Context, like Archive, listings *spool.Spool) {
	r, w := io.Pipe()
	f := &follower{pipe: w, fed: make(chan struct{}), done: make(chan struct{})}
	close(f.fed)
	go func() {
		defer close(f.done)
		defer r.Close()
		f.packed, _ = readBack(ctx, like, r, listings) // Pack then reads it again, and tells why
	}()
	if d.compression == Gzip {
		f.feed(func() io.Reader { return strings.NewReader(gzipHeader) })
	}
	d.follower = f
}

// feed passes on what next returns, after all that came before.
func (f *follower) feed(next func() io.Reader) {
	earlier, fed := f.fed, make(chan struct{})
	f.fed = fed
	go func() {
		defer close(fed)
		<-earlier
		n, _ := io.Copy(f.pipe, next()) // the checksum tells of a fault
		f.size += n
	}()
}

func (f *follower) follow(piece *spool.Piece) {
	if f != nil {
		f.feed(func() io.Reader {
			one, _ := spool.Join(piece) // Finish tells of a fault
			return io.NewSectionReader(one.Stored, 0, one.Stored.Size())
		})
	}
}

func (f *follower) stop() {
	if f != nil {
		f.pipe.CloseWithError(context.Canceled)
		<-f.done
	}
}

// finish returns what was found, if what was followed is what is stored.
func (f *follower) finish(ctx context.Context, stored *splice.Plan) *Packed {
	if f == nil {
		return nil
	}
	f.feed(func() io.Reader { return io.NewSectionReader(stored, f.size, stored.Size()-f.size) })
	sums, err := records.SumsOf(pack.Stream(ctx, stored, stored.Size()))
	<-f.fed
	f.pipe.Close()
	<-f.done
	if err != nil || f.packed == nil || f.packed.storedCRC != sums.CRC {
		return nil
	}
	return f.packed
}

// Pack finishes the draft of an archive that is like another, and reads it back.
func (d *Draft) Pack(ctx context.Context, like Archive, listings *spool.Spool) (*Packed, error) {
	stored, err := d.Finish(ctx)
	if err != nil {
		return nil, err
	}
	packed := d.follower.finish(ctx, stored)
	if packed == nil {
		if packed, err = readBack(ctx, like, pack.Stream(ctx, stored, stored.Size()), listings); err != nil {
			return nil, err
		}
	}
	packed.Stored = stored
	packed.StoredSize = stored.Size()
	return packed, nil
}

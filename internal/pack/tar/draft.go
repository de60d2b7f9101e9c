package tar

import (
	"cmp"
	"context"
	"encoding/binary"
	"io"

	"github.com/cuthin/cuthin/internal/splice"
	"github.com/cuthin/cuthin/internal/spool"
)

const (
	gzipHeader = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff" // with no name, time or system
	gzipPiece  = 1 << 20
)

var methods = map[Compression]spool.Method{Plain: spool.Plain, Gzip: spool.Deflate, Zstd: spool.Zstd}

// A Draft is an archive being written to a spool of its own. It is compressed in pieces
// that refer to no other, so a marked part can be replaced until the draft is finished.
type Draft struct {
	compression Compression
	spool       *spool.Spool
	filling     []byte
	// parts holds the pieces. Each marked part is one element.
	parts    [][]*spool.Piece
	follower *follower
}

// NewDraft starts an archive. The caller must call Close.
func NewDraft(c Compression) (*Draft, error) {
	scratch, err := spool.New()
	return &Draft{compression: c, spool: scratch, parts: make([][]*spool.Piece, 1)}, err
}

// Close frees the spool. It may be called again.
func (d *Draft) Close() {
	d.ExpectReplacement()
	d.spool.Close()
}

// Write adds uncompressed bytes.
func (d *Draft) Write(b []byte) (int, error) {
	size := gzipPiece
	if d.compression == Zstd {
		size = spool.ZstdWindow
	}
	for rest := b; len(rest) > 0; {
		if d.filling == nil {
			d.filling = make([]byte, 0, size)
		}
		n := min(len(rest), size-len(d.filling))
		d.filling = append(d.filling, rest[:n]...)
		rest = rest[n:]
		if len(d.filling) == size {
			d.cut()
		}
	}
	return len(b), nil // a piece keeps its error for Finish
}

// cut ends the piece that is being filled.
func (d *Draft) cut() {
	if len(d.filling) == 0 {
		return
	}
	piece := d.spool.Compress(methods[d.compression], d.filling)
	d.filling = d.filling[:0]
	last := len(d.parts) - 1
	d.parts[last] = append(d.parts[last], piece)
	d.follower.follow(piece)
}

// A Mark is a part of a draft that can be replaced.
type Mark int

// Marked adds the bytes of r, and returns their mark.
func (d *Draft) Marked(r io.Reader) (Mark, error) {
	d.cut()
	d.parts = append(d.parts, nil)
	_, err := io.Copy(d, r)
	d.cut()
	d.parts = append(d.parts, nil)
	return Mark(len(d.parts) - 2), err
}

// ExpectReplacement stops the reading back, which a replacement would make start again.
func (d *Draft) ExpectReplacement() {
	d.follower.stop()
	d.follower = nil
}

// Replace puts the bytes of r in the place of a marked part.
func (d *Draft) Replace(old Mark, r io.Reader) error {
	d.ExpectReplacement()
	fresh, err := d.Marked(r)
	d.parts[old] = d.parts[fresh]
	d.parts[fresh] = nil
	return err
}

// Finish returns the archive as it is to be stored. That can be read until the draft is closed.
func (d *Draft) Finish(ctx context.Context) (*splice.Plan, error) {
	d.cut()
	d.filling = nil
	var pieces []*spool.Piece
	for _, part := range d.parts {
		pieces = append(pieces, part...)
	}
	body, err := spool.Join(pieces...)
	if err != nil || d.compression != Gzip {
		return body.Stored, cmp.Or(err, ctx.Err())
	}
	stored := splice.OfBytes([]byte(gzipHeader))
	stored.Append(body.Stored)
	trailer := binary.LittleEndian.AppendUint32([]byte(spool.LastBlock), body.CRC)
	stored.Bytes(binary.LittleEndian.AppendUint32(trailer, uint32(body.Size)))
	return stored, ctx.Err()
}

package zip

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/flate"

	"github.com/cuthin/cuthin/internal/spool"
)

// A file is deflated in chunks, each of which may refer to the window before it.
//
// A chunk ends after a page whose checksum says so. Files that differ by whole
// pages, as the variants of one library do, therefore fall into the same chunks
// wherever they agree, and those are deflated once. The result depends on the
// file's bytes alone, and not on what else was deflated.
const (
	window     = 32 << 10
	page       = 4 << 10
	minChunk   = 256 << 10
	maxChunk   = 1 << 20
	endingOdds = 64 // one page in this many ends a chunk
)

// NewContent stores all of r in a spool, by a method.
func NewContent(ctx context.Context, s *spool.Spool, method uint16, r io.Reader) (Content, error) {
	if method == Store {
		crc := crc32.NewIEEE()
		stored, err := s.Keep(io.TeeReader(r, crc))
		return Content{Size: stored.Size(), crc: crc.Sum32(), from: stored, storedSize: stored.Size()}, err
	}
	in := bufio.NewReaderSize(r, 64<<10)
	var pieces []*spool.Piece
	var data []byte // the window, then the chunk
	var err error
	for err == nil {
		data = append(data[:0], data[max(0, len(data)-window):]...)
		start := len(data)
		data, err = appendChunk(data, in)
		if err = cmp.Or(ctx.Err(), err); len(data) > start {
			pieces = append(pieces, s.DeflateChunk(data, start))
		}
	}
	if err != io.EOF {
		return Content{}, err
	}
	all, err := spool.Join(pieces...)
	all.Stored.Bytes([]byte(spool.LastBlock))
	return Content{Size: all.Size, Method: Deflate, crc: all.CRC, from: all.Stored, storedSize: all.Stored.Size()}, err
}

// appendChunk returns io.EOF with the last one.
func appendChunk(data []byte, in *bufio.Reader) ([]byte, error) {
	for size := page; ; size += page {
		p, err := in.Peek(page)
		data = append(data, p...)
		ends := size >= maxChunk || size >= minChunk && crc32.ChecksumIEEE(p)%endingOdds == 0
		in.Discard(len(p)) // what was peeked is there
		if err != nil || ends {
			return data, err
		}
	}
}

// ContentOf compresses a small file in memory.
func ContentOf(method uint16, data []byte) Content {
	stored := data
	if method == Deflate {
		var out bytes.Buffer
		w, _ := flate.NewWriter(&out, spool.DeflateLevel) // fails only on a bad level
		w.Write(data)                                     // a bytes.Buffer does not fail
		w.Close()
		stored = out.Bytes()
	}
	return Content{Size: int64(len(data)), Method: method, crc: crc32.ChecksumIEEE(data), from: bytes.NewReader(stored), storedSize: int64(len(stored))}
}

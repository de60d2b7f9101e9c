package fatbin

import (
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// A Compression is how an entry's payload is stored.
type Compression uint8

const (
	Raw  Compression = iota
	LZ4              // one block, with no frame
	Zstd             // one frame
)

// String returns raw, lz4 or zstd.
func (c Compression) String() string {
	switch c {
	case LZ4:
		return "lz4"
	case Zstd:
		return "zstd"
	}
	return "raw"
}

const (
	// maxPayload bounds an entry that is opened, before and after decompression.
	maxPayload = 1 << 30
	// Each byte of an LZ4 block yields at most this many.
	maxLZ4Ratio = 255
)

// The constructors fail only on bad options.
var (
	zstdEncoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression), zstd.WithEncoderCRC(false))
		return e
	})
	zstdFrameDecoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true))
		return d
	})
	zstdDecoders = sync.Pool{New: func() any {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(1<<27))
		return d
	}}
)

// Payload returns the entry's code, decompressed. A raw payload keeps its padding.
func (e Entry) Payload(r io.ReaderAt) ([]byte, error) {
	h, _, err := e.header(r)
	if err != nil {
		return nil, e.wrap(err)
	}
	code, err := e.payload(r, h)
	return code, e.wrap(err)
}

// AppendPayload is [Entry.Payload] for reading many entries: it appends the code
// to dst, which it grows at once to the size that the entry's header states.
func (e Entry) AppendPayload(dst []byte, r io.ReaderAt) ([]byte, error) {
	code, err := e.appendPayload(dst, r)
	if err != nil {
		return dst, e.wrap(err)
	}
	return code, nil
}

func (e Entry) appendPayload(dst []byte, r io.ReaderAt) ([]byte, error) {
	if e.Group != 0 {
		code, err := e.memberPayload(r)
		return append(dst, code...), err
	}
	h, _, err := e.header(r)
	if err != nil {
		return nil, err
	}
	stored, size, err := e.payloadSizes(h)
	if err != nil {
		return nil, err
	}
	start, end := e.Offset+int64(h.HeaderSize), len(dst)+int(size)
	if e.Compression == Raw {
		dst = reserve(dst, int(size))
		return dst[:end], readAt(r, dst[len(dst):end], start)
	}

	// The stored bytes lie behind the room for the code. zstd is faster if it may write a little too far.
	const slack = 64
	dst = reserve(dst, int(size+slack+stored))
	code, data := dst[len(dst):end:end+slack], dst[end+slack:end+slack+int(stored)]
	if err := readAt(r, data, start); err != nil {
		return nil, err
	}
	if e.Compression == LZ4 {
		n, err := lz4.UncompressBlock(data, code)
		return dst[:end], checkInflated(int64(n), int64(size), err)
	}
	code, err = zstdFrameDecoder().DecodeAll(data, code[:0])
	return dst[:end], checkInflated(int64(len(code)), int64(size), err)
}

// reserve is slices.Grow, except that it leaves fresh memory untouched, and so
// costs nothing if a header's claim proves false.
func reserve(b []byte, n int) []byte {
	if cap(b)-len(b) >= n {
		return b
	}
	return append(make([]byte, 0, max(len(b)+n, 2*cap(b))), b...)
}

// payloadSizes returns the size of the code as it is stored, and decompressed.
func (e Entry) payloadSizes(h entryHeader) (stored, size uint64, err error) {
	stored, size = uint64(h.StoredSize), h.PlainSize
	if e.Compression == Raw {
		stored, size = h.PaddedSize, h.PaddedSize
	}
	switch {
	case e.Obfuscated:
		return 0, 0, errors.New("the payload is obfuscated")
	case size > maxPayload || stored > maxPayload:
		return 0, 0, fmt.Errorf("holds %d bytes of code; cuthin's limit is %d", max(size, stored), maxPayload)
	case stored > h.PaddedSize, e.Compression == LZ4 && size > stored*maxLZ4Ratio:
		return 0, 0, fmt.Errorf("claims that %d of its %d bytes hold %d", stored, h.PaddedSize, size)
	}
	return stored, size, nil
}

func (e Entry) payload(r io.ReaderAt, h entryHeader) ([]byte, error) {
	if e.Group != 0 {
		return e.memberPayload(r)
	}
	stored, size, err := e.payloadSizes(h)
	if err != nil {
		return nil, err
	}
	start := e.Offset + int64(h.HeaderSize)
	if e.Compression == Zstd {
		return unzstd(io.NewSectionReader(r, start, int64(stored)), int64(size))
	}
	data := make([]byte, stored)
	if err := readAt(r, data, start); err != nil || e.Compression == Raw {
		return data, err
	}
	code := make([]byte, size)
	n, err := lz4.UncompressBlock(data, code)
	return code, checkInflated(int64(n), int64(size), err)
}

// unzstd streams, so that memory follows what the frame really holds and not
// what the header claims.
func unzstd(src io.Reader, size int64) ([]byte, error) {
	d := zstdDecoders.Get().(*zstd.Decoder)
	defer zstdDecoders.Put(d)
	if err := d.Reset(src); err != nil {
		return nil, err
	}
	code, err := io.ReadAll(io.LimitReader(d, size+1))
	return code, checkInflated(int64(len(code)), size, err)
}

func checkInflated(got, want int64, err error) error {
	if err != nil {
		return fmt.Errorf("the compressed payload is damaged: %w", err)
	}
	if got != want {
		return fmt.Errorf("the payload does not decompress to the %d bytes that its header states", want)
	}
	return nil
}

// Recode returns the whole entry with its code stored as c, or raw if c does
// not make it smaller. A name that is not empty replaces the entry's own.
// Every other field stays as it is. A member of a group becomes an entry of its own.
func (e Entry) Recode(r io.ReaderAt, c Compression, name string) ([]byte, error) {
	h, entry, err := e.header(r)
	if err != nil {
		return nil, e.wrap(err)
	}
	code, err := e.payload(r, h)
	if err != nil {
		return nil, e.wrap(err)
	}
	if name != "" {
		h.NameAt, h.NameSize = uint32(len(entry)), uint32(len(name))
		entry = pad8(append(append(entry, name...), 0))
		h.HeaderSize = uint32(len(entry))
	}

	h.Flags &^= flagLZ4 | flagZstd
	h.StoredSize, h.PlainSize = 0, 0
	packed, flag := compress(code, c)
	if len(packed) > 0 && len(packed) < len(code) {
		h.Flags |= flag
		h.StoredSize, h.PlainSize = uint32(len(packed)), uint64(len(code))
		code = packed
	}
	code = pad8(code)
	h.PaddedSize = uint64(len(code))
	h.putOver(entry)
	return append(entry, code...), nil
}

func compress(code []byte, c Compression) (packed []byte, flag uint64) {
	switch c {
	case Zstd:
		return zstdEncoder().EncodeAll(code, nil), flagZstd
	case LZ4:
		packed = make([]byte, lz4.CompressBlockBound(len(code)))
		n, err := (&lz4.CompressorHC{Level: lz4.Level1}).CompressBlock(code, packed)
		if err == nil {
			return packed[:n], flagLZ4
		}
	}
	return nil, 0
}

func pad8(b []byte) []byte { return append(b, make([]byte, -len(b)&7)...) }

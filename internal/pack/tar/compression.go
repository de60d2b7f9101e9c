package tar

import (
	"bufio"
	"bytes"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// A Compression is how an archive is stored.
type Compression string

// The compressions.
const (
	Plain Compression = "plain"
	Gzip  Compression = "gzip"
	Zstd  Compression = "zstd"
)

// maxWindow is the most memory that a zstd stream may ask for, as in the zstd program.
const maxWindow = 128 << 20

// CompressionOf returns the compression of a stream that starts with head.
func CompressionOf(head []byte) Compression {
	skippable := len(head) >= 4 && head[0]&0xf0 == 0x50 && string(head[1:4]) == "\x2a\x4d\x18"
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b\x08")):
		return Gzip
	case bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")) || skippable:
		return Zstd
	}
	return Plain
}

// CompressionNamed returns the compression that a file's name promises, or "".
func CompressionNamed(name string) Compression {
	switch strings.ToLower(name[strings.LastIndexByte(name, '.')+1:]) {
	case "tar":
		return Plain
	case "gz", "tgz":
		return Gzip
	case "zst", "zstd", "tzst":
		return Zstd
	}
	return ""
}

// CompressionAsked returns the compression that an output's name asks for, or "" for the input's own.
func CompressionAsked(output, input string) Compression {
	if CompressionNamed(output) == CompressionNamed(input) {
		return ""
	}
	return CompressionNamed(output)
}

// Inflate returns what r holds, whichever way it is stored.
func Inflate(r io.Reader) (io.Reader, Compression, error) {
	in := bufio.NewReaderSize(r, 64<<10)
	head, err := in.Peek(4)
	if err != nil && err != io.EOF {
		return nil, Plain, err
	}
	switch CompressionOf(head) {
	case Gzip:
		member, err := gzip.NewReader(in)
		return &gzipMembers{in: in, member: member}, Gzip, err
	case Zstd:
		// With no concurrency, the decoder has nothing to close.
		frames, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		return struct{ io.Reader }{frames}, Zstd, err
	}
	return in, Plain, nil
}

// gzipMembers reads a gzip file. Zeros may follow it, as they do when BSD's tar writes to a pipe.
type gzipMembers struct {
	in     *bufio.Reader
	member *gzip.Reader
}

func (g *gzipMembers) Read(b []byte) (int, error) {
	g.member.Multistream(false)
	n, err := g.member.Read(b)
	if err != io.EOF {
		return n, err
	}
	for {
		next, err := g.in.Peek(1)
		if err != nil {
			return n, err
		}
		if next[0] != 0 {
			return n, g.member.Reset(g.in)
		}
		g.in.Discard(1) // what was peeked is there
	}
}

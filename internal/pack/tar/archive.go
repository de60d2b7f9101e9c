// Package tar reads and writes tar archives, plain or compressed, as streams.
// Members that do not change pass through byte for byte, and a member's name
// never becomes a path on disk.
package tar

import (
	"bufio"
	"context"
	"io"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/safefile"
)

// An Archive is a tar archive that can be read from its start any number of times.
type Archive struct {
	// Name is how messages call it.
	Name string
	// Path is what comes before a member's name in messages.
	Path string
	// Layered says that it is an image's layer. That has whiteouts, and may lack its end, since a digest vouches for it.
	Layered bool
	// Texts names the members, besides records, that may be reworded.
	Texts []string
	// Size is how much it takes as it is stored.
	Size int64
	// Stored opens it as it is stored.
	Stored func(context.Context) (io.ReadCloser, error)
	// Checked, if set, wraps the uncompressed stream in a check of its digest.
	Checked func(io.Reader, Compression) io.Reader
}

// File returns the archive at path. ok is false if the file is no tar archive.
func File(path string) (a Archive, ok bool) {
	file, info, err := safefile.Open(path)
	if err != nil {
		return a, false
	}
	defer file.Close()
	plain, compression, err := Inflate(file)
	var head []byte
	if err == nil {
		head, err = io.ReadAll(io.LimitReader(plain, blockSize))
	}
	stored := func(context.Context) (io.ReadCloser, error) {
		file, _, err := safefile.Open(path)
		return file, err
	}
	// Reading a damaged one will say what is wrong with it.
	damaged := err != nil && compression != Plain
	return Archive{Name: path, Path: path, Size: info.Size(), Stored: stored}, isHeader(head) || damaged
}

// Open starts to read the archive. meter, unless it is nil, counts the bytes as they are stored.
func (a Archive) Open(ctx context.Context, meter *pack.Meter) (*Reader, error) {
	ctx, cancel := context.WithCancel(ctx)
	file, err := a.Stored(ctx)
	if err != nil {
		cancel()
		return nil, err
	}
	r := &Reader{archive: a, close: func() {
		cancel()
		file.Close()
	}}
	plain, compression, err := Inflate(pack.Ahead(ctx, meter.Counting(file)))
	if err != nil {
		defer r.Close()
		return nil, r.explain(err)
	}
	if compression != Plain {
		plain = pack.Ahead(ctx, plain)
	}
	if a.Checked != nil {
		plain = a.Checked(plain, compression)
	}
	r.in, r.Compression = bufio.NewReader(plain), compression
	return r, nil
}

// Walk is a [pack.Walk] of the archive, which is checked to its end.
func (a Archive) Walk(ctx context.Context, meter *pack.Meter, visit func(*pack.Member) error) error {
	r, err := a.Open(ctx, meter)
	if err != nil {
		return err
	}
	defer r.Close()
	return r.Each(func(e *Entry) error {
		if e.Member == nil {
			return nil
		}
		return visit(e.Member)
	})
}

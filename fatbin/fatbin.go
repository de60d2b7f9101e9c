// Package fatbin models the fatbin, in which nvcc stores the device code of a
// source file: its format, the architectures in it, and which of its entries a
// GPU loads.
//
// NVIDIA documents the compatibility rules but not the format. The layout here
// was observed in the output of CUDA 9.2 to 13.5. All of it is little-endian:
//
//	+--------------------+ u32 0xBA55ED50, u16 version 1, u16 header size 16,
//	| fatbin header   | u64 size of all entries
//	+--------------------+
//	| entry header       | 64 bytes or more: see entryHeader
//	| payload            | a cubin, PTX or other entry, padded to 8 bytes
//	+--------------------+
//	| entry header ...   |
//
// An entry holds no offset that leads outside it, so it can be copied whole
// into another fatbin without being decompressed or understood. The exception is
// a member of a concatenated entry: see [Entry.Group].
package fatbin

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

const (
	// Magic is how every fatbin starts: the magic number, version and header size.
	Magic = "\x50\xed\x55\xba\x01\x00\x10\x00"
	// HeaderSize is the size of a fatbin's header, and so of an empty fatbin.
	HeaderSize = 16

	// maxEntries is over fifty times what the largest fatbin seen holds.
	maxEntries = 1 << 16
)

var le = binary.LittleEndian

// A Fatbin is a set of entries, from which the driver picks one for the GPU.
// It holds positions in the file that it was read from, not contents.
type Fatbin struct {
	Offset  int64
	Size    int64 // header included
	Entries []Entry
}

// Read reads the headers of the fatbin at offset, which must end by end.
func Read(r io.ReaderAt, offset, end int64) (Fatbin, error) {
	c, err := read(r, offset, end)
	if err != nil {
		return Fatbin{}, fmt.Errorf("fatbin at %#x: %w", offset, err)
	}
	return c, nil
}

func read(r io.ReaderAt, offset, end int64) (Fatbin, error) {
	c := Fatbin{Offset: offset}
	if offset < 0 || end < offset || end-offset < HeaderSize {
		return c, errors.New("the header is cut short")
	}
	var buf [entryHeaderSize]byte
	if err := readAt(r, buf[:HeaderSize], offset); err != nil {
		return c, err
	}
	if string(buf[:len(Magic)]) != Magic {
		return c, fmt.Errorf("starts with % x, which is not a version 1 fatbin header", buf[:len(Magic)])
	}
	size, room := le.Uint64(buf[8:]), end-offset-HeaderSize
	if size > uint64(room) {
		return c, fmt.Errorf("claims %d bytes, but only %d follow", size, room)
	}
	c.Size = HeaderSize + int64(size)

	for at, end := offset+HeaderSize, offset+c.Size; at < end; {
		if len(c.Entries) >= maxEntries {
			return c, fmt.Errorf("holds more than %d entries, which is cuthin's limit", maxEntries)
		}
		if end-at < entryHeaderSize {
			return c, fmt.Errorf("entry at %#x: the header is cut short", at)
		}
		if err := readAt(r, buf[:], at); err != nil {
			return c, err
		}
		entry, err := decodeEntryHeader(buf[:]).entry(at, end)
		entries := []Entry{entry}
		if entry.Kind == kindGroup {
			entries, err = entry.unfold(r)
		}
		if err != nil {
			return c, fmt.Errorf("entry at %#x: %w", at, err)
		}
		c.Entries = append(c.Entries, entries...)
		at += entry.Size
	}
	return c, nil
}

// Header returns the header of a fatbin whose entries take size bytes. The
// entries follow it back to back.
func Header(size int64) []byte { return le.AppendUint64([]byte(Magic), uint64(size)) }

func readAt(r io.ReaderAt, p []byte, offset int64) error {
	n, err := r.ReadAt(p, offset)
	switch {
	case n == len(p):
		return nil
	case err == io.EOF:
		return fmt.Errorf("the file ends at %#x, in the middle of it", offset+int64(n))
	}
	return err
}

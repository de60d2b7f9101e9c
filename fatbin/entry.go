package fatbin

import (
	"cmp"
	"fmt"
	"io"
	"strings"
)

// A Kind says what an entry holds. Other values than those named here occur.
type Kind uint16

const (
	PTX   Kind = 1 // assembly text, which the driver compiles at load time
	Cubin Kind = 2 // machine code
	LTO   Kind = 8 // compiler IR, for link-time optimisation
	// TileIR is the portable form of tile kernels, which the driver compiles at load time.
	TileIR Kind = 0x80

	// An index is reported to list the fatbin's other entries by position.
	kindIndex Kind = 0x20
)

// String returns ptx, cubin, lto, tileir, or the number of another kind.
func (k Kind) String() string {
	switch k {
	case PTX:
		return "ptx"
	case Cubin:
		return "cubin"
	case LTO:
		return "lto"
	case TileIR:
		return "tileir"
	}
	return fmt.Sprintf("kind-%#x", uint16(k))
}

// IsKnown reports whether the kind is one of those that this package names.
func (k Kind) IsKnown() bool { return k == PTX || k == Cubin || k == LTO || k == TileIR }

const (
	flagLZ4        = 1 << 13
	flagZstd       = 1 << 15
	flagObfuscated = 1 << 16
	flagSpecific   = 1 << 20
	flagFamily     = 1 << 21

	entryHeaderSize = 64
)

// entryHeader holds the fields that this package understands. A rewrite puts
// them over the bytes that it read, so the others survive: a version at 0x02,
// a key at 0x30, and everything from 0x40 on.
type entryHeader struct {
	Kind         Kind   // 0x00
	HeaderSize   uint32 // 0x04
	PaddedSize   uint64 // 0x08 of the payload
	StoredSize   uint32 // 0x10 exact, if compressed; else 0
	OptionsAt    uint32 // 0x14 where a u32 offset and a u32 length of the options lie, or 0
	Minor, Major uint16 // 0x18 code version
	Arch         uint32 // 0x1c
	NameAt       uint32 // 0x20
	NameSize     uint32 // 0x24
	Flags        uint64 // 0x28
	PlainSize    uint64 // 0x38 if compressed; else 0
}

func decodeEntryHeader(b []byte) entryHeader {
	return entryHeader{
		Kind(le.Uint16(b)), le.Uint32(b[0x04:]), le.Uint64(b[0x08:]), le.Uint32(b[0x10:]), le.Uint32(b[0x14:]),
		le.Uint16(b[0x18:]), le.Uint16(b[0x1a:]), le.Uint32(b[0x1c:]), le.Uint32(b[0x20:]), le.Uint32(b[0x24:]),
		le.Uint64(b[0x28:]), le.Uint64(b[0x38:]),
	}
}

// putOver writes the fields that a rewrite may change.
func (h entryHeader) putOver(b []byte) {
	le.PutUint32(b[0x04:], h.HeaderSize)
	le.PutUint64(b[0x08:], h.PaddedSize)
	le.PutUint32(b[0x10:], h.StoredSize)
	le.PutUint32(b[0x20:], h.NameAt)
	le.PutUint32(b[0x24:], h.NameSize)
	le.PutUint64(b[0x28:], h.Flags)
	le.PutUint64(b[0x38:], h.PlainSize)
}

// An Entry is a cubin, PTX, LTO IR or Tile IR in a fatbin.
type Entry struct {
	Kind        Kind
	Compression Compression
	// Obfuscated is set if only NVIDIA's tools can read the payload.
	Obfuscated bool
	// Major and Minor are the code's version: for PTX, that of its ISA.
	Major, Minor uint16
	Arch         Arch
	// Offset and Size place the whole entry, header included, in the file.
	Offset, Size int64
	// Group is the offset of the concatenated entry (nvcc --concat) of which this is a member, or 0,
	// and Member is its position there. Members are compressed together, so their Offset and Size
	// are only a share of the group's bytes: [Regroup] copies them properly.
	Group  int64
	Member int
}

// String returns the name that nvcc gives the code: sm_90a, compute_90, lto_90 or tileir_90.
func (e Entry) String() string {
	switch e.Kind {
	case Cubin:
		return e.Arch.String()
	case PTX:
		return "compute_" + e.Arch.Short()
	}
	return e.Kind.String() + "_" + e.Arch.Short()
}

// CompareCode orders entries for a listing: cubins first, then each other kind, oldest first.
func (e Entry) CompareCode(other Entry) int {
	rank := func(k Kind) int {
		if k == Cubin {
			return -1
		}
		return int(k)
	}
	return cmp.Or(rank(e.Kind)-rank(other.Kind), e.Arch.Compare(other.Arch))
}

// entry checks the header of the entry at offset, which must end by end.
func (h entryHeader) entry(offset, end int64) (Entry, error) {
	room := uint64(end - offset)
	if h.HeaderSize < entryHeaderSize || uint64(h.HeaderSize) > room {
		return Entry{}, fmt.Errorf("claims a header of %d bytes, where %d to %d would fit", h.HeaderSize, entryHeaderSize, room)
	}
	room -= uint64(h.HeaderSize)
	if h.PaddedSize > room {
		return Entry{}, fmt.Errorf("claims %d bytes, but its fatbin has only %d left", h.PaddedSize, room)
	}
	e := Entry{
		Kind: h.Kind, Obfuscated: h.Flags&flagObfuscated != 0, Major: h.Major, Minor: h.Minor,
		Arch: Arch{Number: int(h.Arch)}, Offset: offset, Size: int64(h.HeaderSize) + int64(h.PaddedSize),
	}
	switch {
	case h.Arch < 90: // older than suffixes, so the bits cannot mean one
	case h.Flags&flagSpecific != 0:
		e.Arch.Suffix = Specific
	case h.Flags&flagFamily != 0:
		e.Arch.Suffix = Family
	}
	switch {
	case h.Flags&flagZstd != 0:
		e.Compression = Zstd
	case h.Flags&flagLZ4 != 0:
		e.Compression = LZ4
	}
	if h.Kind != Cubin && h.Kind != PTX {
		return e, nil
	}
	if h.Arch < 10 || h.Arch > 9999 {
		return Entry{}, fmt.Errorf("is a %v for architecture %d, which cannot exist", h.Kind, h.Arch)
	}
	if e.Compression != Raw && uint64(h.StoredSize) > h.PaddedSize {
		return Entry{}, fmt.Errorf("claims %d compressed bytes in a payload of %d", h.StoredSize, h.PaddedSize)
	}
	return e, nil
}

// maxHeaderSize bounds the name and options of an entry that is opened.
const maxHeaderSize = 1 << 20

// header reads the entry's whole header again.
func (e Entry) header(r io.ReaderAt) (entryHeader, []byte, error) {
	if e.Group != 0 {
		return e.memberHeader(r)
	}
	raw := make([]byte, entryHeaderSize)
	if err := readAt(r, raw, e.Offset); err != nil {
		return entryHeader{}, nil, err
	}
	h := decodeEntryHeader(raw)
	if _, err := h.entry(e.Offset, e.Offset+e.Size); err != nil {
		return h, nil, err
	}
	if h.HeaderSize > maxHeaderSize {
		return h, nil, fmt.Errorf("has a header of %d bytes; cuthin's limit is %d", h.HeaderSize, maxHeaderSize)
	}
	raw = make([]byte, h.HeaderSize)
	return h, raw, readAt(r, raw, e.Offset)
}

// Name returns the entry's identifier, often its source file. Most have none.
func (e Entry) Name(r io.ReaderAt) (string, error) {
	h, raw, err := e.header(r)
	if err != nil {
		return "", e.wrap(err)
	}
	return e.text(raw, h.NameAt, h.NameSize)
}

// Options returns the ptxas options that nvcc recorded with a PTX entry.
func (e Entry) Options(r io.ReaderAt) (string, error) {
	h, raw, err := e.header(r)
	if err != nil || h.OptionsAt == 0 || e.Kind != PTX {
		return "", e.wrap(err)
	}
	place, err := e.field(raw, h.OptionsAt, 8)
	if err != nil {
		return "", err
	}
	return e.text(raw, le.Uint32(place), le.Uint32(place[4:]))
}

func (e Entry) text(header []byte, at, size uint32) (string, error) {
	b, err := e.field(header, at, size)
	return strings.Trim(string(b), "\x00 "), err
}

func (e Entry) field(header []byte, at, size uint32) ([]byte, error) {
	if size == 0 {
		return nil, nil
	}
	if uint64(at)+uint64(size) > uint64(len(header)) {
		return nil, e.wrap(fmt.Errorf("a field of %d bytes at %#x lies outside its header", size, at))
	}
	return header[at : at+size], nil
}

func (e Entry) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%v entry at %#x: %w", e, e.Offset, err)
}

// Package elf reads ELF files, and rewrites 64-bit little-endian ones without
// loading them.
//
// [Open] reads the tables itself, into the wire structs of debug/elf, because a
// rewrite needs every field as stored and the position of each.
package elf

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/splice"
)

// Sizes of the structures in the file.
const (
	HeaderSize  = 64
	ProgSize    = 56
	sectionSize = 64
	symbolSize  = 24
	relaSize    = 24
	dynSize     = 16
)

const (
	maxSections = 1 << 20
	// maxTable bounds the tables that are read whole: section names and the dynamic section.
	maxTable = 1 << 28
	// maxAlign bounds padding. It is four times the largest that linkers use by default.
	maxAlign = 8 << 20
	// maxAddress keeps sums of addresses and sizes from wrapping.
	maxAddress = 1 << 56
)

var le = binary.LittleEndian

// ErrUnsupported is returned for a 32-bit or big-endian file.
var ErrUnsupported = errors.New("not a 64-bit little-endian ELF file")

// A File is the headers of an ELF file, checked against its size.
type File struct {
	Header   elf.Header64
	Progs    []elf.Prog64
	Sections []Section

	r     io.ReaderAt
	size  int64
	names []byte
	// dynamic reads the dynamic section once.
	dynamic func() ([]Dyn, error)
}

// A Section is a section header with its name.
type Section struct {
	elf.Section64
	Name string // hides the offset that is stored in its place
}

// Is reports whether the section has type t.
func (s Section) Is(t elf.SectionType) bool { return elf.SectionType(s.Type) == t }

// Has reports whether the section has flag f.
func (s Section) Has(f elf.SectionFlag) bool { return elf.SectionFlag(s.Flags)&f != 0 }

// Stored reports whether the section has bytes in the file.
func (s Section) Stored() bool { return !s.Is(elf.SHT_NOBITS) && !s.Is(elf.SHT_NULL) && s.Size > 0 }

// IsLoad reports whether p is a PT_LOAD segment.
func IsLoad(p elf.Prog64) bool { return elf.ProgType(p.Type) == elf.PT_LOAD }

// Open reads the headers of the size bytes in r.
func Open(r io.ReaderAt, size int64) (*File, error) {
	f := &File{r: r, size: size}
	f.dynamic = sync.OnceValues(f.readDynamic)
	var ident [elf.EI_NIDENT]byte
	if err := splice.ReadFull(r, ident[:], 0); err != nil {
		return nil, err
	}
	if string(ident[:4]) != elf.ELFMAG || elf.Class(ident[elf.EI_CLASS]) != elf.ELFCLASS64 || elf.Data(ident[elf.EI_DATA]) != elf.ELFDATA2LSB {
		return nil, ErrUnsupported
	}
	header, err := readTable[elf.Header64](f, "the ELF header", 0, 1, HeaderSize)
	if err != nil {
		return nil, err
	}
	f.Header = header[0]
	if err := f.readSections(); err != nil {
		return nil, err
	}
	// eu-strip gives a file of debugging information the program's segments, without their contents.
	if len(f.Sections) > 0 && !slices.ContainsFunc(f.Sections, func(s Section) bool { return s.Stored() && s.Has(elf.SHF_ALLOC) && !s.Is(elf.SHT_NOTE) }) {
		return f, nil
	}
	if err := f.readProgs(); err != nil {
		return nil, err
	}
	return f, nil
}

// Type returns the file's type, such as ET_DYN.
func (f *File) Type() elf.Type { return elf.Type(f.Header.Type) }

// Machine returns the processor that the file is for.
func (f *File) Machine() elf.Machine { return elf.Machine(f.Header.Machine) }

func (f *File) within(what string, offset, size uint64) error {
	if offset > uint64(f.size) || size > uint64(f.size)-offset {
		return fmt.Errorf("%s claims %d bytes at %#x, but the file ends at %#x", what, size, offset, f.size)
	}
	return nil
}

func (f *File) read(what string, offset, size uint64) ([]byte, error) {
	if err := f.within(what, offset, size); err != nil {
		return nil, err
	}
	if size > maxTable {
		return nil, fmt.Errorf("%s takes %d bytes; cuthin's limit is %d", what, size, maxTable)
	}
	b := make([]byte, size)
	return b, splice.ReadFull(f.r, b, int64(offset))
}

func readTable[T any](f *File, what string, offset, count uint64, entrySize uint16) ([]T, error) {
	if count == 0 {
		return nil, nil
	}
	want := binary.Size(*new(T))
	if int(entrySize) != want {
		return nil, fmt.Errorf("%s has entries of %d bytes, not %d", what, entrySize, want)
	}
	b, err := f.read(what, offset, count*uint64(entrySize))
	if err != nil {
		return nil, err
	}
	table := make([]T, count)
	_, err = binary.Decode(b, le, table)
	return table, err
}

func encode(v any) []byte {
	b, err := binary.Append(nil, le, v)
	if err != nil {
		panic(err) // only fixed-size structs come here
	}
	return b
}

func (f *File) readProgs() (err error) {
	h := f.Header
	if f.Progs, err = readTable[elf.Prog64](f, "the program header table", h.Phoff, uint64(h.Phnum), h.Phentsize); err != nil {
		return err
	}
	for i, p := range f.Progs {
		if p.Filesz == 0 && !IsLoad(p) {
			continue
		}
		what := fmt.Sprintf("segment %d", i)
		if p.Vaddr > maxAddress || p.Memsz > maxAddress || IsLoad(p) && p.Filesz > p.Memsz {
			return fmt.Errorf("%s has an impossible address or size", what)
		}
		if err := f.within(what, p.Off, p.Filesz); err != nil && p.Filesz > 0 {
			return err
		}
	}
	return nil
}

func (f *File) readSections() error {
	const what = "the section header table"
	h := f.Header
	if h.Shoff == 0 {
		return nil
	}
	// Past 0xff00 sections, the real count and index are kept in section 0.
	first, err := readTable[elf.Section64](f, what, h.Shoff, 1, h.Shentsize)
	if err != nil {
		return err
	}
	count, namesAt := uint64(h.Shnum), uint64(h.Shstrndx)
	if count == 0 {
		count = first[0].Size
	}
	if namesAt == uint64(elf.SHN_XINDEX) {
		namesAt = uint64(first[0].Link)
	}
	if count > maxSections {
		return fmt.Errorf("there are %d sections; cuthin's limit is %d", count, maxSections)
	}
	if namesAt >= count {
		return fmt.Errorf("the section names are said to be in section %d of %d", namesAt, count)
	}
	table, err := readTable[elf.Section64](f, what, h.Shoff, count, h.Shentsize)
	if err != nil {
		return err
	}
	// Go's linker puts this table right after the program headers, and patchelf
	// lets those grow over its first entry, which stands for no section.
	if progsEnd := h.Phoff + uint64(h.Phnum)*ProgSize; h.Phoff <= h.Shoff && h.Shoff < progsEnd && progsEnd-h.Shoff <= sectionSize {
		table[0] = elf.Section64{}
	}
	if f.names, err = f.read("the table of section names", table[namesAt].Off, table[namesAt].Size); err != nil {
		return err
	}
	f.Sections = make([]Section, count)
	for i, raw := range table {
		s := Section{Section64: raw, Name: f.name(raw.Name)}
		if err := f.within("section "+phrase.Name(s.Name), s.Off, s.Size); err != nil && s.Stored() {
			return err
		}
		if s.Has(elf.SHF_ALLOC) && (s.Addr > maxAddress || s.Size > maxAddress) {
			return fmt.Errorf("section %s has an impossible address or size", phrase.Name(s.Name))
		}
		f.Sections[i] = s
	}
	return nil
}

// name cuts a name short at 255 bytes, which only messages can notice.
func (f *File) name(at uint32) string {
	rest := f.names[min(uint64(at), uint64(len(f.names))):]
	name, _, _ := bytes.Cut(rest[:min(len(rest), 255)], []byte{0})
	return string(name)
}

// Named returns the first section of that name.
func (f *File) Named(name string) (Section, bool) {
	for _, s := range f.Sections {
		if s.Name == name {
			return s, true
		}
	}
	return Section{}, false
}

// Find returns the number of the first section of type t, or -1.
func (f *File) Find(t elf.SectionType) int {
	return slices.IndexFunc(f.Sections, func(s Section) bool { return s.Is(t) })
}

// Load returns the segment whose bytes in the file hold size bytes from addr.
func (f *File) Load(addr, size uint64) (elf.Prog64, bool) {
	for _, p := range f.Progs {
		if IsLoad(p) && addr >= p.Vaddr && addr-p.Vaddr < p.Filesz && size <= p.Filesz-(addr-p.Vaddr) {
			return p, true
		}
	}
	return elf.Prog64{}, false
}

// Offset returns where in the file the loader finds size bytes from addr.
func (f *File) Offset(addr, size uint64) (int64, bool) {
	p, ok := f.Load(addr, size)
	return int64(p.Off + addr - p.Vaddr), ok
}

// storedEnd returns where the last section or segment ends.
func (f *File) storedEnd() uint64 {
	end := f.Header.Phoff + uint64(len(f.Progs))*ProgSize
	for _, p := range f.Progs {
		if p.Filesz > 0 {
			end = max(end, p.Off+p.Filesz)
		}
	}
	for _, s := range f.Sections {
		if s.Stored() {
			end = max(end, s.Off+s.Size)
		}
	}
	return end
}

// Extent returns how many bytes the file's headers account for.
func (f *File) Extent() int64 {
	return int64(max(f.storedEnd(), f.Header.Shoff+uint64(len(f.Sections))*sectionSize))
}

func (f *File) sectionTable() []elf.Section64 {
	table := make([]elf.Section64, len(f.Sections))
	for i, s := range f.Sections {
		table[i] = s.Section64
	}
	return table
}

func alignUp(n, align uint64) uint64 { return (n + align - 1) / align * align }

// Package coff handles the symbol records of Windows binaries: those of object
// files, of linked images, and of the members of import libraries.
//
// The layouts are those of Microsoft's "PE Format" specification. Package
// debug/pe supplies the structs, but reads neither exports nor /bigobj objects.
//
//	object:  file header | section headers | data, relocations | symbols | strings
//	image:   "MZ" ... | "PE\0\0" | file header | optional header | section headers | data
package coff

import (
	"bytes"
	"debug/pe"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/splice"
)

const (
	maxTable    = 1 << 29 // bytes of one table that are read into memory
	maxSections = 1 << 22
)

// Machines that package debug/pe lacks.
const (
	MachineARM64EC = 0xa641
	MachineARM64X  = 0xa64e
)

var le = binary.LittleEndian

// Section is a section's header. A long name is left as "/123".
type Section struct {
	pe.SectionHeader32
}

// Named reports whether the section has this name, of at most eight bytes.
func (s Section) Named(name string) bool { return unpad(s.Name[:]) == name }

// Executable reports whether the section holds code.
func (s Section) Executable() bool { return s.Characteristics&pe.IMAGE_SCN_MEM_EXECUTE != 0 }

// file is what objects and images share.
type file struct {
	Machine  uint16
	Sections []Section

	r    io.ReaderAt
	size int64
}

// read returns a range of the file, having checked that it lies inside.
func (f *file) read(what string, off, n int64) ([]byte, error) {
	if off > f.size || n > f.size-off {
		return nil, fmt.Errorf("%s at %#x: needs %d bytes, but the file ends at %#x", what, off, n, f.size)
	}
	if n > maxTable {
		return nil, fmt.Errorf("%s at %#x: %d bytes is over the limit of %d", what, off, n, maxTable)
	}
	b := make([]byte, n)
	if err := splice.ReadFull(f.r, b, off); err != nil {
		return nil, fmt.Errorf("%s at %#x: %w", what, off, err)
	}
	return b, nil
}

// decode fills v, which has a fixed size, from the file.
func (f *file) decode(what string, off int64, v any) error {
	b, err := f.read(what, off, int64(binary.Size(v)))
	if err != nil {
		return err
	}
	_, err = binary.Decode(b, le, v)
	return err
}

const sectionHeaderSize = 40

func (f *file) readSections(off, count int64) error {
	if count > maxSections {
		return fmt.Errorf("%d sections is over the limit of %d", count, maxSections)
	}
	b, err := f.read("section table", off, count*sectionHeaderSize)
	if err != nil {
		return err
	}
	f.Sections = make([]Section, count)
	_, err = binary.Decode(b, le, f.Sections)
	return err
}

// Section returns the first section of that name, or nil.
func (f *file) Section(name string) *Section {
	if i := f.sectionIndex(name); i >= 0 {
		return &f.Sections[i]
	}
	return nil
}

func (f *file) sectionIndex(name string) int {
	return slices.IndexFunc(f.Sections, func(s Section) bool { return s.Named(name) })
}

// Data returns the bytes that the file holds for a section.
func (f *file) Data(s Section) *io.SectionReader {
	return io.NewSectionReader(f.r, int64(s.PointerToRawData), int64(s.SizeOfRawData))
}

func unpad(b []byte) string {
	b, _, _ = bytes.Cut(b, []byte{0})
	return string(b)
}

// nameBudget bounds the bytes in all of a file's names together. Names may
// share storage, so without it a small file could yield gigabytes of them.
type nameBudget int64

func (f *file) nameBudget() nameBudget { return nameBudget(min(8*f.size, maxTable)) }

func (b *nameBudget) spend(n int) error {
	if *b -= nameBudget(n); *b < 0 {
		return errors.New("the names add up to far more than the file holds")
	}
	return nil
}

// cutString splits s after its first NUL-terminated string.
func cutString(s string) (first, rest string, err error) {
	first, rest, ok := strings.Cut(s, "\x00")
	if !ok {
		return "", "", errors.New("a name has no end")
	}
	return first, rest, nil
}

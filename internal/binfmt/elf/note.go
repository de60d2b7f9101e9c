package elf

import (
	"debug/elf"
	"errors"
	"slices"

	"github.com/cuthin/cuthin/internal/splice"
)

// A noteHeader is followed by a name and a description, each padded to 4 bytes.
type noteHeader struct {
	NameSize        uint32 // 0x00 with the zero that ends it
	DescriptionSize uint32 // 0x04
	Type            uint32 // 0x08
}

// NoteHeader returns the header of a note that has only a name, of size bytes.
// That is the one form of a private note which eu-elflint accepts.
func NoteHeader(size int) []byte {
	const version = 1 // NT_VERSION
	return encode(noteHeader{NameSize: uint32(size), Type: version})
}

// WithNote returns a linked file with one more section, which is not loaded and
// holds one note. The size of its name must be a multiple of 4. GNU strip,
// eu-strip and patchelf keep such a section. All other
// sections keep their numbers and, but for the section names, their offsets.
func (f *File) WithNote(section string, name []byte) (*File, error) {
	end, err := f.contentEnd()
	if err != nil {
		return nil, err
	}
	header, table := f.Header, f.sectionTable()
	if len(table)+1 >= int(elf.SHN_LORESERVE) || int(header.Shstrndx) >= len(table) {
		return nil, errors.New("it has too many sections for cuthin to add any")
	}

	names := &table[header.Shstrndx]
	namesAreLast := names.Off+names.Size == uint64(end) && header.Shoff-uint64(end) < 8
	body := splice.Of(f.r, 0, max(end, int64(header.Shoff)))
	if namesAreLast && !f.Sections[header.Shstrndx].Has(elf.SHF_ALLOC) {
		body = splice.Of(f.r, 0, int64(names.Off))
	}
	longer := slices.Concat(f.names, []byte(section), []byte{0})
	names.Off = uint64(body.Size())
	names.Size = uint64(len(longer))
	body.Bytes(longer)

	note := append(NoteHeader(len(name)), name...)
	body.Align(4)
	table = append(table, elf.Section64{
		Name: uint32(len(f.names)), Type: uint32(elf.SHT_NOTE), Off: uint64(body.Size()), Size: uint64(len(note)), Addralign: 4,
	})
	body.Bytes(note)

	body.Align(8)
	header.Shoff = uint64(body.Size())
	header.Shnum = uint16(len(table))
	body.Bytes(encode(table))
	body, err = splice.Apply(body, body.Size(), []splice.Edit{splice.Put(0, encode(header))})
	if err != nil {
		return nil, err
	}
	return Open(body, body.Size())
}

// Edited returns the file with edits made that keep their length.
func (f *File) Edited(edits []splice.Edit) (*File, error) {
	edited, err := splice.Apply(f.r, f.size, edits)
	if err != nil {
		return nil, err
	}
	return Open(edited, edited.Size())
}

// Size returns the size of the file.
func (f *File) Size() int64 { return f.size }

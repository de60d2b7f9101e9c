package pe

import (
	"bytes"
	"debug/pe"
	"errors"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/splice"
)

// A Note is a few bytes that a rewrite adds to an image, and that nothing in the image refers to.
//
// It gets a section of its own, after the others. But strip takes out debug
// sections and leaves the later ones at their addresses, and Windows refuses an
// image with a gap. So in an image with debug sections, or with no room for
// another header, the note lengthens a section into the padding of its last page.
type Note struct {
	Section  string
	Contents []byte
}

func (n Note) section() lastSection {
	const flags = pe.IMAGE_SCN_CNT_INITIALIZED_DATA | pe.IMAGE_SCN_MEM_READ | pe.IMAGE_SCN_MEM_DISCARDABLE
	return lastSection{shortName(n.Section), flags, splice.OfBytes(n.Contents)}
}

// noteHosts are the sections that may be lengthened, best first. No tool gives their sizes a meaning.
var noteHosts = []string{".rdata", ".xdata", ".text"}

// MayEndInNote reports whether a [Note] may be found at the end of the section.
func (s Section) MayEndInNote() bool {
	return slices.Contains(noteHosts, s.Name) && s.Stored() == s.VirtualSize
}

var errNoRoomForNote = errors.New("it has no room for the record of which GPUs it serves; strip it, or relink it")

func (f *File) hasDebugSections() bool {
	return slices.ContainsFunc(f.Sections, func(s Section) bool {
		return strings.HasPrefix(s.Name, ".debug") || strings.HasPrefix(s.Name, ".zdebug") || strings.HasPrefix(s.Name, ".stab")
	})
}

// lengthen puts a note at the end of a section of the table, and returns the edit that stores it.
func (f *File) lengthen(table []pe.SectionHeader32, note []byte) (splice.Edit, error) {
	for _, name := range noteHosts {
		for i := range table {
			s := &table[i]
			size := int64(s.VirtualSize)
			padding := int64(s.SizeOfRawData) - size
			room := alignUp(size, int64(f.Optional.SectionAlignment)) - size
			if s.Name != shortName(name) || s.PointerToRawData == 0 || padding < 0 || room < int64(len(note)) {
				continue
			}
			end := int64(s.PointerToRawData) + size
			old, err := f.read("a section's padding", end, padding)
			if err != nil {
				return splice.Edit{}, err
			}
			const trap = "\xcc" // lld pads code with it
			if len(bytes.Trim(old, "\x00"+trap)) > 0 {
				continue
			}
			s.VirtualSize += uint32(len(note))
			s.SizeOfRawData = max(s.SizeOfRawData, uint32(alignUp(int64(s.VirtualSize), int64(f.Optional.FileAlignment))))
			longer := splice.OfBytes(note)
			longer.Zeros(int64(s.SizeOfRawData - s.VirtualSize))
			return splice.Edit{Offset: end, Size: padding, With: longer}, nil
		}
	}
	return splice.Edit{}, errNoRoomForNote
}

func shortName(name string) (short [8]byte) {
	copy(short[:], name)
	return short
}

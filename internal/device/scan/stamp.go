package scan

import (
	"bytes"
	"io"
	"slices"

	"github.com/cuthin/cuthin/internal/binfmt/elf"
	"github.com/cuthin/cuthin/internal/binfmt/pe"
	"github.com/cuthin/cuthin/internal/device/stamp"
	"github.com/cuthin/cuthin/internal/splice"
)

// A Stamp is the record that thinning left in a linked file.
type Stamp struct {
	stamp.Stamp
	// Err, if set, says why it cannot be read. Its sets are then empty.
	Err error
	// Offset is where it lies in the file.
	Offset int64
}

// IsStamped reports, from the headers alone, whether a file has a stamp.
func IsStamped(r io.ReaderAt, size int64) bool {
	f := &File{R: r, Size: size}
	head := Head(r)
	switch {
	case IsELF(head):
		f.ELF, _ = elf.Open(r, size) // a scan reports what is wrong with the file
	case pe.IsImage(head):
		f.PE, _ = pe.Open(r, size)
	}
	found, _ := f.findStamp()
	return found != nil
}

// findStamp returns nil if the file has none.
func (f *File) findStamp() (*Stamp, error) {
	switch {
	case f.ELF != nil:
		return f.findELFStamp()
	case f.PE != nil:
		return f.findPEStamp()
	}
	return nil, nil
}

func (f *File) findELFStamp() (*Stamp, error) {
	s, ok := f.ELF.Named(stamp.ELFSection)
	if !ok {
		return nil, nil
	}
	want := elf.NoteHeader(stamp.Size)
	skip := uint64(len(want))
	if !s.Stored() || s.Size < skip {
		return &Stamp{Err: stamp.ErrDamaged}, nil
	}
	header := make([]byte, skip)
	if err := splice.ReadFull(f.R, header, int64(s.Off)); err != nil {
		return nil, err
	}
	found, err := f.readStamp(int64(s.Off+skip), int64(s.Size-skip))
	if err == nil && found.Err == nil && !bytes.Equal(header, want) {
		found = &Stamp{Err: stamp.ErrDamaged}
	}
	return found, err
}

func (f *File) findPEStamp() (*Stamp, error) {
	own := slices.IndexFunc(f.PE.Sections, func(s pe.Section) bool { return s.Name == stamp.PESection })
	if own >= 0 {
		s := f.PE.Sections[own]
		return f.readStamp(int64(s.PointerToRawData), int64(s.Stored()))
	}
	for _, s := range f.PE.Sections {
		if !s.MayEndInNote() || s.Stored() < stamp.Size {
			continue
		}
		offset := int64(s.PointerToRawData) + int64(s.Stored()) - stamp.Size
		magic := make([]byte, len(stamp.Magic))
		if err := splice.ReadFull(f.R, magic, offset); err != nil {
			return nil, err
		}
		if bytes.Equal(magic, []byte(stamp.Magic)) {
			return f.readStamp(offset, stamp.Size)
		}
	}
	return nil, nil
}

func (f *File) readStamp(offset, size int64) (*Stamp, error) {
	b := make([]byte, min(size, stamp.Size+1))
	if err := splice.ReadFull(f.R, b, offset); err != nil {
		return nil, err
	}
	found := &Stamp{Offset: offset}
	found.Stamp, found.Err = stamp.Decode(b)
	return found, nil
}

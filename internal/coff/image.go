package coff

import (
	"bytes"
	"cmp"
	"debug/pe"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sort"
)

const (
	maxExportNames = 1 << 20
	maxImports     = 1 << 12 // DLLs that one image may name
)

// Image is a DLL or a program.
type Image struct {
	file
	directories []pe.DataDirectory
	budget      nameBudget
}

// IsImage reports whether a file that starts with head looks like an image.
func IsImage(head []byte) bool { return bytes.HasPrefix(head, []byte("MZ")) }

// ReadImage reads an image's headers.
func ReadImage(r io.ReaderAt, size int64) (*Image, error) {
	m := &Image{file: file{r: r, size: size}}
	m.budget = m.nameBudget()
	var start uint32
	if err := m.decode("DOS header", 0x3c, &start); err != nil {
		return nil, err
	}
	var h struct {
		Signature [4]byte
		pe.FileHeader
	}
	if err := m.decode("PE header", int64(start), &h); err != nil {
		return nil, err
	}
	if string(h.Signature[:]) != "PE\x00\x00" {
		return nil, fmt.Errorf("no PE signature at %#x", start)
	}
	m.Machine = h.Machine
	off := int64(start) + 4 + fileHeaderSize
	optional, err := m.read("optional header", off, int64(h.SizeOfOptionalHeader))
	if err != nil {
		return nil, err
	}
	if m.directories, err = dataDirectories(optional); err != nil {
		return nil, err
	}
	if err := m.readSections(off+int64(len(optional)), int64(h.NumberOfSections)); err != nil {
		return nil, err
	}
	slices.SortStableFunc(m.Sections, func(a, b Section) int { return cmp.Compare(a.VirtualAddress, b.VirtualAddress) })
	return m, nil
}

// dataDirectories returns all sixteen directories, with zeros for those that the header omits.
func dataDirectories(optional []byte) ([]pe.DataDirectory, error) {
	first := 96
	if bytes.HasPrefix(optional, []byte{0x0b, 0x02}) {
		first = 112
	} else if !bytes.HasPrefix(optional, []byte{0x0b, 0x01}) {
		return nil, errors.New("the optional header is neither PE32 nor PE32+")
	}
	if len(optional) < first {
		return nil, errors.New("the optional header is cut short")
	}
	dirs := make([]pe.DataDirectory, 16)
	count := min(int64(le.Uint32(optional[first-4:])), int64(len(optional)-first)/8, int64(len(dirs)))
	for i := range int(count) {
		b := optional[first+8*i:]
		dirs[i] = pe.DataDirectory{VirtualAddress: le.Uint32(b), Size: le.Uint32(b[4:])}
	}
	return dirs, nil
}

// sectionAt returns the section that holds an address, or nil.
func (m *Image) sectionAt(rva uint32) *Section {
	i := sort.Search(len(m.Sections), func(i int) bool { return m.Sections[i].VirtualAddress > rva }) - 1
	if i < 0 || rva-m.Sections[i].VirtualAddress >= max(m.Sections[i].VirtualSize, m.Sections[i].SizeOfRawData) {
		return nil
	}
	return &m.Sections[i]
}

// locate returns an address's place in the file, and how much of its section follows there.
func (m *Image) locate(what string, rva uint32) (off, room int64, err error) {
	s := m.sectionAt(rva)
	if s == nil || rva-s.VirtualAddress >= s.SizeOfRawData {
		return 0, 0, fmt.Errorf("%s: address %#x is not in the file", what, rva)
	}
	skip := int64(rva - s.VirtualAddress)
	return int64(s.PointerToRawData) + skip, int64(s.SizeOfRawData) - skip, nil
}

func (m *Image) table(what string, rva uint32, n int64) ([]byte, error) {
	if n == 0 {
		return nil, nil
	}
	off, room, err := m.locate(what, rva)
	if err != nil {
		return nil, err
	}
	if n > room {
		return nil, fmt.Errorf("%s: needs %d bytes, but its section has %d left", what, n, room)
	}
	return m.read(what, off, n)
}

func (m *Image) string(what string, rva uint32) (string, error) {
	off, room, err := m.locate(what, rva)
	if err != nil {
		return "", err
	}
	room = max(min(room, m.size-off), 0)
	for n := int64(256); ; n *= 4 {
		b, err := m.read(what, off, min(n, room))
		if err != nil {
			return "", err
		}
		if end := bytes.IndexByte(b, 0); end >= 0 {
			return string(b[:end]), m.budget.spend(end)
		}
		if n >= room {
			return "", fmt.Errorf("%s at %#x has no end", what, off)
		}
	}
}

// Export is one name of an exported address, or an address that has no name.
type Export struct {
	Name    string
	Ordinal uint16
	Section *Section // nil for a forwarder or an absolute address
	Forward string   // "other.name" or "other.#12"
}

// Exports returns the name that the image was linked under, and its exports:
// first those with a name, in the order of the name table, then the rest.
//
//	directory:  12 bytes | name | first ordinal | addresses | names | address table | name table | index table
func (m *Image) Exports() (name string, exports []Export, err error) {
	dir := m.directories[pe.IMAGE_DIRECTORY_ENTRY_EXPORT]
	if dir.VirtualAddress == 0 {
		return "", nil, nil
	}
	h, err := m.table("export directory", dir.VirtualAddress, 40)
	if err != nil {
		return "", nil, err
	}
	if rva := le.Uint32(h[12:]); rva != 0 {
		if name, err = m.string("the DLL's name", rva); err != nil {
			return "", nil, err
		}
	}
	slots, err := m.exportSlots(dir, le.Uint32(h[28:]), int64(le.Uint32(h[16:])), int64(le.Uint32(h[20:])))
	if err != nil {
		return "", nil, err
	}
	exports, err = m.nameExports(slots, le.Uint32(h[32:]), le.Uint32(h[36:]), int64(le.Uint32(h[24:])))
	return name, exports, err
}

// exportSlots reads the address table. A slot that is not in use is nil.
func (m *Image) exportSlots(dir pe.DataDirectory, table uint32, first, count int64) ([]*Export, error) {
	if count > 0 && first+count-1 > math.MaxUint16 {
		return nil, fmt.Errorf("export directory: ordinals run to %d, past the highest possible, 65535", first+count-1)
	}
	addresses, err := m.table("export address table", table, 4*count)
	if err != nil {
		return nil, err
	}
	slots := make([]*Export, count)
	for i := range slots {
		rva := le.Uint32(addresses[4*i:])
		if rva == 0 {
			continue
		}
		slots[i] = &Export{Ordinal: uint16(first + int64(i))}
		// An address inside the export directory is not code or data, but another DLL's export.
		if rva < dir.VirtualAddress || rva-dir.VirtualAddress >= dir.Size {
			slots[i].Section = m.sectionAt(rva)
		} else if slots[i].Forward, err = m.string("a forwarded export", rva); err != nil {
			return nil, err
		}
	}
	return slots, nil
}

func (m *Image) nameExports(slots []*Export, nameTable, indexTable uint32, count int64) ([]Export, error) {
	if count > maxExportNames {
		return nil, fmt.Errorf("export directory: %d names is over the limit of %d", count, maxExportNames)
	}
	names, err := m.table("export name table", nameTable, 4*count)
	if err != nil {
		return nil, err
	}
	indexes, err := m.table("export ordinal table", indexTable, 2*count)
	if err != nil {
		return nil, err
	}
	var exports []Export
	named := make([]bool, len(slots))
	for i := range int(count) {
		name, err := m.string("an export's name", le.Uint32(names[4*i:]))
		if err != nil {
			return nil, err
		}
		slot := int(le.Uint16(indexes[2*i:]))
		if slot >= len(slots) {
			return nil, fmt.Errorf("export %q is number %d in an address table of %d", name, slot, len(slots))
		}
		if slots[slot] == nil {
			continue // looking it up fails, as if it were not listed
		}
		e := *slots[slot]
		e.Name, named[slot] = name, true
		if err := m.budget.spend(len(e.Forward)); err != nil {
			return nil, err
		}
		exports = append(exports, e)
	}
	for i, e := range slots {
		if e != nil && !named[i] {
			exports = append(exports, *e)
		}
	}
	return exports, nil
}

// Needed returns the names of the DLLs that the image imports from, at once or on first use.
func (m *Image) Needed() ([]string, error) {
	var dlls []string
	for _, d := range []struct{ directory, size, name uint32 }{
		{pe.IMAGE_DIRECTORY_ENTRY_IMPORT, 20, 12},
		{pe.IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT, 32, 4},
	} {
		for rva := m.directories[d.directory].VirtualAddress; rva != 0; rva += d.size {
			b, err := m.table("import directory", rva, int64(d.size))
			if err != nil {
				return nil, err
			}
			if le.Uint32(b[d.name:]) == 0 {
				break
			}
			if len(dlls) == maxImports {
				return nil, fmt.Errorf("import directory: more than %d DLLs", maxImports)
			}
			name, err := m.string("an imported DLL's name", le.Uint32(b[d.name:]))
			if err != nil {
				return nil, err
			}
			dlls = append(dlls, name)
		}
	}
	return dlls, nil
}

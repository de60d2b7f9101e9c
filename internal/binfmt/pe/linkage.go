package pe

import (
	"bytes"
	"debug/pe"
	"encoding/binary"
	"fmt"
	"math"
)

const (
	maxExportNames = 1 << 20
	maxImports     = 1 << 12 // DLLs that one image may name
)

// stringAt returns the NUL-terminated string at an address.
func (f *File) stringAt(what string, rva uint32, budget *nameBudget) (string, error) {
	at, ok := f.Offset(uint64(rva), 1)
	if !ok {
		return "", fmt.Errorf("%s is said to be at %#x, which no section holds", what, rva)
	}
	s := f.sectionAt(uint64(rva))
	room := min(int64(s.PointerToRawData)+int64(s.SizeOfRawData), f.size) - at
	for n := int64(256); ; n *= 4 {
		b, err := f.read(what, at, min(n, room))
		if err != nil {
			return "", err
		}
		if text, _, ok := bytes.Cut(b, []byte{0}); ok {
			return string(text), budget.spend(len(text))
		}
		if n >= room {
			return "", fmt.Errorf("%s at %#x has no end", what, at)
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

// An exportDirectory locates the tables of an image's exports.
type exportDirectory struct {
	_                                    [12]byte
	Name, FirstOrdinal, Addresses, Names uint32
	AddressTable, NameTable, IndexTable  uint32
}

// exportAddresses returns the export directory, which is all zeros if there is none, and its address table.
func (f *File) exportAddresses() (d exportDirectory, addresses []byte, err error) {
	rva := f.Optional.DataDirectory[pe.IMAGE_DIRECTORY_ENTRY_EXPORT].VirtualAddress
	if rva == 0 {
		return d, nil, nil
	}
	b, _, err := f.readRVA("the export table", rva, int64(binary.Size(d)))
	if err == nil {
		_, err = binary.Decode(b, le, &d)
	}
	if err == nil {
		addresses, _, err = f.readRVA("the export table", d.AddressTable, 4*int64(d.Addresses))
	}
	return d, addresses, err
}

// ExportAddresses visits the RVA of each export.
func (f *File) ExportAddresses(visit func(rva uint64)) error {
	_, b, err := f.exportAddresses()
	for ; len(b) >= 4; b = b[4:] {
		visit(uint64(le.Uint32(b)))
	}
	return err
}

// Exports returns the name that the image was linked under, and its exports:
// first those with a name, in the order of the name table, then the rest.
func (f *File) Exports() (name string, exports []Export, err error) {
	d, addresses, err := f.exportAddresses()
	if err != nil {
		return "", nil, err
	}
	budget := f.nameBudget()
	if d.Name != 0 {
		if name, err = f.stringAt("the DLL's name", d.Name, &budget); err != nil {
			return "", nil, err
		}
	}
	slots, err := f.exportSlots(addresses, int64(d.FirstOrdinal), &budget)
	if err != nil {
		return "", nil, err
	}
	exports, err = f.nameExports(slots, d, &budget)
	return name, exports, err
}

// exportSlots reads the address table. A slot that is not in use is nil.
func (f *File) exportSlots(addresses []byte, first int64, budget *nameBudget) (slots []*Export, err error) {
	dir, count := f.Optional.DataDirectory[pe.IMAGE_DIRECTORY_ENTRY_EXPORT], int64(len(addresses)/4)
	if count > 0 && first+count-1 > math.MaxUint16 {
		return nil, fmt.Errorf("export directory: ordinals run to %d, past the highest possible, 65535", first+count-1)
	}
	slots = make([]*Export, count)
	for i := range slots {
		rva := le.Uint32(addresses[4*i:])
		if rva == 0 {
			continue
		}
		slots[i] = &Export{Ordinal: uint16(first + int64(i))}
		// An address inside the export directory is not code or data, but another DLL's export.
		if rva < dir.VirtualAddress || rva-dir.VirtualAddress >= dir.Size {
			slots[i].Section = f.sectionAt(uint64(rva))
		} else if slots[i].Forward, err = f.stringAt("a forwarded export", rva, budget); err != nil {
			return nil, err
		}
	}
	return slots, nil
}

func (f *File) nameExports(slots []*Export, d exportDirectory, budget *nameBudget) ([]Export, error) {
	count := int64(d.Names)
	if count > maxExportNames {
		return nil, fmt.Errorf("export directory: %d names is over the limit of %d", count, maxExportNames)
	}
	names, _, err := f.readRVA("the export name table", d.NameTable, 4*count)
	if err != nil {
		return nil, err
	}
	indexes, _, err := f.readRVA("the export ordinal table", d.IndexTable, 2*count)
	if err != nil {
		return nil, err
	}
	var exports []Export
	named := make([]bool, len(slots))
	for i := range int(count) {
		name, err := f.stringAt("an export's name", le.Uint32(names[4*i:]), budget)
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
		if err := budget.spend(len(e.Forward)); err != nil {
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

// A dependency is a DLL that the image imports from.
type dependency struct {
	name string
	// lookups is the address of the table of what is imported.
	lookups uint32
}

func (f *File) dependencies() ([]dependency, error) {
	var dlls []dependency
	budget := f.nameBudget()
	for _, d := range []struct{ directory, size, name, lookups uint32 }{
		{pe.IMAGE_DIRECTORY_ENTRY_IMPORT, 20, 12, 0},
		{pe.IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT, 32, 4, 16},
	} {
		for rva := f.Optional.DataDirectory[d.directory].VirtualAddress; rva != 0; rva += d.size {
			b, _, err := f.readRVA("the import directory", rva, int64(d.size))
			if err != nil {
				return nil, err
			}
			if le.Uint32(b[d.name:]) == 0 {
				break
			}
			if len(dlls) == maxImports {
				return nil, fmt.Errorf("import directory: more than %d DLLs", maxImports)
			}
			name, err := f.stringAt("an imported DLL's name", le.Uint32(b[d.name:]), &budget)
			if err != nil {
				return nil, err
			}
			dlls = append(dlls, dependency{name, le.Uint32(b[d.lookups:])})
		}
	}
	return dlls, nil
}

// Needed returns the names of the DLLs that the image imports from, at once or on first use.
func (f *File) Needed() (names []string, err error) {
	dlls, err := f.dependencies()
	for _, dll := range dlls {
		names = append(names, dll.name)
	}
	return names, err
}

// ImportsFrom returns what an x64 or arm64 image imports by name from one of the DLLs that it needs.
func (f *File) ImportsFrom(needed string) (names []string, err error) {
	const byOrdinal, hintSize = 1 << 63, 2
	if f.Header.Machine != pe.IMAGE_FILE_MACHINE_AMD64 && f.Header.Machine != pe.IMAGE_FILE_MACHINE_ARM64 {
		return nil, nil
	}
	dlls, err := f.dependencies()
	if err != nil {
		return nil, err
	}
	budget := f.nameBudget()
	count := 0
	for _, dll := range dlls {
		for rva := dll.lookups; dll.name == needed && rva != 0; rva += 8 {
			b, _, err := f.readRVA("a table of imports", rva, 8)
			if err != nil {
				return nil, err
			}
			lookup := le.Uint64(b)
			if lookup == 0 {
				break
			}
			count++
			if count > maxExportNames {
				return nil, fmt.Errorf("import directory: more than %d imports", maxExportNames)
			}
			if lookup&byOrdinal != 0 {
				continue
			}
			name, err := f.stringAt("an imported name", uint32(lookup)+hintSize, &budget)
			if err != nil {
				return nil, err
			}
			names = append(names, name)
		}
	}
	return names, nil
}

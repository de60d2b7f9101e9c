package object

import (
	"cmp"
	stdelf "debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/cuthin/cuthin/internal/binfmt/elf"
)

// A relocatable is a 64-bit, little-endian ELF file, for the host or the device, with its relocations.
type relocatable struct {
	*elf.Linkage
	file        *io.SectionReader
	homes       []int                // the section of each symbol, or 0
	relocations map[int][]relocation // by the section that they change, in its order
}

type relocation struct {
	offset, addend uint64
	kind           uint32
	symbol         int // a place in Symbols
}

var le = binary.LittleEndian

func readRelocatable(file *io.SectionReader) (*relocatable, error) {
	linkage, err := elf.ReadLinkage(file)
	if err != nil {
		return nil, err
	}
	f := &relocatable{Linkage: linkage, file: file, relocations: map[int][]relocation{}}
	var farHomes []byte
	for i, s := range f.Sections {
		switch s.Type {
		case stdelf.SHT_SYMTAB_SHNDX:
			farHomes = f.data(i)
		case stdelf.SHT_REL:
			err = cmp.Or(err, f.addRelocations(i, 16))
		case stdelf.SHT_RELA:
			err = cmp.Or(err, f.addRelocations(i, 24))
		}
	}
	for _, list := range f.relocations {
		slices.SortStableFunc(list, func(a, b relocation) int { return cmp.Compare(a.offset, b.offset) })
	}
	f.homes = make([]int, len(f.Symbols))
	for i, s := range f.Symbols {
		home := int(s.Section)
		if s.Section == stdelf.SHN_XINDEX && len(farHomes) >= 4*(i+2) {
			home = int(le.Uint32(farHomes[4*(i+1):]))
		} else if s.Section >= stdelf.SHN_LORESERVE {
			home = 0
		}
		if home < len(f.Sections) {
			f.homes[i] = home
		}
	}
	return f, err
}

func (f *relocatable) addRelocations(section, size int) error {
	target := int(f.Sections[section].Info)
	if target >= len(f.Sections) || f.Sections[target].Flags&stdelf.SHF_ALLOC == 0 {
		return nil // debug information
	}
	for entry := range slices.Chunk(f.data(section), size) {
		if len(entry) < size || int(le.Uint32(entry[12:])) > len(f.Symbols) {
			return fmt.Errorf("the section %s is damaged", f.Sections[section].Name)
		}
		r := relocation{offset: le.Uint64(entry), kind: le.Uint32(entry[8:]), symbol: int(le.Uint32(entry[12:])) - 1}
		if size > 16 {
			r.addend = le.Uint64(entry[16:])
		}
		if r.symbol >= 0 {
			f.relocations[target] = append(f.relocations[target], r)
		}
	}
	return nil
}

func (f *relocatable) data(section int) []byte {
	return f.part(section, 0, f.Sections[section].FileSize)
}

// part returns as much of a range of a section as the file holds.
func (f *relocatable) part(section int, offset, size uint64) []byte {
	data, _ := io.ReadAll(io.NewSectionReader(f.file, int64(f.Sections[section].Offset+offset), int64(size)))
	return data
}

func isLocal(s stdelf.Symbol) bool { return stdelf.ST_BIND(s.Info) == stdelf.STB_LOCAL }

func isFunction(s stdelf.Symbol) bool { return stdelf.ST_TYPE(s.Info) == stdelf.STT_FUNC }

// isWeak reports whether a linker keeps just one of several such definitions.
func isWeak(s stdelf.Symbol) bool {
	const gnuUnique = stdelf.STB_LOOS
	return stdelf.ST_BIND(s.Info) == stdelf.STB_WEAK || stdelf.ST_BIND(s.Info) == gnuUnique
}

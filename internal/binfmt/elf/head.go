package elf

import (
	"cmp"
	"debug/elf"
	"slices"
)

// The program header table has no spare room, and strip warns if it moves. So
// it grows where it is, and the sections after it move out of its way:
//
//	before  | header | table | .interp notes .gnu.hash | .dynsym ...
//	after   | header | table, longer       | zeros     | .dynsym ...
//
// Only sections that the loader finds through a segment or the dynamic section
// can go, and they go as one block.

// Movable reports whether the section is of a kind that only the loader looks for.
func (s Section) Movable() bool {
	if !s.Has(elf.SHF_ALLOC) {
		return false
	}
	switch elf.SectionType(s.Type) {
	case elf.SHT_NOTE, elf.SHT_HASH, elf.SHT_GNU_HASH, elf.SHT_DYNSYM, elf.SHT_STRTAB,
		elf.SHT_GNU_VERSYM, elf.SHT_GNU_VERDEF, elf.SHT_GNU_VERNEED:
		return true
	}
	return s.Name == ".interp" || s.Name == ".rela.dyn" || s.Name == ".rela.plt"
}

// A head is one way to make room: the file's bytes from start to end move
// away, and the table may then reach up to limit.
type head struct {
	start, end, limit uint64
	align             uint64
	addr              uint64 // of start
	// widens is set if the limit lies past the end of the table's segment.
	widens bool
	// lowers is set if the room is a new page in front of the file's first segment.
	lowers bool
}

func (h head) size() uint64 { return h.end - h.start }

func (h head) holds(offset, size uint64) bool {
	return size > 0 && offset >= h.start && offset < h.end && size <= h.end-offset
}

// placeAt returns the first address from addr on where the block keeps its alignment.
func (h head) placeAt(addr uint64) uint64 { return addr + (h.addr-addr)%h.align }

// heads lists the ways to make room, from moving nothing to moving the most.
// Sections for which fixed is true stay.
func (f *File) heads(fixed func(section int) bool) []head {
	type item struct {
		start, end, align uint64
		movable           bool
	}
	tableEnd := f.Header.Phoff + uint64(len(f.Progs))*ProgSize
	nothing := head{start: tableEnd, end: tableEnd, limit: tableEnd, align: 1}
	home := slices.IndexFunc(f.Progs, func(p elf.Prog64) bool {
		return IsLoad(p) && p.Off <= f.Header.Phoff && tableEnd <= p.Off+p.Filesz
	})
	if home < 0 {
		return []head{nothing}
	}
	segment := f.Progs[home]
	segmentEnd := segment.Off + segment.Filesz

	// The section table is not in the way, since a rewrite puts a new one at the end.
	items := []item{{start: segmentEnd, end: segmentEnd}}
	for i, s := range f.Sections {
		if s.Stored() && s.Off+s.Size > tableEnd {
			items = append(items, item{s.Off, s.Off + s.Size, s.Addralign, !fixed(i) && f.canMove(s)})
		}
	}
	for i, p := range f.Progs {
		t := elf.ProgType(p.Type)
		if i != home && t != elf.PT_PHDR && takesFileBytes(p) && p.Off+p.Filesz > tableEnd && !f.isStale(p) {
			items = append(items, item{p.Off, p.Off + p.Filesz, p.Align, t == elf.PT_NOTE || t == elf.PT_INTERP || t == elf.PT_GNU_PROPERTY})
		}
	}
	slices.SortStableFunc(items, func(a, b item) int { return cmp.Compare(a.start, b.start) })
	if items[0].start < tableEnd {
		return []head{nothing}
	}

	var heads []head
	h := head{start: items[0].start, end: items[0].start, align: 16, addr: segment.Vaddr + items[0].start - segment.Off}
	for _, it := range items {
		if it.start >= h.end {
			h.limit = it.start
			heads = append(heads, h)
		}
		if !it.movable || it.align > 4096 || it.align&(it.align-1) != 0 {
			break
		}
		h.end, h.align = max(h.end, it.end), max(h.align, it.align)
	}
	// If nothing in the segment has to stay, the padding after it is room too.
	if h.limit == segmentEnd && segment.Memsz == segment.Filesz {
		h.limit, h.widens = alignUp(segmentEnd, minPage), true
		for _, it := range items {
			if it.end > segmentEnd {
				h.limit = min(h.limit, it.start)
			}
		}
		for _, p := range f.Progs {
			if IsLoad(p) && p.Vaddr > segment.Vaddr {
				h.limit = min(h.limit, segment.Off+max(p.Vaddr&^(minPage-1), segment.Vaddr)-segment.Vaddr)
			}
		}
		if h.limit > segmentEnd {
			heads = append(heads, h)
		}
	}
	return heads
}

// takesFileBytes reports whether a segment's range of the file has a meaning.
// Loaders read only the addresses of PT_GNU_RELRO, and mold gives it the offset 0
// if it starts with .tbss, as in any library with the static CUDA runtime.
func takesFileBytes(p elf.Prog64) bool {
	return p.Filesz > 0 && elf.ProgType(p.Type) != elf.PT_GNU_RELRO
}

func (f *File) canMove(s Section) bool {
	switch {
	case s.Is(elf.SHT_RELA):
		// Some linkers let DT_RELASZ take in the next section too.
		is := func(addr, size elf.DynTag) bool {
			return f.dynamicValue(addr) == s.Addr && f.dynamicValue(size) == s.Size
		}
		return s.Movable() && (is(elf.DT_RELA, elf.DT_RELASZ) || is(elf.DT_JMPREL, elf.DT_PLTRELSZ))
	case s.Is(elf.SHT_STRTAB) && f.Type() == elf.ET_EXEC:
		// patchelf 0.14 would find room here for .dynamic, and leave it read-only.
		return false
	}
	return s.Movable()
}

// reservedProgs returns how many program headers patchelf may add to a
// dynamic, position-independent file: one for its segment, one for each note, and one to
// spare. It finds what is in its way by going through the sections in table
// order, and so would overwrite what follows a moved one.
func (f *File) reservedProgs() int {
	if f.Type() == elf.ET_EXEC || f.isProgram() && !f.hasProg(elf.PT_INTERP) {
		return 0
	}
	n := 2
	for _, s := range f.Sections {
		if s.Is(elf.SHT_NOTE) {
			n++
		}
	}
	return n
}

// spareProgs returns how many program headers can be added once h has moved.
func (f *File) spareProgs(h head) int {
	spare := int((h.limit-f.Header.Phoff)/ProgSize) - len(f.Progs) - f.reservedProgs()
	limit := maxLibrarySegments
	if f.isProgram() {
		limit = maxProgramSegments
	}
	return max(0, min(spare, limit-len(f.Progs)))
}

// Bounds on the program headers of a rewritten file. Many kernels refuse to
// run a program whose table is over a page; the dynamic loader has no limit,
// but maps each segment and searches them all when unwinding.
const (
	maxProgramSegments = 64
	maxLibrarySegments = 1024
)

func (f *File) isProgram() bool {
	return f.Type() == elf.ET_EXEC || f.hasProg(elf.PT_INTERP) || elf.DynFlag1(f.dynamicValue(elf.DT_FLAGS_1))&elf.DF_1_PIE != 0
}

func (f *File) hasProg(t elf.ProgType) bool {
	return slices.ContainsFunc(f.Progs, func(p elf.Prog64) bool { return elf.ProgType(p.Type) == t })
}

// dynamicValue returns the value of a tag, or 0.
func (f *File) dynamicValue(tag elf.DynTag) uint64 {
	entries, _ := f.Dynamic() // Rewrite reads it again and reports the error
	i := slices.IndexFunc(entries, func(d Dyn) bool { return d.Tag == tag })
	if i >= 0 {
		return entries[i].Value
	}
	return 0
}

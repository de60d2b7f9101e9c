package verify

import (
	stdelf "debug/elf"
	"fmt"
	"slices"

	"github.com/cuthin/cuthin/internal/binfmt/elf"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/splice"
)

func (p *pair) sameELFHeader() error {
	if p.b.ELF == nil || p.b.Unsupported != nil && p.a.Unsupported == nil {
		return p.errorf("the ELF header changed")
	}
	a, b := p.a.ELF.Header, p.b.ELF.Header
	b.Phoff, b.Phnum, b.Shoff, b.Shnum = a.Phoff, a.Phnum, a.Shoff, a.Shnum
	if a != b {
		return p.errorf("the ELF header changed")
	}
	if len(p.b.ELF.Sections) < len(p.a.ELF.Sections) {
		return p.errorf("sections are missing, and stripping does not explain that")
	}
	for i, a := range p.a.ELF.Sections {
		b := p.b.ELF.Sections[i]
		b.Off, b.Addr, b.Size = a.Off, a.Addr, a.Size
		if p.stripped != nil {
			b.Section64.Name = a.Section64.Name // the names may be stored anew
		}
		if a.IsRelocations() && p.stripped[int(a.Link)] {
			a.Link = 0
		}
		if a != b && !p.stripped[i] {
			return p.errorf("the header of section %s changed", phrase.Name(a.Name))
		}
	}
	return nil
}

func stored(s elf.Section) span { return span{int64(s.Off), int64(s.Size)} }

func (p *pair) elfObjects() error {
	if err := p.sameELFHeader(); err != nil {
		return err
	}
	for i, a := range p.a.ELF.Sections {
		b := p.b.ELF.Sections[i]
		if a.Stored() && !isDeviceSection(p.a, i) {
			if err := p.sameBytes("section "+phrase.Name(a.Name), stored(a), stored(b)); err != nil {
				return err
			}
		} else if !a.Stored() && a.Size != b.Size {
			return p.errorf("section %s changed size", phrase.Name(a.Name))
		}
	}
	return nil
}

// linkedELF compares what the loader would map, address by address, and then
// the sections that it would not.
func (p *pair) linkedELF() error {
	if err := p.sameELFHeader(); err != nil {
		return err
	}
	if err := p.soundELF(); err != nil {
		return err
	}
	moves, err := p.movedSections()
	if err != nil {
		return err
	}
	if err := p.otherSegments(moves); err != nil {
		return err
	}
	if err := p.wholeEmbedded(); err != nil {
		return err
	}
	if err := p.readableExtents(); err != nil {
		return err
	}
	if err := p.symbolTables(); err != nil {
		return err
	}

	skip := append(deviceSpans(p.a), p.headerSpans()...)
	sortSpans(skip)
	for _, load := range p.a.ELF.Progs {
		if elf.IsLoad(load) {
			if err := p.sameLoad(load, skip); err != nil {
				return err
			}
		}
	}
	for i, a := range p.a.ELF.Sections {
		b := stored(p.b.ELF.Sections[i])
		if i == int(p.a.ELF.Header.Shstrndx) {
			b.size = min(b.size, int64(a.Size)) // names may be added
		}
		renamed := p.stripped != nil && i == int(p.a.ELF.Header.Shstrndx)
		if a.Stored() && !a.Has(stdelf.SHF_ALLOC) && !p.stripped[i] && !renamed {
			if err := p.sameBytes("section "+phrase.Name(a.Name), stored(a), b); err != nil {
				return err
			}
		}
	}
	return nil
}

// soundELF requires of the thinned file what loaders and strip rely on.
func (p *pair) soundELF() error {
	b := p.b.ELF
	var end uint64
	for i, s := range b.Progs {
		if stdelf.ProgType(s.Type) == stdelf.PT_PHDR && (s.Off != b.Header.Phoff || s.Filesz < uint64(len(b.Progs))*elf.ProgSize) {
			return p.errorf("PT_PHDR does not cover the program headers")
		}
		if !elf.IsLoad(s) {
			continue
		}
		if s.Vaddr < end || s.Filesz > 0 && (s.Vaddr-s.Off)%max(s.Align, 4096) != 0 {
			return p.errorf("segment %d is out of order or misaligned", i)
		}
		end = s.Vaddr + s.Memsz
	}
	for i, s := range b.Sections {
		if !s.Stored() || !s.Has(stdelf.SHF_ALLOC) || isLoaded(b, s) {
			continue
		}
		// patchelf lets a section run past the end of its segment. That may stay as it was.
		a := p.a.ELF.Sections
		if i >= len(a) || isLoaded(p.a.ELF, a[i]) || !liesInMappedPages(b, s) {
			return p.errorf("section %s and the segments disagree on where it lies", phrase.Name(s.Name))
		}
		if err := p.sameBytes("section "+phrase.Name(s.Name), stored(a[i]), stored(s)); err != nil {
			return err
		}
	}
	return nil
}

// liesInMappedPages reports whether the loader, which maps whole pages, finds each byte of a section at its address.
func liesInMappedPages(e *elf.File, s elf.Section) bool {
	const page = 4096
	var mapped []span
	for _, load := range e.Progs {
		if !elf.IsLoad(load) || load.Vaddr-load.Off != s.Addr-s.Off {
			continue
		}
		start := load.Vaddr &^ (page - 1)
		end := load.Vaddr + load.Filesz
		if load.Memsz == load.Filesz { // or else the rest of the page is cleared
			end = (end + page - 1) &^ (page - 1)
		}
		mapped = append(mapped, span{int64(start), int64(end - start)})
	}
	return len(span{int64(s.Addr), int64(s.Size)}.without(mapped)) == 0
}

// A move is a section of the loader's that has a new address.
type move struct {
	from span
	to   uint64
}

func translate(moves []move, addr uint64) uint64 {
	for _, m := range moves {
		skip := addr - uint64(m.from.at)
		if skip < uint64(m.from.size) {
			return m.to + skip
		}
	}
	return addr
}

// movedSections checks the sections that have a new address, and expects the
// dynamic section to follow them.
func (p *pair) movedSections() (moves []move, err error) {
	for i, a := range p.a.ELF.Sections {
		b := p.b.ELF.Sections[i]
		if a.Addr == b.Addr || p.stripped[i] || isDeviceSection(p.a, i) {
			continue
		}
		if !a.Movable() || p.a.Pointed(i) || (b.Addr-a.Addr)%max(a.Addralign, 1) != 0 {
			return nil, p.errorf("section %s moved from %#x to %#x", phrase.Name(a.Name), a.Addr, b.Addr)
		}
		if err := p.sameBytes("section "+phrase.Name(a.Name), stored(a), stored(b)); err != nil {
			return nil, err
		}
		moves = append(moves, move{span{int64(a.Addr), int64(a.Size)}, b.Addr})
	}
	entries, err := p.a.ELF.Dynamic()
	if err != nil {
		return nil, err
	}
	var edits []splice.Edit
	for _, d := range entries {
		if d.LocatesTable() {
			edits = append(edits, splice.Put(d.ValueAt, le.AppendUint64(nil, translate(moves, d.Value))))
		}
	}
	return moves, p.expect(edits)
}

// otherSegments compares the segments that only point into the loaded ones.
func (p *pair) otherSegments(moves []move) error {
	a := slices.DeleteFunc(slices.Clone(p.a.ELF.Progs), elf.IsLoad)
	b := slices.DeleteFunc(slices.Clone(p.b.ELF.Progs), elf.IsLoad)
	if len(a) != len(b) {
		return p.errorf("the list of segments changed")
	}
	for i, want := range a {
		got, kind := b[i], stdelf.ProgType(want.Type)
		// One that an earlier tool left pointing at nothing has nothing to keep.
		offset, mapped := p.a.ELF.Offset(want.Vaddr, want.Filesz)
		live := mapped && offset == int64(want.Off) && want.Filesz > 0
		if kind == stdelf.PT_NOTE || kind == stdelf.PT_GNU_PROPERTY {
			live = live && slices.ContainsFunc(p.a.ELF.Sections, func(s elf.Section) bool { return s.Stored() && s.Off == want.Off })
			if !live {
				want.Vaddr = got.Vaddr
			}
		}
		if kind == stdelf.PT_PHDR {
			want.Filesz, want.Memsz = got.Filesz, got.Memsz
			if p.a.ELF.Type() == stdelf.ET_EXEC && live {
				want.Vaddr = got.Vaddr // the headers may take a page below the program
			}
		}
		want.Vaddr, want.Paddr, want.Off = translate(moves, want.Vaddr), got.Paddr, got.Off
		offset, ok := p.b.ELF.Offset(got.Vaddr, 1)
		if want != got || live && (!ok || offset != int64(got.Off)) {
			return p.errorf("the %v segment changed", kind)
		}
	}
	return nil
}

// headerSpans returns the addresses of the headers, and of the room that the
// program headers may take: up to the first section that stayed.
func (p *pair) headerSpans() (spans []span) {
	a, b := p.a.ELF, p.b.ELF
	for _, load := range a.Progs {
		if !elf.IsLoad(load) {
			continue
		}
		if load.Off == 0 {
			spans = append(spans, span{int64(load.Vaddr), elf.HeaderSize})
		}
		skip := a.Header.Phoff - load.Off
		if skip < load.Filesz {
			table := span{int64(load.Vaddr + skip), int64(load.Filesz - skip)}
			for i, s := range a.Sections {
				if s.Stored() && s.Has(stdelf.SHF_ALLOC) && int64(s.Addr) >= table.at && (s.Addr == b.Sections[i].Addr || !s.Movable()) {
					table.size = min(table.size, int64(s.Addr)-table.at)
				}
			}
			spans = append(spans, table)
		}
	}
	return spans
}

// sameLoad requires each address of a segment to be mapped as before.
func (p *pair) sameLoad(a stdelf.Prog64, skip []span) error {
	for _, part := range (span{int64(a.Vaddr), int64(a.Filesz)}).without(skip) {
		for part.size > 0 {
			name, size := p.sectionAt(uint64(part.at), part.size)
			b, ok := p.b.ELF.Load(uint64(part.at), uint64(size))
			if !ok || a.Flags != b.Flags {
				return p.errorf("%s: the address %#x is no longer mapped as it was", name, part.at)
			}
			if err := p.sameBytes(name, span{int64(a.Off-a.Vaddr) + part.at, size}, span{int64(b.Off-b.Vaddr) + part.at, size}); err != nil {
				return err
			}
			part = span{part.at + size, part.size - size}
		}
	}
	if a.Memsz > a.Filesz && !slices.ContainsFunc(p.b.ELF.Progs, func(b stdelf.Prog64) bool {
		return elf.IsLoad(b) && a.Flags == b.Flags && b.Vaddr+b.Filesz <= a.Vaddr+a.Filesz && b.Vaddr+b.Memsz >= a.Vaddr+a.Memsz
	}) {
		return p.errorf("the zero-filled memory at %#x changed", a.Vaddr+a.Filesz)
	}
	return nil
}

// sectionAt names what the original has at addr, and says how many of size bytes it takes.
func (p *pair) sectionAt(addr uint64, size int64) (string, int64) {
	name := fmt.Sprintf("the padding at %#x", addr)
	for _, s := range p.a.ELF.Sections {
		switch {
		case !s.Stored() || !s.Has(stdelf.SHF_ALLOC):
		case addr-s.Addr < s.Size:
			return "section " + phrase.Name(s.Name), min(size, int64(s.Addr+s.Size-addr))
		case s.Addr > addr:
			size = min(size, int64(s.Addr-addr))
		}
	}
	return name, size
}

package elfedit

import (
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"slices"

	"github.com/cuthin/cuthin/internal/splice"
)

// A layout says which free spans leave the file, and where the head goes.
type layout struct {
	page     uint64
	head     head
	headAddr uint64 // its new address, if it moves
	holes    []hole // in address order
}

// A hole is a free span that its section no longer covers.
type hole struct {
	splice.Span
	used uint64 // how much of its start the head takes
	pad  uint64 // zeros after that, which end a readable hole's segment on a page
	cut  uint64 // how many bytes leave the file, a multiple of the page size
}

const minPage = 4096

// pageSize returns the unit by which a segment can move in the file. Linkers
// often align segments to 2 MiB, but the loader needs only the largest page
// that the machine can have, and the sections their own alignment.
func (f *File) pageSize() (uint64, error) {
	page := uint64(minPage)
	for _, p := range f.Progs {
		if f.Machine() == elf.EM_AARCH64 && IsLoad(p) {
			page = max(page, min(p.Align, 64<<10))
		}
	}
	for _, s := range f.Sections {
		if s.Has(elf.SHF_ALLOC) {
			page = max(page, s.Addralign)
		}
	}
	if page > maxAlign || page&(page-1) != 0 {
		return 0, fmt.Errorf("it asks for an alignment of %d bytes, which cuthin cannot keep", page)
	}
	return page, nil
}

// NextAddress returns where a rewrite puts [splice.Change.Extra].
func (f *File) NextAddress() uint64 {
	var end uint64
	for _, p := range f.Progs {
		if IsLoad(p) {
			end = max(end, p.Vaddr+p.Memsz)
		}
	}
	return alignUp(end, maxAlign)
}

// chooseLayout returns the layout that makes the file smallest. Each hole costs
// a program header, and more headers mean moving more of the head.
func (f *File) chooseLayout(c splice.Change, fixed func(int) bool) (layout, error) {
	page, err := f.pageSize()
	if err != nil {
		return layout{}, err
	}
	spans := slices.DeleteFunc(slices.Clone(c.Free), func(s splice.Span) bool { return s.Size < page || !f.canCut(s) })
	var best *layout
	for _, h := range f.heads(fixed) {
		if l, ok := f.layoutWith(h, spans, page, c.Extra); ok && (best == nil || l.saves() > best.saves()) {
			best = &l
		}
	}
	if best == nil {
		return layout{}, errors.New("it has to grow, and there is no room for another program header; relink it or leave out --precompile")
	}
	return *best, nil
}

const (
	// vacatedMin is the least saving that justifies a first segment with no section in it.
	vacatedMin = 256 << 10
	noSection  = -1
)

// saves counts a page against each hole in no section, so that a head does not
// move just to be cut out again.
func (l layout) saves() (n int64) {
	for _, h := range l.holes {
		if n += int64(h.cut); h.Section == noSection {
			n -= int64(l.page)
		}
	}
	return n
}

// canCut reports whether one loaded segment, and no other, covers the span.
func (f *File) canCut(s splice.Span) bool {
	offset, ok := f.Offset(s.Addr, s.Size)
	covering := 0
	for _, p := range f.Progs {
		inMemory := p.Vaddr < s.End() && s.Addr < p.Vaddr+p.Memsz
		inFile := p.Off < uint64(offset)+s.Size && uint64(offset) < p.Off+p.Filesz
		if inMemory && p.Memsz > 0 || inFile && p.Filesz > 0 {
			covering++
		}
	}
	return ok && covering == 1
}

func (f *File) layoutWith(h head, spans []splice.Span, page uint64, extra *splice.Plan) (layout, bool) {
	l := layout{page: page, head: h}
	spare := f.spareProgs(h)
	if extra != nil {
		spare--
	}
	if spare < 0 {
		return l, false
	}

	holes := make([]hole, len(spans))
	placed := h.size() == 0
	for i, s := range spans {
		holes[i].Span = s
		// The lowest place is best: old ldconfig takes an address for a file offset.
		if at := h.placeAt(s.Addr); !placed && at+h.size() <= s.End() {
			l.headAddr, holes[i].used, placed = at, at+h.size()-s.Addr, true
		}
		rest := s.Size - holes[i].used
		if s.Readable {
			// A loader would otherwise have to clear the end of a read-only page.
			holes[i].pad = min(rest, -(s.Addr+holes[i].used)%minPage)
		}
		holes[i].cut = (rest - holes[i].pad) / page * page
	}
	if !placed {
		if extra == nil {
			return l, false
		}
		l.headAddr = h.placeAt(f.NextAddress() + uint64(extra.Size()))
	}

	// What a long head leaves behind, past the largest table, can go too.
	tableLimit := f.Header.Phoff + uint64(len(f.Progs)+spare+1+f.reservedProgs())*ProgSize
	if h.end > tableLimit+vacatedMin && h.start <= tableLimit {
		span := splice.Span{Section: noSection, Addr: h.addr + tableLimit - h.start, Size: h.end - tableLimit}
		holes = append(holes, hole{Span: span, cut: span.Size / page * page})
	}

	slices.SortStableFunc(holes, func(a, b hole) int { return cmp.Compare(b.cut, a.cut) })
	for i, hole := range holes {
		if i >= spare {
			hole.cut = 0
		}
		if hole.cut == 0 {
			hole.pad, hole.Readable = 0, false
		}
		if hole.cut > 0 || hole.used > 0 {
			l.holes = append(l.holes, hole)
		}
	}
	slices.SortFunc(l.holes, func(a, b hole) int { return cmp.Compare(a.Addr, b.Addr) })
	return l, true
}

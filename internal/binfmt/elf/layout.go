package elf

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
	headAddr uint64 // its new address, or 0 if it stays
	headLast bool   // no hole can take the head, so it goes after everything else
	holes    []hole // in address order
}

// A hole is a free span that its section no longer covers. What the program may
// read of it either stays in the file as zeros, or becomes a gap. The head goes
// after those zeros, or at the far end of a gap.
type hole struct {
	splice.Span
	gap       bool
	hasHead   bool
	from, top uint64 // what is left to cut from
	cutAt     uint64
	cut       uint64 // how many bytes leave the file, a multiple of the page size
}

// newHole returns the kind of hole that cuts the most from a span.
func newHole(s splice.Span, page uint64) hole {
	plain := hole{Span: s, from: s.Addr + s.Readable, top: s.End()}
	gap := hole{Span: s, gap: true, from: s.Addr, top: s.End()}
	plain.measure(page)
	gap.measure(page)
	if gap.cut > plain.cut {
		return gap
	}
	return plain
}

// gapSize returns how much of what is cut must read as zeros.
func (h hole) gapSize(page uint64) uint64 {
	return min(h.cut, alignUp(h.Addr+h.Readable, page)-h.cutAt)
}

// segments returns how many program headers the cut adds.
func (h hole) segments() int {
	if h.gap {
		return 2
	}
	return 1
}

// takeHead gives the head a place in the hole, if there is one that the program does not read.
func (h *hole) takeHead(head head, page uint64) (addr uint64, ok bool) {
	addr = head.placeAt(h.Addr + h.Readable)
	if addr+head.size() > h.End() {
		return 0, false
	}
	if h.gap {
		addr += (h.End() - head.size() - addr) / head.align * head.align
		h.top = addr
	} else {
		h.from = addr + head.size()
	}
	h.hasHead = true
	h.measure(page)
	return addr, true
}

// measure finds the pages that can go. A gap must start on a page.
func (h *hole) measure(page uint64) {
	h.cutAt = h.from
	if h.gap {
		h.cutAt = alignUp(h.from+1, page)
	}
	h.cut = (max(h.top, h.cutAt) - h.cutAt) / page * page
}

const minPage = 4096

// PageSize returns the unit by which a segment can move in the file. Linkers
// often align segments to 2 MiB, but the loader needs only the largest page
// that the machine can have, and the sections their own alignment.
func (f *File) PageSize() (uint64, error) {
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

// ErrNoRoom is returned for a file that cannot take [splice.Change.Extra].
var ErrNoRoom = errors.New("it has to grow, and there is no room for another program header; relink it")

// chooseLayout returns the layout that makes the file smallest. Each hole costs
// a program header, and more headers mean moving more of the head.
func (f *File) chooseLayout(c splice.Change, fixed func(int) bool) (layout, error) {
	page, err := f.PageSize()
	if err != nil {
		return layout{}, err
	}
	described := f.described()
	spans := slices.DeleteFunc(slices.Clone(c.Free), func(s splice.Span) bool {
		offset, _ := f.Offset(s.Addr, s.Size)
		movesTable := uint64(offset) < f.Header.Phoff && f.tableMustKeepOffset()
		return s.Size < page || described[s.Section] || movesTable || !f.canCut(s)
	})
	// Where a debug file needs the first segment to end where it does, only a fatbin may change that.
	mayResize := !f.linksToDebugFile() || slices.ContainsFunc(spans, func(s splice.Span) bool { return s.Addr < f.firstSegmentEnd() })
	heads := f.heads(fixed)
	if lowered, ok := f.loweredHead(page); ok {
		heads = append(heads, lowered)
	}
	var best *layout
	for _, h := range heads {
		if h.widens && !mayResize && best != nil {
			continue
		}
		if l, ok := f.layoutWith(h, spans, page, c.Extra, mayResize); ok && (best == nil || l.saves() > best.saves()) {
			best = &l
		}
	}
	if best == nil {
		return layout{}, ErrNoRoom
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
		n += int64(h.cut)
		if h.Section == noSection {
			n -= int64(l.page)
		}
	}
	if l.headLast {
		n -= int64(l.head.size())
	}
	if l.head.lowers {
		n -= int64(l.page)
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
		if inMemory && p.Memsz > 0 || inFile && takesFileBytes(p) {
			covering++
		}
	}
	return ok && covering == 1
}

// described returns the sections that another section describes by position,
// as the relocations that --emit-relocs keeps do. They cannot be split.
func (f *File) described() map[int]bool {
	described := map[int]bool{}
	for _, s := range f.Sections {
		if s.Is(elf.SHT_RELA) && s.Stored() {
			described[int(s.Info)] = true
		}
	}
	return described
}

func (f *File) layoutWith(h head, spans []splice.Span, page uint64, extra *splice.Plan, mayVacate bool) (layout, bool) {
	l := layout{page: page, head: h, headLast: h.size() > 0}
	holes := make([]hole, len(spans))
	for i, s := range spans {
		holes[i] = newHole(s, page)
		// The lowest place is best: old ldconfig takes an address for a file offset.
		if l.headLast {
			addr, ok := holes[i].takeHead(h, page)
			l.headAddr, l.headLast = addr, !ok
		}
	}
	spare := f.spareProgs(h)
	if extra != nil || l.headLast {
		spare--
	}
	if spare < 0 {
		return l, false
	}

	// What a long head leaves behind, past the largest table, can go too.
	tableLimit := f.Header.Phoff + uint64(len(f.Progs)+spare+1+f.reservedProgs())*ProgSize
	if mayVacate && h.end > tableLimit+vacatedMin && h.start <= tableLimit {
		span := splice.Span{Section: noSection, Addr: h.addr + tableLimit - h.start, Size: h.end - tableLimit}
		holes = append(holes, newHole(span, page))
	}

	slices.SortStableFunc(holes, func(a, b hole) int {
		return cmp.Compare(b.cut/uint64(b.segments()), a.cut/uint64(a.segments()))
	})
	for _, hole := range holes {
		if hole.segments() > spare {
			hole.cut = 0
		}
		if hole.cut > 0 {
			spare -= hole.segments()
		}
		if hole.cut > 0 || hole.hasHead {
			l.holes = append(l.holes, hole)
		}
	}
	slices.SortFunc(l.holes, func(a, b hole) int { return cmp.Compare(a.Addr, b.Addr) })
	return l, true
}

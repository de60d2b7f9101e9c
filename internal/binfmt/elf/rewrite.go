package elf

import (
	"bytes"
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"slices"

	"github.com/cuthin/cuthin/internal/splice"
)

// Rewrite returns a linked file with the change made and whole pages of its
// free spans cut out. Sections for which fixed is true are never moved.
//
// These hold for the result:
//   - Every byte of code and data has the address it had. A cut splits its
//     PT_LOAD in two, and the addresses between stay unused.
//   - Every live byte lies in a section, since strip drops the rest. A cut splits
//     its section too; the later parts go at the end of the table, so that
//     section numbers keep their meaning. Symbols follow their part.
//   - A segment moves in the file only by whole pages.
func (f *File) Rewrite(c splice.Change, fixed func(section int) bool) (*splice.Plan, error) {
	end, err := f.contentEnd()
	if err != nil {
		return nil, err
	}
	l, err := f.chooseLayout(c, fixed)
	if joined := f.joinPatches(); len(joined.Progs) < len(f.Progs) {
		if other, failed := joined.chooseLayout(c, fixed); failed == nil && (err != nil || other.saves() > l.saves()) {
			f, l, err = joined, other, nil
		}
	}
	if err != nil {
		return nil, err
	}
	edited, err := splice.Apply(f.r, f.size, c.Edits)
	if err != nil || len(l.holes) == 0 && c.Extra == nil {
		return edited, err
	}

	w := rewriter{File: f, layout: l, progs: slices.Clone(f.Progs), sections: f.sectionTable(), names: slices.Clone(f.names), parts: map[int][]int{}}
	body, err := w.cutHoles(edited, end)
	if err != nil {
		return nil, err
	}
	if c.Extra != nil || l.headLast {
		w.addSegment(body, edited, c)
	}
	edits, err := w.moveHead()
	if err != nil {
		return nil, err
	}
	w.placeGaps(body)
	w.markPermissions()
	w.fitGapSections()
	symbols, err := w.followSymbols(edited)
	if err != nil {
		return nil, err
	}
	return w.finish(body, append(edits, symbols...))
}

// contentEnd returns where the last section or segment ends. Only the section
// table and zeros may follow: appended data may be found by its position.
func (f *File) contentEnd() (int64, error) {
	end, last := f.storedEnd(), uint64(f.Extent())
	rest := uint64(f.size) - last
	if rest > 0 {
		b, err := f.read("the end of the file", last, min(rest, 64<<10))
		if err != nil {
			return 0, err
		}
		if uint64(len(b)) < rest || len(bytes.Trim(b, "\x00")) > 0 {
			return 0, fmt.Errorf("%d bytes of something else, such as a signature or an archive, follow the ELF file at %#x; thin it before they are appended", rest, last)
		}
	}
	return int64(end), nil
}

// A rewriter holds the new tables while they are being worked out.
type rewriter struct {
	*File
	layout
	progs    []elf.Prog64
	sections []elf.Section64
	names    []byte
	shift    func(int64) int64
	// parts lists, for each old section, the new ones that hold some of its addresses.
	parts map[int][]int
}

// cutHoles returns the file without its holes, and splits the tables to match.
func (w *rewriter) cutHoles(edited *splice.Plan, end int64) (*splice.Plan, error) {
	var edits []splice.Edit
	for _, h := range w.holes {
		offset, _ := w.Offset(h.Addr, h.Size)
		if h.hasHead {
			head := splice.Of(edited, int64(w.head.start), int64(w.head.size()))
			edits = append(edits, splice.Edit{Offset: offset + int64(w.headAddr-h.Addr), Size: head.Size(), With: head})
		}
		if h.cut > 0 {
			edits = append(edits, splice.Edit{Offset: offset + int64(h.cutAt-h.Addr), Size: int64(h.cut)})
		}
	}
	edits = append(edits, w.anchorZeroSections()...)
	if w.head.lowers {
		edits = append(edits, w.insertHeaderPage(edited))
	}
	slices.SortFunc(edits, func(a, b splice.Edit) int { return cmp.Compare(a.Offset, b.Offset) })
	w.shift = splice.Shifter(edits)

	last := map[int]int{} // the highest part of each section so far
	for _, h := range w.holes {
		if h.Section != noSection {
			last[h.Section] = w.splitSection(cmp.Or(last[h.Section], h.Section), h)
		}
		if h.cut > 0 {
			w.splitSegment(h)
		}
	}
	for i := range w.sections {
		w.sections[i].Off = uint64(w.shift(int64(w.sections[i].Off)))
	}
	for i := range w.progs {
		p := &w.progs[i]
		p.Off = uint64(w.shift(int64(p.Off)))
		if IsLoad(*p) {
			p.Align = min(p.Align, w.page)
		}
	}
	if w.head.lowers {
		w.lowerHeaders()
	}
	return splice.Apply(edited, end, edits)
}

// splitSection ends a section at the hole, and returns the number of the part after it.
func (w *rewriter) splitSection(index int, h hole) int {
	whole := w.sections[index]
	w.sections[index].Size = h.Addr - whole.Addr
	w.coverReadable(whole, h)
	skip := h.End() - whole.Addr
	if skip < whole.Size {
		high := whole
		high.Addr, high.Off, high.Size = h.End(), whole.Off+skip, whole.Size-skip
		high.Addralign = min(high.Addralign, high.Addr&-high.Addr)
		// The other flags are for the linker, and the part may start within an entry.
		high.Flags &= uint64(elf.SHF_ALLOC | elf.SHF_WRITE | elf.SHF_EXECINSTR)
		high.Entsize = 0
		w.addPart(h.Section, high)
	}
	return len(w.sections) - 1
}

func (w *rewriter) addPart(of int, part elf.Section64) {
	w.parts[of] = append(w.parts[of], len(w.sections))
	w.sections = append(w.sections, part)
}

func (w *rewriter) splitSegment(h hole) {
	i := slices.IndexFunc(w.progs, func(p elf.Prog64) bool {
		return IsLoad(p) && p.Vaddr <= h.Addr && h.End() <= p.Vaddr+p.Filesz
	})
	whole := w.progs[i]
	from := func(addr uint64) elf.Prog64 {
		p, skip := whole, addr-whole.Vaddr
		p.Vaddr, p.Paddr, p.Off = addr, p.Paddr+skip, p.Off+skip
		p.Filesz, p.Memsz = p.Filesz-skip, p.Memsz-skip
		return p
	}
	upTo := func(addr uint64) elf.Prog64 {
		p := whole
		p.Filesz, p.Memsz = addr-p.Vaddr, addr-p.Vaddr
		return p
	}
	parts := []elf.Prog64{upTo(h.from), from(h.top)}
	if h.gap {
		gap := from(h.cutAt)
		gap.Flags, gap.Filesz, gap.Memsz = uint32(elf.PF_R|elf.PF_W), 0, h.gapSize(w.page)
		parts = []elf.Prog64{upTo(h.cutAt - 1), gap, from(h.cutAt + h.cut)}
	}
	parts = slices.DeleteFunc(parts, func(p elf.Prog64) bool { return p.Memsz == 0 })
	w.progs = slices.Replace(w.progs, i, i+1, parts...)
}

func (w *rewriter) addName(name string) uint32 {
	entry := append([]byte(name), 0)
	if !bytes.Contains(w.names, entry) {
		w.names = append(w.names, entry...)
	}
	return uint32(bytes.Index(w.names, entry))
}

// addSegment appends c.Extra, and the head if it found no other place.
func (w *rewriter) addSegment(body, edited *splice.Plan, c splice.Change) {
	flags := elf.PF_R
	if c.Extra != nil {
		body.Align(int64(w.page))
	} else {
		body.Zeros(int64(w.head.placeAt(uint64(body.Size()))) - body.Size())
	}
	offset := uint64(body.Size())
	addr := w.NextAddress() + offset%w.page

	if c.Extra != nil {
		body.Append(c.Extra)
		like := w.sections[c.ExtraLike]
		// cuobjdump reads only the first section of a name, so the new one takes the old one's number.
		if like.Size > 0 {
			w.addPart(c.ExtraLike, like)
		}
		like.Addr, like.Off, like.Size = addr, offset, uint64(c.Extra.Size())
		w.sections[c.ExtraLike] = like
		if w.Sections[c.ExtraLike].Has(elf.SHF_WRITE) {
			flags |= elf.PF_W
		}
	}
	if w.headLast {
		end := addr + uint64(body.Size()) - offset
		w.headAddr = w.head.placeAt(end)
		body.Zeros(int64(w.headAddr - end))
		body.Copy(edited, int64(w.head.start), int64(w.head.size()))
	}

	size, last := uint64(body.Size())-offset, 0
	for i, p := range w.progs {
		if IsLoad(p) {
			last = i
		}
	}
	w.progs = slices.Insert(w.progs, last+1, elf.Prog64{
		Type: uint32(elf.PT_LOAD), Flags: uint32(flags), Off: offset, Vaddr: addr, Paddr: addr,
		Filesz: size, Memsz: size, Align: w.page,
	})
}

// moveHead points the tables at the head's new place, and returns the edits
// that do the same for the dynamic section.
func (w *rewriter) moveHead() (edits []splice.Edit, err error) {
	if w.head.size() == 0 {
		return nil, nil
	}
	offset, _ := (&File{Progs: w.progs}).Offset(w.headAddr, w.head.size())
	old := w.head
	inFile, inMemory := uint64(offset)-old.start, w.headAddr-old.addr

	for i, s := range w.Sections {
		if s.Stored() && w.head.holds(s.Off, s.Size) {
			w.sections[i].Off, w.sections[i].Addr = s.Off+inFile, s.Addr+inMemory
		}
	}
	for i := range w.progs {
		p, was := &w.progs[i], w.progs[i].Vaddr-old.addr+old.start
		if !IsLoad(*p) && old.holds(was, p.Filesz) {
			p.Off, p.Vaddr, p.Paddr = was+inFile, p.Vaddr+inMemory, p.Paddr+inMemory
		}
	}
	entries, err := w.Dynamic()
	for _, d := range entries {
		if d.LocatesTable() && d.Value-old.addr < old.size() {
			edits = append(edits, splice.Put(w.shift(d.ValueAt), le.AppendUint64(nil, d.Value+inMemory)))
		}
	}
	return edits, err
}

// finish appends the section table, and writes the headers over the old ones.
func (w *rewriter) finish(body *splice.Plan, edits []splice.Edit) (*splice.Plan, error) {
	header := w.Header
	if len(w.sections) >= int(elf.SHN_LORESERVE) || int(header.Shstrndx) >= len(w.sections) {
		return nil, errors.New("it has too many sections for cuthin to add any")
	}
	if len(w.names) > len(w.File.names) {
		names := &w.sections[header.Shstrndx]
		names.Off, names.Size = uint64(body.Size()), uint64(len(w.names))
		body.Bytes(w.names)
	}
	body.Align(8)
	header.Shoff, header.Shnum = uint64(body.Size()), uint16(len(w.sections))
	body.Bytes(encode(w.sections))

	header.Phoff, header.Phnum = uint64(w.shift(int64(header.Phoff))), uint16(len(w.progs))
	for i := range w.progs {
		p := &w.progs[i]
		if elf.ProgType(p.Type) == elf.PT_PHDR {
			p.Filesz = uint64(len(w.progs)) * ProgSize
			p.Memsz = p.Filesz
		}
	}
	if w.head.widens {
		i := slices.IndexFunc(w.progs, func(p elf.Prog64) bool { return IsLoad(p) && header.Phoff-p.Off < p.Filesz })
		home := &w.progs[i]
		home.Filesz = max(home.Filesz, header.Phoff+uint64(len(w.progs))*ProgSize-home.Off)
		home.Memsz = home.Filesz
	}
	table := splice.OfBytes(encode(w.progs))
	table.Zeros(w.shift(int64(w.head.end)) - int64(header.Phoff) - table.Size())
	return splice.Apply(body, body.Size(), append(edits,
		splice.Put(0, encode(header)), splice.Edit{Offset: int64(header.Phoff), Size: table.Size(), With: table}))
}

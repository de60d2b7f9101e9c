package elfedit

import (
	"bytes"
	"cmp"
	"debug/elf"
	"errors"
	"fmt"
	"slices"

	"github.com/cuthin/cuthin/internal/splice"
)

// gapName names the sections that stand for a cut range that stays readable.
const gapName = ".cuthin.gap"

// Rewrite returns a linked file with the change made and whole pages of its
// free spans cut out. Sections for which fixed is true are never moved.
//
// These hold for the result:
//   - Every byte of code and data has the address it had. A cut splits its
//     PT_LOAD in two, and the addresses between stay unused.
//   - Every live byte lies in a section, since strip drops the rest. A cut splits
//     its section too; the later parts go at the end of the table, so that
//     section numbers keep their meaning.
//   - A segment moves in the file only by whole pages.
func (f *File) Rewrite(c splice.Change, fixed func(section int) bool) (*splice.Plan, error) {
	end, err := f.contentEnd()
	if err != nil {
		return nil, err
	}
	l, err := f.chooseLayout(c, fixed)
	if err != nil {
		return nil, err
	}
	edited, err := splice.Apply(f.r, f.size, c.Edits)
	if err != nil || len(l.holes) == 0 && c.Extra == nil {
		return edited, err
	}

	w := rewriter{File: f, layout: l, progs: slices.Clone(f.Progs), sections: f.sectionTable(), names: slices.Clone(f.names)}
	body, err := w.cutHoles(edited, end)
	if err != nil {
		return nil, err
	}
	if c.Extra != nil {
		w.addSegment(body, edited, c)
	}
	edits, err := w.moveHead()
	if err != nil {
		return nil, err
	}
	return w.finish(body, edits)
}

// contentEnd returns where the last section or segment ends. Only the section
// table and zeros may follow: appended data may be found by its position.
func (f *File) contentEnd() (int64, error) {
	end := f.Header.Phoff + uint64(len(f.Progs))*ProgSize
	for _, p := range f.Progs {
		if p.Filesz > 0 {
			end = max(end, p.Off+p.Filesz)
		}
	}
	for _, s := range f.Sections {
		if s.Stored() {
			end = max(end, s.Off+s.Size)
		}
	}
	last := max(end, f.Header.Shoff+uint64(len(f.Sections))*sectionSize)
	if rest := uint64(f.size) - last; rest > 0 {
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
}

// cutHoles returns the file without its holes, and splits the tables to match.
func (w *rewriter) cutHoles(edited *splice.Plan, end int64) (*splice.Plan, error) {
	var edits []splice.Edit
	for _, h := range w.holes {
		offset, _ := w.Offset(h.Addr, h.Size)
		with := new(splice.Plan)
		if h.used > 0 {
			with.Zeros(int64(w.headAddr - h.Addr))
			with.Copy(edited, int64(w.head.start), int64(w.head.size()))
		}
		with.Zeros(int64(h.pad))
		edits = append(edits, splice.Edit{Offset: offset, Size: int64(h.used + h.pad + h.cut), With: with})
	}
	slices.SortFunc(edits, func(a, b splice.Edit) int { return cmp.Compare(a.Offset, b.Offset) })
	w.shift = splice.Shifter(edits)

	// From the top down, so that the part that keeps its number is the lowest.
	for _, h := range slices.Backward(w.holes) {
		if h.Section != noSection {
			w.splitSection(h)
		}
		if h.cut > 0 {
			w.splitSegment(h)
		}
	}
	slices.Reverse(w.sections[len(w.Sections):])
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
	return splice.Apply(edited, end, edits)
}

func (w *rewriter) splitSection(h hole) {
	low := &w.sections[h.Section]
	high, whole := *low, *low
	low.Size = h.Addr - low.Addr

	if skip := h.End() - high.Addr; skip < high.Size {
		high.Addr, high.Off, high.Size = h.End(), high.Off+skip, high.Size-skip
		high.Addralign = min(high.Addralign, high.Addr&-high.Addr)
		w.sections = append(w.sections, high)
	}
	cover := func(kind elf.SectionType, start, end uint64) {
		if end > start {
			w.sections = append(w.sections, elf.Section64{
				Name: w.addName(gapName), Type: uint32(kind), Flags: whole.Flags & uint64(elf.SHF_ALLOC|elf.SHF_WRITE),
				Addr: start, Off: whole.Off + start - whole.Addr, Size: end - start, Addralign: 1,
			})
		}
	}
	start, end := h.gap()
	cover(elf.SHT_NOBITS, start, end)
	cover(elf.SHT_PROGBITS, start-h.pad, start)
}

// gap returns the addresses that the loader is to fill with zeros. The next
// segment maps the rest of its own first page.
func (h hole) gap() (start, end uint64) {
	if start = h.Addr + h.used + h.pad; !h.Readable {
		return start, start
	}
	return start, max(start, h.End()&^(minPage-1))
}

func (w *rewriter) splitSegment(h hole) {
	i := slices.IndexFunc(w.progs, func(p elf.Prog64) bool {
		return IsLoad(p) && p.Vaddr <= h.Addr && h.End() <= p.Vaddr+p.Filesz
	})
	low, high := &w.progs[i], w.progs[i]
	start, end := h.gap()
	low.Filesz, low.Memsz = start-low.Vaddr, end-low.Vaddr

	skip := h.End() - high.Vaddr
	high.Vaddr, high.Paddr, high.Off = high.Vaddr+skip, high.Paddr+skip, high.Off+skip
	high.Filesz, high.Memsz = high.Filesz-skip, high.Memsz-skip
	if high.Memsz > 0 {
		w.progs = slices.Insert(w.progs, i+1, high)
	}
	if w.progs[i].Memsz == 0 {
		w.progs = slices.Delete(w.progs, i, i+1)
	}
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
	body.Align(int64(w.page))
	addr, offset := w.NextAddress(), uint64(body.Size())
	body.Append(c.Extra)
	like := w.sections[c.ExtraLike]
	// cuobjdump reads only the first section of a name, so the new one takes the old one's number.
	if like.Size > 0 {
		w.sections = append(w.sections, like)
	}
	like.Addr, like.Off, like.Size = addr, offset, uint64(c.Extra.Size())
	w.sections[c.ExtraLike] = like
	if w.headAddr >= addr {
		body.Zeros(int64(w.headAddr-addr) - c.Extra.Size())
		body.Copy(edited, int64(w.head.start), int64(w.head.size()))
	}

	size, last := uint64(body.Size())-offset, 0
	for i, p := range w.progs {
		if IsLoad(p) {
			last = i
		}
	}
	flags := elf.PF_R
	if w.Sections[c.ExtraLike].Has(elf.SHF_WRITE) {
		flags |= elf.PF_W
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
		if p, was := &w.progs[i], w.progs[i].Vaddr-old.addr+old.start; !IsLoad(*p) && old.holds(was, p.Filesz) {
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
		if p := &w.progs[i]; elf.ProgType(p.Type) == elf.PT_PHDR {
			p.Filesz = uint64(len(w.progs)) * ProgSize
			p.Memsz = p.Filesz
		}
	}
	table := splice.OfBytes(encode(w.progs))
	table.Zeros(w.shift(int64(w.head.end)) - int64(header.Phoff) - table.Size())
	return splice.Apply(body, body.Size(), append(edits,
		splice.Put(0, encode(header)), splice.Edit{Offset: int64(header.Phoff), Size: table.Size(), With: table}))
}

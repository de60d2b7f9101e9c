package pe

import (
	"bytes"
	"cmp"
	"debug/pe"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/splice"
)

// maxImageSections is the most sections that the format promises a loader takes.
const maxImageSections = 96

// NextAddress returns the RVA at which a rewrite puts [splice.Change.Extra].
func (f *File) NextAddress() uint64 {
	return uint64(alignUp(int64(f.Optional.SizeOfImage), max(int64(f.Optional.SectionAlignment), 1)))
}

// Rewrite returns an image with the change made, its free spans cut out, and
// no signature.
//
// These hold for the result:
//   - Every byte of code and data has the RVA it had.
//   - Sections stay adjacent in memory, as Windows demands. A section's cut end
//     stays part of it, and the loader fills it with zeros; a cut in the middle
//     splits the section in two.
//   - Every file offset is a multiple of the file alignment, if it was one.
func (f *File) Rewrite(c splice.Change) (*splice.Plan, error) { return f.RewriteWithNote(c, Note{}) }

// RewriteWithNote is [File.Rewrite], and adds the note unless it is empty.
func (f *File) RewriteWithNote(c splice.Change, note Note) (*splice.Plan, error) {
	spare, err := f.spareSections()
	if err != nil {
		return nil, err
	}
	var added []lastSection
	if c.Extra != nil {
		like := f.Sections[c.ExtraLike].SectionHeader32
		added = append(added, lastSection{like.Name, like.Characteristics, c.Extra})
		spare--
		if spare < 0 {
			return nil, GrowthError("it has to grow, and there is no room for another section; relink it")
		}
	}
	noteHasSection := note.Contents != nil && spare > 0 && !f.hasDebugSections()
	if noteHasSection {
		added = append(added, note.section())
		spare--
	}
	hidden, err := f.hasHiddenSectionRefs()
	if err != nil {
		return nil, err
	}
	if hidden {
		spare = 0 // no section may change its number
	}
	edited, err := splice.Apply(f.r, f.size, c.Edits)
	if err != nil {
		return nil, err
	}

	table, resized := f.cutHoles(f.chooseHoles(c.Free, spare))
	optional := *f.Optional
	fileAlign := int64(optional.FileAlignment)
	tailAt, tailEnd := f.Tail()
	if note.Contents != nil && !noteHasSection {
		edit, err := f.lengthen(table, note.Contents)
		if err != nil {
			return nil, err
		}
		resized = append(resized, edit)
		slices.SortFunc(resized, func(a, b splice.Edit) int { return cmp.Compare(a.Offset, b.Offset) })
	}
	firstAdded := len(table)
	if added != nil {
		padded := new(splice.Plan)
		padded.Zeros(alignUp(tailAt, fileAlign) - tailAt)
		for _, s := range added {
			header, err := s.appendTo(padded, &optional)
			if err != nil {
				return nil, err
			}
			table = append(table, header)
		}
		resized = append(resized, splice.Edit{Offset: tailAt, With: padded})
	}
	more := alignUp(f.tableAt+int64(len(table))*sectionSize-int64(optional.SizeOfHeaders), fileAlign)
	if more > 0 {
		room := new(splice.Plan)
		room.Zeros(more)
		resized = slices.Insert(resized, 0, splice.Edit{Offset: int64(optional.SizeOfHeaders), With: room})
		optional.SizeOfHeaders += uint32(more)
	}
	shift := splice.Shifter(resized)
	shiftSections(table, shift)
	end := uint32(shift(tailAt))
	for i := len(table) - 1; i >= firstAdded; i-- {
		end -= table[i].SizeOfRawData
		table[i].PointerToRawData = end
	}

	body, err := splice.Apply(edited, tailEnd, resized)
	if err != nil {
		return nil, err
	}
	body.Copy(f.r, f.SignatureEnd(), f.size-f.SignatureEnd())
	if body.Size() > math.MaxUint32 {
		return nil, errTooLarge
	}
	return f.finish(body, table, optional, shift)
}

// A lastSection is one that goes after all the others.
type lastSection struct {
	name     [8]byte
	flags    uint32
	contents *splice.Plan
}

// appendTo stores the section, and makes the image as much larger. The header that it returns has no file offset yet.
func (s lastSection) appendTo(body *splice.Plan, optional *pe.OptionalHeader64) (pe.SectionHeader32, error) {
	size := s.contents.Size()
	stored := alignUp(size, int64(optional.FileAlignment))
	start := alignUp(int64(optional.SizeOfImage), int64(optional.SectionAlignment))
	end := alignUp(start+size, int64(optional.SectionAlignment))
	if end > math.MaxInt32 {
		return pe.SectionHeader32{}, GrowthError("the result would be over the 2 GiB that Windows loads; split it")
	}
	optional.SizeOfImage = uint32(end)
	body.Append(s.contents)
	body.Zeros(stored - size)
	return pe.SectionHeader32{
		Name: s.name, VirtualSize: uint32(size), VirtualAddress: uint32(start), SizeOfRawData: uint32(stored), Characteristics: s.flags,
	}, nil
}

// spareSections checks that the image is laid out as linkers do it, and returns
// how many more section headers fit before the first section's address.
func (f *File) spareSections() (int, error) {
	o := f.Optional
	if o.SectionAlignment < 4096 || o.FileAlignment < 512 || o.FileAlignment > 64<<10 ||
		o.FileAlignment&(o.FileAlignment-1) != 0 || o.SectionAlignment%o.FileAlignment != 0 {
		return 0, fmt.Errorf("its sections are aligned to %d bytes in memory and %d in the file, so they cannot move; relink it with the defaults", o.SectionAlignment, o.FileAlignment)
	}
	inFile, inMemory := int64(o.SizeOfHeaders), int64(0)
	for _, s := range f.Sections {
		if int64(s.VirtualAddress) <= inMemory || s.VirtualAddress%o.SectionAlignment != 0 || s.Stored() > 0 && int64(s.PointerToRawData) < inFile {
			return 0, fmt.Errorf("section %s is out of order or overlaps another, as in a packed file; thin it before packing", phrase.Name(s.Name))
		}
		inMemory = int64(s.VirtualAddress) + int64(s.Stored()) - 1
		if s.Stored() > 0 {
			inFile = int64(s.PointerToRawData) + int64(s.SizeOfRawData)
		}
	}
	tableEnd := f.tableAt + int64(len(f.Sections))*sectionSize
	if tableEnd > int64(o.SizeOfHeaders) {
		return 0, errors.New("its section table runs past its headers, as in a packed file; thin it before packing")
	}
	rest, err := f.read("the headers", tableEnd, int64(o.SizeOfHeaders)-tableEnd)
	if err != nil || len(bytes.Trim(rest, "\x00")) > 0 { // such as bound imports
		return 0, err
	}
	room := (int64(f.Sections[0].VirtualAddress) - tableEnd) / sectionSize
	return max(0, min(int(room), maxImageSections-len(f.Sections))), nil
}

// A hole is a range of a section, from its start, that leaves the file.
type hole struct {
	section    int
	start, end int64
	splits     bool // more of the section follows
}

// chooseHoles returns, in file order, every hole at a section's end and the
// largest others that there are section headers for.
func (f *File) chooseHoles(free []splice.Span, spare int) []hole {
	var holes []hole
	for _, span := range free {
		s := f.Sections[span.Section]
		start, end := int64(span.Addr)-int64(s.VirtualAddress), int64(span.End())-int64(s.VirtualAddress)
		h := hole{span.Section, alignUp(max(start, 1), int64(f.Optional.FileAlignment)), int64(s.SizeOfRawData), end < int64(s.Stored())}
		if h.splits {
			h.end = end - end%int64(f.Optional.SectionAlignment)
		}
		if h.end > h.start {
			holes = append(holes, h)
		}
	}
	slices.SortStableFunc(holes, func(a, b hole) int { return cmp.Compare(b.end-b.start, a.end-a.start) })
	holes = slices.DeleteFunc(holes, func(h hole) bool {
		if h.splits {
			spare--
		}
		return h.splits && spare < 0
	})
	slices.SortFunc(holes, func(a, b hole) int { return cmp.Or(a.section-b.section, cmp.Compare(a.start, b.start)) })
	return holes
}

// cutHoles returns the new section table, still with the old file offsets, and
// the edits that remove the holes.
func (f *File) cutHoles(holes []hole) (table []pe.SectionHeader32, cuts []splice.Edit) {
	table = f.sectionTable()
	for _, h := range slices.Backward(holes) {
		low, high := &table[h.section], table[h.section]
		cuts = append(cuts, splice.Edit{Offset: int64(low.PointerToRawData) + h.start, Size: h.end - h.start})
		low.SizeOfRawData = uint32(h.start)
		skip := uint32(h.end)
		if h.splits {
			low.VirtualSize = skip
			high.VirtualAddress, high.VirtualSize = high.VirtualAddress+skip, high.VirtualSize-skip
			high.PointerToRawData, high.SizeOfRawData = high.PointerToRawData+skip, high.SizeOfRawData-skip
			high.PointerToRelocations, high.NumberOfRelocations = 0, 0
			high.PointerToLineNumbers, high.NumberOfLineNumbers = 0, 0
			table = slices.Insert(table, h.section+1, high)
		}
	}
	slices.Reverse(cuts)
	return table, cuts
}

// finish writes the headers, and everything else that names a file offset or a section.
func (f *File) finish(body *splice.Plan, table []pe.SectionHeader32, optional pe.OptionalHeader64, shift func(int64) int64) (*splice.Plan, error) {
	header := f.Header
	header.NumberOfSections = uint16(len(table))
	header.PointerToSymbolTable = shifted(header.PointerToSymbolTable, shift)
	optional.DataDirectory[pe.IMAGE_DIRECTORY_ENTRY_SECURITY] = pe.DataDirectory{}
	optional.CheckSum = 0
	optionalSize := min(int64(header.SizeOfOptionalHeader), optionalFixed+8*int64(min(optional.NumberOfRvaAndSizes, 16)))
	edits := []splice.Edit{
		splice.Put(f.HeaderAt, append(encode(header), encode(optional)[:optionalSize]...)),
		splice.Put(f.tableAt, encode(table)),
	}

	records, err := f.DebugRecords()
	if err != nil {
		return nil, err
	}
	for _, d := range records {
		edits = append(edits, splice.Put(shift(d.OffsetAt), encode(shifted(d.Offset, shift))))
	}
	lines, err := f.LinePointers()
	if err != nil {
		return nil, err
	}
	for _, l := range lines {
		edits = append(edits, splice.Put(shift(l.OffsetAt), encode(shifted(l.Offset, shift))))
	}
	renumbered, err := f.renumber(table, shift)
	if err != nil {
		return nil, err
	}
	edits = append(edits, renumbered...)

	out, err := splice.Apply(body, body.Size(), edits)
	if err != nil || f.Optional.CheckSum == 0 {
		return out, err
	}
	sum := new(checksum)
	if _, err := out.WriteTo(sum); err != nil {
		return nil, err
	}
	const checkSumAt = fileHeaderSize + 64
	return splice.Apply(out, out.Size(), []splice.Edit{splice.Put(f.HeaderAt+checkSumAt, encode(sum.value()))})
}

// renumber points each reference to a section at the part of it that now holds the target.
func (f *File) renumber(table []pe.SectionHeader32, shift func(int64) int64) ([]splice.Edit, error) {
	refs, err := f.SectionRefs()
	var edits []splice.Edit
	for _, ref := range refs {
		if ref.Section < 0 || ref.Section >= len(f.Sections) {
			continue
		}
		s := f.Sections[ref.Section]
		rva := s.VirtualAddress + min(ref.Offset, max(s.VirtualSize, 1)-1)
		part := sort.Search(len(table), func(i int) bool { return table[i].VirtualAddress > rva }) - 1
		if part <= ref.Section {
			continue
		}
		edits = append(edits, splice.Put(shift(ref.SectionAt), encode(uint16(part+1))))
		if ref.OffsetAt != 0 {
			edits = append(edits, splice.Put(shift(ref.OffsetAt), encode(s.VirtualAddress+ref.Offset-table[part].VirtualAddress)))
		}
	}
	return edits, err
}

// A checksum is the ones' complement sum of a file's 16-bit words, plus its length.
type checksum struct{ sum, length uint64 }

func (c *checksum) Write(b []byte) (int, error) {
	n := len(b)
	for len(b) > 0 {
		if c.length%2 == 0 && len(b) >= 4 {
			c.sum, c.length, b = c.sum+uint64(le.Uint32(b)), c.length+4, b[4:]
		} else {
			c.sum, c.length, b = c.sum+uint64(b[0])<<(8*(c.length%2)), c.length+1, b[1:]
		}
	}
	return n, nil
}

func (c *checksum) value() uint32 {
	sum := c.sum
	for sum > 0xffff {
		sum = sum&0xffff + sum>>16
	}
	return uint32(sum + c.length)
}

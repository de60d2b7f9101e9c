package verify

import (
	stdpe "debug/pe"
	"slices"

	"github.com/cuthin/cuthin/internal/binfmt/pe"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/splice"
)

func (p *pair) samePEHeader() error {
	if p.b.PE == nil || p.b.Unsupported != nil {
		return p.errorf("the file header changed")
	}
	a, b := p.a.PE.Header, p.b.PE.Header
	b.NumberOfSections, b.PointerToSymbolTable = a.NumberOfSections, a.PointerToSymbolTable
	if a != b {
		return p.errorf("the file header changed")
	}
	return nil
}

func raw(s pe.Section) span { return span{int64(s.PointerToRawData), int64(s.Stored())} }

func (p *pair) coffObjects() error {
	if err := p.samePEHeader(); err != nil {
		return err
	}
	a, b := p.a.PE, p.b.PE
	if !slices.EqualFunc(a.Sections, b.Sections, func(a, b pe.Section) bool {
		return a.Name == b.Name && a.Characteristics == b.Characteristics && (a.Stored() > 0 || a.SizeOfRawData == b.SizeOfRawData)
	}) {
		return p.errorf("the section table changed")
	}
	for i, s := range a.Sections {
		aAt, aSize, err := a.RelocTable(s)
		if err != nil {
			return err
		}
		bAt, bSize, err := b.RelocTable(b.Sections[i])
		if err == nil {
			err = p.sameBytes("the relocations of "+phrase.Name(s.Name), span{aAt, aSize}, span{bAt, bSize})
		}
		if err == nil && !isDeviceSection(p.a, i) {
			err = p.sameBytes("section "+phrase.Name(s.Name), raw(s), raw(b.Sections[i]))
		}
		if err != nil {
			return err
		}
	}

	var lengths []splice.Edit
	err := a.Symbols(func(sym pe.Symbol) {
		if sym.LengthAt != 0 && isDeviceSection(p.a, sym.Section) && a.Sections[sym.Section].SizeOfRawData != b.Sections[sym.Section].SizeOfRawData {
			lengths = append(lengths, splice.Put(sym.LengthAt, le.AppendUint32(nil, b.Sections[sym.Section].SizeOfRawData)))
		}
	})
	if err == nil {
		err = p.expect(lengths)
	}
	if err != nil || a.Header.PointerToSymbolTable == 0 {
		return err
	}
	aAt, bAt := int64(a.Header.PointerToSymbolTable), int64(b.Header.PointerToSymbolTable)
	return p.sameBytes("the symbol table", span{aAt, p.a.Size - aAt}, span{bAt, p.b.Size - bAt})
}

// linkedPE compares what the loader would map, RVA by RVA, and then what follows the sections.
func (p *pair) linkedPE() error {
	if err := p.wholeEmbedded(); err != nil {
		return err
	}
	if err := p.samePEHeader(); err != nil {
		return err
	}
	a, b := p.a.PE, p.b.PE
	before, after := *a.Optional, *b.Optional
	after.CheckSum, after.SizeOfImage, after.SizeOfHeaders = before.CheckSum, before.SizeOfImage, before.SizeOfHeaders
	after.DataDirectory[stdpe.IMAGE_DIRECTORY_ENTRY_SECURITY] = before.DataDirectory[stdpe.IMAGE_DIRECTORY_ENTRY_SECURITY]
	if before != after {
		return p.errorf("the optional header changed")
	}
	if err := p.soundPE(); err != nil {
		return err
	}
	if err := p.sameBytes("the DOS stub", span{0, a.HeaderAt}, span{0, b.HeaderAt}); err != nil {
		return err
	}
	if err := p.sameDebugRecords(); err != nil {
		return err
	}
	skip := sortSpans(deviceSpans(p.a))
	for _, s := range a.Sections {
		if err := p.sameSection(s, skip); err != nil {
			return err
		}
	}
	if err := p.sameSectionRefs(); err != nil {
		return err
	}
	if err := p.sameLinePointers(); err != nil {
		return err
	}
	if !p.samePEOffset(a.Header.PointerToSymbolTable, b.Header.PointerToSymbolTable) {
		return p.errorf("the pointer to the symbol table is stale")
	}
	return p.samePETail()
}

// samePETail compares what follows the sections, less the signature.
func (p *pair) samePETail() error {
	const what = "what follows the sections"
	a, b := p.a.PE, p.b.PE
	aAt, aEnd := a.Tail()
	bAt, bEnd := b.Tail()
	aLast := span{a.SignatureEnd(), p.a.Size - a.SignatureEnd()}
	bLast := span{b.SignatureEnd(), p.b.Size - b.SignatureEnd()}
	if bLast.size == 0 && bEnd-bAt >= aLast.size { // no signature divides the two parts any more
		bEnd -= aLast.size
		bLast = span{bEnd, aLast.size}
	}
	if err := p.sameBytes(what, span{aAt, aEnd - aAt}, span{bAt, bEnd - bAt}); err != nil {
		return err
	}
	return p.sameBytes(what, aLast, bLast)
}

// samePEOffset reports whether a file offset of each file leads to the same place.
func (p *pair) samePEOffset(was, is uint32) bool {
	a, b := p.a.PE, p.b.PE
	aTail, _ := a.Tail()
	bTail, _ := b.Tail()
	if int64(was) >= aTail {
		return int64(was)-aTail == int64(is)-bTail
	}
	for _, s := range a.Sections {
		if was >= s.PointerToRawData && was-s.PointerToRawData < s.Stored() {
			at, ok := b.Offset(uint64(s.VirtualAddress+was-s.PointerToRawData), 1)
			return ok && at == int64(is)
		}
	}
	return was >= a.Optional.SizeOfHeaders || was == is // padding holds nothing
}

// soundPE requires of the thinned file what Windows does and wine does not, if the original met it.
func (p *pair) soundPE() error {
	flaw := func(f *pe.File) string {
		align := uint64(max(f.Optional.SectionAlignment, 1))
		next := uint64(f.Optional.SizeOfHeaders)
		for _, s := range f.Sections {
			if uint64(s.VirtualAddress) != (next+align-1)/align*align || s.PointerToRawData%max(f.Optional.FileAlignment, 1) != 0 {
				return "section " + phrase.Name(s.Name) + " is not adjacent to the one before, or is misaligned in the file"
			}
			next = uint64(s.VirtualAddress) + uint64(s.VirtualSize)
		}
		if uint64(f.Optional.SizeOfImage) < next {
			return "SizeOfImage is too small"
		}
		return ""
	}
	found := flaw(p.b.PE)
	if found != "" && flaw(p.a.PE) == "" {
		return p.errorf("%s", found)
	}
	return nil
}

func (p *pair) sameSection(a pe.Section, skip []span) error {
	for _, part := range (span{int64(a.VirtualAddress), int64(a.Stored())}).without(skip) {
		at, ok := p.b.PE.Offset(uint64(part.at), uint64(part.size))
		if !ok {
			return p.errorf("section %s: the RVA %#x is no longer in the file", phrase.Name(a.Name), part.at)
		}
		if err := p.sameBytes("section "+phrase.Name(a.Name), span{raw(a).at + part.at - int64(a.VirtualAddress), part.size}, span{at, part.size}); err != nil {
			return err
		}
	}
	// Its parts must cover the same addresses with the same rights, and hold no more of the file.
	end := uint64(a.VirtualAddress)
	for _, b := range p.b.PE.Sections {
		b = p.withoutNewStamp(b)
		if uint64(b.VirtualAddress) == end && end < uint64(a.VirtualAddress)+uint64(a.VirtualSize) && b.Name == a.Name &&
			b.Characteristics == a.Characteristics && end+uint64(b.Stored()) <= uint64(a.VirtualAddress)+uint64(a.Stored()) {
			if b.VirtualAddress == a.VirtualAddress && !p.sameCOFFTables(a, b) {
				return p.errorf("section %s: the pointer to its relocations or line numbers is stale", phrase.Name(a.Name))
			}
			end += uint64(b.VirtualSize)
		}
	}
	if end != uint64(a.VirtualAddress)+uint64(a.VirtualSize) {
		return p.errorf("the header of section %s changed", phrase.Name(a.Name))
	}
	return nil
}

func (p *pair) sameCOFFTables(a, b pe.Section) bool {
	return a.NumberOfRelocations == b.NumberOfRelocations && p.samePEOffset(a.PointerToRelocations, b.PointerToRelocations) &&
		a.NumberOfLineNumbers == b.NumberOfLineNumbers && p.samePEOffset(a.PointerToLineNumbers, b.PointerToLineNumbers)
}

func (p *pair) sameDebugRecords() error {
	before, err := p.a.PE.DebugRecords()
	if err != nil {
		return err
	}
	after, err := p.b.PE.DebugRecords()
	if err != nil {
		return p.errorf("%w", err)
	}
	var edits []splice.Edit
	for i, a := range before[:min(len(before), len(after))] {
		if a.Offset != 0 {
			edits = append(edits, splice.Put(a.OffsetAt, le.AppendUint32(nil, after[i].Offset)))
		}
		// Tools that strip a file often leave a record pointing past its end.
		if a.Offset != 0 && int64(a.Offset)+int64(a.Size) <= p.a.Size {
			if err := p.sameBytes("a debug record", span{int64(a.Offset), int64(a.Size)}, span{int64(after[i].Offset), int64(after[i].Size)}); err != nil {
				return err
			}
		}
	}
	return p.expect(edits)
}

// sameSectionRefs requires whatever names a section by its number to lead to
// the same RVA, in whichever section now holds it.
func (p *pair) sameSectionRefs() error {
	a, b := p.a.PE, p.b.PE
	before, err := a.SectionRefs()
	if err != nil {
		return err
	}
	after, err := b.SectionRefs()
	if err != nil {
		return p.errorf("%w", err)
	}
	if len(before) != len(after) {
		return p.errorf("the symbol table or the load configuration changed")
	}
	var edits []splice.Edit
	for i, was := range before {
		if was.Section < 0 || was.Section >= len(a.Sections) {
			continue // it names no section, and must keep its bytes
		}
		is := after[i]
		if is.Section < 0 || is.Section >= len(b.Sections) {
			return p.errorf("the section number of %s is stale", was.What)
		}
		from, to := a.Sections[was.Section], b.Sections[is.Section]
		leftSection := was.Offset < from.VirtualSize && is.Offset >= to.VirtualSize
		if leftSection || from.VirtualAddress+was.Offset != to.VirtualAddress+is.Offset {
			return p.errorf("the section number of %s is stale", was.What)
		}
		if is.Section != was.Section {
			edits = append(edits, splice.Put(was.SectionAt, le.AppendUint16(nil, uint16(is.Section+1))))
		}
		if is.Offset != was.Offset {
			edits = append(edits, splice.Put(was.OffsetAt, le.AppendUint32(nil, is.Offset)))
		}
	}
	return p.expect(edits)
}

func (p *pair) sameLinePointers() error {
	before, err := p.a.PE.LinePointers()
	if err != nil {
		return err
	}
	after, err := p.b.PE.LinePointers()
	if err != nil {
		return p.errorf("%w", err)
	}
	var edits []splice.Edit
	for i, was := range before {
		if i >= len(after) || !p.samePEOffset(was.Offset, after[i].Offset) {
			return p.errorf("a function's pointer to its line numbers is stale")
		}
		edits = append(edits, splice.Put(was.OffsetAt, le.AppendUint32(nil, after[i].Offset)))
	}
	return p.expect(edits)
}

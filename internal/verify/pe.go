package verify

import (
	"debug/pe"
	"slices"

	"github.com/cuthin/cuthin/internal/peedit"
	"github.com/cuthin/cuthin/internal/splice"
)

func (p *pair) samePEHeader() error {
	if p.b.PE == nil || p.b.Unsupported != nil {
		return p.errorf("the file header changed")
	}
	a, b := p.a.PE.Header, p.b.PE.Header
	if b.NumberOfSections, b.PointerToSymbolTable = a.NumberOfSections, a.PointerToSymbolTable; a != b {
		return p.errorf("the file header changed")
	}
	return nil
}

func raw(s peedit.Section) span { return span{int64(s.PointerToRawData), int64(s.Stored())} }

func (p *pair) coffObjects() error {
	if err := p.samePEHeader(); err != nil {
		return err
	}
	a, b := p.a.PE, p.b.PE
	if !slices.EqualFunc(a.Sections, b.Sections, func(a, b peedit.Section) bool {
		return a.Title == b.Title && a.Characteristics == b.Characteristics && (a.Stored() > 0 || a.SizeOfRawData == b.SizeOfRawData)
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
			err = p.sameBytes("the relocations of "+s.Title, span{aAt, aSize}, span{bAt, bSize})
		}
		if err == nil && !isDeviceSection(p.a, i) {
			err = p.sameBytes("section "+s.Title, raw(s), raw(b.Sections[i]))
		}
		if err != nil {
			return err
		}
	}

	var lengths []splice.Edit
	err := a.Symbols(func(sym peedit.Symbol) {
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
	if err := p.samePEHeader(); err != nil {
		return err
	}
	a, b := p.a.PE, p.b.PE
	before, after := *a.Optional, *b.Optional
	after.CheckSum, after.SizeOfImage, after.SizeOfHeaders = before.CheckSum, before.SizeOfImage, before.SizeOfHeaders
	after.DataDirectory[pe.IMAGE_DIRECTORY_ENTRY_SECURITY] = before.DataDirectory[pe.IMAGE_DIRECTORY_ENTRY_SECURITY]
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
	if err := p.sameSymbols(); err != nil {
		return err
	}
	aAt, aEnd := a.Tail()
	bAt, bEnd := b.Tail()
	if at := int64(a.Header.PointerToSymbolTable); at >= aAt && at-aAt != int64(b.Header.PointerToSymbolTable)-bAt {
		return p.errorf("the pointer to the symbol table is stale")
	}
	return p.sameBytes("what follows the sections", span{aAt, aEnd - aAt}, span{bAt, bEnd - bAt})
}

// soundPE requires of the thinned file what Windows does and wine does not, if the original met it.
func (p *pair) soundPE() error {
	flaw := func(f *peedit.File) string {
		align := uint64(max(f.Optional.SectionAlignment, 1))
		next := uint64(f.Optional.SizeOfHeaders)
		for _, s := range f.Sections {
			if uint64(s.VirtualAddress) != (next+align-1)/align*align || s.PointerToRawData%max(f.Optional.FileAlignment, 1) != 0 {
				return "section " + s.Title + " is not adjacent to the one before, or is misaligned in the file"
			}
			next = uint64(s.VirtualAddress) + uint64(s.VirtualSize)
		}
		if uint64(f.Optional.SizeOfImage) < next {
			return "SizeOfImage is too small"
		}
		return ""
	}
	if found := flaw(p.b.PE); found != "" && flaw(p.a.PE) == "" {
		return p.errorf("%s", found)
	}
	return nil
}

func (p *pair) sameSection(a peedit.Section, skip []span) error {
	for _, part := range (span{int64(a.VirtualAddress), int64(a.Stored())}).less(skip) {
		at, ok := p.b.PE.Offset(uint64(part.at), uint64(part.size))
		if !ok {
			return p.errorf("section %s: the RVA %#x is no longer in the file", a.Title, part.at)
		}
		if err := p.sameBytes("section "+a.Title, span{raw(a).at + part.at - int64(a.VirtualAddress), part.size}, span{at, part.size}); err != nil {
			return err
		}
	}
	// Its parts must cover the same addresses with the same rights, and hold no more of the file.
	end := uint64(a.VirtualAddress)
	for _, b := range p.b.PE.Sections {
		if uint64(b.VirtualAddress) == end && end < uint64(a.VirtualAddress)+uint64(a.VirtualSize) && b.Title == a.Title &&
			b.Characteristics == a.Characteristics && end+uint64(b.Stored()) <= uint64(a.VirtualAddress)+uint64(a.Stored()) {
			end += uint64(b.VirtualSize)
		}
	}
	if end != uint64(a.VirtualAddress)+uint64(a.VirtualSize) {
		return p.errorf("the header of section %s changed", a.Title)
	}
	return nil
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

// sameSymbols requires each COFF symbol to keep its RVA, whichever section now holds it.
func (p *pair) sameSymbols() error {
	a, b := p.a.PE, p.b.PE
	after := map[uint32]peedit.Symbol{}
	if err := b.Symbols(func(sym peedit.Symbol) { after[sym.Index] = sym }); err != nil {
		return p.errorf("%w", err)
	}
	var edits []splice.Edit
	err := a.Symbols(func(was peedit.Symbol) {
		is := after[was.Index]
		if is.Section != was.Section && was.Section >= 0 && was.Section < len(a.Sections) && is.Section >= 0 && is.Section < len(b.Sections) {
			value := a.Sections[was.Section].VirtualAddress + was.Value - b.Sections[is.Section].VirtualAddress
			edits = append(edits, splice.Put(was.ValueAt, le.AppendUint16(le.AppendUint32(nil, value), uint16(is.Section+1))))
		}
	})
	if err != nil {
		return err
	}
	return p.expect(edits)
}

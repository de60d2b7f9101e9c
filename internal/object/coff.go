package object

import (
	"bytes"
	"debug/pe"
	"encoding/binary"
	"errors"
	"io"
	"strconv"
	"strings"
)

// debug/pe cannot read what cl /bigobj writes, and large CUDA sources need it.
// It differs in this header, and in a symbol's section number, which has 32 bits.
type bigHeader struct {
	Zero, Ones  uint16   // 0x00
	Version     uint16   // 0x04 0 in an import library's members
	Machine     uint16   // 0x06
	Time        uint32   // 0x08
	Class       [16]byte // 0x0c
	Unused      [16]byte // 0x1c
	Sections    uint32   // 0x2c
	SymbolTable uint32   // 0x30
	Symbols     uint32   // 0x34
}

const (
	bigClass      = "\xc7\xa1\xba\xd1\xee\xba\xa9\x4b\xaf\x20\xfa\xf6\x6a\xa4\xdc\xb8"
	classExternal = 2
	sectionSize   = 40
)

var (
	le         = binary.LittleEndian
	errBadCOFF = errors.New("is damaged: a table lies outside the file")
)

// coffLayout places an object's tables.
type coffLayout struct{ sectionTable, sections, symbolTable, symbols, symbolSize int64 }

func readLayout(r *io.SectionReader) (coffLayout, error) {
	var big bigHeader
	if binary.Read(io.NewSectionReader(r, 0, r.Size()), le, &big) == nil && big.Zero == 0 && big.Ones == 0xffff && big.Version > 0 {
		if string(big.Class[:]) != bigClass {
			return coffLayout{}, errors.New("was compiled with /GL, whose symbols cuthin cannot read; drop that option")
		}
		return coffLayout{int64(binary.Size(big)), int64(big.Sections), int64(big.SymbolTable), int64(big.Symbols), 20}, nil
	}
	var h pe.FileHeader
	if binary.Read(io.NewSectionReader(r, 0, r.Size()), le, &h) != nil || h.SizeOfOptionalHeader != 0 ||
		h.Machine != pe.IMAGE_FILE_MACHINE_AMD64 && h.Machine != pe.IMAGE_FILE_MACHINE_ARM64 {
		return coffLayout{}, errNotObject
	}
	return coffLayout{int64(binary.Size(h)), int64(h.NumberOfSections), int64(h.PointerToSymbolTable), int64(h.NumberOfSymbols), 18}, nil
}

func (o *Object) readCOFF(r *io.SectionReader) error {
	l, err := readLayout(r)
	if err != nil {
		return err
	}
	o.COFF = true
	if l.sections*sectionSize > r.Size()-l.sectionTable || l.symbols*l.symbolSize > r.Size()-l.symbolTable {
		return errBadCOFF
	}
	sections := make([]pe.SectionHeader32, l.sections)
	if err := binary.Read(io.NewSectionReader(r, l.sectionTable, r.Size()), le, sections); err != nil {
		return errBadCOFF
	}
	rest, err := io.ReadAll(io.NewSectionReader(r, l.symbolTable, r.Size()))
	if err != nil {
		return err
	}
	table, names := rest[:l.symbols*l.symbolSize], rest[l.symbols*l.symbolSize:]
	longName := func(at int) string { return cString(names[min(at, len(names)):]) }

	for _, s := range sections {
		name := cString(s.Name[:])
		if at, err := strconv.ParseUint(strings.TrimPrefix(name, "/"), 10, 31); err == nil {
			name = longName(int(at))
		}
		if int64(s.PointerToRawData) > 0 && int64(s.PointerToRawData)+int64(s.SizeOfRawData) > r.Size() {
			return errBadCOFF
		}
		if err := o.addSection(name, r, int64(s.PointerToRawData), int64(s.SizeOfRawData)); err != nil {
			return err
		}
	}
	for at := int64(0); at < int64(len(table)); {
		s := table[at : at+l.symbolSize]
		class, aux := s[len(s)-2], int64(s[len(s)-1])
		at += (1 + aux) * l.symbolSize
		name, value, section := cString(s[:8]), le.Uint32(s[8:]), int(le.Uint16(s[12:]))
		if l.symbolSize == 20 {
			section = int(int32(le.Uint32(s[12:])))
		}
		if le.Uint32(s) == 0 {
			name = longName(int(le.Uint32(s[4:]) & 0x7fffffff))
		}
		switch {
		case class != classExternal:
		case section == 0 && value > 0: // a common variable
			o.Symbols = append(o.Symbols, Symbol{Name: name, Data: true})
		case section > 0 && section <= len(sections):
			o.Symbols = append(o.Symbols, Symbol{Name: name, Data: sections[section-1].Characteristics&pe.IMAGE_SCN_MEM_EXECUTE == 0})
		}
	}
	o.markKernels(nil)
	return nil
}

func cString(b []byte) string {
	b, _, _ = bytes.Cut(b, []byte{0})
	return string(b)
}

package coff

import (
	"bytes"
	"debug/pe"
	"errors"
	"fmt"
	"io"
	"slices"
)

// Storage classes of symbols.
const (
	classExternal = 2
	classStatic   = 3
	classSection  = 104
	classWeak     = 105
)

// bigHeader starts an object compiled with /bigobj. Its symbols are 20 bytes
// long instead of 18, for a 32-bit section number.
type bigHeader struct {
	Signature            [4]byte  // 0x00 00 00 ff ff
	Version              uint16   // 0x04 0 would make it a short import
	Machine              uint16   // 0x06
	TimeDateStamp        uint32   // 0x08
	ClassID              [16]byte // 0x0c
	Unused               [16]byte // 0x1c
	NumberOfSections     uint32   // 0x2c
	PointerToSymbolTable uint32   // 0x30
	NumberOfSymbols      uint32   // 0x34
}

const (
	anonymousSignature = "\x00\x00\xff\xff"
	bigClassID         = "\xc7\xa1\xba\xd1\xee\xba\xa9\x4b\xaf\x20\xfa\xf6\x6a\xa4\xdc\xb8"

	fileHeaderSize = 20
	bigHeaderSize  = 56
)

// ErrOpaque is ReadObject's answer to an object that holds a compiler's
// intermediate code in place of symbols.
var ErrOpaque = errors.New("the object was compiled for link-time code generation, which hides its symbols; compile it without /GL")

// Object is an object file.
type Object struct {
	file
	Globals []Global

	sectionTable int64
}

// Global is a symbol that other objects can see.
type Global struct {
	Name    string
	Section *Section // nil if the symbol is not in a section
	Value   uint32   // offset in the section
	Defined bool
	Target  string // what a weak symbol stands for when nothing else defines it
}

// IsObject reports whether a file that starts with head looks like an object.
// Objects have no signature, so this goes by the machine.
func IsObject(head []byte) bool {
	if len(head) < fileHeaderSize {
		return false
	}
	if bytes.HasPrefix(head, []byte(anonymousSignature)) {
		return !IsImport(head)
	}
	known := []uint16{
		pe.IMAGE_FILE_MACHINE_I386, pe.IMAGE_FILE_MACHINE_AMD64, pe.IMAGE_FILE_MACHINE_ARMNT,
		pe.IMAGE_FILE_MACHINE_ARM64, MachineARM64EC, MachineARM64X,
	}
	return slices.Contains(known, le.Uint16(head))
}

// ReadObject reads an object's section headers and global symbols.
func ReadObject(r io.ReaderAt, size int64) (*Object, error) {
	o := &Object{file: file{r: r, size: size}}
	var h pe.FileHeader
	if err := o.decode("file header", 0, &h); err != nil {
		return nil, err
	}
	o.Machine, o.sectionTable = h.Machine, fileHeaderSize+int64(h.SizeOfOptionalHeader)
	sections, record := int64(h.NumberOfSections), pe.COFFSymbolSize
	if h.Machine == 0 && h.NumberOfSections == 0xffff {
		var big bigHeader
		if err := o.decode("file header", 0, &big); err != nil {
			return nil, err
		}
		if string(big.ClassID[:]) != bigClassID {
			return nil, ErrOpaque
		}
		o.Machine, o.sectionTable = big.Machine, bigHeaderSize
		sections, record = int64(big.NumberOfSections), pe.COFFSymbolSize+2
		h.PointerToSymbolTable, h.NumberOfSymbols = big.PointerToSymbolTable, big.NumberOfSymbols
	}
	if err := o.readSections(o.sectionTable, sections); err != nil {
		return nil, err
	}
	if h.NumberOfSymbols == 0 {
		return o, nil
	}
	table, err := o.readSymbols(int64(h.PointerToSymbolTable), int64(h.NumberOfSymbols), record)
	if err != nil {
		return nil, err
	}
	if o.Globals, err = table.globals(); err != nil {
		return nil, err
	}
	return o, nil
}

// symbolTable is a run of records, and the strings that follow them:
//
//	name[8] | value u32 | section i16 or i32 | type u16 | class u8 | count of auxiliary records u8
type symbolTable struct {
	records  []byte
	size     int // of one record
	strings  string
	sections []Section
	budget   nameBudget
}

func (o *Object) readSymbols(off, count int64, size int) (*symbolTable, error) {
	records, err := o.read("symbol table", off, count*int64(size))
	if err != nil {
		return nil, err
	}
	t := &symbolTable{records: records, size: size, sections: o.Sections, budget: o.nameBudget()}
	if off += int64(len(records)); off == o.size {
		return t, nil
	}
	var length uint32
	if err := o.decode("string table", off, &length); err != nil {
		return nil, err
	}
	text, err := o.read("string table", off, int64(length))
	t.strings = string(text)
	return t, err
}

func (t *symbolTable) len() int            { return len(t.records) / t.size }
func (t *symbolTable) record(i int) []byte { return t.records[i*t.size:][:t.size] }

func (t *symbolTable) globals() ([]Global, error) {
	var globals []Global
	for i := 0; i < t.len(); {
		class, auxiliary := t.record(i)[t.size-2], int(t.record(i)[t.size-1])
		if class == classExternal || class == classWeak {
			g, err := t.symbol(i)
			if err == nil && class == classWeak && auxiliary > 0 {
				g, err = t.weak(g.Name, i+1)
			}
			if err != nil {
				return nil, fmt.Errorf("symbol %d: %w", i, err)
			}
			globals = append(globals, g)
		}
		i += 1 + auxiliary
	}
	return globals, nil
}

// weak follows the auxiliary record of a weak symbol to its default.
func (t *symbolTable) weak(name string, auxiliary int) (Global, error) {
	if auxiliary >= t.len() || int64(le.Uint32(t.record(auxiliary))) >= int64(t.len()) {
		return Global{}, errors.New("it stands for a symbol that is not there")
	}
	g, err := t.symbol(int(le.Uint32(t.record(auxiliary))))
	g.Name, g.Target, g.Defined = name, g.Name, g.Section != nil
	return g, err
}

func (t *symbolTable) symbol(i int) (Global, error) {
	b := t.record(i)
	g := Global{Name: unpad(b[:8]), Value: le.Uint32(b[8:])}
	if le.Uint32(b) == 0 {
		var err error
		if g.Name, _, err = cutString(t.strings[min(int64(le.Uint32(b[4:])), int64(len(t.strings))):]); err != nil {
			return g, err
		}
		if err := t.budget.spend(len(g.Name)); err != nil {
			return g, err
		}
	}
	// Section numbers start at 1. Zero is undefined, or with a value a common
	// block. The highest numbers mean absolute and debugging symbols.
	number := int64(le.Uint16(b[12:]))
	if t.size > pe.COFFSymbolSize {
		number = int64(int32(le.Uint32(b[12:])))
	} else if number >= 0xff00 {
		number = -1
	}
	if number > int64(len(t.sections)) {
		return g, fmt.Errorf("it lies in section %d of %d", number, len(t.sections))
	}
	if number > 0 {
		g.Section = &t.sections[number-1]
	}
	g.Defined = number != 0 || g.Value != 0
	return g, nil
}

// Contents returns the data of the first section of that name, or nothing.
func (o *Object) Contents(name string) ([]byte, error) {
	s := o.Section(name)
	if s == nil {
		return nil, nil
	}
	return o.read("section "+name, int64(s.PointerToRawData), int64(s.SizeOfRawData))
}

// WithContents returns the object with new data in a section that has no
// relocations. The data goes at the end of the file, so nothing else moves.
func (o *Object) WithContents(name string, data []byte) ([]byte, error) {
	i := o.sectionIndex(name)
	if i < 0 || o.Sections[i].NumberOfRelocations > 0 {
		return nil, fmt.Errorf("the object has no plain section %s", name)
	}
	b, err := o.read("object", 0, o.size)
	if err != nil {
		return nil, err
	}
	s := o.Sections[i]
	if old := int64(s.PointerToRawData); old < o.size {
		clear(b[old:min(old+int64(s.SizeOfRawData), o.size)])
	}
	s.SizeOfRawData, s.PointerToRawData = uint32(len(data)), uint32(len(b))
	copy(b[o.sectionTable+int64(i)*sectionHeaderSize:], encode(nil, s))
	return append(b, data...), nil
}

package peedit

import (
	"cmp"
	"debug/pe"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/cuthin/cuthin/internal/splice"
)

var errTooLarge = errors.New("the result would be over the format's limit of 4 GiB; leave out --precompile")

// RewriteObject returns an object with the edits made, which keep their length,
// and with new contents for the given sections.
func (f *File) RewriteObject(edits []splice.Edit, contents map[int]*splice.Plan) (*splice.Plan, error) {
	table := f.sectionTable()
	var resized []splice.Edit
	for _, i := range slices.SortedFunc(maps.Keys(contents), func(a, b int) int {
		return cmp.Compare(table[a].PointerToRawData, table[b].PointerToRawData)
	}) {
		resized = append(resized, splice.Edit{Offset: int64(table[i].PointerToRawData), Size: int64(table[i].SizeOfRawData), With: contents[i]})
		table[i].SizeOfRawData = uint32(contents[i].Size())
	}
	shift := splice.Shifter(resized)
	if shift(f.size) > math.MaxUint32 {
		return nil, errTooLarge
	}
	shiftSections(table, shift)

	edits = slices.Concat(edits, resized, []splice.Edit{
		splice.Put(f.tableAt, encode(table)),
		splice.Put(f.symbolsAt, encode(shifted(f.Header.PointerToSymbolTable, shift))),
	})
	err := f.Symbols(func(sym Symbol) {
		if sym.LengthAt != 0 && contents[sym.Section] != nil {
			edits = append(edits, splice.Put(sym.LengthAt, encode(table[sym.Section].SizeOfRawData)))
		}
	})
	if err != nil {
		return nil, err
	}
	return splice.Apply(f.r, f.size, edits)
}

// shifted moves a file offset, in which 0 means none.
func shifted(offset uint32, shift func(int64) int64) uint32 {
	if offset == 0 {
		return 0
	}
	return uint32(shift(int64(offset)))
}

func shiftSections(table []pe.SectionHeader32, shift func(int64) int64) {
	for i := range table {
		s := &table[i]
		s.PointerToRawData = shifted(s.PointerToRawData, shift)
		s.PointerToRelocations = shifted(s.PointerToRelocations, shift)
		s.PointerToLineNumbers = shifted(s.PointerToLineNumbers, shift)
	}
}

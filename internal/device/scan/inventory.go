package scan

import (
	"slices"

	"github.com/cuthin/cuthin/fatbin"
)

// A Code is all the entries of one kind and architecture.
type Code struct {
	Kind    fatbin.Kind
	Arch    fatbin.Arch
	Entries int
	Size    int64 // as stored, entry headers included
}

// String returns the name that nvcc gives the code, as in sm_90a or compute_90.
func (c Code) String() string { return c.Entry().String() }

// Entry returns an entry that has only the code's kind and architecture.
func (c Code) Entry() fatbin.Entry { return fatbin.Entry{Kind: c.Kind, Arch: c.Arch} }

// Inventory sums the entries of some files, and their [Unthinned] CUDA code: cubins first, then each other kind, oldest first.
func Inventory(files ...*File) []Code {
	var codes []Code
	place := map[Code]int{}
	add := func(e fatbin.Entry) {
		key := Code{Kind: e.Kind, Arch: e.Arch}
		i, seen := place[key]
		if !seen {
			i = len(codes)
			place[key], codes = i, append(codes, key)
		}
		codes[i].Entries++
		codes[i].Size += e.Size
	}
	for _, f := range files {
		for e := range f.Entries() {
			add(e)
		}
		for _, cubin := range f.Unthinned.Arrays {
			add(*cubin.Bare)
		}
		for _, entry := range slices.Concat(f.Unthinned.Offloaded...) {
			add(entry.Entry)
		}
	}
	slices.SortFunc(codes, func(a, b Code) int { return a.Entry().CompareCode(b.Entry()) })
	return codes
}

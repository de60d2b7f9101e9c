package scan

import (
	"slices"

	"github.com/cuthin/cuthin/fatbin"
)

// A Code is all the entries of one kind and architecture.
type Code struct {
	Kind   fatbin.Kind
	Arch   fatbin.Arch
	Images int
	Size   int64 // as stored, entry headers included
}

// String returns the name that nvcc gives the code, as in sm_90a or compute_90.
func (c Code) String() string { return c.Entry().String() }

// Entry returns an entry that has only the code's kind and architecture.
func (c Code) Entry() fatbin.Image { return fatbin.Image{Kind: c.Kind, Arch: c.Arch} }

// Inventory sums the entries of some files, and their [Unthinned] CUDA code: cubins first, then each other kind, oldest first.
func Inventory(files ...*File) []Code {
	var codes []Code
	place := map[Code]int{}
	add := func(im fatbin.Image) {
		key := Code{Kind: im.Kind, Arch: im.Arch}
		i, seen := place[key]
		if !seen {
			i = len(codes)
			place[key], codes = i, append(codes, key)
		}
		codes[i].Images++
		codes[i].Size += im.Size
	}
	for _, f := range files {
		for im := range f.Entries() {
			add(im)
		}
		for _, cubin := range f.Unthinned.Arrays {
			add(*cubin.Bare)
		}
		for _, entry := range slices.Concat(f.Unthinned.Offloaded...) {
			add(entry.Image)
		}
	}
	slices.SortFunc(codes, func(a, b Code) int { return a.Entry().CompareCode(b.Entry()) })
	return codes
}

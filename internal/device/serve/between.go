package serve

import (
	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/device/stamp"
)

// LostBetween returns the GPUs that a verified thinning has left without kernels that they once had.
// ok is false if that cannot be told: there is no stamp, and the files' fatbins do not pair up.
func LostBetween(original, thinned *scan.File) (lost stamp.Set, ok bool) {
	if thinned.Stamp != nil {
		return Of(thinned).Lost, true
	}
	before, after := allFatbins(original), allFatbins(thinned)
	if len(before) != len(after) {
		return lost, false
	}
	kept := Kept{}
	for i, c := range before {
		kept[c] = after[i].Entries
	}
	return Losing(original, kept), true
}

func allFatbins(f *scan.File) (all []*scan.Fatbin) {
	for leaf := range f.Leaves() {
		for _, c := range leaf.Fatbins() {
			all = append(all, c)
		}
	}
	return all
}

// Runs returns the GPUs that any of the code may run on. They lose kernels if the files are removed.
func (r Reach) Runs() stamp.Set {
	return stamp.Where(func(gpu fatbin.Arch) bool { return r.Fatbins(gpu) > 0 })
}

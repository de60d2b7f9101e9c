package serve

import (
	"sync"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/device/stamp"
)

var everyGPU = stamp.Where(func(fatbin.Arch) bool { return true })

// An offer is the GPUs that one fatbin has something for.
type offer struct {
	loaded stamp.Set // code that the driver takes
	fits   stamp.Set // that, or code that only a linker takes
	// unknown is set if the fatbin has a kind of entry that cannot be judged.
	unknown bool
}

// A code is a kind and an architecture of entry.
type code struct {
	kind fatbin.Kind
	arch fatbin.Arch
}

// gpusOfCodes remembers the results of [code.gpus], which each member of an archive asks for again.
var gpusOfCodes sync.Map

// gpus returns those that the code runs on.
func (c code) gpus() stamp.Set {
	if !everyGPU.Has(c.arch) {
		return stamp.Set{} // which also bounds what is remembered
	}
	gpus, ok := gpusOfCodes.Load(c)
	if !ok {
		gpus = stamp.Where(fatbin.Entry{Kind: c.kind, Arch: c.arch}.RunsOn)
		gpusOfCodes.Store(c, gpus)
	}
	return gpus.(stamp.Set)
}

func offerOf(entries []fatbin.Entry) (o offer) {
	for _, entry := range entries {
		if !entry.Kind.IsKnown() {
			o.unknown = true
			continue
		}
		gpus := code{entry.Kind, entry.Arch}.gpus()
		o.fits = o.fits.Or(gpus)
		if entry.Kind != fatbin.LTO {
			o.loaded = o.loaded.Or(gpus)
		}
	}
	return o
}

// Kept gives the entries that some fatbins are to have in place of their own.
type Kept map[*scan.Fatbin][]fatbin.Entry

func (k Kept) entries(c *scan.Fatbin) []fatbin.Entry {
	entries, ok := k[c]
	if !ok {
		return c.Entries
	}
	return entries
}

// offers returns the offer of each fatbin that holds kernels, in the file's order.
func offers(f *scan.File, kept Kept) (all []offer) {
	// With no cubin in a device link's result, the driver links its inputs itself.
	relinks, hasInputs := everyGPU, false
	for leaf := range f.Leaves() {
		for r, c := range leaf.Fatbins() {
			if r.Role == scan.Relocatable {
				relinks = relinks.And(offerOf(kept.entries(c)).loaded)
				hasInputs = true
			}
		}
	}
	for leaf := range f.Leaves() {
		if leaf.Bare != nil {
			all = append(all, offerOf([]fatbin.Entry{*leaf.Bare}))
		}
		holdsKernels := leaf.HoldsKernels()
		for r, c := range leaf.Fatbins() {
			if !holdsKernels(r, c) {
				continue
			}
			o := offerOf(kept.entries(c))
			if hasInputs && c.IsLinkResult() {
				o.loaded = o.loaded.Or(relinks)
				o.fits = o.fits.Or(relinks)
			}
			all = append(all, o)
		}
	}
	return all
}

// Losing returns the GPUs that lose kernels if the file's fatbins keep only those entries.
func Losing(f *scan.File, kept Kept) (lost stamp.Set) {
	after := offers(f, kept)
	for i, before := range offers(f, nil) {
		lost = lost.Or(before.loaded.Without(after[i].loaded))
		lost = lost.Or(before.fits.Without(after[i].fits))
	}
	return lost
}

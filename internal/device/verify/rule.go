package verify

import (
	"fmt"
	"slices"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
)

// The planner asks what a GPU needs. This file asks the opposite, and calls none
// of the planner's rules, so that a fault in one shows as a disagreement:
//
//	An entry may be missing only if no target could run it, or if an entry
//	that was kept is certainly preferred to it.
//
// Doubt counts against the missing entry both times: couldRun is generous, and
// surelyRuns is not. And an entry is preferred only by a reader that sees it:
//
//   - A linker that is asked for sm_100 or sm_100f does not see sm_100a code.
//   - A linker does not see an architecture that its release of CUDA lacks.
//   - An old driver or linker does not see the members of a concatenated entry.

const (
	thorInCUDA12, thorInCUDA13 = 101, 110
	// An index lists the other entries of its fatbin by position.
	kindIndex fatbin.Kind = 0x20
)

// isTegra reports whether a GPU shares no cubins with the rest of its major.
func isTegra(gpu int) bool {
	return slices.Contains([]int{32, 53, 62, 72, 87, 88, thorInCUDA12, thorInCUDA13}, gpu)
}

// builtFor returns the entry's architecture, as gpu would number it.
func builtFor(e fatbin.Entry, gpu int) int {
	isThor := func(n int) bool { return n == thorInCUDA12 || n == thorInCUDA13 }
	if isThor(e.Arch.Number) && isThor(gpu) {
		return gpu
	}
	return e.Arch.Number
}

// couldRun reports whether any driver or linker might take the entry for gpu.
func couldRun(e fatbin.Entry, gpu int) bool {
	built := builtFor(e, gpu)
	switch {
	case built >= gpu:
		return built == gpu
	case e.Kind == fatbin.TileIR:
		return true
	case e.Arch.Suffix == fatbin.Specific:
		return false
	case e.Kind == fatbin.Cubin:
		return built/10 == gpu/10 && built != thorInCUDA12 && gpu != thorInCUDA12
	case e.Arch.Suffix == fatbin.Family:
		return built/10 == gpu/10 && !isTegra(built) && !isTegra(gpu)
	}
	return true
}

// surelyRuns reports whether every driver accepts the entry for gpu.
func surelyRuns(e fatbin.Entry, gpu int) bool {
	switch {
	case e.Arch.Number == gpu:
		return true
	case e.Kind == fatbin.PTX && e.Arch.Suffix == 0:
		return e.Arch.Number < gpu
	}
	return couldRun(e, gpu) && !isTegra(e.Arch.Number) && !isTegra(gpu)
}

// The best of some entries, for one GPU, is the newest architecture of each sort that surely runs.
type best struct {
	gpu                  int
	cubin, suffixedCubin int
	ptx, suffixedPTX     int
}

func bestOf(entries []fatbin.Entry, gpu int) best {
	b := best{gpu: gpu}
	for _, e := range entries {
		if !surelyRuns(e, gpu) {
			continue
		}
		suffixed := 0
		if e.Arch.Suffix != 0 {
			suffixed = e.Arch.Number
		}
		switch e.Kind {
		case fatbin.Cubin:
			b.cubin, b.suffixedCubin = max(b.cubin, e.Arch.Number), max(b.suffixedCubin, suffixed)
		case fatbin.PTX:
			b.ptx, b.suffixedPTX = max(b.ptx, e.Arch.Number), max(b.suffixedPTX, suffixed)
		}
	}
	return b
}

// displaces reports whether one of the best is certainly preferred to e.
func (b best) displaces(e fatbin.Entry) bool {
	built := builtFor(e, b.gpu)
	// How suffixed code fares against newer plain code is unknown.
	cubin, ptx := b.cubin, b.ptx
	if e.Arch.Suffix != 0 {
		cubin, ptx = b.suffixedCubin, b.suffixedPTX
	}
	switch e.Kind {
	case fatbin.Cubin:
		return cubin > built
	case fatbin.PTX:
		// An older cubin does not count: nvlink takes compute_86 over sm_80.
		return b.cubin >= built || ptx > built
	}
	return false
}

// A sight says what a driver or a linker sees besides ordinary entries.
type sight struct {
	specific, groups bool
	// It knows every architecture, or else the usual ones and these two.
	allArchs   bool
	gpu, other int
}

// isUsual reports whether every toolkit that builds for a later GPU has the architecture too.
func isUsual(arch int) bool {
	return !slices.Contains([]int{72, 88, thorInCUDA12, 103, 107, thorInCUDA13}, arch)
}

func (s sight) among(entries []fatbin.Entry) []fatbin.Entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e fatbin.Entry) bool {
		n := e.Arch.Number
		knowsArch := s.allArchs || isUsual(n) || n == s.gpu || n == s.other
		return !knowsArch || e.Arch.Suffix == fatbin.Specific && !s.specific || e.Group != 0 && !s.groups
	})
}

// A demand is what the targets ask of one file's fatbins.
type demand struct {
	list fatbin.List
	// relinks holds the GPUs for which the driver may link the inputs of the file's device link again.
	relinks map[int]bool
	// inputsUnread is set if nothing reads those inputs.
	inputsUnread bool
	// linked is set if the file is a program or a shared library.
	linked bool
}

func demandOn(f *scan.File, list fatbin.List) demand {
	d := demand{list: list, relinks: map[int]bool{}, linked: f.Linked()}
	deviceLinked := false
	for _, c := range f.Fatbins() {
		if !c.DeviceLinked {
			continue
		}
		deviceLinked = true
		for _, t := range list {
			if bestOf(c.Entries, t.Arch.Number).cubin == 0 {
				d.relinks[t.Arch.Number] = true
			}
		}
	}
	wantsPTX := slices.ContainsFunc(list, func(t fatbin.Target) bool { return t.PTX })
	d.inputsUnread = f.LinkedByCuthin && deviceLinked && len(list) > 0 && len(d.relinks) == 0 && !wantsPTX
	return d
}

// excuse returns an error unless each missing entry of a fatbin may be missing, given the kept ones.
func (d demand) excuse(r *scan.Region, original *scan.Fatbin, missing, kept []fatbin.Entry) error {
	if len(missing) == 0 {
		return nil
	}
	if d.list.IsAll() {
		return fmt.Errorf("its %v entry is missing, though all GPUs were named", missing[0])
	}
	isInput := r.Role == scan.Relocatable
	if isInput && d.inputsUnread && original.Hold == scan.Movable {
		return nil
	}
	indexed := slices.ContainsFunc(original.Entries, func(e fatbin.Entry) bool { return e.Kind == kindIndex })
	for _, e := range missing {
		if indexed || !e.Kind.IsKnown() {
			return fmt.Errorf("its %v entry is missing, and cuthin cannot tell what reads it", e)
		}
	}
	// A fatbin that a linked file registers goes to the driver. Any other may go to a linker.
	onlyLoaded := d.linked && r.Role == scan.Loadable && len(original.Wrappers) > 0
	for _, t := range d.list {
		gpu := t.Arch.Number
		bests := map[sight]best{}
		for _, e := range missing {
			// Of the readers that see e, the one that sees least is the likeliest to take it.
			reader := sight{
				specific: onlyLoaded || e.Arch.Suffix == fatbin.Specific,
				groups:   e.Group != 0,
				allArchs: onlyLoaded,
				gpu:      gpu,
			}
			if !isUsual(e.Arch.Number) {
				reader.other = e.Arch.Number
			}
			rivals, found := bests[reader]
			if !found {
				rivals = bestOf(reader.among(kept), gpu)
				bests[reader] = rivals
			}
			if isInput && d.relinks[gpu] && e.Kind == fatbin.PTX {
				rivals.cubin = 0 // whether the driver then links cubins or PTX is unknown
			}
			askedFor := t.PTX && e.Kind == fatbin.PTX && e.Arch.Number == t.Arch.Number
			if askedFor || couldRun(e, gpu) && !rivals.displaces(e) {
				return fmt.Errorf("its %v entry is missing, which %v needs", e, t)
			}
		}
	}
	return nil
}

// contenders returns the cubins, PTX and Tile IR among entries that may be taken for gpu.
func contenders(entries []fatbin.Entry, gpu int) []fatbin.Entry {
	b := bestOf(entries, gpu)
	return slices.DeleteFunc(slices.Clone(entries), func(e fatbin.Entry) bool {
		return !e.Kind.IsKnown() || e.Kind == fatbin.LTO || !couldRun(e, gpu) || b.displaces(e)
	})
}

package compat

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/phrase"
)

// reasons puts the evidence in words, the worst first.
func (e *Evidence) reasons() (lines []string) {
	say := func(when bool, format string, args ...any) {
		if when {
			lines = append(lines, fmt.Sprintf(format, args...))
		}
	}
	total := e.Native + e.JIT + e.Unjudged + e.Unserved
	cubins, ptx := scan.EntriesOf(e.Cubins), scan.EntriesOf(e.PTX)
	share := func(n int) string {
		if n == total {
			return ""
		}
		return fmt.Sprintf("in %d of %d fatbins, ", n, total)
	}
	ptxSize := phrase.Size(e.PTXSize).String()
	if slices.ContainsFunc(ptx, func(entry fatbin.Entry) bool { return entry.Compression != fatbin.Raw }) {
		ptxSize += " (compressed)"
	}

	say(e.Empty == total, "its fatbins are empty, as after thinning or pruning for another GPU")
	say(0 < e.Empty && e.Empty < total, "%sall code is gone, as after thinning or pruning for another GPU", share(e.Empty))
	say(e.LeftOut > 0, "the device link for %v left out kernels, as it does when an object has no code for it; "+
		"give every -dc compile and the -dlink the same architectures", e.LinkedFor)
	misfits := e.Unserved - e.Empty - e.LeftOut
	if misfits > 0 {
		say(e.Unserved < total, "%snothing fits: their kernels fail, unless the library avoids them on this GPU", share(misfits))
		lines = append(lines, whyNot(e.Misfits, e.gpu)...)
	}
	tiles := len(e.TileIR)
	otherJIT := e.JIT - tiles - e.Outranked
	say(otherJIT > 0 && len(ptx) > 0, "%sthe driver compiles %s of %s PTX", share(otherJIT), ptxSize, Names(ptx))
	say(otherJIT > 0 && len(ptx) == 0, "%sthe driver links the relocatable cubins itself", share(otherJIT))
	say(e.Outranked > 0, "%sPTX or Tile IR is newer than the cubin that fits, and whether the driver compiles it instead is unknown; build for %v to be sure", share(e.Outranked), e.gpu)
	say(tiles > 0, "%sthe driver compiles Tile IR (%s)", share(tiles), Names(scan.EntriesOf(e.TileIR)))
	unknown := e.Unjudged - e.Renamed
	say(unknown > 0, "%sonly LTO IR, which needs a device link, or a kind of entry that cuthin cannot judge may serve", share(unknown))
	say(len(cubins) == 1, "%sthe cubin for %s fits", share(e.Native+e.Outranked), Names(cubins))
	say(len(cubins) > 1, "%sthe cubins for %s fit", share(e.Native+e.Outranked), Names(cubins))
	say(e.arrays > 0, "it embeds %s as plain arrays, which count as one fatbin here; the host chooses among them", phrase.Count(e.arrays, "cubin"))
	say(e.Renamed > 0, "%sthe code is for Thor's other name, sm_101 or sm_110, and whether a driver takes it is unknown; build for %v to be sure", share(e.Renamed), e.gpu)
	say(e.offloaded, "it has code in Clang's offload packages, each source of which counts as one fatbin here")
	say(e.relocatable, "the cubin is relocatable (-rdc or -dc): device-link it with nvlink or cuLinkComplete before loading it")
	say(e.undated > 0, "for %d of the cubins, the toolkit could not be read, so the driver that they need is not known", e.undated)
	return lines
}

// Names lists the kinds and architectures among some entries, each once, as in "sm_80 and sm_86".
func Names(entries []fatbin.Entry) string {
	entries = slices.SortedFunc(slices.Values(entries), func(a, b fatbin.Entry) int {
		return cmp.Or(a.Arch.Compare(b.Arch), cmp.Compare(b.Kind, a.Kind))
	})
	entries = slices.CompactFunc(entries, func(a, b fatbin.Entry) bool { return a.Arch == b.Arch && a.Kind == b.Kind })
	return phrase.And(entries)
}

// whyNot explains why none of the entries runs on gpu, by the cubin and the PTX that come closest.
func whyNot(entries []fatbin.Entry, gpu fatbin.Arch) []string {
	cubin, ptx := "there is no cubin", "there is no PTX to compile instead"
	if e, ok := closest(entries, fatbin.Cubin, gpu); ok {
		cubin = fmt.Sprintf("the closest cubin, %v, %s", e, whyMisfit(e, gpu))
	}
	if e, ok := closest(entries, fatbin.PTX, gpu); ok {
		ptx = fmt.Sprintf("the closest PTX, %v, %s", e, whyMisfit(e, gpu))
	}
	if e, ok := closest(entries, fatbin.TileIR, gpu); ok {
		e.Arch.Suffix = 0
		return []string{cubin, ptx, fmt.Sprintf("the closest Tile IR runs only on %s", reach(e))}
	}
	return []string{cubin, ptx}
}

// closest prefers the GPU's own major, and then the smallest difference.
func closest(entries []fatbin.Entry, kind fatbin.Kind, gpu fatbin.Arch) (best fatbin.Entry, found bool) {
	distance := func(e fatbin.Entry) int {
		d := max(e.Arch.Number-gpu.Number, gpu.Number-e.Arch.Number)
		if e.Arch.Major() != gpu.Major() {
			d += 10
		}
		return d
	}
	for _, e := range entries {
		if e.Kind == kind && (!found || distance(e) < distance(best)) {
			best, found = e, true
		}
	}
	return best, found
}

// whyMisfit says why an entry does not run on gpu, in words that can follow its name.
func whyMisfit(e fatbin.Entry, gpu fatbin.Arch) string {
	a := e.Arch
	keepsToMajor := a.Suffix == fatbin.Family || e.Kind == fatbin.Cubin && a.Suffix == 0
	switch {
	case keepsToMajor && a.IsTegra():
		return fmt.Sprintf("runs only on %s, which is a Tegra (Jetson) part", capability(a))
	case keepsToMajor && gpu.IsTegra() && a.Major() == gpu.Major() && a.Number < gpu.Number:
		return fmt.Sprintf("does not carry over to %s, which is a Tegra (Jetson) part", capability(gpu))
	}
	return "runs only on " + reach(e)
}

// reach names the compute capabilities that an entry runs on.
func reach(e fatbin.Entry) string {
	a := e.Arch
	switch {
	case a.Suffix == fatbin.Specific:
		return capability(a)
	case e.Kind != fatbin.Cubin && a.Suffix == 0:
		return capability(a) + " and newer"
	case a.Minor() == 0:
		return fmt.Sprintf("%d.x", a.Major())
	}
	return fmt.Sprintf("%d.x from %s up", a.Major(), capability(a))
}

// capability returns the spelling 8.6.
func capability(a fatbin.Arch) string { return release{a.Major(), a.Minor()}.String() }

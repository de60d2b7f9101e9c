package fatbin

import "slices"

// firstTileGPU is the oldest architecture that tileiras compiles Tile IR for.
const firstTileGPU = 80

// uncommon lists the architectures that some toolkit lacks although it builds for a later one.
// CUDA 12.9 has sm_89 but not sm_88, and CUDA 13.1 has sm_120 but not sm_72 or sm_101.
var uncommon = []int{72, 88, 101, 103, 107, 110}

// RunsOn reports whether gpu can run the entry, as ptxas and nvlink judge it: a
// cubin within its major, from its minor up, but never to or from a Tegra part;
// PTX on anything as new; and suffixed code as its [Suffix] says. LTO IR and Tile IR
// follow the rule for PTX. It is false for other kinds.
func (e Entry) RunsOn(gpu Arch) bool {
	own, gpu := e.Arch.renamed(gpu), gpu.GPU()
	switch {
	case !e.Kind.IsKnown(), own.Number > gpu.Number, e.Kind == TileIR && gpu.Number < firstTileGPU:
		return false
	case own.Number == gpu.Number:
		return true
	case own.Suffix == Specific:
		return false
	case own.Suffix == Family, e.Kind == Cubin:
		return own.Major() == gpu.Major() && !own.IsTegra() && !gpu.IsTegra()
	}
	return true
}

// renamed spells a as gpu does if both are Thor, which CUDA 12 calls sm_101
// and CUDA 13 calls sm_110.
func (a Arch) renamed(gpu Arch) Arch {
	if a.Number == 101 && gpu.Number == 110 || a.Number == 110 && gpu.Number == 101 {
		a.Number = gpu.Number
	}
	return a
}

// surelyLoads reports whether the driver is known to accept an entry that runs
// on gpu. Across Thor's two names, it is not.
func (e Entry) surelyLoads(gpu Arch) bool {
	if e.Kind != Cubin && e.Arch.Suffix == 0 {
		return e.Arch.Number <= gpu.Number
	}
	return e.Arch.renamed(gpu) == e.Arch
}

// mayCrossTegra reports whether the entry is a cubin that only the line between
// Tegra and other parts keeps from gpu. nvlink refuses it, but a driver may not.
// sm_101 is in no family with its neighbours, which is why it was renamed.
func (e Entry) mayCrossTegra(gpu Arch) bool {
	own := e.Arch
	return e.Kind == Cubin && own.Suffix != Specific && own.Major() == gpu.Major() && own.Number < gpu.Number &&
		(own.IsTegra() || gpu.IsTegra()) && own.Number != 101 && gpu.Number != 101
}

// Loads returns the positions, in order, of the entries of one fatbin from
// which the driver takes gpu's code: the nearest cubins that fit, or else the
// newest PTX, or else the newest Tile IR. Where its choice is not certain, all
// candidates are returned. It is empty if nothing runs on gpu.
func Loads(entries []Entry, gpu Arch) []int {
	chosen, floor := nearest(entries, Cubin, gpu)
	if floor == 0 {
		ptx, _ := nearest(entries, PTX, gpu)
		chosen = append(chosen, ptx...)
		slices.Sort(chosen)
	}
	if len(chosen) == 0 {
		chosen, _ = nearest(entries, TileIR, gpu)
	}
	return chosen
}

// nearest returns the newest entries of a kind that surely load on gpu, with
// every newer one that might, and the number of the former or 0. Suffixed code
// beats plain code of the same number; how it fares against a higher number is
// unknown, so the newest stays.
func nearest(entries []Entry, kind Kind, gpu Arch) (chosen []int, floor int) {
	suffixedFloor := 0
	for _, e := range entries {
		if e.Kind != kind || !e.RunsOn(gpu) || !e.surelyLoads(gpu) {
			continue
		}
		floor = max(floor, e.Arch.Number)
		if e.Arch.Suffix != 0 {
			suffixedFloor = max(suffixedFloor, e.Arch.Number)
		}
	}
	for i, e := range entries {
		number := e.Arch.renamed(gpu).Number
		if e.Kind == kind && e.RunsOn(gpu) && (number >= floor || e.Arch.Suffix != 0 && number >= suffixedFloor) {
			chosen = append(chosen, i)
		}
	}
	return chosen, floor
}

// Needs returns the positions, in order, of the entries of one fatbin that
// must stay for a driver to behave as before on the list's GPUs: what each may
// load, the PTX that the list names, LTO IR that fits, Tile IR that is not too new,
// and every kind that cannot be judged. A list that [List.IsAll] needs everything.
// For a fatbin that may still be linked, use [List.NeedsToLink].
func (l List) Needs(entries []Entry) []int {
	whole := l.IsAll() || slices.ContainsFunc(entries, func(e Entry) bool { return e.Kind == kindIndex })
	var keep []int
	for i, e := range entries {
		if whole || l.wants(e) {
			keep = append(keep, i)
		}
	}
	keep = append(keep, l.takes(entries)...)
	slices.Sort(keep)
	return slices.Compact(keep)
}

// NeedsToLink is [List.Needs], plus what a linker takes under any name of each GPU.
// Asked for sm_100a, it chooses as a driver does. Asked for sm_100 or sm_100f, it
// passes over sm_100a code, and takes the best of the rest. It also passes over
// the architectures that its own release of CUDA lacks.
func (l List) NeedsToLink(entries []Entry) []int {
	keep := l.Needs(entries)
	// Besides the GPU's own, a linker may know none of the uncommon architectures, or any one of them.
	choices := []int{0}
	for _, n := range uncommon {
		if slices.ContainsFunc(entries, func(e Entry) bool { return e.Arch.Number == n }) {
			choices = append(choices, n)
		}
	}
	for _, t := range l {
		for _, knows := range choices {
			readable, _ := hide(entries, func(e Entry) bool {
				n := e.Arch.Number
				return n != knows && n != t.Arch.Number && slices.Contains(uncommon, n)
			})
			portable, _ := hide(readable, func(e Entry) bool { return e.Arch.Suffix == Specific })
			keep = append(keep, List{t}.takes(readable)...)
			keep = append(keep, List{t}.takes(portable)...)
		}
	}
	slices.Sort(keep)
	return slices.Compact(keep)
}

// takes returns the candidates of each GPU, also for a driver or a linker that is too old to read groups.
func (l List) takes(entries []Entry) (taken []int) {
	ungrouped, hidden := hide(entries, func(e Entry) bool { return e.Group != 0 })
	for _, t := range l {
		taken = append(taken, candidates(entries, t.Arch.GPU())...)
		if hidden {
			taken = append(taken, candidates(ungrouped, t.Arch.GPU())...)
		}
	}
	return taken
}

// hide returns the entries as a reader sees them that passes over some, and whether
// there are any. Each keeps its position.
func hide(entries []Entry, passedOver func(Entry) bool) ([]Entry, bool) {
	if !slices.ContainsFunc(entries, passedOver) {
		return entries, false
	}
	seen := slices.Clone(entries)
	for i, e := range seen {
		if passedOver(e) {
			seen[i] = Entry{}
		}
	}
	return seen, true
}

// candidates returns every cubin and PTX that a driver or nvlink may take for
// gpu: the nearest cubins, and what is newer and may be preferred to them.
func candidates(entries []Entry, gpu Arch) []int {
	chosen, cubinFloor := nearest(entries, Cubin, gpu)
	ptx, _ := nearest(entries, PTX, gpu)
	for _, i := range ptx {
		// nvlink takes compute_86 over sm_80. Whether the driver does is unknown.
		if entries[i].Arch.renamed(gpu).Number > cubinFloor {
			chosen = append(chosen, i)
		}
	}
	for i, e := range entries {
		if e.mayCrossTegra(gpu) && e.Arch.Number > cubinFloor {
			chosen = append(chosen, i)
		}
	}
	return chosen
}

// IsAll reports whether the list names every [Known] GPU, as "all" does. Such a
// list stands for the GPUs that this package has not heard of too.
func (l List) IsAll() bool {
	lacks := func(number int) bool {
		return !slices.ContainsFunc(l, func(t Target) bool { return t.Arch.Number == number })
	}
	return len(l) >= len(known) && !slices.ContainsFunc(known, lacks)
}

// wants reports whether an entry stays even if no GPU of the list loads it.
func (l List) wants(e Entry) bool {
	switch e.Kind {
	case Cubin:
		return false
	case PTX:
		return slices.ContainsFunc(l, func(t Target) bool { return t.PTX && t.Arch.Number == e.Arch.Number })
	case LTO:
		return slices.ContainsFunc(l, func(t Target) bool { return e.RunsOn(t.Arch) })
	case TileIR:
		// No tool shows when a driver prefers other code, nor that it heeds a suffix.
		return slices.ContainsFunc(l, func(t Target) bool { return e.Arch.renamed(t.Arch).Number <= t.Arch.Number })
	}
	return true
}

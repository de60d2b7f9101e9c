package fatbin

import "slices"

// RunsOn reports whether gpu can run the image: a cubin within its major, from
// its minor up; PTX on anything as new; and suffixed code as its [Suffix] says.
// LTO IR follows the rule for PTX. It is false for other kinds.
func (im Image) RunsOn(gpu Arch) bool {
	own, gpu := im.Arch.renamed(gpu), gpu.GPU()
	switch {
	case im.Kind != Cubin && im.Kind != PTX && im.Kind != LTO, own.Number > gpu.Number:
		return false
	case own.Suffix == Specific:
		return own.Number == gpu.Number
	case own.Suffix == Family, im.Kind == Cubin:
		return own.Major() == gpu.Major()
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

// surelyLoads reports whether the driver is known to accept an image that fits
// gpu. Between Tegra and desktop parts, and across Thor's two names, it is not.
func (im Image) surelyLoads(gpu Arch) bool {
	switch {
	case im.Arch.Number == gpu.Number:
		return true
	case im.Kind == PTX && im.Arch.Suffix == 0:
		return im.Arch.Number < gpu.Number
	}
	return !im.Arch.isIntegrated() && !gpu.isIntegrated()
}

// Loads returns the positions, in order, of the images of one container from
// which the driver takes gpu's code: the nearest cubins that fit, or else the
// newest PTX. Where its choice is not certain, all candidates are returned. It
// is empty if nothing runs on gpu.
func Loads(images []Image, gpu Arch) []int {
	chosen, sure := nearest(images, Cubin, gpu)
	if !sure {
		ptx, _ := nearest(images, PTX, gpu)
		chosen = append(chosen, ptx...)
		slices.Sort(chosen)
	}
	return chosen
}

// nearest returns the newest images of a kind that surely load on gpu, with
// every newer one that might. Suffixed code beats plain code of the same
// number; how it fares against a higher number is unknown, so the newest stays.
func nearest(images []Image, kind Kind, gpu Arch) (chosen []int, sure bool) {
	floor, suffixedFloor := 0, 0
	for _, im := range images {
		if im.Kind == kind && im.RunsOn(gpu) && im.surelyLoads(gpu) {
			if floor = max(floor, im.Arch.Number); im.Arch.Suffix != 0 {
				suffixedFloor = max(suffixedFloor, im.Arch.Number)
			}
		}
	}
	for i, im := range images {
		number := im.Arch.renamed(gpu).Number
		if im.Kind == kind && im.RunsOn(gpu) && (number >= floor || im.Arch.Suffix != 0 && number >= suffixedFloor) {
			chosen = append(chosen, i)
		}
	}
	return chosen, floor > 0
}

// Needs returns the positions, in order, of the images of one container that
// must stay for the list's GPUs to behave as before: what each [Loads], the PTX
// that the list names, LTO IR that fits, and every kind that cannot be judged.
func (l List) Needs(images []Image) []int {
	whole := slices.ContainsFunc(images, func(im Image) bool { return im.Kind == kindIndex })
	var keep []int
	for i, im := range images {
		if whole || l.wants(im) {
			keep = append(keep, i)
		}
	}
	for _, t := range l {
		keep = append(keep, Loads(images, t.Arch)...)
	}
	slices.Sort(keep)
	return slices.Compact(keep)
}

// wants reports whether an image stays even if no GPU of the list loads it.
func (l List) wants(im Image) bool {
	switch im.Kind {
	case Cubin:
		return false
	case PTX:
		return slices.ContainsFunc(l, func(t Target) bool { return t.PTX && t.Arch.Number == im.Arch.Number })
	case LTO:
		return slices.ContainsFunc(l, func(t Target) bool { return im.RunsOn(t.Arch) })
	}
	return true
}

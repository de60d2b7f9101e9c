package compat

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
)

// reasons puts the evidence in words, the worst first.
func (e *evidence) reasons(ptxSize string) (lines []string) {
	say := func(when bool, format string, args ...any) {
		if when {
			lines = append(lines, fmt.Sprintf(format, args...))
		}
	}
	c := e.containers
	share := func(n int) string {
		if n == c.total() {
			return ""
		}
		return fmt.Sprintf("in %d of %d containers, ", n, c.total())
	}
	if slices.ContainsFunc(e.ptx, func(im fatbin.Image) bool { return im.Compression != fatbin.Raw }) {
		ptxSize += " (compressed)"
	}

	say(c.total() == 0, "its containers are empty, as after thinning or pruning for another GPU")
	if c.Nothing > 0 {
		say(c.Nothing < c.total(), "%snothing fits: their kernels fail, unless the library avoids them on this GPU", share(c.Nothing))
		lines = append(lines, whyNot(e.misfits, e.gpu)...)
	}
	say(c.JIT > 0 && len(e.ptx) > 0, "%sthe driver compiles %s of %s PTX", share(c.JIT), ptxSize, Names(e.ptx))
	say(c.JIT > 0 && len(e.ptx) == 0, "%sthe driver links the relocatable cubins itself", share(c.JIT))
	say(c.Unjudged > 0, "%sonly LTO IR, which needs a device link, or a kind of image that cuthin does not know may serve", share(c.Unjudged))
	say(len(e.cubins) == 1, "%sthe cubin for %s fits", share(c.Native), Names(e.cubins))
	say(len(e.cubins) > 1, "%sthe cubins for %s fit", share(c.Native), Names(e.cubins))
	say(e.doubted, "NVIDIA does not promise that a cubin passes between Tegra and other parts; build for %v to be sure", e.gpu)
	say(e.relocatable, "the cubin is relocatable (-rdc or -dc): device-link it with nvlink or cuLinkComplete before loading it")
	return lines
}

// Names lists the kinds and architectures among some images, each once, as in "sm_80 and sm_86".
func Names(images []fatbin.Image) string {
	images = slices.SortedFunc(slices.Values(images), func(a, b fatbin.Image) int {
		return cmp.Or(a.Arch.Compare(b.Arch), cmp.Compare(b.Kind, a.Kind))
	})
	images = slices.CompactFunc(images, func(a, b fatbin.Image) bool { return a.Arch == b.Arch && a.Kind == b.Kind })
	return Join(images)
}

// Join lists things in prose: "a, b and c".
func Join[T fmt.Stringer](things []T) string {
	var b strings.Builder
	for i, thing := range things {
		if i > 0 && i == len(things)-1 {
			b.WriteString(" and ")
		} else if i > 0 {
			b.WriteString(", ")
		}
		b.WriteString(thing.String())
	}
	return b.String()
}

// whyNot explains why none of the images runs on gpu, by the cubin and the PTX that come closest.
func whyNot(images []fatbin.Image, gpu fatbin.Arch) []string {
	cubin, ptx := "there is no cubin", "there is no PTX to compile instead"
	if im, ok := closest(images, fatbin.Cubin, gpu); ok {
		cubin = fmt.Sprintf("the closest cubin, %v, runs only on %s", im, reach(im))
	}
	if im, ok := closest(images, fatbin.PTX, gpu); ok {
		ptx = fmt.Sprintf("the closest PTX, %v, runs only on %s", im, reach(im))
	}
	return []string{cubin, ptx}
}

// closest prefers the GPU's own major, and then the smallest difference.
func closest(images []fatbin.Image, kind fatbin.Kind, gpu fatbin.Arch) (best fatbin.Image, found bool) {
	distance := func(im fatbin.Image) int {
		d := max(im.Arch.Number-gpu.Number, gpu.Number-im.Arch.Number)
		if im.Arch.Major() != gpu.Major() {
			d += 10
		}
		return d
	}
	for _, im := range images {
		if im.Kind == kind && (!found || distance(im) < distance(best)) {
			best, found = im, true
		}
	}
	return best, found
}

// reach names the compute capabilities that an image runs on.
func reach(im fatbin.Image) string {
	a := im.Arch
	switch {
	case a.Suffix == fatbin.Specific:
		return capability(a)
	case im.Kind == fatbin.PTX && a.Suffix == 0:
		return capability(a) + " and newer"
	case a.Minor() == 0:
		return fmt.Sprintf("%d.x", a.Major())
	}
	return fmt.Sprintf("%d.x from %s up", a.Major(), capability(a))
}

// capability returns the spelling 8.6.
func capability(a fatbin.Arch) string { return release{a.Major(), a.Minor()}.String() }

// Package compat tells a user how device code fares on a GPU: what runs, why,
// with which driver, and what to build instead.
package compat

import (
	"cmp"
	"context"
	"debug/elf"
	"slices"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
)

// CoverageOf is what gpu gets from a file: nothing, if the file cannot be loaded.
func CoverageOf(f *scan.File, gpu fatbin.Arch) scan.Coverage {
	s := f.Coverage(gpu)
	if f.WhyNotLoaded() != nil {
		return scan.Coverage{Unserved: s.Native + s.JIT + s.Unjudged + s.Unserved}
	}
	return s
}

// Evidence is what is known of how one file fares on one GPU.
type Evidence struct {
	scan.Coverage
	Reasons    []string
	PTXSize    int64
	PTXVersion string
	MinDriver  int
	Precompile bool

	gpu fatbin.Arch
	// toolkit is the newest that is known to have made one of the cubins.
	toolkit release
	// undated counts the cubins that were opened, and do not say what made them.
	undated int
	// relocatable is set for a bare cubin that needs a device link.
	relocatable bool
	// arrays counts the cubins that the file embeds outside fatbins.
	arrays int
	// offloaded is set if the file has code in Clang's offload packages.
	offloaded bool
}

// Judge examines a file that holds device code. With openCubins, MinDriver takes in the
// toolkit that made each cubin in a fatbin, at the cost of decompressing those that gpu loads.
func Judge(ctx context.Context, f *scan.File, gpu fatbin.Arch, openCubins bool) (*Evidence, error) {
	e := &Evidence{Coverage: CoverageOf(f, gpu), gpu: gpu}
	if why := f.WhyNotLoaded(); why != nil {
		e.Reasons = []string{why.Error()}
		return e, ctx.Err()
	}
	for leaf := range f.Leaves() {
		if err := e.gather(leaf); err != nil {
			return nil, err
		}
	}
	e.arrays = len(f.Unthinned.Arrays)
	e.offloaded = len(f.Unthinned.Offloaded) > 0
	for _, cubin := range e.Cubins {
		if cubin.File.Bare == nil {
			continue
		}
		if _, err := e.date(cubin.File); err != nil {
			return nil, err
		}
	}
	if openCubins {
		if err := e.dateCubins(ctx); err != nil {
			return nil, err
		}
	}
	for _, entry := range e.PTX {
		e.PTXSize += entry.Size
	}
	if len(e.PTX) > 0 {
		e.PTXVersion = e.isa().String()
	}
	e.Reasons = e.reasons()
	needs := e.driverNeeds()
	if len(needs) > 0 {
		newest := slices.MaxFunc(needs, func(a, b driverNeed) int { return cmp.Compare(a.branch, b.branch) })
		e.MinDriver, e.Reasons = newest.branch, append(e.Reasons, newest.why)
	}
	return e, ctx.Err()
}

// gather records what the coverage does not say of a file that is no archive.
func (e *Evidence) gather(f *scan.File) error {
	if f.Bare != nil {
		e.relocatable = f.Format == scan.Cubin && f.ELF.Type() == elf.ET_REL
		_, err := e.date(f)
		return err
	}
	holdsKernels := f.HoldsKernels()
	for r, c := range f.Fatbins() {
		if e.Precompile || f.Unsupported != nil || !holdsKernels(r, c) {
			continue
		}
		jit, err := f.JIT(r, c, e.gpu)
		if err != nil {
			return err
		}
		e.Precompile = jit != nil && jit.Obstacle == ""
	}
	return nil
}

// isa returns the newest PTX version that the driver would meet.
func (e *Evidence) isa() (newest release) {
	for _, entry := range e.PTX {
		v := release{int(entry.Major), int(entry.Minor)}
		if v.compare(newest) > 0 {
			newest = v
		}
	}
	return newest
}

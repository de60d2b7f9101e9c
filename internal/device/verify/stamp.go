package verify

import (
	stdelf "debug/elf"
	"slices"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/binfmt/elf"
	"github.com/cuthin/cuthin/internal/binfmt/pe"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/device/stamp"
	"github.com/cuthin/cuthin/internal/splice"
)

// allowStamp lets the thinned file have a new stamp, and has it judged after the device code.
func (p *pair) allowStamp(became map[*scan.Fatbin]*scan.Fatbin) error {
	before, after := p.a.Stamp, p.stamp
	p.jobs = append(p.jobs, func() error { return p.trueStamp(before, after, became) })
	if before == nil || after == nil || before.Err != nil {
		return nil
	}
	return p.expect([]splice.Edit{splice.Put(before.Offset, after.Encode())})
}

// trueStamp requires a stamp to tell of just those GPUs that lost kernels.
// Earlier releases left none, so it may be missing if the original has none either.
func (p *pair) trueStamp(before, after *scan.Stamp, became map[*scan.Fatbin]*scan.Fatbin) error {
	switch {
	case after == nil && before != nil:
		return p.errorf("its stamp is gone")
	case after == nil && p.gainsNote():
		return p.errorf("it has a new note that is no stamp")
	case after == nil, before != nil && before.Err != nil:
		return nil // one that could not be read must keep its bytes
	case after.Err != nil:
		return p.errorf("%w", after.Err)
	}
	lost := lostKernels(p.a, became)
	if before != nil {
		lost = lost.Or(before.Lost)
	}
	if unsaid := lost.Without(after.Lost); !unsaid.Empty() {
		return p.errorf("its stamp is false: %v lost kernels, and it does not say so; "+
			"if an earlier release thinned it first, thin the original again", oneOf(unsaid))
	}
	// An empty fatbin may have served any GPU, so it is ground to presume any loss.
	if empty, _ := p.b.Emptied(); after.Presumed && empty == 0 {
		return p.errorf("its stamp is false: it tells of emptied fatbins, and there are none")
	}
	if unharmed := after.Lost.Without(lost); !unharmed.Empty() && !after.Presumed {
		return p.errorf("its stamp is false: it says that %v lost kernels, which the two files do not show", oneOf(unharmed))
	}
	if harmed := after.Named.And(lost); !harmed.Empty() {
		return p.errorf("its stamp is false: it names %v, which lost kernels", oneOf(harmed))
	}
	return nil
}

// gainsNote reports whether the thinned file is an ELF file with more notes than the original.
func (p *pair) gainsNote() bool {
	isNote := func(s elf.Section) bool { return s.Is(stdelf.SHT_NOTE) && !s.Has(stdelf.SHF_ALLOC) }
	a, b := p.a.ELF, p.b.ELF
	return a != nil && b != nil && len(b.Sections) > len(a.Sections) && slices.ContainsFunc(b.Sections[len(a.Sections):], isNote)
}

// oneOf returns a GPU of a set that is not empty: one that exists, if it can.
func oneOf(gpus stamp.Set) fatbin.Arch { return append(gpus.Known(), gpus.GPUs()...)[0] }

// isFor is couldRun without its doubts: no cubin passes between Tegra and other
// parts, and Tile IR goes only where PTX would, from Ampere on.
func isFor(e fatbin.Entry, gpu int) bool {
	if e.Kind == fatbin.TileIR {
		return gpu >= 80 && couldRun(fatbin.Entry{Kind: fatbin.PTX, Arch: e.Arch}, gpu)
	}
	built := builtFor(e, gpu)
	crosses := e.Kind == fatbin.Cubin && built != gpu && (isTegra(built) || isTegra(gpu))
	return couldRun(e, gpu) && !crosses
}

// lostKernels compares each fatbin of a linked file with what it became.
func lostKernels(f *scan.File, became map[*scan.Fatbin]*scan.Fatbin) (lost stamp.Set) {
	known := map[fatbin.Entry]stamp.Set{}
	runOn := func(c *scan.Fatbin, onlyLoaded bool) (gpus stamp.Set) {
		for _, e := range c.Entries {
			code := fatbin.Entry{Kind: e.Kind, Arch: e.Arch}
			if !e.Kind.IsKnown() || e.Kind == fatbin.LTO && onlyLoaded || stamp.SetOf(e.Arch).Empty() {
				continue
			}
			if _, ok := known[code]; !ok {
				known[code] = stamp.Where(func(gpu fatbin.Arch) bool { return isFor(code, gpu.Number) })
			}
			gpus = gpus.Or(known[code])
		}
		return gpus
	}

	// The driver can make a device link's result anew, for a GPU that every input has code for.
	var inputs []*scan.Fatbin
	for r, c := range f.Fatbins() {
		if r.Role == scan.Relocatable {
			inputs = append(inputs, c)
		}
	}
	relinked := stamp.Where(func(fatbin.Arch) bool { return len(inputs) > 0 })
	stillRelinked := relinked
	for _, c := range inputs {
		relinked = relinked.And(runOn(c, true))
		stillRelinked = stillRelinked.And(runOn(became[c], true))
	}

	holdsKernels := f.HoldsKernels()
	for r, c := range f.Fatbins() {
		if !holdsKernels(r, c) {
			continue
		}
		for _, onlyLoaded := range []bool{true, false} {
			had, has := runOn(c, onlyLoaded), runOn(became[c], onlyLoaded)
			if c.DeviceLinked {
				had, has = had.Or(relinked), has.Or(stillRelinked)
			}
			lost = lost.Or(had.Without(has))
		}
	}
	return lost
}

// withoutNewStamp returns a section of the thinned image as it was before a stamp lengthened it.
func (p *pair) withoutNewStamp(s pe.Section) pe.Section {
	end := int64(s.PointerToRawData) + int64(s.Stored())
	if p.a.Stamp == nil && p.stamp != nil && s.MayEndInNote() && p.stamp.Offset+stamp.Size == end {
		s.VirtualSize -= stamp.Size
	}
	return s
}

package scan

import (
	"slices"

	"github.com/cuthin/cuthin/fatbin"
)

// A Coverage is what one GPU gets from a file. It counts the fatbins that
// [File.HoldsKernels] is true of or, if there are none, the idle ones. Which
// those are does not depend on what they hold, so dropping entries can only make
// the coverage worse.
type Coverage struct {
	Native int // has a cubin for the GPU
	JIT    int // has only PTX or Tile IR for it, or is linked by the driver
	// Unjudged fatbins have neither, but have LTO IR that fits, Tile IR that might, or a kind that cuthin does not know.
	Unjudged int
	Unserved int
	// Empty is how many of the unserved hold nothing at all.
	Empty int

	// Cubins lists what the driver would load, and PTX and TileIR what it would compile.
	Cubins, PTX, TileIR []Loaded
	// Linked lists the relocatable cubins that it would link.
	Linked []Loaded
	// Misfits is all that the unserved fatbins hold.
	Misfits []fatbin.Image
	// Doubted is set if a cubin would have to pass between Tegra and desktop parts.
	Doubted bool
}

// A Loaded is an entry and the file that holds it, which may be an archive's member.
type Loaded struct {
	fatbin.Image
	File *File
}

// Runs reports whether anything may run.
func (s Coverage) Runs() bool { return s.Native+s.JIT+s.Unjudged > 0 }

// Coverage returns what gpu gets from the file.
func (f *File) Coverage(gpu fatbin.Arch) Coverage {
	var inputs, idle, s Coverage
	for leaf := range f.Leaves() {
		for r, c := range leaf.Fatbins() {
			if r.Role == Relocatable {
				inputs.count(leaf, c.Images, gpu)
			}
		}
	}
	// With no cubin in a device link's result, the driver links its inputs itself.
	canRelink, relinks := inputs.Unserved == 0 && inputs.Native+inputs.JIT > 0, false

	for leaf := range f.Leaves() {
		if leaf.Bare != nil {
			s.count(leaf, []fatbin.Image{*leaf.Bare}, gpu)
		}
		holdsKernels := leaf.HoldsKernels()
		for r, c := range leaf.Fatbins() {
			switch {
			case c.Idle:
				idle.count(leaf, c.Images, gpu)
			case !holdsKernels(r, c):
			case canRelink && c.linkResult && len(fatbin.Loads(c.Images, gpu)) == 0:
				s.JIT++
				relinks = true
			default:
				s.count(leaf, c.Images, gpu)
			}
		}
	}
	s.countArrays(f.Unthinned.Arrays, gpu)
	// The inputs in an archive have been counted for themselves.
	if relinks && f.Linked() {
		s.PTX, s.Linked = append(s.PTX, inputs.PTX...), inputs.Cubins
	}
	if !s.Runs() && s.Unserved == 0 {
		return idle
	}
	return s
}

// countArrays counts a file's plain cubins as one fatbin, since nothing says which of them belong together.
func (s *Coverage) countArrays(cubins []*File, gpu fatbin.Arch) {
	var fitting, misfits []fatbin.Image
	for _, cubin := range cubins {
		if cubin.Bare.RunsOn(gpu) {
			fitting = append(fitting, *cubin.Bare)
			s.Cubins = append(s.Cubins, Loaded{*cubin.Bare, cubin})
		} else {
			misfits = append(misfits, *cubin.Bare)
		}
	}
	if len(fitting) > 0 {
		s.Native++
		s.Doubted = s.Doubted || !SurelyNative(fitting, gpu)
	} else if len(misfits) > 0 {
		s.Unserved++
		s.Misfits = append(s.Misfits, misfits...)
	}
}

func (s *Coverage) count(f *File, entries []fatbin.Image, gpu fatbin.Arch) {
	loads := fatbin.Loads(entries, gpu)
	cubins := len(s.Cubins)
	for _, i := range loads {
		if entries[i].Kind == fatbin.Cubin {
			s.Cubins = append(s.Cubins, Loaded{entries[i], f})
		}
	}
	mayServe := func(im fatbin.Image) bool {
		if im.Kind == fatbin.TileIR {
			im.Arch.Suffix = 0 // whether the driver heeds it is unknown
		}
		return !im.Kind.IsKnown() || im.RunsOn(gpu)
	}
	switch {
	case len(s.Cubins) > cubins:
		s.Native++
		s.Doubted = s.Doubted || !SurelyNative(entries, gpu)
	case len(loads) > 0 && entries[loads[0]].Kind == fatbin.TileIR:
		s.JIT++
		s.TileIR = append(s.TileIR, Loaded{entries[loads[0]], f})
	case len(loads) > 0:
		s.JIT++
		s.PTX = append(s.PTX, Loaded{entries[loads[0]], f})
	case slices.ContainsFunc(entries, mayServe):
		s.Unjudged++
	case len(entries) == 0:
		s.Unserved++
		s.Empty++
	default:
		s.Unserved++
		s.Misfits = append(s.Misfits, entries...)
	}
}

// DeviceLink reports whether the file holds the result of a device link and,
// if so, whether gpu surely finds a cubin in every such result.
func (f *File) DeviceLink(gpu fatbin.Arch) (linked, native bool) {
	native = true
	for _, c := range f.Fatbins() {
		if c.DeviceLinked {
			linked, native = true, native && SurelyNative(c.Images, gpu)
		}
	}
	return linked, linked && native
}

// SurelyNative reports whether gpu is known to accept one of the cubins among
// entries. Where Loads doubts a cubin it falls back on PTX, so it is offered some.
func SurelyNative(entries []fatbin.Image, gpu fatbin.Arch) bool {
	probe := append(slices.Clone(entries), fatbin.Image{Kind: fatbin.PTX, Arch: gpu.GPU()})
	return !slices.Contains(fatbin.Loads(probe, gpu), len(entries))
}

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
	Misfits []fatbin.Entry

	// Outranked is how many of the JIT have a cubin too, to which a driver may prefer their newer PTX or Tile IR.
	Outranked int
	// Renamed is how many of the unjudged have code only under Thor's other name.
	Renamed int
	// LeftOut is how many of the unserved stand for kernels that the device link for LinkedFor left out.
	LeftOut   int
	LinkedFor fatbin.Arch
}

// A Loaded is an entry and the file that holds it, which may be an archive's member.
type Loaded struct {
	fatbin.Entry
	File *File
}

// EntriesOf returns the entries without their files.
func EntriesOf(loaded []Loaded) []fatbin.Entry {
	entries := make([]fatbin.Entry, len(loaded))
	for i, l := range loaded {
		entries[i] = l.Entry
	}
	return entries
}

// Runs reports whether anything may run.
func (s Coverage) Runs() bool { return s.Native+s.JIT+s.Unjudged > 0 }

// Coverage returns what gpu gets from the file.
func (f *File) Coverage(gpu fatbin.Arch) Coverage {
	var inputs, idle, results, s Coverage
	for leaf := range f.Leaves() {
		for r, c := range leaf.Fatbins() {
			if r.Role == Relocatable {
				inputs.count(leaf, c.Entries, gpu)
			}
		}
	}
	// With no cubin in a device link's result, the driver links its inputs itself.
	canRelink, relinks := inputs.Unserved == 0 && inputs.Native+inputs.JIT > 0, false

	for leaf := range f.Leaves() {
		if leaf.Bare != nil {
			s.count(leaf, []fatbin.Entry{*leaf.Bare}, gpu)
		}
		holdsKernels := leaf.HoldsKernels()
		for r, c := range leaf.Fatbins() {
			switch {
			case c.Idle:
				idle.count(leaf, c.Entries, gpu)
			case !holdsKernels(r, c):
			case canRelink && c.linkResult && len(fatbin.Loads(c.Entries, gpu)) == 0:
				s.JIT++
				relinks = true
			case c.linkResult:
				results.count(leaf, c.Entries, gpu)
				s.count(leaf, c.Entries, gpu)
			default:
				s.count(leaf, c.Entries, gpu)
			}
		}
	}
	s.countLinkLoss(f.Faults.linkLosses, results)
	s.countArrays(f.Unthinned.Arrays, gpu)
	for _, source := range f.Unthinned.Offloaded {
		s.countAmong(EntriesOf(source), func(i int) Loaded { return source[i] }, gpu)
	}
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
	var fitting []Loaded
	var misfits []fatbin.Entry
	for _, cubin := range cubins {
		if cubin.Bare.RunsOn(gpu) {
			fitting = append(fitting, Loaded{*cubin.Bare, cubin})
		} else {
			misfits = append(misfits, *cubin.Bare)
		}
	}
	switch {
	case SurelyNative(EntriesOf(fitting), gpu):
		s.Native++
		s.Cubins = append(s.Cubins, fitting...)
	case len(fitting) > 0:
		s.Unjudged++
		s.Renamed++
	case len(misfits) > 0:
		s.Unserved++
		s.Misfits = append(s.Misfits, misfits...)
	}
}

func (s *Coverage) count(f *File, entries []fatbin.Entry, gpu fatbin.Arch) {
	s.countAmong(entries, func(i int) Loaded { return Loaded{entries[i], f} }, gpu)
}

// countAmong counts one fatbin. Where the driver's choice is unknown, it assumes the worst.
func (s *Coverage) countAmong(entries []fatbin.Entry, loaded func(i int) Loaded, gpu fatbin.Arch) {
	loads := fatbin.Loads(entries, gpu)
	sure := slices.DeleteFunc(slices.Clone(loads), func(i int) bool { return isRenamed(entries[i], gpu) })
	var cubins []Loaded
	for _, i := range sure {
		if entries[i].Kind == fatbin.Cubin {
			cubins = append(cubins, loaded(i))
		}
	}
	rival := newerIR(entries, cubins, gpu)
	mayServe := func(e fatbin.Entry) bool {
		if e.Kind == fatbin.TileIR {
			e.Arch.Suffix = 0 // whether the driver heeds it is unknown
		}
		return !e.Kind.IsKnown() || e.RunsOn(gpu)
	}
	switch {
	case rival >= 0:
		s.JIT++
		s.Outranked++
		s.Cubins = append(s.Cubins, cubins...)
		if entries[rival].Kind == fatbin.PTX {
			s.PTX = append(s.PTX, loaded(rival))
		}
	case len(cubins) > 0:
		s.Native++
		s.Cubins = append(s.Cubins, cubins...)
	case len(sure) > 0 && entries[sure[0]].Kind == fatbin.TileIR:
		s.JIT++
		s.TileIR = append(s.TileIR, loaded(sure[0]))
	case len(sure) > 0:
		s.JIT++
		s.PTX = append(s.PTX, loaded(sure[0]))
	case len(loads) > 0:
		s.Unjudged++
		s.Renamed++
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

// isRenamed reports whether an entry that fits gpu does so only if a driver knows both of Thor's names.
func isRenamed(e fatbin.Entry, gpu fatbin.Arch) bool {
	runsOnAllNewer := e.Kind != fatbin.Cubin && e.Arch.Suffix == 0
	return e.Arch.Number > gpu.Number || !runsOnAllNewer && e.Arch.Major() != gpu.Major()
}

// newerIR returns the position of the newest PTX or Tile IR for gpu if it is newer than all of the cubins, or else -1.
// A device link prefers such PTX to them, and a driver may prefer either.
func newerIR(entries []fatbin.Entry, cubins []Loaded, gpu fatbin.Arch) int {
	if len(cubins) == 0 {
		return -1
	}
	position, newest := -1, 0
	for _, c := range cubins {
		newest = max(newest, c.Arch.Number)
	}
	for i, e := range entries {
		isIR := e.Kind == fatbin.PTX || e.Kind == fatbin.TileIR
		if isIR && e.Arch.Number > newest && e.RunsOn(gpu) && !isRenamed(e, gpu) {
			position, newest = i, e.Arch.Number
		}
	}
	return position
}

// DeviceLink reports whether the file holds the result of a device link and,
// if so, whether gpu surely finds a cubin in every such result.
func (f *File) DeviceLink(gpu fatbin.Arch) (linked, native bool) {
	native = true
	for _, c := range f.Fatbins() {
		if c.DeviceLinked {
			linked, native = true, native && SurelyNative(c.Entries, gpu)
		}
	}
	return linked, linked && native
}

// SurelyNative reports whether gpu is known to accept one of the cubins among
// entries. Where Loads doubts a cubin it falls back on PTX, so it is offered some.
func SurelyNative(entries []fatbin.Entry, gpu fatbin.Arch) bool {
	probe := append(slices.Clone(entries), fatbin.Entry{Kind: fatbin.PTX, Arch: gpu.GPU()})
	return !slices.Contains(fatbin.Loads(probe, gpu), len(entries))
}

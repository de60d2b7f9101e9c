package scan

import (
	"bytes"
	"fmt"
	"index/suffixarray"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/cubin"
)

// When an input has no code for the architecture of a device link, nvlink only warns. Its result
// is then a sound cubin that lacks the input's kernels.
//
// The headers show which inputs may have been left out, but an input may also have lost its code
// after the link. So those are looked for in the result, by the names of their kernels.
// Observed with CUDA 12.9 and 13.1: the host lists the kernels that it launches in the sections
// .nvHRKE and .nvHRKI, as patterns that end in a part of the mangled name, such as _Z4fill*.

// A LinkLoss is what the device links for one architecture left out.
type LinkLoss int

const (
	NoLoss LinkLoss = iota
	LostSome
	LostAll
)

// maxLinkedArchs bounds the work on a file that makes up architectures.
const maxLinkedArchs = 64

// deviceLinks is a file's side of its device links.
type deviceLinks struct {
	results []heldFatbin
	inputs  []heldFatbin
	// launched holds a part of the name of each kernel that the host launches, if listsKernels is set.
	launched     [][]byte
	listsKernels bool
	// kernels remembers the names in each input that was read.
	kernels map[*Fatbin][][]byte
}

type heldFatbin struct {
	*Fatbin
	file *File
}

// findLinkLosses returns the losses by the number of the architecture.
// It opens no entry unless some input may have been left out.
func (f *File) findLinkLosses() (map[int]LinkLoss, error) {
	links, err := f.deviceLinks()
	if err != nil {
		return nil, err
	}
	losses := map[int]LinkLoss{}
	for _, result := range links.results {
		for _, e := range result.Entries {
			if e.Kind == fatbin.Cubin && len(losses) < maxLinkedArchs {
				losses[e.Arch.Number] = NoLoss
			}
		}
	}
	for _, number := range slices.Sorted(maps.Keys(losses)) {
		if losses[number], err = links.loss(fatbin.Arch{Number: number}); err != nil {
			return nil, err
		}
	}
	return losses, nil
}

func (f *File) deviceLinks() (*deviceLinks, error) {
	links := &deviceLinks{kernels: map[*Fatbin][][]byte{}}
	linkedModules := map[string]bool{}
	for leaf := range f.Leaves() {
		before := len(links.results)
		for _, c := range leaf.Fatbins() {
			if c.linkResult && !c.Idle {
				links.results = append(links.results, heldFatbin{c, leaf})
			}
		}
		if len(links.results) == before {
			continue
		}
		modules, _, err := leaf.stringsIn(holdsModuleNames)
		if err != nil {
			return nil, err
		}
		for _, name := range modules {
			linkedModules[strings.TrimPrefix(string(name), "def ")] = true
		}
	}
	if len(links.results) == 0 {
		return links, nil
	}
	for leaf := range f.Leaves() {
		modules, _, err := leaf.stringsIn(holdsModuleNames)
		if err != nil {
			return nil, err
		}
		// An archive may also hold objects that await another link.
		if f.Linked() || slices.ContainsFunc(modules, func(name []byte) bool { return linkedModules[string(name)] }) {
			if err := links.addInputs(leaf); err != nil {
				return nil, err
			}
		}
	}
	return links, nil
}

func holdsModuleNames(section string) bool {
	return section == "__nv_module_id" || section == "__nv_mod"
}

func (d *deviceLinks) addInputs(f *File) error {
	for r, c := range f.Fatbins() {
		if r.Role == Relocatable {
			d.inputs = append(d.inputs, heldFatbin{c, f})
		}
	}
	patterns, found, err := f.stringsIn(func(name string) bool { return name == ".nvHRKE" || name == ".nvHRKI" })
	d.listsKernels = d.listsKernels || found
	for _, pattern := range patterns {
		pattern = bytes.TrimRight(pattern, "*")
		d.launched = append(d.launched, pattern[bytes.LastIndexByte(pattern, '*')+1:])
	}
	return err
}

// stringsIn returns the NUL-terminated strings in the chosen sections, and whether there is such a section.
func (f *File) stringsIn(chosen func(section string) bool) (all [][]byte, found bool, err error) {
	const most = 64 << 20
	for _, r := range f.sectionsNamed(chosen) {
		text, err := io.ReadAll(io.LimitReader(r, most))
		if err != nil {
			return nil, false, err
		}
		found = true
		all = slices.AppendSeq(all, bytes.FieldsFuncSeq(text, func(r rune) bool { return r == 0 }))
	}
	return all, found, nil
}

// loss looks for the inputs' kernels in the cubins that gpu loads.
func (d *deviceLinks) loss(gpu fatbin.Arch) (LinkLoss, error) {
	var cubins []Loaded
	archs := map[fatbin.Arch]bool{}
	for _, result := range d.results {
		before := len(cubins)
		for _, i := range fatbin.Loads(result.Entries, gpu) {
			if e := result.Entries[i]; e.Kind == fatbin.Cubin && !e.Obfuscated {
				cubins = append(cubins, Loaded{e, result.file})
				archs[e.Arch] = true
			}
		}
		if len(cubins) == before {
			return NoLoss, nil // nothing can be read of this link, and the headers judge it
		}
	}
	doubted := slices.DeleteFunc(slices.Clone(d.inputs), func(input heldFatbin) bool { return input.surelyLinked(archs) })
	if len(doubted) == 0 && len(d.inputs) > 0 {
		return NoLoss, nil
	}

	var names [][]byte
	for _, c := range cubins {
		more, err := kernelsOf(c)
		if err != nil {
			return NoLoss, err
		}
		names = append(names, more...)
	}
	index := suffixarray.New(bytes.Join(names, []byte{0}))
	lacks := func(name []byte) bool { return len(name) > 0 && len(index.Lookup(name, 1)) == 0 }
	lost, err := d.losesInput(doubted, lacks)
	lost = lost || slices.ContainsFunc(d.launched, lacks)
	switch {
	case len(names) == 0 && (lost || len(d.inputs) == 0 && !d.listsKernels):
		return LostAll, err
	case lost:
		return LostSome, err
	}
	return NoLoss, err
}

// surelyLinked reports whether every nvlink takes some entry for each of the architectures.
// cuthin's own builds fail unless that is so, and thinning then empties their inputs.
func (input heldFatbin) surelyLinked(archs map[fatbin.Arch]bool) bool {
	const oldThor = 101
	if input.file.LinkedByCuthin {
		return true
	}
	for arch := range archs {
		takes := func(e fatbin.Entry) bool {
			isOlder := e.Arch.Suffix == 0 && e.Arch.Number <= arch.Number && e.Arch.Number != oldThor
			return e.RunsOn(arch) && (e.Arch == arch || isOlder)
		}
		if !slices.ContainsFunc(input.Entries, takes) {
			return false
		}
	}
	return true
}

// losesInput reports whether the result lacks every kernel of some input. A link
// drops those that the host never launches, so a few may be missing for that reason.
func (d *deviceLinks) losesInput(inputs []heldFatbin, lacks func(name []byte) bool) (bool, error) {
	for _, input := range inputs {
		i := slices.IndexFunc(input.Entries, func(e fatbin.Entry) bool {
			return (e.Kind == fatbin.Cubin || e.Kind == fatbin.PTX) && !e.Obfuscated
		})
		if i < 0 && !d.listsKernels {
			return true, nil // nothing shows that it was linked
		}
		if i < 0 {
			continue
		}
		names, known := d.kernels[input.Fatbin]
		if !known {
			var err error
			if names, err = kernelsOf(Loaded{input.Entries[i], input.file}); err != nil {
				return false, err
			}
			d.kernels[input.Fatbin] = names
		}
		if len(names) > 0 && !slices.ContainsFunc(names, func(name []byte) bool { return !lacks(name) }) {
			return true, nil
		}
	}
	return false, nil
}

// kernelsOf returns the names of the kernels in a fatbin's cubin or PTX.
func kernelsOf(entry Loaded) (names [][]byte, err error) {
	code, err := entry.Payload(entry.File.R)
	if err != nil {
		return nil, err
	}
	var layout cubin.Layout
	if entry.Kind == fatbin.PTX {
		layout.ReadPTX(code)
	} else if err := layout.ReadCubin(code); err != nil {
		return nil, fmt.Errorf("the %v cubin at %#x: %w", entry.Entry, entry.Offset, err)
	}
	for _, function := range layout.Functions {
		if function.Kernel {
			names = append(names, bytes.Clone(function.Name))
		}
	}
	return names, nil
}

// countLinkLoss corrects the coverage for what a device link left out. linked holds what the results gave it.
func (s *Coverage) countLinkLoss(losses map[int]LinkLoss, linked Coverage) {
	if len(linked.Cubins) == 0 {
		return
	}
	newest := slices.MaxFunc(linked.Cubins, func(a, b Loaded) int { return a.Arch.Compare(b.Arch) })
	switch losses[newest.Arch.Number] {
	case NoLoss:
		return
	case LostSome:
		s.LeftOut = 1
	case LostAll:
		s.LeftOut = linked.Native + linked.JIT + linked.Unjudged
		s.Native -= linked.Native
		s.JIT -= linked.JIT
		s.Unjudged -= linked.Unjudged
		s.Renamed -= linked.Renamed
		s.Outranked -= linked.Outranked
		hollow := map[Loaded]bool{}
		for _, c := range linked.Cubins {
			hollow[c] = true
		}
		s.Cubins = slices.DeleteFunc(s.Cubins, func(c Loaded) bool { return hollow[c] })
	}
	s.Unserved += s.LeftOut
	s.LinkedFor = newest.Arch
}

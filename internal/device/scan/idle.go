package scan

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/cuthin/cuthin/internal/binfmt/coderef"
	"github.com/cuthin/cuthin/internal/splice"
)

// Whenever nvcc links, it runs a device link too, even if no object needs one.
// The result is an idle fatbin: it has no kernels, and the host never registers
// it. It is empty, or has a cubin for each architecture of the link command,
// which may be only nvcc's default.
//
// Any other empty fatbin has lost its kernels. Idle ones are told apart by the
// host's side alone, which no thinning changes. Observed with CUDA 12.9 and 13.1:
// a link with inputs puts "def NAME" for each in the section __nv_module_id, and
// has code that registers its wrapper. An idle link has neither.

// hasLinkInputs reports whether some device link in the file may have had inputs.
func (f *File) hasLinkInputs(sections []section) (bool, error) {
	if slices.ContainsFunc(f.Regions, func(r *Region) bool { return r.Role == Relocatable }) {
		return true, nil
	}
	// The names are short, so this is room for hundreds of thousands.
	const most = 16 << 20
	for _, s := range sections {
		if !holdsModuleNames(s.Name) {
			continue
		}
		names := make([]byte, min(s.Size, most))
		if err := splice.ReadFull(f.R, names, s.Offset); err != nil {
			return false, err
		}
		if s.Size > most || bytes.Contains(names, []byte("def ")) {
			return true, nil
		}
	}
	return false, nil
}

// markIdle finds the idle fatbins of a linked file. It reads the host's code
// only if there are several device links, and inputs for some of them.
func (m *addressMap) markIdle(p coderef.Program) error {
	var results []*Fatbin
	for _, c := range m.fatbins {
		if c.DeviceLinked {
			c.linkResult = true
			results = append(results, c)
		}
	}
	if len(results) == 0 {
		return nil
	}
	hasInputs, err := m.file.hasLinkInputs(m.sections)
	if err != nil || hasInputs && len(results) == 1 {
		return err
	}
	var registered map[*Fatbin]bool
	if hasInputs {
		registered, err = m.registered(p, results)
		if err != nil || len(registered) == 0 {
			return err // one of them is registered, in a way that cannot be seen
		}
	}
	for _, c := range results {
		c.Idle = !registered[c]
	}
	return nil
}

// registered returns those of the fatbins to whose wrappers the host refers.
func (m *addressMap) registered(p coderef.Program, fatbins []*Fatbin) (map[*Fatbin]bool, error) {
	var ranges []coderef.Range
	owners := map[uint64]*Fatbin{}
	for _, c := range fatbins {
		for _, addr := range c.Wrappers {
			owners[addr] = c
			ranges = append(ranges, coderef.Range{Addr: addr, Size: wrapperPointer, Exact: true})
		}
	}
	slices.SortFunc(ranges, func(a, b coderef.Range) int { return cmp.Compare(a.Addr, b.Addr) })
	hits, err := coderef.Search(m.file.R, p, m.hostBlocks(), ranges)
	found := map[*Fatbin]bool{}
	for i, hit := range hits {
		if hit != 0 {
			found[owners[ranges[i].Addr]] = true
		}
	}
	return found, err
}

// markLinkObject recognises the object that nvcc -dlink writes: it has one
// fatbin, and one wrapper, of a device link.
func (f *File) markLinkObject(sections []section) error {
	if len(f.Regions) != 1 || f.Regions[0].Role != Loadable || len(f.Regions[0].Fatbins) != 1 {
		return nil
	}
	wrappers, err := f.readWrappers(sections)
	if err != nil || len(wrappers) != 1 {
		return err
	}
	c := f.Regions[0].Fatbins[0]
	for _, w := range wrappers {
		c.linkResult = w.deviceLinked
	}
	if !c.linkResult {
		return nil
	}
	hasInputs, err := f.hasLinkInputs(sections)
	c.Idle = !hasInputs
	return err
}

// Emptied returns how many of the file's fatbins have lost all their entries,
// and how many fatbins there are. Neither count has those that hold no kernels
// for the driver to load, as [File.HoldsKernels] tells.
func (f *File) Emptied() (empty, all int) {
	for leaf := range f.Leaves() {
		holds := leaf.HoldsKernels()
		for r, c := range leaf.Fatbins() {
			if !holds(r, c) {
				continue
			}
			all++
			if len(c.Entries) == 0 {
				empty++
			}
		}
	}
	return empty, all
}

// HoldsKernels returns a test for the file's own fatbins. It is false of an idle
// one, and of an input to a device link whose result is in the file.
func (f *File) HoldsKernels() func(*Region, *Fatbin) bool {
	linked := false
	for _, c := range f.Fatbins() {
		linked = linked || c.DeviceLinked && !c.Idle
	}
	return func(r *Region, c *Fatbin) bool { return !c.Idle && !(linked && r.Role == Relocatable) }
}

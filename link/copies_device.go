package link

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/ianlancetaylor/demangle"

	"github.com/cuthin/cuthin/fatbin"
)

var (
	// interchangeable matches the routines of ptxas, whose names say what they compute, and CUB's kernel with no code.
	interchangeable = regexp.MustCompile(`^__cuda_sm|^_ZN3cub.*11EmptyKernelI`)
	// ofCCCL matches names in CUB, Thrust, libcu++ and the NVTX that they call.
	// Their variables are constants, caches of facts about a GPU, or a profiler's labels.
	ofCCCL = regexp.MustCompile(`^_Z(GV)?Z*NK?(3cub|6thrust|4cuda|5nvtx3)`)
)

// firstDifference returns a symbol of which a linker would keep one copy although the two batches' differ, or "".
func firstDifference(a, b *batch, kernels bool) string {
	found := ""
	for _, name := range slices.Sorted(maps.Keys(a.code.Defined)) {
		one, other := a.code.Defined[name], b.code.Defined[name]
		if other == nil || one.Same(other) || interchangeable.MatchString(name) {
			continue
		}
		merged := one.Weak && other.Weak
		if one.Kernel && (merged || kernels) {
			return name // which users know better than what it calls
		}
		if merged && !kernels && found == "" {
			found = name
		}
	}
	return found
}

func describeDifference(name string, a, b *batch) string {
	one := a.code.Defined[name]
	what := "device function"
	if one.Kernel {
		what = "kernel"
	} else if one.Variable {
		what = "device variable"
	}
	return fmt.Sprintf("the %s %s differs between %s and %s, which have different settings",
		what, demangle.Filter(name), one.Object, b.code.Defined[name].Object)
}

const copiesRemedy = "give the files the same settings, or give each a copy of its own, with static or another template argument"

// refuseSharedKernels is for Windows, where cuthin cannot rename a kernel's handle.
func refuseSharedKernels(batches []*batch) error {
	for i, a := range batches {
		for _, b := range batches[:i] {
			if name := firstDifference(b, a, true); name != "" {
				return fmt.Errorf("%s, and the linker would keep only one; %s", describeDifference(name, b, a), copiesRemedy)
			}
		}
	}
	return nil
}

// separateDeviceLinks sets the link of each batch.
func separateDeviceLinks(batches []*batch) error {
	var done []*batch
	for _, first := range batches {
		if !first.linked || slices.Contains(done, first) {
			continue
		}
		together := first.linkable(batches)
		done = append(done, together...)
		if err := splitDeviceLink(together); err != nil {
			return err
		}
	}
	return nil
}

// linkable returns the batches that go through a device link for b's architectures.
func (b *batch) linkable(all []*batch) []*batch {
	return slices.DeleteFunc(slices.Clone(all), func(o *batch) bool { return !o.linked || !slices.Equal(o.arch, b.arch) })
}

// contestRuntime reports whether a device link for PTX, which takes the device runtime
// unasked, stands beside a link for other architectures. A library can hold the runtime only once.
func contestRuntime(batches []*batch) bool {
	for _, b := range batches {
		other := func(o *batch) bool { return o.linked && !slices.Equal(o.arch, b.arch) }
		if b.linked && isAllPTX(b.arch) && slices.ContainsFunc(batches, other) {
			return true
		}
	}
	return false
}

// isAllPTX reports whether none of the architectures gets a cubin.
func isAllPTX(arch fatbin.List) bool {
	return !slices.ContainsFunc(arch, func(t fatbin.Target) bool { return t.Cubin })
}

// splitDeviceLink leaves batches in one link unless their copies differ. Then only those that are tied stay together.
func splitDeviceLink(batches []*batch) error {
	if a, _, _ := findClash(batches); a == nil {
		return nil
	}
	// Link 0 has the device runtime and the static libraries, and all that need them.
	reasons := map[*batch]string{}
	for i, b := range batches {
		reasons[b] = outsideNeed(b, batches)
		if reasons[b] == "" && !b.system {
			b.link = i + 1
		}
	}
	for i, a := range batches {
		for _, b := range batches[:i] {
			reason := tie(a, b)
			if reason == "" {
				continue
			}
			reasons[a] = reason
			kept, merged := min(a.link, b.link), max(a.link, b.link)
			for _, c := range batches {
				if c.link == merged {
					c.link = kept
				}
			}
		}
	}
	if a, b, name := findClash(batches); a != nil {
		return fmt.Errorf("%s, and a device link would keep only one. The files cannot be linked apart, since %s; %s",
			describeDifference(name, a, b), cmp.Or(reasons[b], reasons[a], "both are tied to a third"), copiesRemedy)
	}
	// The first link cannot be left with only libraries to search.
	if !slices.ContainsFunc(batches, func(b *batch) bool { return b.link == 0 }) {
		first := batches[0].link
		for _, b := range batches {
			if b.link == first {
				b.link = 0
			}
		}
	}
	return nil
}

// findClash returns two batches of one link, and a symbol in which they differ.
func findClash(batches []*batch) (a, b *batch, name string) {
	for i, b := range batches {
		for _, a := range batches[:i] {
			if a.link != b.link {
				continue
			}
			if name := firstDifference(a, b, false); name != "" {
				return a, b, name
			}
		}
	}
	return nil, nil, ""
}

// outsideNeed says what a batch uses that none of them defines, or returns "".
func outsideNeed(b *batch, all []*batch) string {
	for _, name := range slices.Sorted(maps.Keys(b.code.Imports)) {
		if !slices.ContainsFunc(all, func(o *batch) bool { return o.code.Defined[name] != nil }) {
			return "they need a library that can be linked only once, for " + demangle.Filter(name)
		}
	}
	return ""
}

// tie says why two batches must be in one device link, or returns "".
func tie(a, b *batch) string {
	for _, pair := range [][2]*batch{{a, b}, {b, a}} {
		user, owner := pair[0].code, pair[1].code
		for _, name := range slices.Sorted(maps.Keys(owner.Defined)) {
			own := user.Defined[name]
			if user.Imports[name] && own == nil {
				return "one takes " + demangle.Filter(name) + " from the other"
			}
			if own != nil && own.Variable && !ofCCCL.MatchString(name) {
				return "they share the variable " + demangle.Filter(name)
			}
		}
	}
	if (a.code.Open || b.code.Open) && len(a.code.Defined) > 0 && len(b.code.Defined) > 0 {
		return "one has virtual functions, function pointers or prebuilt LTO code, which may lead to the other"
	}
	return ""
}

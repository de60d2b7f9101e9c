package release

import (
	"fmt"
	"slices"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/build/manifest"
	"github.com/cuthin/cuthin/internal/device/serve"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/link"
	"github.com/cuthin/cuthin/templates"
	"github.com/cuthin/cuthin/thin"
)

// serves reports whether variant i (0 is the fat library) does on gpu all that
// the library can. What a group leaves out on purpose counts as served.
func (l *libraryRelease) serves(i int, gpu fatbin.Arch) bool {
	if slices.ContainsFunc(l.siblings, func(s *libraryRelease) bool { return !s.serves(i, gpu) }) {
		return false
	}
	if !l.hasCode {
		return true
	}
	fat := func(fatbin.Arch) serve.Reach { return l.reach[0] }
	// If groups have all the device code, a GPU may be meant to get none.
	runs := l.reach[i].Fatbins(gpu) > 0 || l.isMeantFor(i, gpu)
	return runs && l.reach[i].Ask(gpu, serve.PurposeOf(l.arch.GPUs(), fat, l.gap)) == serve.Served
}

// isMeantFor reports whether code that is built for the list would, in variant i, run on gpu.
func (l *libraryRelease) isMeantFor(i int, gpu fatbin.Arch) bool {
	targets := l.arch
	if i > 0 {
		targets = l.arch.For(l.arch.GPUs()[i-1])
	}
	return slices.ContainsFunc(targets, func(t fatbin.Target) bool {
		cubin, ptx := fatbin.Entry{Kind: fatbin.Cubin, Arch: t.Arch}, fatbin.Entry{Kind: fatbin.PTX, Arch: t.Arch}
		return cubin.RunsOn(gpu) || t.PTX && ptx.RunsOn(gpu)
	})
}

// noticeFatOnly points out the GPUs that a group is built for, and that no thin
// variant serves. They are those that the list reaches only through PTX.
func (p *project) noticeFatOnly(l *libraryRelease) {
	variants := l.loaderVariants()
	var gpus []fatbin.Arch
	for _, gpu := range slices.Concat(l.groups...).GPUs() {
		serves := func(v templates.LoaderVariant) bool { return v.Serves(gpu) }
		if serves(variants[0]) && !slices.ContainsFunc(variants[1:], serves) && !slices.Contains(gpus, gpu) {
			gpus = append(gpus, gpu)
		}
	}
	if gpus != nil {
		p.notice(fmt.Sprintf("only the fat variant of %s has a group's code for %s; add that to arch, to get a variant and a wheel that serve it", l.Name, phrase.And(gpus)))
	}
}

// gap counts the fat library's fatbins that are not meant for gpu.
func (l *libraryRelease) gap(gpu fatbin.Arch) (n int) {
	if len(l.groups) == 0 {
		return 0
	}
	holdsKernels := l.fat.HoldsKernels()
	for r, c := range l.fat.Fatbins() {
		if holdsKernels(r, c) && len(c.Entries) > 0 && len(fatbin.Loads(c.Entries, gpu)) == 0 && l.isNarrow(c.Entries) {
			n++
		}
	}
	return n
}

// isNarrow reports whether a fatbin is surely not one of those that were built
// for the whole list: it leaves out a GPU of the list, or has an architecture
// that only a group names.
func (l *libraryRelease) isNarrow(entries []fatbin.Entry) bool {
	names := func(list fatbin.List, arch fatbin.Arch) bool {
		return slices.ContainsFunc(list, func(t fatbin.Target) bool { return t.Arch == arch })
	}
	ofGroup := func(entry fatbin.Entry) bool {
		return !names(l.arch, entry.Arch) && names(slices.Concat(l.groups...), entry.Arch)
	}
	// A target that has only PTX finds nothing in the result of any device link.
	leftOut := func(t fatbin.Target) bool { return t.Cubin && len(fatbin.Loads(entries, t.Arch.GPU())) == 0 }
	return slices.ContainsFunc(entries, ofGroup) || slices.ContainsFunc(l.arch, leftOut)
}

// groupArchs returns the lists of a library's groups that have their own.
func groupArchs(l link.Library) (lists []fatbin.List) {
	for _, g := range l.Groups {
		if len(g.Arch) > 0 {
			lists = append(lists, g.Arch)
		}
	}
	return lists
}

// hasGaps reports whether some source may be meant to have no code for a GPU of the list.
func (p *project) hasGaps() bool {
	return slices.ContainsFunc(p.Built(), func(l *manifest.Library) bool { return len(groupArchs(l.Library)) > 0 })
}

// excuseGaps silences the notice that thinning emptied a fatbin, where the manifest asks for just that.
func (p *project) excuseGaps() {
	notice := p.opts.Observer.Notice
	if notice == nil || !p.hasGaps() {
		return
	}
	p.opts.Observer.Notice = func(n thin.Notice) {
		if n.Kind != thin.NoticeEmptied {
			notice(n)
		}
	}
}

package nvprune

import (
	"slices"

	"github.com/cuthin/cuthin/fatbin"
)

// A Loss is what one GPU ran before pruning and will not run after it. The
// numbers count fatbins.
type Loss struct {
	GPU fatbin.Arch
	// Dropped lists the entries that it would have loaded.
	Dropped []fatbin.Entry

	Dead    int // nothing left runs on it
	JIT     int // it had a cubin, and now compiles PTX
	Changed int // it loads another entry
}

// Losses holds a loss for each GPU that a rule names, in the rule's order.
type Losses struct {
	rule Rule
	All  []Loss
}

// Losses starts a tally.
func (r Rule) Losses() *Losses {
	l := &Losses{rule: r}
	for _, gpu := range r.GPUs() {
		l.All = append(l.All, Loss{GPU: gpu})
	}
	return l
}

// Add counts one fatbin, except against the GPUs that are spared, since they get its kernels from another.
func (l *Losses) Add(entries []fatbin.Entry, relocatable bool, spared ...fatbin.Arch) {
	keep := l.rule.Keep(entries, relocatable)
	left, stays := pick(entries, keep), map[int64]bool{}
	for _, e := range left {
		stays[e.Offset] = true
	}
	for i := range l.All {
		loss := &l.All[i]
		before, after := pick(entries, fatbin.Loads(entries, loss.GPU)), pick(left, fatbin.Loads(left, loss.GPU))
		dropped := slices.DeleteFunc(slices.Clone(before), func(e fatbin.Entry) bool { return stays[e.Offset] })
		switch {
		case len(dropped) == 0, slices.Contains(spared, loss.GPU):
			continue
		case len(after) == 0:
			loss.Dead++
		case !l.rule.wantsCubin(loss.GPU, relocatable):
			continue
		case hasCubin(before) && !hasCubin(after):
			loss.JIT++
		case !losesBest(dropped, after):
			continue
		default:
			loss.Changed++
		}
		loss.Dropped = append(loss.Dropped, dropped...)
	}
}

// wantsCubin is false where the command line itself asks that gpu be left with PTX.
func (r Rule) wantsCubin(gpu fatbin.Arch, relocatable bool) bool {
	return !(relocatable && r.NoRelocatableELF) &&
		slices.ContainsFunc(r.Codes, func(code fatbin.Entry) bool { return code.Kind == fatbin.Cubin && code.Arch.GPU() == gpu })
}

// losesBest is false if what stays is code for the one GPU, which the driver prefers.
func losesBest(dropped, after []fatbin.Entry) bool {
	return !slices.ContainsFunc(after, func(e fatbin.Entry) bool {
		return e.Arch.Suffix == fatbin.Specific && (e.Kind == fatbin.Cubin || !hasCubin(dropped))
	})
}

func hasCubin(entries []fatbin.Entry) bool {
	return slices.ContainsFunc(entries, func(e fatbin.Entry) bool { return e.Kind == fatbin.Cubin })
}

func pick(entries []fatbin.Entry, positions []int) []fatbin.Entry {
	picked := make([]fatbin.Entry, len(positions))
	for i, at := range positions {
		picked[i] = entries[at]
	}
	return picked
}

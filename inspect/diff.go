package inspect

import (
	"cmp"
	"context"
	"maps"
	"os"
	"slices"

	"github.com/cuthin/cuthin/bundle"
	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/blame"
	"github.com/cuthin/cuthin/internal/device/scan"
)

// DiffOptions say what [Diff] reports.
type DiffOptions struct {
	// By is [ByTemplate] if it is empty.
	By Grouping
	// Targets limits the report to the entries that these GPUs load.
	Targets fatbin.List
	// Top, if it is above zero, limits the rows.
	Top int
	// MaxGrowth, if set, decides the report's OK.
	MaxGrowth  *Growth
	Registries bundle.RegistryOptions
	Observer   bundle.Observer
}

// A DiffReport is the result of [Diff].
type DiffReport struct {
	// OK is false if the size grew by more than is allowed, or a file could not be read.
	OK  bool     `json:"ok"`
	Old string   `json:"old"`
	New string   `json:"new"`
	By  Grouping `json:"by"`
	// Change is that of the whole file, or of all the files in a folder or an image.
	// With targets, it is that of the entries which they load.
	Change
	// Allowed is the most that the size may grow, in bytes, if there is a limit.
	Allowed *int64 `json:"max_growth,omitempty"`
	// Host is all that is not device code, unpacked.
	Host Change `json:"host"`
	// Device is the entries counted. Rows and Rest add up to it, and so does Code.
	Device Change       `json:"device"`
	Code   []CodeChange `json:"architectures"`
	// HIP is the code for AMD's GPUs, by target. It is in no row.
	HIP []CodeChange `json:"hip,omitempty"`
	// Rows starts with the largest change, and ends with the rows that are the same.
	Rows []DiffRow `json:"rows"`
	Rest Change    `json:"rest"`
	// Counts holds how many rows have each status, those cut off included.
	Counts map[string]int `json:"counts"`
	// Worse lists the GPUs that the new build serves less well.
	Worse      []VerdictChange  `json:"worse_gpus"`
	Unreadable []string         `json:"unreadable"`
	Failed     []bundle.Failure `json:"failed"`
	Unopened   []Unopened       `json:"unopened,omitempty"`
}

// A Change is a size as stored, before and after.
type Change struct {
	OldSize int64 `json:"old_size"`
	Size    int64 `json:"size"`
}

// Growth is negative for what shrank.
func (c Change) Growth() int64 { return c.Size - c.OldSize }

// A CodeChange is that of all the entries of one kind and architecture.
type CodeChange struct {
	Name string `json:"name"`
	Change
}

// A VerdictChange is what a GPU got from the old build, and gets from the new.
type VerdictChange struct {
	GPU fatbin.Arch `json:"gpu"`
	Old Verdict     `json:"old"`
	New Verdict     `json:"new"`
}

// A DiffRow is a row of the new build. One that was removed has only its names.
type DiffRow struct {
	Row
	// Status is added, removed, changed or same. Functions are the same if their code is as long
	// as it was, and stored in the same way. Their share of a compressed entry may still move a little.
	Status  string `json:"status"`
	OldSize int64  `json:"old_size"`
	OldCode int64  `json:"old_code"`
}

// Diff reports how the device code changed from one build to another. Each path may be anything that [Sizes] takes.
// A function is the same one if only CUB's or Thrust's version and architectures, or a source file's hash, changed in its name.
func Diff(ctx context.Context, oldPath, newPath string, opts DiffOptions) (*DiffReport, error) {
	by, gpus := cmp.Or(opts.By, ByTemplate), opts.Targets.GPUs()
	if err := by.check(); err != nil {
		return nil, err
	}
	ledger := blame.NewLedger(gpus, false)
	before, err := readAccount(ctx, ledger, []string{oldPath}, opts.Observer, opts.Registries)
	if err != nil {
		return nil, err
	}
	after, err := readAccount(ctx, ledger, []string{newPath}, opts.Observer, opts.Registries)
	if err != nil {
		return nil, err
	}

	r := &DiffReport{
		Old: oldPath, New: newPath, By: by,
		Change:     Change{before.wholeSize(oldPath), after.wholeSize(newPath)},
		Host:       Change{before.hostSize(), after.hostSize()},
		Device:     Change{blame.Sum(before.fatbins).Size, blame.Sum(after.fatbins).Size},
		Code:       codeChanges(before, after),
		HIP:        hipChanges(before, after),
		Unopened:   append(before.unopened, after.unopened...),
		Worse:      worseGPUs(gpus, before.scans, after.scans),
		Unreadable: append(before.unreadable, after.unreadable...),
		Failed:     append(before.failed, after.failed...),
	}
	if len(gpus) > 0 {
		r.Change = r.Device
	}
	r.OK = len(r.Failed) == 0
	if opts.MaxGrowth != nil {
		r.Allowed = new(opts.MaxGrowth.of(r.OldSize))
		r.OK = r.OK && r.Growth() <= *r.Allowed
	}
	pairs := pairUp(by.groups(before.fatbins, blame.ByStableKernel), by.groups(after.fatbins, blame.ByStableKernel))
	if err := r.addRows(ctx, pairs, opts.Top); err != nil {
		return nil, err
	}
	return r, nil
}

// wholeSize is what a file takes as it is shipped, and so compressed if it is a wheel.
func (a *account) wholeSize(path string) int64 {
	info, err := os.Stat(path)
	if err == nil && info.Mode().IsRegular() {
		return info.Size()
	}
	return a.size
}

func (a *account) hostSize() int64 {
	host := a.size
	for _, code := range scan.Inventory(a.scans...) {
		host -= code.Size
	}
	for _, code := range hipOf(a.scans...) {
		host -= code.Size
	}
	return host
}

func hipChanges(before, after *account) (changes []CodeChange) {
	old := map[string]int64{}
	for _, code := range hipOf(before.scans...) {
		old[code.Target] = code.Size
	}
	for _, both := range hipOf(slices.Concat(before.scans, after.scans)...) {
		changes = append(changes, CodeChange{both.Target, Change{old[both.Target], both.Size - old[both.Target]}})
	}
	return changes
}

func codeChanges(before, after *account) []CodeChange {
	sizes := func(a *account) map[fatbin.Entry]int64 {
		sums := map[fatbin.Entry]int64{}
		for _, c := range a.fatbins {
			for _, e := range c.Entries {
				sums[fatbin.Entry{Kind: e.Kind, Arch: e.Arch}] += e.Size
			}
		}
		return sums
	}
	old, now := sizes(before), sizes(after)
	either := maps.Clone(old)
	maps.Copy(either, now)
	changes := []CodeChange{}
	for _, code := range slices.SortedFunc(maps.Keys(either), fatbin.Entry.CompareCode) {
		changes = append(changes, CodeChange{code.String(), Change{old[code], now[code]}})
	}
	return changes
}

// worseGPUs compares the verdicts on gpus, or else on every GPU that is known or that the old build names.
func worseGPUs(gpus []fatbin.Arch, before, after []*scan.File) []VerdictChange {
	if len(gpus) == 0 {
		gpus = fatbin.Known()
		// Each verdict takes a pass over all the code, so made-up names must not multiply them.
		limit := 2 * len(gpus)
		for _, code := range scan.Inventory(before...) {
			if code.Kind == fatbin.Cubin && len(gpus) < limit && !slices.Contains(gpus, code.Arch.GPU()) {
				gpus = append(gpus, code.Arch.GPU())
			}
		}
	}
	bestFirst := []Verdict{Native, JIT, Unjudged, Partial, Nothing}
	worse := []VerdictChange{}
	for _, gpu := range gpus {
		old, now := verdictOf(gpu, before...), verdictOf(gpu, after...)
		if slices.Index(bestFirst, now) > slices.Index(bestFirst, old) {
			worse = append(worse, VerdictChange{gpu, old, now})
		}
	}
	return worse
}

// A pair is one group in both builds. It is empty in a build that lacks it.
type pair struct {
	old, now *blame.Group
	status   string
}

func pairUp(before, after []*blame.Group) (pairs []pair) {
	unmatched := map[blame.Key]*blame.Group{}
	for _, g := range before {
		unmatched[g.Key] = g
	}
	for _, now := range after {
		old := unmatched[now.Key]
		delete(unmatched, now.Key)
		switch {
		case old == nil:
			pairs = append(pairs, pair{&blame.Group{}, now, "added"})
		case old.Code == now.Code && old.Shape == now.Shape && (now.OfFunctions || old.Size == now.Size):
			pairs = append(pairs, pair{old, now, "same"})
		default:
			pairs = append(pairs, pair{old, now, "changed"})
		}
	}
	for _, old := range before {
		if unmatched[old.Key] != nil {
			pairs = append(pairs, pair{old, &blame.Group{}, "removed"})
		}
	}
	slices.SortStableFunc(pairs, func(a, b pair) int { return cmp.Compare(b.weight(), a.weight()) })
	return pairs
}

// weight orders the rows.
func (p pair) weight() int64 {
	if p.status == "same" {
		return -1
	}
	return max(p.now.Size-p.old.Size, p.old.Size-p.now.Size)
}

func (r *DiffReport) addRows(ctx context.Context, pairs []pair, limit int) error {
	r.Counts = map[string]int{"added": 0, "removed": 0, "changed": 0, "same": 0}
	for _, p := range pairs {
		r.Counts[p.status]++
	}
	r.Rows, r.Rest = []DiffRow{}, r.Device
	for _, p := range top(pairs, limit) {
		if err := ctx.Err(); err != nil {
			return err
		}
		row := DiffRow{r.By.row(p.now), p.status, p.old.Size, p.old.Code}
		if p.status == "removed" {
			gone := r.By.row(p.old)
			row.Name, row.Symbol = gone.Name, gone.Symbol
		}
		r.Rows = append(r.Rows, row)
		r.Rest.OldSize -= row.OldSize
		r.Rest.Size -= row.Size
	}
	return nil
}

package nvprune

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/compat"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/safefile"
)

// A Warning is one cost of pruning.
type Warning struct {
	Text string
	// GPU, unless it is zero, loses code that thinning for it would keep.
	GPU fatbin.Arch
}

// Warnings says what pruning the file at path by the rule costs the GPUs that it names.
func (r Rule) Warnings(path string) ([]Warning, error) {
	file, info, err := safefile.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	f, err := scan.Open(file, info.Size())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}

	losses, fatbins, kept := r.Losses(), 0, 0
	for leaf := range f.Leaves() {
		byResults := r.servedByResults(leaf)
		for region, c := range leaf.Fatbins() {
			relocatable := region.Role == scan.Relocatable
			if region.Role == scan.Data {
				kept += len(c.Entries)
			} else if len(c.Entries) > 0 {
				var spared []fatbin.Arch
				if relocatable {
					spared = byResults
				}
				losses.Add(c.Entries, relocatable, spared...)
				fatbins, kept = fatbins+1, kept+len(r.Keep(c.Entries, relocatable))
			}
		}
	}

	var warnings []Warning
	if fatbins > 0 && kept == 0 {
		warnings = append(warnings, Warning{Text: fmt.Sprintf("no device code matched, so all of it was removed (it had %s)", phrase.And(scan.Inventory(f)))})
	}
	for _, loss := range losses.All {
		var effects []string
		count := func(n int, effect string) {
			if n > 0 {
				effects = append(effects, fmt.Sprintf("%s in %d", effect, n))
			}
		}
		count(loss.Dead, "has nothing to run")
		count(loss.JIT, "must compile PTX")
		count(loss.Changed, "runs other code")
		if len(effects) > 0 {
			text := fmt.Sprintf("%v loses the %s code that it loads, and %s of %s",
				loss.GPU, compat.Names(loss.Dropped), strings.Join(effects, ", "), phrase.Count(fatbins, "fatbin"))
			warnings = append(warnings, Warning{text, loss.GPU})
		}
	}
	return warnings, nil
}

// servedByResults returns the rule's GPUs for which each device link of a linked
// file keeps a cubin. The driver then has no use for the links' inputs.
func (r Rule) servedByResults(f *scan.File) []fatbin.Arch {
	gpus, found := r.GPUs(), false
	for _, c := range f.Fatbins() {
		if !f.Linked() || !c.IsLinkResult() || c.Idle {
			continue
		}
		found = true
		left := pick(c.Entries, r.Keep(c.Entries, false))
		gpus = slices.DeleteFunc(gpus, func(gpu fatbin.Arch) bool { return !hasCubin(pick(left, fatbin.Loads(left, gpu))) })
	}
	if !found {
		return nil
	}
	return gpus
}

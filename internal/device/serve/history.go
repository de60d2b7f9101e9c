package serve

import (
	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/device/stamp"
	"github.com/cuthin/cuthin/internal/phrase"
)

// History says, as a clause, how a file came by its stamp.
func History(s *scan.Stamp) string {
	earlier := ""
	if s.Presumed {
		earlier = ", after a run that emptied fatbins and left no record of their GPUs"
	}
	switch {
	case s.Err != nil:
		return "it was thinned for unknown GPUs, and " + s.Err.Error()
	case s.Named.Empty():
		return "it was pruned" + earlier
	}
	return "it was thinned for " + phrase.And(s.Named.GPUs()) + earlier
}

// A Label is a container image's own record of having been thinned.
type Label struct {
	// GPUs is empty if there is no such record.
	GPUs []fatbin.Arch
	// BeforeStamps is set if the image was once thinned with no stamps left, so that later ones do not tell all.
	BeforeStamps bool
}

// Decides reports whether the label must be gone by, given the reach of all the image's files.
func (l Label) Decides(all Reach) bool { return len(l.GPUs) > 0 && (!all.Stamped || l.BeforeStamps) }

// Presumed returns the GPUs that are taken to have lost kernels, beyond what stamps
// say. If the label decides, those are the ones that it does not name and that some fatbin has nothing for.
func (l Label) Presumed(all Reach) stamp.Set {
	if !l.Decides(all) {
		return stamp.Set{}
	}
	return all.Incomplete.Without(stamp.SetOf(l.GPUs...))
}

// History says, as a clause, what the label records.
func (l Label) History() string {
	return "the image's annotation says that it was thinned for " + phrase.And(l.GPUs)
}

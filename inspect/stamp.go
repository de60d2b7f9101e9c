package inspect

import (
	"slices"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/device/serve"
	"github.com/cuthin/cuthin/internal/device/stamp"
	"github.com/cuthin/cuthin/internal/phrase"
)

// A Stamp is what a thinned library or program says of itself.
type Stamp struct {
	// ThinnedFor lists the GPUs that were named. It is empty if the file was pruned.
	ThinnedFor []fatbin.Arch `json:"thinned_for"`
	// Lost lists the GPUs, of those that cuthin knows, that lost kernels.
	Lost []fatbin.Arch `json:"lost"`
	// LostFuture is set if newer GPUs lost kernels too, since the PTX for them went.
	LostFuture bool `json:"lost_future"`
	// Presumed is set if an earlier run emptied fatbins and left no stamp. Every GPU that may have lost kernels then counts.
	Presumed bool `json:"presumed,omitempty"`
	// Unreadable, if set, says why the stamp cannot be read. Every GPU that may have lost kernels then counts.
	Unreadable string `json:"unreadable,omitempty"`
}

// stampOf returns nil for a file that has none.
func stampOf(f *scan.File) *Stamp {
	if f.Stamp == nil {
		return nil
	}
	lost := serve.Of(f).Lost
	s := &Stamp{ThinnedFor: f.Stamp.Named.GPUs(), Lost: lost.Known(), LostFuture: lost.HasFuture(), Presumed: f.Stamp.Presumed}
	if f.Stamp.Err != nil {
		s.Unreadable = f.Stamp.Err.Error()
	}
	return s
}

// A loss is the GPUs that an earlier run took kernels from, in one file.
type loss struct {
	gpus stamp.Set
	why  string
}

// losses returns one for each file of a survey that has been scanned.
func (s *survey) losses() []loss {
	reaches := make([]serve.Reach, len(s.files))
	images := map[*serve.Label]serve.Reach{}
	for i, f := range s.files {
		if !f.listed() || f.found.Stamp == nil && f.System == nil {
			continue
		}
		reaches[i] = serve.Of(f.found)
		all := images[f.System]
		all.Add(reaches[i])
		images[f.System] = all
	}
	losses := make([]loss, len(s.files))
	for i, f := range s.files {
		switch {
		case !f.listed():
		case f.System != nil && f.System.Decides(images[f.System]):
			presumed := f.System.Presumed(images[f.System]).And(reaches[i].Incomplete)
			losses[i] = loss{presumed.Or(reaches[i].Lost), f.System.History()}
		case f.found.Stamp != nil:
			losses[i] = loss{reaches[i].Lost, serve.History(f.found.Stamp)}
		}
	}
	return losses
}

// markLost records in a file's findings which GPUs lost kernels.
func (f *CheckedFile) markLost(l loss) {
	f.whyLost = l.why
	for i := range f.GPUs {
		found := &f.GPUs[i]
		if l.gpus.Has(found.GPU) {
			found.Lost = true
			found.Reasons = append(slices.Clip(found.Reasons), "kernels were removed: "+l.why)
		}
	}
}

// checkLost fails each GPU that lost kernels, however well the other files serve it.
func (r *CheckReport) checkLost() {
	for g, gpu := range r.GPUs {
		var files []CheckedFile
		for _, f := range r.Files {
			if len(f.GPUs) > 0 && f.GPUs[g].Lost {
				files = append(files, f)
			}
		}
		if files == nil {
			continue
		}
		where := phrase.Name(files[0].Path)
		if len(files) > 1 {
			where = phrase.Count(len(files), "file") + ", such as " + where
		}
		r.fail("", "%v lost kernels in %s: %s", gpu, where, files[0].whyLost)
	}
}

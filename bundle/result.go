package bundle

import (
	"maps"
	"slices"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/pack"
)

// A Result is what [Thin] did, or in a dry run would do.
type Result struct {
	DryRun bool `json:"dry_run"`
	// Files has an element for each output of each binary with device code.
	Files []File `json:"files"`
	// Failed lists what could not be done in a folder, or to a package's record.
	Failed []Failure `json:"failed"`
	// Records lists the package records that were updated.
	Records         []string `json:"records"`
	ImportLibraries []string `json:"implibs,omitempty"`
	// Folders has a total for each folder or archive that was written.
	Folders []File `json:"folders,omitempty"`
	// Images has a total for each output of a container image.
	Images []Image `json:"images,omitempty"`
}

// A File is what became of one output.
type File struct {
	Input     string        `json:"input"`
	Output    string        `json:"output"`
	GPUs      []fatbin.Arch `json:"gpus"`
	InputSize int64         `json:"input_size"`
	Size      int64         `json:"size"`
	Changed   bool          `json:"changed"`
	// Removed is set for a loose file that the output does not have.
	Removed bool `json:"removed,omitempty"`
}

// An Image is one output of a container image. The sizes of its File are those
// on disk, which is of the layers uncompressed. Every size covers all the
// platforms, and counts a layer that they share once.
type Image struct {
	File
	pack.ImageTotals
}

func fileOf(d *pack.Draft, f pack.DraftFile) File {
	return File{Input: f.Input, Output: f.Output, GPUs: d.Targets.GPUs(), InputSize: f.Decision.Size, Size: f.Size, Changed: f.Changed, Removed: f.Removed}
}

// result gathers what was done.
func (r *run) result() *Result {
	result := &Result{DryRun: r.job.DryRun, Files: []File{}, Failed: []Failure{}, Records: []string{}}
	fail := func(path string, err error) {
		result.Failed = append(result.Failed, Failure{Path: path, Message: err.Error(), Err: err})
	}
	first := r.drafts[0]
	for _, path := range slices.Sorted(maps.Keys(first.Failed)) {
		fail(path, first.Failed[path])
	}
	for k, f := range first.Files {
		if f.Decision.Fault != nil && !f.Hidden {
			fail(f.Input, f.Decision.Fault)
		}
		for i := range f.Decision.Versions {
			result.Files = append(result.Files, fileOf(r.drafts[i], r.drafts[i].Files[k]))
		}
	}
	for _, d := range r.drafts {
		result.Records = append(result.Records, d.Records...)
		total := File{Input: r.in.Path, Output: d.Path, GPUs: d.Targets.GPUs(), InputSize: d.InputSize, Size: d.Size, Changed: d.Changed}
		switch {
		case d.Image != nil:
			result.Images = append(result.Images, Image{total, *d.Image})
		case !r.in.Format.Single:
			result.Folders = append(result.Folders, total)
		}
	}
	return result
}

// Package bundle thins and verifies files on disk, one or many at a time: a
// binary, a folder of them, a Python wheel, an archive or a container image.
//
// Every member of a package is scanned, planned, written and checked in the same
// way. What differs is where the result goes, and which of the package's own
// records must then be repaired. Outputs appear whole or not at all.
package bundle

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/formats"
	"github.com/cuthin/cuthin/internal/pack/zip"
	"github.com/cuthin/cuthin/internal/safefile"
	"github.com/cuthin/cuthin/thin"
)

// Options say what [Thin] makes, and where it goes.
type Options struct {
	// Thin says what each binary keeps. It must name the GPUs.
	Thin thin.Options
	// Output is the file or folder to write. For an image it may also be spelled
	// as the input may: see [Thin]. InPlace replaces the input instead.
	Output  string
	InPlace bool
	// Each writes Output/sm_XX/NAME for each GPU, instead of one output for all.
	// In a registry or a layout that Output spells out, it adds -sm_XX to the tag.
	Each bool
	// DryRun works out the sizes and writes nothing.
	DryRun bool
	// MaxSize, unless it is 0, makes a larger output a [BudgetError]. An image counts at its size to pull.
	MaxSize int64
	// Exclude lists patterns of files that stay as they are. One matches a file, or
	// a folder that holds it, at any depth; with a leading slash, only from the
	// top of the package. * stays within a name, and ** crosses folders.
	Exclude []string
	// Loose removes a package's cubin and PTX files that none of the GPUs can run.
	Loose bool
	// LayerCompression is "gzip" or "zstd", for an image's rewritten layers. By default each keeps its own.
	LayerCompression string
	// ImportLibrary names a DLL's import library. It is checked against the DLL,
	// and a matching one is put beside each output.
	ImportLibrary string
	// OuterRecords lets InPlace update the RECORD and conda-meta files that list
	// the input's files but lie above it.
	OuterRecords bool
	// Planned, if set, is shown each variant of a single binary before any is
	// written, and may refuse it. The plan can be read until Planned returns.
	Planned func(File, *thin.Plan) error

	Observer Observer
}

// An Observer follows work as it goes. Either function may be nil, and Notice
// may be called from several goroutines.
type Observer struct {
	Notice func(thin.Notice)
	// Progress is called for each stage of a long job: first with done at 0, and
	// last, however the stage ends, with done equal to total.
	Progress func(stage string, done, total int64)
}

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

// Thin cuts the binary, folder, archive or container image at path down to the
// GPUs that opts names. An image may also be spelled oci:DIR[:TAG],
// docker-archive:FILE or docker://REGISTRY/NAME:TAG.
//
// A file in a folder that cannot be thinned stays whole and is listed in
// [Result.Failed], which is no error.
func Thin(ctx context.Context, path string, opts Options) (*Result, error) {
	switch {
	case opts.InPlace && (opts.Output != "" || opts.Each):
		return nil, usagef("Options.InPlace cannot go with Output or Each")
	case !opts.InPlace && opts.Output == "" && !opts.DryRun:
		return nil, usagef("say where to write: set Options.Output or InPlace")
	case len(opts.Thin.Targets) == 0 && opts.Thin.Keep == nil:
		return nil, usagef("no GPU was named; set Options.Thin.Targets")
	}
	j, err := newJob(path, opts)
	if err != nil {
		return nil, err
	}
	stream, err := formats.OpenStream(ctx, path)
	if err != nil {
		return nil, err
	}
	if stream != nil {
		defer stream.Close()
	}
	if stream == nil || stream.Images == nil {
		if err := j.refuseImageOptions(); err != nil {
			return nil, err
		}
	}
	if opts.InPlace {
		if err := j.guardCache(); err != nil {
			return nil, err
		}
	}
	if stream != nil {
		return thinStream(ctx, j, stream)
	}
	if safefile.IsFolder(path) {
		return thinFolder(ctx, j)
	}
	head := safefile.Head(path, scan.HeadSize)
	if advice := pack.Unopened(path, head); advice != "" && head != nil {
		return nil, fmt.Errorf("%s is %s", path, advice)
	}
	if zip.Is(head) {
		return thinZIP(ctx, j)
	}
	return thinFile(ctx, j)
}

func (j *job) newResult() *Result {
	return &Result{DryRun: j.DryRun, Files: []File{}, Failed: []Failure{}, Records: []string{}}
}

// fail records err, unless it is nil.
func (r *Result) fail(path string, err error) {
	if err != nil {
		r.Failed = append(r.Failed, Failure{Path: path, Message: err.Error(), Err: err})
	}
}

// An output is one variant of the input, and its place.
type output struct {
	path    string
	targets fatbin.List
	// later are more GPUs to serve, which may not exist. See [output.targetsFor].
	later []fatbin.Arch
}

// eachGPU returns the output dir/sm_XX/name for each GPU of the list.
func eachGPU(list fatbin.List, dir, name string) (outputs []output) {
	for _, gpu := range list.GPUs() {
		outputs = append(outputs, output{path: filepath.Join(dir, gpu.String(), name), targets: list.For(gpu)})
	}
	return outputs
}

// targetsFor returns what the output must keep of a binary with the given code.
// Of the later GPUs, those count that we know of, or that the binary was built for.
func (o output) targetsFor(codes []fatbin.Entry) fatbin.List {
	targets := slices.Clone(o.targets)
	for _, gpu := range o.later {
		builtFor := func(code fatbin.Entry) bool { return code.Arch.GPU() == gpu }
		if slices.Contains(fatbin.Known(), gpu) || slices.ContainsFunc(codes, builtFor) {
			targets = append(targets, fatbin.Target{Arch: gpu, Cubin: true})
		}
	}
	return targets
}

// outputIsInput is the error for an output that would overwrite its input.
func outputIsInput(path string) error {
	return &UsageError{&thin.OptionError{Option: "InPlace", Err: errors.New("the output " + path + " is the input; choose another name")}}
}

// Package bundle thins and verifies files on disk, one or many at a time: a
// binary, a folder of them, a Python wheel, an archive or a container image.
//
// Every package goes one way: its format makes a draft of each output, the judge
// reads that back, and only then is it committed. Outputs appear whole or not at all.
package bundle

import (
	"context"
	"fmt"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/dir"
	"github.com/cuthin/cuthin/internal/pack/formats"
	"github.com/cuthin/cuthin/internal/pack/oci"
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
	// top of the package. * stays within a name, and ** crosses folders. @nvidia stands for NVIDIA's libraries.
	Exclude []string
	// Loose removes a package's cubin and PTX files that none of the GPUs can run.
	Loose bool
	// LayerCompression is "gzip" or "zstd", for an image's rewritten layers. By default each keeps its own.
	LayerCompression string
	// CacheFrom names an earlier output of an image, or with Each its base tag. A layer that would come out
	// the same is taken from there, unread. That image is trusted, and need not exist.
	CacheFrom string
	// ImportLibrary names a DLL's import library. It is checked against the DLL,
	// and a matching one is put beside each output.
	ImportLibrary string
	// OuterRecords lets InPlace update the package records that list
	// the input's files but lie above it.
	OuterRecords bool
	// Planned, if set, is shown each variant of a single binary before any is
	// written, and may refuse it. The plan can be read until Planned returns.
	Planned func(File, *thin.Plan) error

	Registries RegistryOptions
	Observer   Observer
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
		return nil, pack.Usagef("Options.InPlace cannot go with Output or Each")
	case !opts.InPlace && opts.Output == "" && !opts.DryRun:
		return nil, pack.Usagef("say where to write: set Options.Output or InPlace")
	case len(opts.Thin.Targets) == 0 && opts.Thin.Keep == nil:
		return nil, pack.Usagef("no GPU was named; set Options.Thin.Targets")
	}
	if opts.InPlace {
		warning, err := dir.GuardCache(path)
		if err != nil {
			return nil, err
		}
		if warning != "" {
			opts.Observer.say("", "%s", warning)
		}
	}
	r, err := prepare(ctx, opts, func() (*pack.Opened, *pack.Job, error) { return open(ctx, path, opts) })
	if err != nil {
		return nil, err
	}
	defer r.in.Close()
	libraries, err := r.importLibraries()
	if err == nil {
		err = r.showPlans()
	}
	if err != nil {
		return nil, err
	}

	err = r.commit(ctx)
	result := r.result()
	for _, lib := range libraries {
		result.ImportLibraries = append(result.ImportLibraries, lib.path)
		if err == nil && !opts.DryRun {
			err = lib.write(ctx)
		}
	}
	return result, err
}

// openPackage opens a path that is to be thinned or verified. The caller must close it.
func openPackage(ctx context.Context, src pack.Source) (*pack.Opened, error) {
	in, err := formats.Open(ctx, src)
	if err != nil {
		return nil, err
	}
	if advice := pack.Unopened(src.Path, in.Head); advice != "" && in.Format.Single {
		in.Close()
		return nil, fmt.Errorf("%s is %s", src.Path, advice)
	}
	return in, nil
}

func open(ctx context.Context, path string, opts Options) (in *pack.Opened, job *pack.Job, err error) {
	if in, err = openPackage(ctx, pack.Source{Path: path, Registries: opts.Registries}); err != nil {
		return nil, nil, err
	}
	outputs := []pack.Output{{Targets: opts.Thin.Targets}}
	if opts.Each {
		outputs = nil
		for _, gpu := range opts.Thin.Targets.GPUs() {
			outputs = append(outputs, pack.Output{GPU: gpu.String(), Targets: opts.Thin.Targets.For(gpu)})
		}
	}
	if err = checkOptions(in, opts); err == nil {
		job, err = newJob(in, opts, outputs)
	}
	if err != nil {
		in.Close()
	}
	return in, job, err
}

// checkOptions refuses those that are for another format.
func checkOptions(in *pack.Opened, opts Options) error {
	ref, err := oci.Parse(opts.Output)
	switch {
	case opts.ImportLibrary != "" && !in.Format.Single:
		return pack.Usagef("an import library goes with one DLL, not with %s; the import libraries in that stay valid as they are", in.Format.Noun)
	case in.Format.Layered:
		return nil
	case ref != nil || err != nil:
		return pack.Usagef("%s names a container image, and %s is none; name a file or a folder to write", opts.Output, in.Path)
	case opts.CacheFrom != "":
		return pack.Usagef("%s is no container image, so it has no layers to take from a cache", in.Path)
	case opts.LayerCompression != "":
		return pack.Usagef("%s is no container image, so it has no layers to compress; a tar archive takes the compression that its output's name ends in", in.Path)
	}
	return nil
}

// showPlans gives each variant of a single binary to the caller's own check.
func (r *run) showPlans() error {
	if r.opts.Planned == nil || !r.in.Format.Single {
		return nil
	}
	for _, d := range r.drafts {
		if err := r.opts.Planned(fileOf(d, d.Files[0]), d.Files[0].Plan); err != nil {
			return err
		}
	}
	return nil
}

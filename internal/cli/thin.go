package cli

import (
	"context"
	"io"
	"strings"

	"github.com/cuthin/cuthin/bundle"
	"github.com/cuthin/cuthin/internal/build/toolkit"
	"github.com/cuthin/cuthin/internal/safefile"
)

// Thin is cuthin thin.
type Thin struct {
	Path    string   `arg:"" help:"A library, program, object or fatbin, a folder, an archive, a conda package, or a container image."`
	Arch    []string `sep:"none" placeholder:"LIST" help:"The GPUs to serve, as in sm_86, \"8.0;9.0\" or \"GTX 1060\", or native for this machine's."`
	Output  string   `short:"o" placeholder:"OUT" help:"The file or folder to write. An image may go to oci:DIR[:TAG], docker-archive:FILE or docker://REGISTRY/NAME:TAG."`
	InPlace bool     `help:"Replace the input. The GPUs must then be named with --arch."`
	Each    bool     `help:"Write OUT/sm_XX/NAME for each GPU, instead of one output for all. For oci: and docker://, add -sm_XX to the tag. For a conda package, OUT is a channel."`
	DryRun  bool     `help:"Print the sizes and write nothing."`
	Implib  string   `placeholder:"LIB" help:"Check that this is the DLL's import library, and put a matching one beside each output."`

	LayerCompression string `placeholder:"gzip|zstd" help:"How to compress an image's rewritten layers. By default each keeps its own."`
	CacheFrom        string `placeholder:"IMAGE" help:"Take the layers that would come out the same from this earlier output, which is trusted. With --each, give its base tag."`

	OuterRecords bool `help:"With --in-place, also update the RECORD and conda-meta files that list PATH's files but lie above it."`

	ThinFlags `embed:""`

	RegistryFlags `embed:""`
}

// Help returns the command's description and examples.
func (Thin) Help() string {
	return `Removes the device code that the GPUs of --arch would never load, and verifies the result. Give -o, --in-place or --dry-run. No toolkit and no GPU are needed.

Examples:

	cuthin thin libxgboost.so --arch H100 -o small/libxgboost.so
	cuthin thin libblur.so --arch 8.0,9.0 --each -o variants
	cuthin thin .venv/lib --arch native --in-place
	cuthin thin blur-1.0-0.conda --arch 8.0,9.0 --each -o channel
	cuthin thin docker://registry.example/serve:1.0 --arch H100 -o oci:serve:1.0-h100`
}

// Run thins a file, a folder or an image.
func (t Thin) Run(ctx context.Context, c *Console) error {
	switch {
	case t.InPlace && (t.Output != "" || t.Each):
		return usagef("--in-place cannot go with -o or --each; choose one")
	case !t.InPlace && t.Output == "" && !t.DryRun:
		return usagef("say where to write: -o OUT, or --in-place")
	case t.InPlace && len(t.Arch) == 0:
		// Build images and activation scripts set the variables, and the user may not know of them.
		return usagef("--in-place deletes the code for other GPUs, so it does not go by %s, which are meant for compilers; give --arch, as in --arch native",
			strings.Join(toolkit.ArchVariables, " or "))
	case t.Implib != "" && safefile.IsFolder(t.Path):
		return usagef("--implib goes with one DLL, not with a folder; the import libraries in a folder stay valid as they are")
	case t.OuterRecords && !t.InPlace:
		return usagef("--outer-records goes only with --in-place, since a copy is in no package's record")
	}
	list, err := c.archList(ctx, t.Arch, nil)
	if err != nil {
		return err
	}
	opts, err := t.options(ctx, c)
	if err != nil {
		return err
	}
	opts.Targets = list
	observer, printNotices := c.digest()
	defer printNotices()
	result, err := bundle.Thin(ctx, t.Path, bundle.Options{
		Thin: opts, Output: t.Output, InPlace: t.InPlace, Each: t.Each, DryRun: t.DryRun, MaxSize: int64(t.MaxSize),
		ImportLibrary: t.Implib, OuterRecords: t.OuterRecords, Exclude: t.Exclude, Loose: t.Loose,
		LayerCompression: t.LayerCompression, CacheFrom: t.CacheFrom, Registries: t.registries(c), Observer: observer,
	})
	if err != nil {
		return err
	}
	c.failures(result.Failed)
	return c.verdict(len(result.Failed) == 0, result, func(w io.Writer) { printThinned(w, result, t.Verbose) })
}

package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/cuthin/cuthin/bundle"
	"github.com/cuthin/cuthin/internal/build/toolkit"
	"github.com/cuthin/cuthin/internal/phrase"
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
	result, err := bundle.Thin(ctx, t.Path, bundle.Options{
		Thin: opts, Output: t.Output, InPlace: t.InPlace, Each: t.Each, DryRun: t.DryRun, MaxSize: int64(t.MaxSize),
		ImportLibrary: t.Implib, OuterRecords: t.OuterRecords, Exclude: t.Exclude, Loose: t.Loose,
		LayerCompression: t.LayerCompression, CacheFrom: t.CacheFrom, Registries: t.registries(c), Observer: c.observer(),
	})
	if err != nil {
		return err
	}
	c.failures(result.Failed)
	return c.verdict(len(result.Failed) == 0, result, func(w io.Writer) { printThinned(w, result) })
}

func printThinned(w io.Writer, r *bundle.Result) {
	removed, freed := 0, int64(0)
	for _, f := range r.Files {
		if f.Removed {
			removed, freed = removed+1, freed+f.InputSize
		} else if f.Changed || r.Folders == nil && r.Images == nil {
			fmt.Fprintf(w, "%s\t%s\n", phrase.Name(f.Output), saving(f))
		}
	}
	for _, path := range r.ImportLibraries {
		fmt.Fprintf(w, "%s\timport library\n", phrase.Name(path))
	}
	for _, f := range r.Folders {
		fmt.Fprintf(w, "%s (in all)\t%s\n", phrase.Name(f.Output), saving(f))
	}
	for _, image := range r.Images {
		pull := bundle.File{InputSize: image.InputPullSize, Size: image.PullSize, Changed: image.Changed}
		fmt.Fprintf(w, "%s (on disk)\t%s\n", phrase.Name(image.Output), saving(image.File))
		fmt.Fprintf(w, "%s (to pull)\t%s\n", phrase.Name(image.Output), saving(pull))
	}
	for _, image := range r.Images {
		fmt.Fprintf(w, "rewrote %d of %s; the digest is %s\n", image.RewrittenLayers, phrase.Count(image.Layers, "layer"), image.Digest)
	}
	if removed > 0 {
		fmt.Fprintf(w, "removed %s of cubin or PTX, %v\n", phrase.Count(removed, "loose file"), phrase.Size(freed))
	}
	if len(r.Records) > 0 {
		fmt.Fprintf(w, "updated %s\n", phrase.Count(len(r.Records), "package record"))
	}
	if len(r.Failed) > 0 {
		fmt.Fprintf(w, "%s failed; see above\n", phrase.Count(len(r.Failed), "file"))
	}
	if r.DryRun {
		fmt.Fprintln(w, "dry run: nothing was written")
	}
}

// saving returns two columns: the sizes, and the difference between them.
func saving(f bundle.File) string {
	sizes := fmt.Sprintf("%v -> %v\t", phrase.Size(f.InputSize), phrase.Size(f.Size))
	saved := 100 * float64(f.InputSize-f.Size) / float64(f.InputSize)
	switch {
	case !f.Changed:
		return sizes + "unchanged"
	case saved < 0:
		return sizes + fmt.Sprintf("%.0f%% larger", -saved)
	}
	return sizes + fmt.Sprintf("%.0f%% smaller", saved)
}

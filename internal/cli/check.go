package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/inspect"
	"github.com/cuthin/cuthin/internal/device/compat"
	"github.com/cuthin/cuthin/internal/phrase"
)

// Check is cuthin check.
type Check struct {
	Paths   []string          `arg:"" name:"path" optional:"" help:"Binaries, cubins, PTX, folders, archives, wheels or container images. With none, only the build flags are printed."`
	Arch    []string          `sep:"none" placeholder:"LIST" help:"The GPUs to check for, as in sm_86 or \"8.0;9.0\" or \"GTX 1060\"."`
	FailOn  []inspect.Verdict `enum:"jit,partial,nothing,unjudged" placeholder:"VERDICT" help:"Also fail if any one file gets this verdict: jit, partial, nothing or unjudged."`
	Driver  *string           `placeholder:"VERSION" help:"Also fail if this driver cannot load the code. Spell it as nvidia-smi does, as in 550.54.15."`
	Verbose bool              `short:"v" help:"Give the reasons for every file of a package."`

	RegistryFlags `embed:""`
}

// Help returns the command's examples.
func (Check) Help() string {
	return `Exits 1 if a path has nothing that runs on one of the GPUs, if thinning took
kernels from one of them in any file, if no path has device code, or if a file
cannot be read or loaded. A folder, an archive, a wheel or an image is judged as
a whole.

Examples:

	cuthin check libxgboost.so --arch "GTX 1060,H100"
	cuthin check .venv/lib --arch native --fail-on jit,nothing
	cuthin check libblur.so --arch L4 --driver 535.183.01
	cuthin check --arch P100,V100,A100`
}

// Run judges each file for each GPU.
func (ch Check) Run(ctx context.Context, c *Console) (err error) {
	opts := inspect.CheckOptions{FailOn: ch.FailOn, Registries: ch.registries(c), Observer: c.observer()}
	if ch.Driver != nil {
		if _, err := compat.ParseDriver(*ch.Driver); err != nil {
			return usagef("--driver: %v", err)
		}
		opts.Driver = *ch.Driver
	}
	if opts.Targets, err = c.archList(ctx, ch.Arch, nil); err != nil {
		return err
	}
	report, err := inspect.Check(ctx, ch.Paths, opts)
	if err != nil {
		return err
	}
	c.failures(report.Failed)
	for i, problem := range report.Problems {
		if problem.Option == "FailOn" {
			report.Problems[i].Text = "--fail-on " + problem.Text
		}
	}
	return c.verdict(report.OK, report, func(w io.Writer) { printCheck(w, report, ch.Verbose) })
}

func printCheck(w io.Writer, r *inspect.CheckReport, verbose bool) {
	printFiles(w, r, verbose)
	if len(r.Unopened) > 0 {
		printUnopened(w, r.Unopened, verbose)
		fmt.Fprintln(w)
	}
	if len(r.Files) > 1 && slices.ContainsFunc(r.Files, func(f inspect.CheckedFile) bool { return len(f.GPUs) > 0 }) {
		printVerdictTotals(w, r)
	}
	printProblems(w, r.Problems, verbose)
	switch {
	case !r.OK:
		fmt.Fprintln(w)
	case len(r.Files) > 0:
		fmt.Fprintf(w, "ok: the check passed for %s\n", phrase.And(r.GPUs))
		if !slices.ContainsFunc(r.Files, fallsShort) {
			return // there is nothing to build
		}
		fmt.Fprintln(w)
	}
	fmt.Fprintf(w, "To serve %s without JIT, build with %s:\n", phrase.And(r.GPUs), r.Build.Toolkit)
	fmt.Fprintf(w, "  nvcc\t%s\n", strings.Join(r.Build.Gencode, " "))
	fmt.Fprintf(w, "  CMake\t-DCMAKE_CUDA_ARCHITECTURES=%q\n", r.Build.CMake)
	fmt.Fprintf(w, "  PyTorch\tTORCH_CUDA_ARCH_LIST=%q\n", r.Build.Torch)
}

func fallsShort(f inspect.CheckedFile) bool {
	return slices.ContainsFunc(f.GPUs, func(found inspect.Finding) bool { return found.Verdict != inspect.Native })
}

func printFindings(w io.Writer, f inspect.CheckedFile) {
	name := phrase.Name(f.Path)
	switch {
	case len(f.GPUs) == 0 && len(f.HIP) > 0:
	case len(f.GPUs) == 0:
		fmt.Fprintf(w, "%s: %s\n", name, whyEmpty(f.Format))
	case len(f.Has) == 0:
		fmt.Fprintf(w, "%s has no entries\n", name)
	default:
		fmt.Fprintf(w, "%s has %s\n", name, strings.Join(f.Has, ", "))
	}
	for _, found := range f.GPUs {
		lines := found.Reasons
		if found.Precompile {
			lines = append(slices.Clip(lines), fmt.Sprintf("to compile it once, ahead of time, use cuthin thin --arch %v --precompile", found.GPU))
		}
		fmt.Fprintf(w, "  %v\t%s\t%s\n", found.GPU, verdictWords(found.Verdict), strings.Join(lines, "\n\t\t"))
	}
	var targets []string
	for _, code := range f.HIP {
		targets = append(targets, code.Target)
	}
	if len(targets) > 0 {
		fmt.Fprintf(w, "%s has HIP code for AMD's GPUs, which is not judged and not thinned: %s\n", name, strings.Join(targets, ", "))
	}
}

func printVerdictTotals(w io.Writer, r *inspect.CheckReport) {
	fmt.Fprintln(w, "Files, in all:")
	for _, gpu := range r.GPUs {
		var counts []string
		for _, verdict := range []inspect.Verdict{inspect.Native, inspect.JIT, inspect.Partial, inspect.Unjudged, inspect.Nothing} {
			n := r.Count(gpu, verdict)
			if n > 0 {
				counts = append(counts, fmt.Sprintf("%s: %d", verdictWords(verdict), n))
			}
		}
		fmt.Fprintf(w, "  %v\t%s\n", gpu, strings.Join(counts, ", "))
	}
	fmt.Fprintln(w)
}

// verdictWords returns the verdict as it is printed.
func verdictWords(v inspect.Verdict) string {
	switch v {
	case inspect.JIT:
		return "JIT"
	case inspect.Nothing:
		return "nothing runs"
	}
	return string(v)
}

package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/inspect"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/thin"
)

// Inspect is cuthin inspect.
type Inspect struct {
	Paths   []string `arg:"" name:"path" help:"Binaries, folders, archives, wheels or container images."`
	Arch    []string `sep:"none" placeholder:"LIST" help:"The GPUs to show thinned sizes for. The default is every GPU that there is code for."`
	HTML    string   `name:"html" placeholder:"FILE" help:"Also write the report as one self-contained page."`
	Verbose bool     `short:"v" help:"Print every file of a package, every kind of code and every GPU."`

	RegistryFlags `embed:""`
}

// Help returns the command's examples.
func (Inspect) Help() string {
	return `Examples:

	cuthin inspect libxgboost.so
	cuthin inspect .venv/lib --arch T4,H100 --html report.html`
}

// Run reads the paths and reports.
func (in Inspect) Run(ctx context.Context, c *Console) (err error) {
	opts := inspect.SizeOptions{Registries: in.registries(c), Observer: c.observer()}
	if len(in.Arch) > 0 {
		if opts.Targets, err = c.archList(ctx, in.Arch, nil); err != nil {
			return err
		}
	}
	report, err := inspect.Sizes(ctx, in.Paths, opts)
	if err != nil {
		return err
	}
	for i, f := range report.Files {
		if f.RefusalErr != nil {
			report.Files[i].Refusal = withRemedy(f.RefusalErr).Error()
		}
	}
	if in.HTML != "" {
		err = report.WritePage(in.HTML)
	}
	if errors.Is(err, inspect.ErrOverwrite) {
		return usagef("--html %w; name the page to write, as in --html report.html", err)
	}
	if err != nil {
		return err
	}
	c.verbose = in.Verbose
	refusals, printRefusals := c.digest()
	defer printRefusals()
	for _, f := range report.Files {
		if f.Refusal != "" {
			refusals.Notice(thin.Notice{Path: f.Path, Text: "counted at its full size, because thin would refuse it: " + f.Refusal})
		}
	}
	c.failures(report.Failed)
	if in.HTML != "" {
		c.Notice("wrote %s", in.HTML)
	}
	return c.verdict(len(report.Failed) == 0, report, func(w io.Writer) { in.print(w, report) })
}

// A detail is how much of a size report is printed.
type detail struct{ allFiles, eachKind, eachGPU bool }

// print sums up a package's tables, one after another, until the report fits on a screen.
func (in Inspect) print(w io.Writer, r *inspect.SizeReport) {
	const mostLines = 24
	var text strings.Builder
	for _, d := range []detail{{allFiles: in.Verbose, eachKind: true, eachGPU: true}, {eachGPU: true}, {eachGPU: len(in.Arch) > 0}} {
		text.Reset()
		printSizes(&text, r, d)
		if in.Verbose || len(r.Files) < 2 || strings.Count(text.String(), "\n") <= mostLines {
			break
		}
	}
	io.WriteString(w, text.String())
}

func printSizes(w io.Writer, r *inspect.SizeReport, d detail) {
	total, unread := r.Total, pathsOf(r.Unopened)
	files := slices.DeleteFunc(slices.Clone(r.Files), func(f inspect.SizedFile) bool { return unread[f.Path] })
	switch {
	case len(files) == 0 && len(r.Unopened) == r.FilesRead && r.FilesRead > 0:
	case len(files) == 0 && len(r.Unopened) > 0:
		fmt.Fprintf(w, "no device code in the %s that could be looked into\n", phrase.Count(r.FilesRead-len(r.Unopened), "file"))
	case len(files) == 0:
		fmt.Fprintf(w, "no device code in %s\n", phrase.Count(r.FilesRead, "file"))
	case len(r.Files) == 1:
		f := r.Files[0]
		fmt.Fprintf(w, "%s: %v, %s\n", phrase.Name(f.Path), phrase.Size(f.Size), describeFile(f))
	default:
		printFileSizes(w, r, d.allFiles)
	}
	switch kinds := len(total.Code) + len(total.HIP); {
	case kinds > 1 && !d.eachKind:
		fmt.Fprintf(w, "\nThere are %d kinds of code; -v gives the size of each.\n", kinds)
	case kinds > 0:
		printCodeSizes(w, total)
	}
	if len(total.Code) > 0 && len(total.Variants) > 0 {
		printVariants(w, total, d.eachGPU)
	}
	printLost(w, files)
	if total.EmbeddedCubins > 0 {
		fmt.Fprintf(w, "\nThe sizes count %s embedded as plain arrays, which thin leaves in place.\n", phrase.Count(total.EmbeddedCubins, "cubin"))
	}
	if len(total.HIP) > 0 {
		fmt.Fprintln(w, "\nHIP code is for AMD's GPUs, and is not thinned.")
	}
	if len(files) > 0 && len(r.Unopened) > 0 {
		fmt.Fprintln(w)
	}
	printUnopened(w, r.Unopened, d.allFiles)
}

func printFileSizes(w io.Writer, r *inspect.SizeReport, verbose bool) {
	row := func(name string, size, hostSize int64, about string) {
		fmt.Fprintf(w, "%s\t%10v\t%11v\t%s\n", name, phrase.Size(size), phrase.Size(size-hostSize), about)
	}
	fmt.Fprintf(w, "FILE\t%10s\t%11s\t\n", "SIZE", "DEVICE CODE")
	unread := pathsOf(r.Unopened)
	files := slices.SortedStableFunc(slices.Values(r.Files), func(a, b inspect.SizedFile) int { return cmp.Compare(b.Size, a.Size) })
	named, rest := listed(files, verbose, func(f inspect.SizedFile) int64 { return f.Size - f.HostSize })
	for _, f := range named {
		if unread[f.Path] {
			fmt.Fprintf(w, "%s\t%10v\t%11v\tnot read\n", phrase.Name(f.Path), phrase.Size(f.Size), "?")
		} else {
			row(phrase.Name(f.Path), f.Size, f.HostSize, describeFile(f))
		}
	}
	var size, hostSize int64
	for _, f := range rest {
		size += f.Size
		hostSize += f.HostSize
	}
	if len(rest) > 0 {
		row(moreFiles(len(rest)), size, hostSize, "")
	}
	all := fmt.Sprintf("in all (%d of %s)", len(r.Files), phrase.Count(r.FilesRead, "file"))
	row(all, r.Total.Size, r.Total.HostSize, phrase.Count(r.Total.Fatbins, "fatbin"))
}

func pathsOf(packages []inspect.Unopened) map[string]bool {
	paths := map[string]bool{}
	for _, p := range packages {
		paths[p.Path] = true
	}
	return paths
}

// printUnopened names the packages that were not read: all of them, or the first of each kind.
func printUnopened(w io.Writer, packages []inspect.Unopened, all bool) {
	left := map[string]int{}
	for _, p := range packages {
		left[p.Advice]++
	}
	for _, p := range packages {
		switch count := left[p.Advice]; {
		case all || count == 1:
			fmt.Fprintf(w, "%s: not read, since it is %s\n", phrase.Name(p.Path), p.Advice)
		case count > 1:
			fmt.Fprintf(w, "%s: not read, since it is %s (and %s like it)\n", phrase.Name(p.Path), p.Advice, phrase.Count(count-1, "more file"))
			left[p.Advice] = 0
		}
	}
}

func describeFile(f inspect.SizedFile) string {
	parts := []string{f.Format}
	if f.Fatbins > 0 && len(f.Code) == 0 {
		parts = append(parts, phrase.Count(f.Fatbins, "empty fatbin"))
	} else if f.Fatbins > 0 {
		parts = append(parts, phrase.Count(f.Fatbins, "fatbin"))
	}
	if f.EmbeddedCubins > 0 {
		parts = append(parts, phrase.Count(f.EmbeddedCubins, "embedded cubin"))
	}
	if len(f.HIP) > 0 {
		parts = append(parts, "HIP code")
	}
	if f.Stamp != nil {
		parts = append(parts, describeStamp(f.Stamp))
		if f.Stamp.Presumed {
			parts = append(parts, "with earlier losses presumed")
		}
	}
	switch {
	case len(parts) > 1:
		return strings.Join(parts, ", ")
	case len(f.Code) > 0 && f.Format != "cubin" && f.Format != "ptx":
		return f.Format + ", with Clang's offload packages, which thin leaves in place"
	case len(f.Code) > 0:
		return fmt.Sprintf("bare %s", f.Format)
	}
	return whyEmpty(f.Format)
}

func describeStamp(s *inspect.Stamp) string {
	switch {
	case s.Unreadable != "":
		return "thinned, but " + s.Unreadable
	case len(s.ThinnedFor) == 0:
		return "pruned"
	}
	return "thinned for " + phrase.And(s.ThinnedFor)
}

// printLost names the GPUs that lost kernels in any of the files.
func printLost(w io.Writer, files []inspect.SizedFile) {
	var gpus []fatbin.Arch
	future := false
	for _, f := range files {
		if f.Stamp != nil {
			gpus = append(gpus, f.Stamp.Lost...)
			future = future || f.Stamp.LostFuture
		}
	}
	slices.SortFunc(gpus, fatbin.Arch.Compare)
	names := phrase.Strings(slices.Compact(gpus))
	if future {
		names = append(names, "newer GPUs")
	}
	if len(names) > 0 {
		fmt.Fprintf(w, "\nThinning took kernels from %s.\n", strings.Join(names, ", "))
	}
}

func shareOf(in inspect.Breakdown, part int64) string {
	return fmt.Sprintf("%4.0f%%", 100*float64(part)/float64(in.Size))
}

func printCodeSizes(w io.Writer, in inspect.Breakdown) {
	fmt.Fprintf(w, "\nCODE\tKIND\tENTRIES\t%10s\tSHARE\n", "SIZE")
	for _, c := range in.Code {
		fmt.Fprintf(w, "%s\t%s\t%7d\t%10v\t%s\n", c.Name, c.Kind, c.Entries, phrase.Size(c.Size), shareOf(in, c.Size))
	}
	for _, c := range in.HIP {
		fmt.Fprintf(w, "%s\thip\t%7d\t%10v\t%s\n", c.Target, c.Objects, phrase.Size(c.Size), shareOf(in, c.Size))
	}
	fmt.Fprintf(w, "host\t\t\t%10v\t%s\n", phrase.Size(in.HostSize), shareOf(in, in.HostSize))
}

// whyEmpty explains a file that has no fatbins.
func whyEmpty(format string) string {
	switch format {
	case "import-library":
		return "no device code: this is an import library, so name its DLL"
	case "other":
		return "no device code: this is not a binary, a cubin or PTX (unpack it, if it is compressed)"
	}
	return "no device code"
}

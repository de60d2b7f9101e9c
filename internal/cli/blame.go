package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/inspect"
	"github.com/cuthin/cuthin/internal/phrase"
)

// RowFlags are the choices that blame and diff share.
type RowFlags struct {
	By   string   `enum:"template,kernel,namespace,source,section" default:"template" placeholder:"GROUP" help:"What a row stands for: template (the default), kernel, namespace, source or section."`
	Arch []string `sep:"none" placeholder:"LIST" help:"Count only the device code that these GPUs load."`
	Top  *int     `placeholder:"N" help:"Show this many rows, or all for 0. The default is 20, and all with --json."`
}

// read returns the GPUs, and how many rows to show.
func (f RowFlags) read(ctx context.Context, c *Console) (targets fatbin.List, top int, err error) {
	switch {
	case f.Top != nil && *f.Top < 0:
		return nil, 0, usagef("--top takes a number of rows, or 0 for all")
	case f.Top != nil:
		top = *f.Top
	case !c.JSON:
		top = 20
	}
	if len(f.Arch) > 0 {
		targets, err = c.archList(ctx, f.Arch, nil)
	}
	return targets, top, err
}

// Blame is cuthin blame.
type Blame struct {
	Paths []string `arg:"" name:"path" help:"Binaries, folders, archives, wheels or container images."`
	RowFlags
	Duplicates bool   `help:"List the kernels that occur in more than one fatbin, and the bytes wasted."`
	HTML       string `name:"html" placeholder:"FILE" help:"Also write a treemap, as one self-contained page."`

	RegistryFlags `embed:""`
}

// Help returns the command's examples.
func (Blame) Help() string {
	return `Examples:

	cuthin blame libxgboost.so --arch H100
	cuthin blame libxgboost.so --by source --html blame.html
	cuthin blame libxgboost.so --duplicates`
}

// Run reads the paths and reports.
func (b Blame) Run(ctx context.Context, c *Console) (err error) {
	opts := inspect.BlameOptions{By: inspect.Grouping(b.By), Duplicates: b.Duplicates, Registries: b.registries(c), Observer: c.observer()}
	if opts.Targets, opts.Top, err = b.read(ctx, c); err != nil {
		return err
	}
	report, err := inspect.Blame(ctx, b.Paths, opts)
	if err != nil {
		return err
	}
	if b.HTML != "" {
		err = report.WritePage(b.HTML)
	}
	if errors.Is(err, inspect.ErrOverwrite) {
		return usagef("--html %w; name the page to write, as in --html blame.html", err)
	}
	if err != nil {
		return err
	}
	c.unreadable(report.Unreadable)
	c.failures(report.Failed)
	if b.HTML != "" {
		c.Notice("wrote %s", b.HTML)
	}
	return c.verdict(len(report.Failed) == 0, report, func(w io.Writer) { b.print(w, report, c.width()) })
}

// unreadable tells of the entries that could not be read. The JSON has them all.
func (c *Console) unreadable(reasons []string) {
	if len(reasons) > 0 {
		c.Notice("counted %s as unreadable; the first is %s", countEntries(len(reasons)), reasons[0])
	}
}

func countEntries(n int) string {
	if n == 1 {
		return "1 entry"
	}
	return fmt.Sprintf("%d entries", n)
}

func (b Blame) print(w io.Writer, r *inspect.BlameReport, width int) {
	switch {
	case r.Entries > 0:
		b.printCounted(w, r, width)
	case len(b.Arch) > 0:
		fmt.Fprintln(w, "found no device code that these GPUs load; cuthin inspect shows what there is")
	case len(r.HIP)+len(r.Unopened)+len(r.Failed) == 0:
		fmt.Fprintln(w, "no device code")
	}
	if r.Entries > 0 && len(r.HIP)+len(r.Unopened) > 0 {
		fmt.Fprintln(w)
	}
	for _, code := range r.HIP {
		fmt.Fprintf(w, "not counted: %v of HIP code for AMD's %s\n", phrase.Size(code.Size), phrase.Name(code.Target))
	}
	printUnopened(w, r.Unopened, false)
}

func (b Blame) printCounted(w io.Writer, r *inspect.BlameReport, width int) {
	fmt.Fprintf(w, "%v stored in %s of %s: %s, %v of machine code\n\n",
		phrase.Size(r.Size), countEntries(r.Entries), phrase.Count(r.Fatbins, "fatbin"), phrase.Count(r.Functions, "function"), phrase.Size(r.Code))
	if b.Duplicates {
		printDuplicates(w, r, width)
	} else {
		printBlameRows(w, r, width)
	}
	if len(r.Savings) > 0 {
		fmt.Fprintf(w, "\n%10s  WORTH DOING\n", "SAVES")
	}
	for _, s := range r.Savings {
		fmt.Fprintf(w, "%10v  %s: %s\n", phrase.Size(s.Size), s.What, savingAdvice[s.Kind])
	}
}

var savingAdvice = map[string]string{
	"duplicates":  "compile each in one source (see --duplicates)",
	"line-tables": "build without -lineinfo and -G",
	"compression": "cuthin thin --compress zstd",
	"ptx":         "cuthin thin drops it, though a GPU with no cubin needs it",
}

func printBlameRows(w io.Writer, r *inspect.BlameReport, width int) {
	// One count is worth a column: of the copies of a kernel, or of the functions in a group.
	heading, count := "COUNT", func(row inspect.Row) int { return row.Functions }
	if r.By == inspect.ByKernel || r.By == inspect.BySection {
		heading, count = "COPIES", func(row inspect.Row) int { return row.Copies }
	}
	line := func(size, code int64, count int, name string) {
		numbers := fmt.Sprintf("%10v  %4.0f%%  %10s  %6s  ", phrase.Size(size), 100*float64(size)/float64(r.Size), unlessZero(phrase.Size(code)), unlessZero(count))
		fmt.Fprintln(w, numbers+shorten(name, width-len(numbers)))
	}
	fmt.Fprintf(w, "%10s  SHARE  %10s  %6s  %s\n", "SIZE", "CODE", heading, strings.ToUpper(string(r.By)))
	for _, row := range r.Rows {
		line(row.Size, row.Code, count(row), row.Name)
	}
	if r.Rest.Rows > 0 {
		line(r.Rest.Size, r.Rest.Code, 0, fmt.Sprintf("(%d more)", r.Rest.Rows))
	}
}

func unlessZero[T comparable](v T) string {
	var zero T
	if v == zero {
		return ""
	}
	return fmt.Sprint(v)
}

func printDuplicates(w io.Writer, r *inspect.BlameReport, width int) {
	if len(r.Rows) == 0 {
		fmt.Fprintln(w, "no kernel occurs in more than one fatbin")
		return
	}
	const indent = 20
	fmt.Fprintf(w, "%10s  COPIES  KERNEL\n", "WASTED")
	for _, row := range r.Rows {
		fmt.Fprintf(w, "%10v  %6d  %s\n", phrase.Size(row.Wasted), row.Copies, shorten(row.Name, width-indent))
		for _, line := range wrapList("in ", row.Sources, width-indent-2) {
			fmt.Fprintf(w, "%*s  %s\n", indent, "", line)
		}
	}
	if r.Rest.Rows > 0 {
		fmt.Fprintf(w, "%*s(%d more)\n", indent, "", r.Rest.Rows)
	}
}

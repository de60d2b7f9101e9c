package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/inspect"
	"github.com/cuthin/cuthin/internal/phrase"
)

// Diff is cuthin diff.
type Diff struct {
	Old string `arg:"" help:"The earlier build: a binary, folder, archive, wheel or container image."`
	New string `arg:"" help:"The later build."`
	RowFlags
	MaxGrowth *inspect.Growth `placeholder:"SIZE|PERCENT" help:"Exit with 1 if the size grew by more than this, as in 2MB or 5%."`
	Markdown  bool            `help:"Print tables for a pull request."`

	RegistryFlags `embed:""`
}

// Help returns the command's examples.
func (Diff) Help() string {
	return `Examples:

	cuthin diff old/libblur.so dist/libblur.so --by kernel
	cuthin diff old/libblur.so dist/libblur.so --arch H100 --max-growth 5% --markdown`
}

// Run compares the builds and reports.
func (d Diff) Run(ctx context.Context, c *Console) (err error) {
	opts := inspect.DiffOptions{By: inspect.Grouping(d.By), MaxGrowth: d.MaxGrowth, Registries: d.registries(c), Observer: c.observer()}
	if opts.Targets, opts.Top, err = d.read(ctx, c); err != nil {
		return err
	}
	r, err := inspect.Diff(ctx, d.Old, d.New, opts)
	if err != nil {
		return err
	}
	c.unreadable(r.Unreadable)
	c.failures(r.Failed)
	var unopened strings.Builder
	printUnopened(&unopened, r.Unopened, false)
	if unopened.Len() > 0 {
		c.Notice("%s", strings.TrimSpace(unopened.String()))
	} else if r.Device == (inspect.Change{}) {
		c.Notice("neither build has CUDA code to count; cuthin inspect shows what there is")
	}
	err = c.verdict(r.OK, r, func(w io.Writer) {
		if d.Markdown {
			d.printMarkdown(w, r)
		} else {
			d.print(w, r, c.width())
		}
	})
	if overLimit(r) {
		c.Notice("cuthin: the size grew by %v (%d bytes), and --max-growth allows %v (%d bytes)", phrase.Size(r.Growth()), r.Growth(), phrase.Size(*r.Allowed), *r.Allowed)
	}
	return err
}

func overLimit(r *inspect.DiffReport) bool { return r.Allowed != nil && r.Growth() > *r.Allowed }

// A diffLine is a line of a table, in text or Markdown.
type diffLine struct {
	inspect.Change
	status, name string
	// own is set if the name is cuthin's wording, and not from a file.
	own bool
}

func (l diffLine) cells() (growth, old, now string) {
	return signedSize(l.Growth()), unlessZero(phrase.Size(l.OldSize)), unlessZero(phrase.Size(l.Size))
}

func signedSize(n int64) string {
	switch {
	case n > 0:
		return "+" + phrase.Size(n).String()
	case n < 0:
		return "-" + phrase.Size(-n).String()
	}
	return "0"
}

func (d Diff) headline(r *inspect.DiffReport) string {
	subject := "The size"
	if len(d.Arch) > 0 {
		subject = "What these GPUs load"
	}
	if r.Growth() == 0 {
		return fmt.Sprintf("%s stays at %v.", subject, phrase.Size(r.Size))
	}
	share := ""
	if r.OldSize > 0 {
		share = fmt.Sprintf(" (%+.1f%%)", 100*float64(r.Growth())/float64(r.OldSize))
	}
	return fmt.Sprintf("%s went from %v to %v: %s%s.", subject, phrase.Size(r.OldSize), phrase.Size(r.Size), signedSize(r.Growth()), share)
}

// totalLines returns a line for each architecture, and one for the host.
func totalLines(r *inspect.DiffReport) (lines []diffLine) {
	for _, code := range r.Code {
		lines = append(lines, diffLine{Change: code.Change, name: code.Name})
	}
	for _, code := range r.HIP {
		lines = append(lines, diffLine{Change: code.Change, name: code.Name + " (HIP)"})
	}
	return append(lines, diffLine{Change: r.Host, name: "host", own: true})
}

// rowLines returns the rows that differ, and one line for all the others. It is empty if none differs.
func rowLines(r *inspect.DiffReport) (lines []diffLine) {
	rest := diffLine{Change: r.Rest, own: true}
	for _, row := range r.Rows {
		if row.Status == "same" {
			rest.OldSize += row.OldSize
			rest.Size += row.Size
		} else {
			lines = append(lines, diffLine{Change: inspect.Change{OldSize: row.OldSize, Size: row.Size}, status: row.Status, name: row.Name})
		}
	}
	same := r.Counts["same"]
	more := r.Counts["added"] + r.Counts["removed"] + r.Counts["changed"] - len(lines)
	switch {
	case lines == nil, more+same == 0:
		return lines
	case more == 0:
		rest.name = fmt.Sprintf("(%d the same)", same)
	default:
		rest.name = fmt.Sprintf("(%d more, and %d the same)", more, same)
	}
	return append(lines, rest)
}

// gpuWarnings returns a sentence for each way in which some GPUs fare worse.
func gpuWarnings(r *inspect.DiffReport) (sentences []string) {
	for _, kind := range []struct {
		verdict inspect.Verdict
		words   string
	}{
		{inspect.Nothing, "The new build no longer serves %s."},
		{inspect.Partial, "The new build no longer serves %s in full: some fatbins have nothing that runs there."},
		{inspect.Unjudged, "In some fatbins, the new build has neither a cubin nor PTX for %s."},
		{inspect.JIT, "The driver now has to compile PTX for %s."},
	} {
		var gpus []fatbin.Arch
		for _, change := range r.Worse {
			if change.New == kind.verdict {
				gpus = append(gpus, change.GPU)
			}
		}
		if gpus != nil {
			sentences = append(sentences, fmt.Sprintf(kind.words, phrase.And(gpus)))
		}
	}
	return sentences
}

func (d Diff) print(w io.Writer, r *inspect.DiffReport, width int) {
	const format = "%11s  %10s  %10s  "
	fmt.Fprintln(w, d.headline(r))
	for _, sentence := range gpuWarnings(r) {
		fmt.Fprintln(w, sentence)
	}
	fmt.Fprintf(w, "\n"+format+"CODE\n", "CHANGE", "OLD", "NEW")
	for _, line := range totalLines(r) {
		growth, old, now := line.cells()
		fmt.Fprintf(w, format+"%s\n", growth, old, now, phrase.Name(line.name))
	}

	lines := rowLines(r)
	if lines == nil {
		fmt.Fprintf(w, "\nNo %s was added, removed or changed.\n", r.By)
		return
	}
	fmt.Fprintf(w, "\n"+format+"STATUS   %s\n", "CHANGE", "OLD", "NEW", strings.ToUpper(string(r.By)))
	for _, line := range lines {
		growth, old, now := line.cells()
		numbers := fmt.Sprintf(format+"%-7s  ", growth, old, now, line.status)
		fmt.Fprintln(w, numbers+shorten(line.name, width-len(numbers)))
	}
}

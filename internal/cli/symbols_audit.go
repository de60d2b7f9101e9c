package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/symbols"
)

// SymbolsAudit is the command that examines how CUDA libraries were linked.
type SymbolsAudit struct {
	Files        []string       `arg:"" help:"Libraries, programs, objects and archives that will share a process, or wheels and folders of them."`
	Ignore       []symbols.Rule `placeholder:"RULE" enum:"missing_device_link,unlinked_cudart,clash,shared_template,leaked_kernel,leaked_registration,mixed_cudart,gnu_unique,version_needs,never_unregisters" help:"Rules to leave out: ${enum}."`
	DemangleFlag `embed:""`
}

// Help is the long description.
func (*SymbolsAudit) Help() string {
	return `Finds exported kernels and registration symbols, the same one in two libraries, a missing device link, a CUDA runtime that is not linked or is linked both ways, symbol versions that stop the loader, and what makes unloading a library fail or unsafe. Each finding says what will go wrong and how to fix it. Exits 1 if there is any. Also says which CUDA runtime each file uses.

Examples:

    cuthin symbols audit --demangle libblur.so libsharpen.so
    cuthin symbols audit plugins --ignore mixed_cudart
    cuthin symbols audit blur-1.0-py3-none-linux_x86_64.whl libvendor.a`
}

// Run audits.
func (a *SymbolsAudit) Run(ctx context.Context, c *Console) error {
	report, err := symbols.Examine(ctx, a.Files...)
	if err != nil {
		return err
	}
	report.Findings = slices.DeleteFunc(report.Findings, func(f symbols.Finding) bool { return slices.Contains(a.Ignore, f.Rule) })
	return c.verdict(len(report.Findings) == 0, report, func(w io.Writer) {
		for _, f := range report.Findings {
			a.print(w, f)
		}
		fmt.Fprintln(w, "FILE\tCUDA RUNTIME")
		for _, r := range report.Runtimes {
			fmt.Fprintf(w, "%s\t%s\n", phrase.Name(r.File), describeRuntime(r))
		}
		fmt.Fprintf(w, "\n%s in %s\n", phrase.Count(len(report.Findings), "finding"), phrase.Count(len(report.Files), "file"))
	})
}

func describeRuntime(r symbols.Runtime) string {
	library := phrase.Name(r.Library)
	switch r.Use {
	case symbols.RuntimeShared:
		return "shared, " + library
	case symbols.RuntimeBoth:
		return "static, and also shared, " + library
	case symbols.RuntimeItself:
		return "is the shared runtime"
	case symbols.RuntimeUnlinked:
		return "called, but none is linked in"
	case symbols.RuntimeUnknown:
		return "unknown: it has device code, but no runtime was recognised"
	}
	return string(r.Use)
}

func (a *SymbolsAudit) print(w io.Writer, f symbols.Finding) {
	const shown = 5
	fmt.Fprintf(w, "%s: %s\n", f.Rule, phrase.Name(strings.Join(f.Files, ", ")))
	for _, symbol := range f.Symbols[:min(len(f.Symbols), shown)] {
		fmt.Fprintf(w, "    %s\n", a.show(symbol))
	}
	if more := len(f.Symbols) - shown; more > 0 {
		fmt.Fprintf(w, "    and %d more, which --json lists\n", more)
	}
	fmt.Fprintf(w, "  %s\n  Fix: %s\n\n", f.Effect, f.Remedy)
}

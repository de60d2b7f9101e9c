package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/cuthin/cuthin/bundle"
	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/build/toolkit"
	"github.com/cuthin/cuthin/internal/device/nvprune"
	"github.com/cuthin/cuthin/internal/safefile"
	"github.com/cuthin/cuthin/thin"
)

// Prune is cuthin prune.
type Prune struct {
	Path                 string   `arg:"" help:"An object, archive, fatbin, library or program."`
	Arch                 []string `sep:"none" placeholder:"NAME" help:"The code to keep, as in sm_86 or compute_86 (-arch)."`
	GenerateCode         []string `sep:"none" placeholder:"SPEC" help:"The code to keep, as nvcc takes it; may be repeated (-gencode)."`
	OutputFile           string   `placeholder:"FILE" help:"Where to write (-o)."`
	IncludePossibleCodes bool     `xor:"match" help:"Also keep older cubins and PTX that the GPU might use (-ipc)."`
	Strict               bool     `xor:"match" help:"Keep only exact matches, suffix included (-strict)."`
	NoRelocatableELF     bool     `name:"no-relocatable-elf" help:"Drop the cubins that are input to a device link (-no-relocatable-elf)."`
	Verbose              bool     `help:"Print the sizes (-v)."`
	DropSignature        bool     `help:"Allow rewriting a signed Windows file, which removes its signature."`
	MoveOverlay          bool     `help:"Allow moving data appended to a Windows file, even if it may be found by its file offset."`
}

// Help returns the command's examples.
func (Prune) Help() string {
	return `Entries are kept by name, as nvprune keeps them, even if the GPU then has
nothing to run. cuthin thin keeps what the GPU loads instead.

Examples:

	cuthin prune -arch sm_80 libcurand_static.a -o small.a
	cuthin prune -gencode arch=compute_80,code=sm_80 -gencode code=compute_90 libblur.so -o small.so`
}

// pruneReport is the result of cuthin prune.
type pruneReport struct {
	bundle.File
	Warnings []string `json:"warnings"`
}

// Run writes the pruned file.
func (p Prune) Run(ctx context.Context, c *Console) error {
	rule, err := p.rule(ctx, c)
	if err != nil {
		return err
	}
	warnings, err := rule.Warnings(p.Path)
	if err != nil {
		return err
	}
	opts := bundle.Options{
		Thin:   thin.Options{Keep: rule.Keep, DropSignature: p.DropSignature, MoveOverlay: p.MoveOverlay},
		Output: p.OutputFile, Observer: c.observer(),
	}
	if safefile.SamePlace(p.OutputFile, p.Path) { // nvprune lets the output be the input
		opts.Output, opts.InPlace = "", true
	}
	c.verbose = p.Verbose
	c.deepOption = "cuthin thin --deep"
	result, err := bundle.Thin(ctx, p.Path, opts)
	if err != nil {
		return err
	}
	report := pruneReport{result.Files[0], []string{}}
	report.GPUs = append(report.GPUs, rule.GPUs()...)
	for _, warning := range warnings {
		if warning.GPU != (fatbin.Arch{}) {
			warning.Text += fmt.Sprintf("; cuthin thin --arch %v keeps it", warning.GPU)
		}
		report.Warnings = append(report.Warnings, warning.Text)
		c.Notice("%s: warning: %s", p.Path, warning.Text)
	}
	return c.Result(report, func(w io.Writer) {
		if p.Verbose {
			printThinned(w, result, true)
		}
	})
}

func (p Prune) rule(ctx context.Context, c *Console) (nvprune.Rule, error) {
	switch {
	case len(p.Arch)+len(p.GenerateCode) == 0:
		return nvprune.Rule{}, usagef("say what to keep: -arch sm_86, or -gencode arch=compute_86,code=sm_86")
	case p.OutputFile == "":
		return nvprune.Rule{}, usagef("say where to write: -o FILE")
	}
	parser := fatbin.Parser{Native: func() ([]fatbin.Arch, error) { return toolkit.VisibleGPUs(ctx, c.noticeOnce) }, Notice: c.noticeOnce}
	codes, err := nvprune.Codes(parser, p.Arch, p.GenerateCode)
	if err != nil {
		return nvprune.Rule{}, usagef("%w", err)
	}
	return nvprune.Rule{Codes: codes, Possible: p.IncludePossibleCodes, Strict: p.Strict, NoRelocatableELF: p.NoRelocatableELF}, nil
}

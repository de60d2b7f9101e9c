package app

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/scan"
	"github.com/cuthin/cuthin/thin"
)

// Thin is cuthin thin.
type Thin struct {
	Path    string   `arg:"" help:"A library, program, object, archive or fatbin, or a folder."`
	Arch    []string `sep:"none" placeholder:"LIST" help:"The GPUs to serve, as in sm_86 or \"8.0;9.0\" or \"GTX 1060\"."`
	Output  string   `short:"o" placeholder:"OUT" help:"Where to write."`
	InPlace bool     `help:"Replace the input."`
	Each    bool     `help:"Write OUT/sm_XX/NAME for each GPU, instead of one output for all."`
	DryRun  bool     `help:"Print the sizes and write nothing."`

	ThinFlags `embed:""`
}

// Help returns the command's examples.
func (Thin) Help() string {
	return `Examples:

	cuthin thin libxgboost.so --arch H100 -o small/libxgboost.so
	cuthin thin libblur.so --arch 8.0,9.0 --each -o variants
	cuthin thin .venv/lib --arch native --in-place`
}

// thinReport is the result of cuthin thin.
type thinReport struct {
	DryRun bool      `json:"dry_run"`
	Files  []thinned `json:"files"`
}

// Run thins a file or a folder.
func (t Thin) Run(ctx context.Context, c *Console) error {
	switch {
	case t.InPlace && (t.Output != "" || t.Each):
		return usagef("--in-place cannot go with -o or --each; choose one")
	case !t.InPlace && t.Output == "" && !t.DryRun:
		return usagef("say where to write: -o OUT, or --in-place")
	}
	list, err := c.archList(ctx, t.Arch, nil)
	if err != nil {
		return err
	}
	opts, err := t.options(ctx, c)
	if err != nil {
		return err
	}
	return t.file(ctx, c, list, opts)
}

func (t Thin) file(ctx context.Context, c *Console, list fatbin.List, opts thin.Options) error {
	s, err := openSource(t.Path)
	if err != nil {
		return err
	}
	defer s.close()
	if err := s.recognise(); err != nil {
		return err
	}
	outputs, err := t.outputs(list)
	if err != nil {
		return err
	}
	variants, err := s.plan(ctx, opts, t.MaxSize, outputs)
	if err != nil {
		return err
	}
	s.notify(c, variants)
	switch {
	case t.DryRun:
	case t.InPlace:
		err = s.replace(ctx, variants[0])
	default:
		err = s.write(ctx, variants)
	}
	if err != nil {
		return err
	}
	report := thinReport{t.DryRun, results(variants)}
	return c.Result(report, report.print)
}

// recognise refuses a file that is no binary at all, which is more likely a slip than a wish to copy it.
func (s *source) recognise() error {
	head := make([]byte, scan.HeadSize)
	n, _ := s.file.ReadAt(head, 0)
	switch {
	case thin.Sniff(head[:n]) || s.HasDeviceCode():
		return nil
	case string(head[:4]) == "PK\x03\x04":
		return fmt.Errorf("%s is a ZIP file; use cuthin wheel for a wheel, or unpack it and thin the folder", s.path)
	}
	return fmt.Errorf("%s is not an ELF or PE binary, an object, an archive or a fatbin; name one of those, or a folder", s.path)
}

// outputs names what is written for a single file.
func (t Thin) outputs(list fatbin.List) ([]output, error) {
	name := filepath.Base(t.Path)
	switch info, err := os.Stat(t.Output); {
	case t.InPlace:
		// Through a link such as libfoo.so, it is the library that is replaced.
		path, err := filepath.EvalSymlinks(t.Path)
		return []output{{path, list}}, err
	case t.Each:
		return eachGPU(list, t.Output, name), nil
	case t.Output == "", err == nil && info.IsDir(), os.IsPathSeparator(t.Output[len(t.Output)-1]):
		return []output{{filepath.Join(t.Output, name), list}}, nil
	}
	return []output{{t.Output, list}}, nil
}

// eachGPU returns the output dir/sm_XX/name for each GPU of the list.
func eachGPU(list fatbin.List, dir, name string) (outputs []output) {
	for _, gpu := range list.GPUs() {
		targets := slices.DeleteFunc(slices.Clone(list), func(t fatbin.Target) bool { return t.Arch.GPU() != gpu })
		outputs = append(outputs, output{filepath.Join(dir, gpu.String(), name), targets})
	}
	return outputs
}

func (r thinReport) print(w io.Writer) {
	for _, f := range r.Files {
		fmt.Fprintf(w, "%s\t%v -> %v\t%s\n", f.Output, f.InputSize, f.Size, f.outcome())
	}
	if r.DryRun {
		fmt.Fprintln(w, "dry run: nothing was written")
	}
}

func (f thinned) outcome() string {
	switch saved := 100 * float64(f.InputSize-f.Size) / float64(f.InputSize); {
	case !f.Changed:
		return "unchanged"
	case saved < 0:
		return fmt.Sprintf("%.0f%% larger", -saved)
	default:
		return fmt.Sprintf("%.0f%% smaller", saved)
	}
}

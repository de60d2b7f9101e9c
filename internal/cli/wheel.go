package cli

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/bundle"
	"github.com/cuthin/cuthin/internal/phrase"
)

// Wheel is cuthin wheel.
type Wheel struct {
	Wheels []string `arg:"" name:"wheel" help:"Linux or Windows wheels, under their original names."`
	Arch   []string `sep:"none" placeholder:"LIST" help:"The GPUs to make a wheel for, as in sm_86 or \"8.0;9.0\" or H100."`
	Output string   `short:"o" placeholder:"DIR" help:"The folder to write the wheels in."`
	Style  string   `placeholder:"local|name|variant" help:"How the wheels are named. local, the default, changes the version (1.0+sm90). name, which is for PyPI, writes pkg-gpu 1.0.90 and a small wheel that offers it as pkg[sm90]. variant adds a label of the draft PEP 825, by which uv can pick the wheel itself."`
	Index  string   `placeholder:"DIR" help:"Also add each wheel to a static package index, DIR/sm_XX."`

	NoGuard bool `help:"Leave out the check that stops a wheel's import on a GPU which lost kernels."`

	ThinFlags `embed:""`
}

// Help returns the command's examples.
func (Wheel) Help() string {
	return `Thins every binary in each wheel, and copies the rest as it is. No Python is needed. SOURCE_DATE_EPOCH, if set, dates the members.

Examples:

	cuthin wheel blur-1.0-py3-none-manylinux_2_34_x86_64.whl --arch 8.0,9.0 -o wheels --index site
	cuthin wheel dist/*.whl --arch "RTX 4090,H100" -o wheels --style name --max-size 100MiB`
}

// Run makes the wheels.
func (w Wheel) Run(ctx context.Context, c *Console) error {
	if w.Output == "" {
		return usagef("say where to write: -o DIR")
	}
	list, err := c.archList(ctx, w.Arch, nil)
	if err != nil {
		return err
	}
	opts, err := w.options(ctx, c)
	if err != nil {
		return err
	}
	opts.Targets = list
	observer, printNotices := c.digest()
	defer printNotices()
	result, err := bundle.Wheels(ctx, w.Wheels, bundle.WheelOptions{
		Thin: opts, Output: w.Output, Style: w.Style, Index: w.Index, MaxSize: int64(w.MaxSize),
		Exclude: w.Exclude, Loose: w.Loose, NoGuard: w.NoGuard, Observer: observer,
	})
	if err != nil {
		return err
	}
	return c.Result(result, func(w io.Writer) { printWheels(w, result) })
}

func printWheels(w io.Writer, r *bundle.WheelResult) {
	var indexes []string
	for _, built := range r.Wheels {
		sizes := bundle.File{InputSize: built.InputSize, Size: built.Size, Changed: len(built.Thinned) > 0}
		fmt.Fprintf(w, "%s\t%s\n", phrase.Name(built.Output), saving(sizes))
		line := fmt.Sprintf("index of %s for %v: %s\n", built.Project, built.GPU, phrase.Name(built.Index))
		if built.Index != "" && !slices.Contains(indexes, line) {
			indexes = append(indexes, line)
		}
	}
	for _, fat := range r.Fat {
		fmt.Fprintf(w, "%s\t%v, for every GPU\n", phrase.Name(fat.Output), phrase.Size(fat.Size))
	}
	for _, plain := range r.Plain {
		fmt.Fprintf(w, "%s\textras: %s\n", phrase.Name(plain.Output), strings.Join(plain.Extras, ", "))
	}
	for _, list := range r.VariantLists {
		fmt.Fprintln(w, phrase.Name(list))
	}
	fmt.Fprint(w, strings.Join(indexes, ""))
	if r.Index != "" {
		fmt.Fprintf(w, "index for every GPU: %s\n", phrase.Name(r.Index))
	}
}

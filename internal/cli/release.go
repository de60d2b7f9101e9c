package cli

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/release"
)

// Release is the command that builds once and writes a variant for each GPU.
type Release struct {
	ProjectFlags `embed:""`
	Wheels       bool     `help:"Also package each variant as a Python wheel, as the manifest's [wheel] table says."`
	Python       []string `placeholder:"LIST" help:"The interpreters to build extension modules for, as in 3.11,3.13. Several need --wheels. Only the sources that include Python's headers are compiled again."`
	Target       string   `placeholder:"SYSTEM" help:"linux-arm64 releases for Grace and Jetson from another Linux, into dist/linux-arm64. The default is this machine."`
}

// Help is the long description.
func (*Release) Help() string {
	return `Builds the fat libraries as build does, then thins each into dist/sm_XX for every GPU of the list. Beside them go a C and a Python loader, release.json and SHA256SUMS. Files of an earlier release that this one lacks are removed.

Examples:

    cuthin release
    cuthin release --wheels --arch "8.0 8.6 9.0+PTX"
    cuthin release --wheels --python 3.11,3.13 --cuda 13
    cuthin release --wheels --target linux-arm64 --arch 8.7,9.0`
}

// Run releases.
func (r *Release) Run(ctx context.Context, c *Console) error {
	if err := checkTarget(r.Target); err != nil {
		return err
	}
	project, err := r.project(c, r.Arch)
	if err != nil {
		return err
	}
	var pythons []string
	for _, python := range r.Python {
		pythons = append(pythons, expandHome(strings.TrimSpace(python)))
	}
	result, err := release.Make(ctx, release.Options{Project: project, Wheels: r.Wheels, Pythons: pythons, Target: r.Target})
	if err != nil {
		return c.withOptionRemedy(err)
	}
	return c.Result(result, func(w io.Writer) { printRelease(w, result) })
}

func printRelease(w io.Writer, r *release.Result) {
	fmt.Fprintln(w, "FILE\tSIZE\tOF FAT\tDEVICE CODE\tSERVES")
	row := func(v release.Variant, share string) {
		serves := strings.Join(phrase.Strings(v.Serves), " ")
		if len(v.Serves) >= len(fatbin.Known()) {
			serves = "any GPU"
		}
		file := phrase.Name(filepath.Join(r.Dir, v.Path))
		fmt.Fprintf(w, "%s\t%v\t%s\t%v\t%s\n", file, phrase.Size(v.Size), share, phrase.Size(v.DeviceCode), serves)
	}
	rows := func(variants []release.Variant) {
		for _, v := range variants {
			row(v, fmt.Sprintf("%.0f%%", 100*float64(v.Size)/float64(variants[0].Size)))
		}
	}
	for _, l := range r.Libraries {
		rows(l.Variants)
	}
	for _, program := range r.Programs {
		rows(program.Variants)
	}
	for _, program := range r.OpenCL {
		for _, v := range program.Variants {
			row(v, "-")
		}
	}
	if r.Wheels != nil {
		fmt.Fprintln(w)
		printWheels(w, r.Wheels)
	}
}

// Package targets holds cuthin's mage targets. A magefile takes them with:
//
//	import (
//		//mage:import
//		_ "github.com/cuthin/cuthin/magefiles/targets"
//	)
//
// They read the cuthin.toml of the folder that mage runs in, and do what the
// commands of the same name do.
package targets

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/magefile/mage/mg"

	"github.com/cuthin/cuthin/internal/cli"
)

// Release is the namespace of the targets that fill dist for shipping.
type Release mg.Namespace

// Build builds the fat libraries of cuthin.toml into dist/fat.
func Build(ctx context.Context,
	arch *string, // the GPUs to build for, instead of the manifest's
	file *string, // another manifest
	debug *bool, // compile with -g -G, into build/debug and dist/debug
	keepgoing *bool, // after a failure, go on, and report every source that fails
	distdir *string, // the folder for the outputs, instead of the manifest's
) error {
	flags := projectFlags(arch, file, debug, keepgoing, distdir)
	return run(ctx, &cli.Build{ProjectFlags: flags})
}

// Thin builds once, then writes a variant for each GPU into dist.
func (Release) Thin(ctx context.Context,
	arch *string, // the GPUs to release for, instead of the manifest's
	file *string, // another manifest
	debug *bool, // compile with -g -G, into build/debug and dist/debug
	keepgoing *bool, // after a failure, go on, and report every source that fails
	distdir *string, // the folder for the outputs, instead of the manifest's
) error {
	flags := projectFlags(arch, file, debug, keepgoing, distdir)
	return run(ctx, &cli.Release{ProjectFlags: flags})
}

// projectFlags turns the options that every target has into the command line's flags.
// mage passes nil for an option that was not given.
func projectFlags(arch, file *string, debug, keepGoing *bool, distDir *string) cli.ProjectFlags {
	flags := cli.ProjectFlags{BuildFlags: cli.BuildFlags{
		File:      orZero(file),
		Debug:     orZero(debug),
		KeepGoing: orZero(keepGoing),
		DistDir:   orZero(distDir),
		Verbose:   mg.Verbose(),
	}}
	if arch != nil {
		flags.Arch = []string{*arch}
	}
	return flags
}

func orZero[T any](option *T) (value T) {
	if option != nil {
		value = *option
	}
	return value
}

type command interface {
	Run(context.Context, *cli.Console) error
}

// run runs a command as the command line would. mage itself ends ctx only on Ctrl-C.
func run(ctx context.Context, c command) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM)
	defer stop()
	spelling := cli.Spelling{File: "-file", Arch: "-arch", ArchExample: "-arch=sm_86"}
	console := &cli.Console{Out: os.Stdout, Err: os.Stderr, Spelling: spelling}
	return console.Printable(c.Run(ctx, console))
}

package targets

import (
	"context"

	"github.com/cuthin/cuthin/internal/cli"
)

// Wheels does what release:thin does, then writes a Python wheel per GPU into dist/wheels.
func (Release) Wheels(ctx context.Context,
	arch *string, // the GPUs to release for, instead of the manifest's
	file *string, // another manifest
	debug *bool, // compile with -g -G, into build/debug and dist/debug
	keepgoing *bool, // after a failure, go on, and report every source that fails
	distdir *string, // the folder for the outputs, instead of the manifest's
) error {
	flags := projectFlags(arch, file, debug, keepgoing, distdir)
	return run(ctx, &cli.Release{ProjectFlags: flags, Wheels: true})
}

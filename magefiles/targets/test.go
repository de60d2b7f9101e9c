package targets

import (
	"context"

	"github.com/cuthin/cuthin/internal/cli"
)

// Test builds, then runs the test programs against the variant for this machine's GPU.
func (Release) Test(ctx context.Context,
	arch *string, // the GPUs to build for, instead of the manifest's
	file *string, // another manifest
	debug *bool, // compile with -g -G, into build/debug and dist/debug
	keepgoing *bool, // after a failure, go on, and report every source that fails
	distdir *string, // the folder for the outputs, instead of the manifest's
) error {
	flags := projectFlags(arch, file, debug, keepgoing, distdir)
	return run(ctx, &cli.Test{ProjectFlags: flags})
}

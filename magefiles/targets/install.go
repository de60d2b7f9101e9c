package targets

import (
	"context"
	"errors"

	"github.com/cuthin/cuthin/internal/cli"
)

// Install builds, then installs the libraries with their headers and their CMake and pkg-config files.
func Install(ctx context.Context,
	prefix *string, // the folder to install into
	arch *string, // the GPU whose variant to install, instead of the fat library
	file *string, // another manifest
	debug *bool, // compile with -g -G, into build/debug and dist/debug
	keepgoing *bool, // after a failure, go on, and report every source that fails
	distdir *string, // the folder for the outputs, instead of the manifest's
) error {
	if prefix == nil {
		return errors.New("say where to install, as in mage install -prefix=/usr/local")
	}
	flags := projectFlags(arch, file, debug, keepgoing, distdir)
	return run(ctx, &cli.Install{Prefix: *prefix, Arch: flags.Arch, BuildFlags: flags.BuildFlags})
}

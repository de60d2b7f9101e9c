package targets

import (
	"context"

	"github.com/cuthin/cuthin/internal/app"
)

// Wheels does what release:thin does, then writes a Python wheel per GPU into dist/wheels.
func (Release) Wheels(ctx context.Context,
	arch *string, // the GPUs to release for, instead of the manifest's
	file *string, // another manifest
) error {
	return run(ctx, &app.Release{ProjectFlags: projectFlags(arch, file), Wheels: true})
}

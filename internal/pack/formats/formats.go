// Package formats holds the one list of formats, which decides what a source is.
package formats

import (
	"context"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/conda"
	"github.com/cuthin/cuthin/internal/pack/dir"
	"github.com/cuthin/cuthin/internal/pack/oci"
	"github.com/cuthin/cuthin/internal/pack/stack"
	"github.com/cuthin/cuthin/internal/pack/wheel"
	"github.com/cuthin/cuthin/internal/pack/zip"
)

// list has each format before the one that it is built on. The last takes anything.
var list = []pack.Format{
	conda.Format,
	oci.Format,
	dir.Format,
	stack.Tarball,
	wheel.Format,
	zip.Format,
	dir.File,
}

// Open opens a source as the first format that takes it. The caller must close the result.
func Open(ctx context.Context, src pack.Source) (*pack.Opened, error) {
	src.Open()
	opened := &pack.Opened{Source: &src}
	var err error
	for _, opened.Format = range list {
		opened.Package, err = opened.Format.Open(ctx, &src)
		if err != nil {
			src.Close()
			return nil, err
		}
		if opened.Package != nil {
			break
		}
	}
	return opened, nil
}

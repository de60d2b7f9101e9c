package stack

import (
	"context"
	"fmt"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/tar"
)

// Tarball is the format of a lone tar archive, which is a stack of one.
var Tarball = pack.Format{Noun: "a tar archive", Open: openTarball}

type tarball struct {
	src     *pack.Source
	archive tar.Archive
}

func openTarball(_ context.Context, src *pack.Source) (pack.Package, error) {
	if archive, ok := tar.File(src.Path); ok {
		return tarball{src, archive}, nil
	}
	if c := tar.CompressionOf(src.Head); c != tar.Plain {
		return nil, fmt.Errorf("%s is compressed with %s and is no tar archive, so it is not opened; unpack it with %[2]s -d", src.Path, c)
	}
	return nil, nil
}

func (t tarball) Walk(ctx context.Context, visit func(*pack.Member) error) error {
	meter := pack.NewMeter(t.src.Progress, t.archive.Size)
	defer meter.Finish()
	return t.archive.Walk(ctx, meter, visit)
}

func (t tarball) Rewrite(ctx context.Context, job *pack.Job) ([]*pack.Draft, error) {
	drafts, err := job.FileDrafts(t.src)
	if err != nil {
		return nil, err
	}
	var compressions []tar.Compression
	for _, d := range drafts {
		compressions = append(compressions, tar.CompressionAsked(d.Path, t.src.Path))
	}
	w, err := NewRewriter(t.src, job, t.archive.Size, compressions)
	if err != nil {
		return nil, err
	}
	defer w.Finish()
	result, err := w.Rewrite(ctx, Stack{Archives: []tar.Archive{t.archive}})
	if err != nil {
		return nil, err
	}
	layer := result.Layers[0]
	for i, d := range drafts {
		result.Report(i, d, t.src.Path, d.Path)
		d.Parts = d.FileParts
		d.Before = layer.Before
		d.After = layer.After(i)
		if layer.Packed[i] == nil {
			job.Fill(t.src, d, nil)
		} else {
			job.Fill(t.src, d, layer.Packed[i].Stored)
		}
	}
	return drafts, nil
}

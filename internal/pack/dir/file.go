package dir

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/device/verify"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/safefile"
)

// File is the format of whatever is no package, and so is its own only member.
var File = pack.Format{Noun: "a single file", Single: true, Open: func(_ context.Context, src *pack.Source) (pack.Package, error) {
	if src.File != nil {
		return file{src}, nil
	}
	_, _, err := safefile.Open(src.Path)
	return nil, cmp.Or(err, error(&safefile.ChangedError{Path: src.Path}))
}}

type file struct{ src *pack.Source }

// Walk visits the file with no name, since its name is no part of it.
func (f file) Walk(_ context.Context, visit func(*pack.Member) error) error {
	return visit(memberAt(f.src.Path, "", f.src.Info))
}

func (f file) Rewrite(ctx context.Context, job *pack.Job) ([]*pack.Draft, error) {
	drafts, err := job.FileDrafts(f.src)
	if err != nil {
		return nil, err
	}
	m := memberAt(f.src.Path, filepath.Base(f.src.Path), f.src.Info)
	var decision *pack.Decision
	if job.InPlace {
		decision, err = f.prepareInPlace(ctx, job, drafts[0])
	} else {
		decision = job.Decide(ctx, m, f.src.File)
		err = decision.Fault
	}
	if err != nil {
		return nil, err
	}
	for i, d := range drafts {
		v := decision.In(i)
		d.Files = []pack.DraftFile{{Decision: decision, Version: v, Input: f.src.Path, Output: d.Path}}
		d.InputSize, d.Size, d.Changed = m.Size, v.Size, v.Changed
		d.Parts = func() []pack.Part { return partsOf(v) }
		if job.InPlace {
			continue
		}
		dst := safefile.File{Path: d.Path, Mode: m.Info.Mode()}
		if dst.Mode&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
			dst.Owner = m.Info
		}
		d.Commit = func(ctx context.Context) error {
			return dst.Write(ctx, func(tmp *os.File) error { return writeVerified(ctx, decision, f.src.File, i, tmp) })
		}
	}
	return drafts, nil
}

// prepareInPlace treats the file as all that its folder holds.
func (f file) prepareInPlace(ctx context.Context, job *pack.Job, d *pack.Draft) (decision *pack.Decision, _ error) {
	m := memberAt(d.Path, filepath.Base(d.Path), f.src.Info)
	h := &holding{walker: walker{root: filepath.Dir(d.Path)}}
	h.add(m)
	d.Failed = map[string]error{}
	err := h.prepareInPlace(ctx, job, d, func(listed bool) error {
		decision = job.Consider(ctx, m, nil, f.src.File, listed)
		h.decisions = map[string]*pack.Decision{m.Name: decision}
		return decision.Fault
	})
	replace := d.Commit
	d.Commit = func(ctx context.Context) error {
		f.src.File.Close() // Windows will not replace an open file
		return cmp.Or(replace(ctx), d.Files[0].Decision.Fault)
	}
	return decision, err
}

// writeVerified fills an empty file with the version at position i of a file that lies on disk.
func writeVerified(ctx context.Context, d *pack.Decision, src *os.File, i int, dst *os.File) error {
	err := d.In(i).Plan.WriteVerified(ctx, dst)
	if errors.Is(err, verify.ErrFailed) {
		err = d.Explain(err)
	}
	return cmp.Or(safefile.Unwritten(src, d.Info), err)
}

// partsOf says what takes the room in a version.
func partsOf(v pack.Version) []pack.Part {
	parts := []pack.Part{{Name: "host code and data", Size: v.Size}}
	if found, err := scan.Open(v.Plan, v.Size); err == nil {
		for _, code := range scan.Inventory(found) {
			parts = append(parts, pack.Part{Name: code.String(), Size: code.Size})
			parts[0].Size -= code.Size
		}
	}
	return parts
}

package thin

import (
	"context"
	"fmt"

	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/device/stamp"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/splice"
)

// A planner works out one variant.
type planner struct {
	Options
	tally
	// lost holds the GPUs that lose kernels in this run.
	lost stamp.Set
	// stamp is nil unless a linked file gets a new one.
	stamp *stamp.Stamp
	// onlySize is set for a trial, whose contents are never read.
	onlySize bool
}

// file returns a file's new contents, or nil if nothing in it changes.
func (p *planner) file(ctx context.Context, f *scan.File) (*splice.Plan, error) {
	switch {
	case f.Archive != nil:
		return p.archive(ctx, f)
	case len(f.Regions) == 0:
		return nil, nil
	case f.Unsupported != nil && f.HasDeviceCode():
		return nil, f.Unsupported
	case f.Unsupported != nil:
		return nil, nil
	}
	if err := f.Trace(); err != nil {
		return nil, err
	}
	bodies, err := p.fatbins(ctx, f)
	if err != nil {
		return nil, err
	}
	dropped, err := p.noteLoss(f, bodies)
	if err != nil {
		return nil, err
	}
	p.stamp = p.stampFor(f, dropped)
	if p.stamp != nil {
		p.lost = p.lost.Or(p.stamp.Lost)
	}
	switch {
	case len(bodies) == 0 && p.stamp == nil:
		return nil, nil
	case len(bodies) == 0:
		return p.rewrite(f, splice.Change{})
	case f.Linked():
		return p.linked(f, bodies)
	}
	return p.unlinked(f, bodies)
}

func (p *planner) archive(ctx context.Context, f *scan.File) (*splice.Plan, error) {
	replace := map[int]*splice.Plan{}
	for i, m := range f.Members {
		body, err := p.file(ctx, m.File)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", phrase.Name(m.Name), err)
		}
		if body != nil {
			replace[i] = body
		}
	}
	if len(replace) == 0 {
		return nil, nil
	}
	return f.Archive.Rewrite(replace)
}

// linked rewrites a program or library, in which sections keep their addresses.
func (p *planner) linked(f *scan.File, bodies bodies) (*splice.Plan, error) {
	// cuobjdump reads only the first part of a split ELF section.
	pack := packer{file: f, bodies: bodies, maySplit: p.Deep || f.PE != nil, onlySize: p.onlySize}
	if f.ELF != nil {
		pack.extraAddr = f.ELF.NextAddress()
	} else {
		pack.extraAddr = f.PE.NextAddress()
	}
	for _, r := range f.Regions {
		if err := pack.inPlace(r); err != nil {
			return nil, err
		}
	}
	change := pack.change()
	if f.Estimating {
		change.Edits = nil // they keep their length
	}
	p.needsDeep += pack.stranded
	p.freed += sizeOfSpans(change.Free)

	out, err := p.rewrite(f, change)
	if err == nil && change.Extra == nil {
		p.uncut = p.freed - (f.Size - p.stripped - out.Size())
		p.notePages(f, change.Free)
	}
	return out, err
}

// rewrite makes a change to a linked file, and stamps it.
func (p *planner) rewrite(f *scan.File, change splice.Change) (*splice.Plan, error) {
	if f.ELF != nil {
		return p.linkedELF(f, change)
	}
	return p.linkedPE(f, change)
}

// unlinked rewrites an object or a bare fatbin, in which sections can change size.
func (p *planner) unlinked(f *scan.File, bodies bodies) (*splice.Plan, error) {
	pack := packer{file: f, bodies: bodies}
	contents := map[int]*splice.Plan{}
	for _, r := range f.Regions {
		body, err := pack.resized(r)
		if err != nil {
			return nil, err
		}
		contents[r.Section] = body
	}
	p.needsLink += pack.stranded
	switch f.Format {
	case scan.ELFObject:
		return f.ELF.RewriteObject(pack.edits, contents)
	case scan.COFF:
		return f.PE.RewriteObject(pack.edits, contents)
	}
	return contents[0], nil
}

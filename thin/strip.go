package thin

import (
	"slices"

	"github.com/cuthin/cuthin/internal/binfmt/elf"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/device/stamp"
	"github.com/cuthin/cuthin/internal/splice"
)

// strip returns the file stripped, or nil if it stays as it is. That is never a
// failure, since an image holds many odd files that have nothing to do with a GPU.
func (p *planner) strip(e *elf.File) *elf.Stripped {
	stripped, err := e.Strip()
	if err != nil {
		p.remark("it keeps its symbols and debug sections: %v", err)
	}
	return stripped
}

// onlyStrip is for a file in which no fatbin changes.
func (p *planner) onlyStrip(f *scan.File) *splice.Plan {
	if f.Format != scan.ELF || f.ELF == nil || f.Unsupported != nil && len(f.Regions) > 0 {
		return nil
	}
	stripped := p.strip(f.ELF)
	if stripped == nil {
		return nil
	}
	return stripped.Plan
}

// rewriteELF makes a change to a linked file. It stamps and strips before it
// cuts, so that the new segments are laid out for the file as it will be.
func (p *planner) rewriteELF(f *scan.File, change splice.Change) (_ *splice.Plan, err error) {
	whole := f.ELF
	note := p.restamp(f, &change)
	if note != nil {
		if whole, err = whole.WithNote(stamp.ELFSection, note); err != nil {
			return nil, err
		}
	}
	if !p.Strip {
		return whole.Rewrite(change, f.Pointed)
	}
	e, err := whole.Edited(change.Edits)
	if err != nil {
		return nil, err
	}
	stripped := p.strip(e)
	if stripped == nil {
		return whole.Rewrite(change, f.Pointed)
	}
	p.stripped = whole.Size() - stripped.Size()
	if e, err = elf.Open(stripped.Plan, stripped.Size()); err != nil {
		return nil, err
	}
	rest := splice.Change{Free: slices.Clone(change.Free), Extra: change.Extra}
	rest.ExtraLike, _ = slices.BinarySearch(stripped.Kept, change.ExtraLike)
	for i, s := range rest.Free {
		rest.Free[i].Section, _ = slices.BinarySearch(stripped.Kept, s.Section)
	}
	return e.Rewrite(rest, func(section int) bool { return f.Pointed(stripped.Kept[section]) })
}

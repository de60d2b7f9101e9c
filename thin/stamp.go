package thin

import (
	"fmt"
	"slices"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/device/serve"
	"github.com/cuthin/cuthin/internal/device/stamp"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/splice"
)

// A LostError says that an earlier run of thinning or pruning took kernels that some GPUs need.
type LostError struct {
	GPUs []fatbin.Arch
	// Why tells of that run.
	Why string

	// unserved is set if nothing at all is left for some of the GPUs.
	unserved error
}

// Unwrap returns an [UnservedError] if nothing at all is left for some of the GPUs.
func (e *LostError) Unwrap() error { return e.unserved }

func (e *LostError) Error() string {
	return fmt.Sprintf("%s lost kernels in an earlier run: %s; start again from the original", phrase.And(e.GPUs), e.Why)
}

// CheckLost returns a [LostError] if the input's stamp says that one of the
// GPUs lost kernels. A list of all GPUs passes, since it only keeps what there is.
func (in *Input) CheckLost(targets fatbin.List) error {
	if targets.IsAll() {
		return nil
	}
	lost := in.lostBefore().And(stamp.SetOf(targets.GPUs()...))
	if lost.Empty() {
		return nil
	}
	err := &LostError{GPUs: lost.GPUs(), Why: serve.History(in.file.Stamp)}
	unserved := slices.DeleteFunc(lost.GPUs(), in.Serves)
	if len(unserved) > 0 {
		err.unserved = in.unservedError(unserved)
	}
	return err
}

// Lost reports whether gpu lost kernels, in this variant or in an earlier run that left a stamp:
// some fatbin had something for it, and now has nothing. gpu need not exist yet.
func (p *Plan) Lost(gpu fatbin.Arch) bool { return p.lost.Has(gpu) }

// lostBefore returns the GPUs that lost kernels, by the input's stamp.
func (in *Input) lostBefore() stamp.Set {
	if in.file.Stamp == nil {
		return stamp.Set{}
	}
	return serve.Of(in.file).Lost
}

// noteLoss records which GPUs lose kernels as a file's fatbins get their new
// contents, and reports whether any device code goes.
func (p *planner) noteLoss(f *scan.File, bodies bodies) (dropped bool, err error) {
	if f.Estimating || p.onlySize {
		return len(bodies) > 0, nil // the contents are only of the right size
	}
	kept := serve.Kept{}
	sameCode := func(a, b fatbin.Entry) bool { return a.Kind == b.Kind && a.Arch == b.Arch }
	for c, body := range bodies {
		fresh, err := fatbin.Read(body, 0, body.Size())
		if err != nil {
			return false, err
		}
		if !slices.EqualFunc(c.Entries, fresh.Entries, sameCode) {
			kept[c] = fresh.Entries
		}
	}
	if len(kept) > 0 {
		p.lost = p.lost.Or(serve.Losing(f, kept))
	}
	return len(kept) > 0, nil
}

// stampFor returns the stamp that a linked file is to get, or nil if it keeps what it has.
func (p *planner) stampFor(f *scan.File, dropped bool) *stamp.Stamp {
	fresh := &stamp.Stamp{Named: stamp.SetOf(p.Targets.GPUs()...), Lost: p.lost}
	switch {
	case !f.Linked(), f.Stamp == nil && !dropped:
		return nil
	case f.Stamp == nil:
		presumeEarlierLoss(f, fresh)
		return fresh
	case f.Stamp.Err != nil:
		return nil // what was lost before is unknown, and a sound stamp would hide that
	}
	// Thinning for two GPUs and then for one equals thinning for that one, even if the second run drops nothing.
	old := f.Stamp.Named
	narrows := p.Keep == nil && fresh.Named != old && fresh.Named.Without(old).Empty()
	if !dropped && (!narrows || f.PE != nil && f.PE.Signed()) {
		return nil
	}
	fresh.Presumed = f.Stamp.Presumed
	fresh.Lost = fresh.Lost.Or(f.Stamp.Lost)
	fresh.Named = fresh.Named.Without(fresh.Lost)
	return fresh
}

// presumeEarlierLoss completes the first stamp of a file whose fatbins were emptied before.
// Nothing says whom they served, so only the GPUs that the file is now meant for are taken to have lost nothing.
func presumeEarlierLoss(f *scan.File, s *stamp.Stamp) {
	if empty, _ := f.Emptied(); empty == 0 {
		return
	}
	reach, meantFor := serve.Of(f), s.Named
	if meantFor.Empty() {
		meantFor = stamp.Where(func(gpu fatbin.Arch) bool { return reach.Fatbins(gpu) > 0 })
	}
	s.Presumed = true
	s.Lost = s.Lost.Or(reach.Incomplete.Without(meantFor))
}

// restamp adds to a change the edit that replaces the file's old stamp. If there
// is none, it returns the bytes that the file's format must find a place for.
func (p *planner) restamp(f *scan.File, change *splice.Change) (note []byte) {
	switch {
	case p.stamp == nil:
		return nil
	case f.Stamp == nil:
		return p.stamp.Encode()
	}
	change.Edits = append(slices.Clip(change.Edits), splice.Put(f.Stamp.Offset, p.stamp.Encode()))
	return nil
}

package stack

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/tar"
)

// A Cache is what earlier runs made.
type Cache interface {
	// Memos returns those that have a key.
	Memos(key string) []Memo
	// Adopt stores, in every output, what was made of the archive at a position. If it fails, the archive is read.
	Adopt(ctx context.Context, position int, l *Layer) error
}

// A recollection is an archive as its memos tell of it. It has one for each output.
type recollection struct {
	stored []Memo
	memos  []*memo
	// decisions has an element for each of a memo's Files.
	decisions []*pack.Decision
}

// Recalled reports whether the layer was taken from a cache, unread.
func (l *Layer) Recalled() bool { return l.recalled != nil }

// recall returns the layer at a position from its memos, or nil unless each output has one that fits.
// Whether its records are still true shows only at the end: see [attempt.checkRecalled].
func (a *attempt) recall(position int) *Layer {
	if a.Cache == nil || a.mustRead[position] {
		return nil
	}
	r := new(recollection)
	l := &Layer{recalled: r, decisions: map[int64]*pack.Decision{}}
	for i := range a.job.Outputs {
		stored, m := a.findMemo(position, i)
		if m == nil || i > 0 && !m.isLike(r.memos[0]) {
			return nil
		}
		r.stored = append(r.stored, stored)
		r.memos = append(r.memos, m)
		l.Packed = append(l.Packed, m.Packed)
	}
	l.Size = r.memos[0].Size
	l.Compression = r.memos[0].Compression
	for k := range r.memos[0].Files {
		d := r.decision(k, a.job.Outputs)
		r.decisions = append(r.decisions, d)
		l.decisions[d.At] = d
	}
	return l
}

func (a *attempt) findMemo(position, i int) (Memo, *memo) {
	key := a.memoKey(position, i)
	spared := slices.Sorted(maps.Keys(a.spared[position]))
	for _, stored := range a.Cache.Memos(key) {
		m, err := stored.decode()
		if key != "" && err == nil && slices.Equal(m.Spared, spared) && (m.Below == "" || m.Below == a.below(position)) {
			return stored, m
		}
	}
	return Memo{}, nil
}

// isLike reports whether two outputs' memos tell of the same files.
func (m *memo) isLike(other *memo) bool {
	return slices.EqualFunc(m.Files, other.Files, func(a, b memoFile) bool {
		return a.At == b.At && (a.Version == nil) == (b.Version == nil) && (a.Record == nil) == (b.Record == nil)
	})
}

func (m *memo) member(k int) *pack.Member {
	return &pack.Member{Kind: m.Kinds[k], Name: m.Names[k], Link: m.Links[k], Evidence: pack.Evidence{Recalled: true}}
}

// decision joins what the memos say of the file at position k of their Files.
func (r *recollection) decision(k int, outputs []pack.Output) *pack.Decision {
	first := r.memos[0].Files[k]
	d := &pack.Decision{Member: r.memos[0].member(first.Member), HasCode: first.HasCode, Reach: first.Reach, Unopened: first.Unopened}
	d.At = first.At
	d.Size = first.Size
	for _, code := range first.Codes {
		d.Codes = append(d.Codes, fatbin.Entry{Kind: fatbin.Kind(code.Kind), Arch: code.Arch})
	}
	outcome := d
	if first.Record != nil {
		outcome = &pack.Decision{Member: d.Member}
		d.Recalled = &pack.RecalledRecord{Lists: first.Record.Lists, Outcome: outcome}
	}
	for i, m := range r.memos {
		f := m.Files[k]
		d.Served = append(d.Served, f.Served...)
		v := pack.Version{Targets: outputs[i].Targets}
		if f.Version != nil {
			v.Size = f.Version.Size
			v.Needless = f.Version.Needless
			v.Reach = f.Version.Reach
			d.Notices = append(d.Notices, f.Version.Notices...)
		}
		if f.Change != nil {
			v.Changed = true
			v.Removed = f.Change.Removed
			v.Sums = f.Change.Now
			outcome.Was = f.Change.Was
		}
		if f.Version != nil || f.Record != nil {
			outcome.Versions = append(outcome.Versions, v)
		}
	}
	d.Notices = append(d.Notices, first.Notices...)
	return d
}

// walk is a [pack.Walk] of the old archive. Its members have no contents.
func (r *recollection) walk(ctx context.Context, visit func(*pack.Member) error) error {
	m := r.memos[0]
	next := 0 // among the decisions
	for k := range m.Kinds {
		member := m.member(k)
		if next < len(m.Files) && m.Files[next].Member == k {
			member.Decision = r.decisions[next]
			next++
		}
		if err := cmp.Or(visit(member), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

// changesAny reports whether any output has a new archive.
func (l *Layer) changesAny() bool {
	return slices.ContainsFunc(l.Packed, func(p *tar.Packed) bool { return p != nil })
}

// forget returns [errAgain] if any recalled layer is chosen. The next attempt reads those.
func (a *attempt) forget(chosen func(position int, l *Layer) bool) (err error) {
	for position, l := range a.result.Layers {
		if l.recalled != nil && chosen(position, l) {
			a.mustRead[position] = true
			a.settled = nil
			err = errAgain
		}
	}
	return err
}

// checkRecalled forgets each layer with a record that lists other changes than it did. The other records get their remarks back.
func (a *attempt) checkRecalled() error {
	return a.forget(func(_ int, l *Layer) (isStale bool) {
		for i, m := range l.recalled.memos {
			for k, f := range m.Files {
				if f.Record == nil {
					continue
				}
				d := l.recalled.decisions[k]
				mending := a.result.mendings[i][d]
				mending.Remark = f.Record.Remark
				a.result.mendings[i][d] = mending
				isStale = isStale || !bytes.Equal(mending.Basis, f.Record.Basis)
			}
		}
		return isStale
	})
}

// adopt has the recalled layers stored, and forgets those that cannot be.
func (a *attempt) adopt(ctx context.Context) error {
	again := a.forget(func(position int, l *Layer) bool { return a.Cache.Adopt(ctx, position, l) != nil })
	return cmp.Or(ctx.Err(), again)
}

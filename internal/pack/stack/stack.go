// Package stack rewrites the tar archives that make one file system, such as an
// image's layers or a lone archive. It keeps their order, their links and their records true.
package stack

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cuthin/cuthin/internal/device/serve"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/records"
	"github.com/cuthin/cuthin/internal/pack/tar"
	"github.com/cuthin/cuthin/internal/spool"
)

// A Stack is archives that unpack, one over another, into one file system.
type Stack struct {
	Archives []tar.Archive
	// Keys, if set, has a digest of each archive. One that comes again is then rewritten only once.
	Keys  []string
	Label *serve.Label
	// Cache, if set, may know what becomes of an archive, which is then not read. It needs Keys.
	Cache Cache
	// Around, if set, must call rewrite, which rewrites the archive at a position. It may store and close the result.
	Around func(ctx context.Context, position int, rewrite func() (*Layer, error)) error
	// Reword returns what one of an archive's Texts says in the output at position i, given the files that came before it.
	Reword func(i int, name string, text []byte, files []pack.DraftFile) ([]byte, error)
}

// A Rewriter rewrites the stacks of one source.
type Rewriter struct {
	src *pack.Source
	job *pack.Job
	// compressions has one for each output, or "" for each archive's own.
	compressions []tar.Compression
	meter        *pack.Meter
	spool        *spool.Spool        // for listings and texts
	done         map[string][]*Layer // by key
}

// NewRewriter starts the work on archives that take size bytes as they are stored. The caller must call Finish.
func NewRewriter(src *pack.Source, job *pack.Job, size int64, compressions []tar.Compression) (*Rewriter, error) {
	scratch, err := src.NewSpool()
	if err != nil {
		return nil, err
	}
	meter := pack.NewMeter(job.Progress("thinning"), size)
	return &Rewriter{src: src, job: job, compressions: compressions, meter: meter, spool: scratch, done: map[string][]*Layer{}}, nil
}

// Finish ends the report of progress.
func (w *Rewriter) Finish() { w.meter.Finish() }

// A Layer is what became of one archive.
type Layer struct {
	// Packed holds the new archive for each output, or nil where the old one will do.
	Packed []*tar.Packed
	// Size and Compression are those of the old one.
	Size        int64
	Compression tar.Compression

	listing   *pack.Listing
	decisions map[int64]*pack.Decision // by offset
	drafts    []*tar.Draft
	// What went into the outputs depends on these, besides the archive itself.
	spared  map[int64]bool
	written texts
	below   *string // set only if it depends on the layers below too
	// These hold outputs: those whose contents depend on the layers below, and those that must have a new archive.
	looksBelow, differs map[int]bool

	// recalled is set if the archive was not read. There is then no listing, and Packed has no contents.
	recalled *recollection
}

// texts holds what a layer's records say in each output, where that is not what they said before.
type texts map[textIn][]byte

type textIn struct {
	offset int64
	output int
}

func (t texts) equal(other texts) bool { return maps.EqualFunc(t, other, bytes.Equal) }

// Close frees the new archives. Their listings stay.
func (l *Layer) Close() {
	for _, draft := range l.drafts {
		if draft != nil {
			draft.Close()
		}
	}
}

// Before is a [pack.Walk] of the old archive, with what was decided.
func (l *Layer) Before(ctx context.Context, visit func(*pack.Member) error) error {
	if l.recalled != nil {
		return l.recalled.walk(ctx, visit)
	}
	return l.listing.Walk(ctx, func(m *pack.Member) error {
		m.Decision = l.decisions[m.At]
		return visit(m)
	})
}

// After returns the walk of the archive in the output at position i.
func (l *Layer) After(i int) pack.Walk {
	if l.recalled != nil {
		return func(context.Context, func(*pack.Member) error) error { return nil }
	}
	if l.Packed[i] == nil {
		return l.listing.Walk
	}
	return l.Packed[i].Listing.Walk
}

// A Result is what became of a stack.
type Result struct {
	Layers []*Layer
	Files  pack.FileSystem

	mendings []map[*pack.Decision]pack.Mending // for each output
	from     *attempt
}

// Changes visits each file of the layer at a position that differs in the output at position i, in the archive's order.
func (r *Result) Changes(position, i int, visit func(name string, change *records.Change)) {
	decisions := r.Layers[position].decisions
	for _, offset := range slices.Sorted(maps.Keys(decisions)) {
		d := decisions[offset]
		if change := cmp.Or(d.Change(i), r.mendings[i][d].Change); change != nil {
			visit(d.Name, change)
		}
	}
}

// Report adds the files and the records to the draft at position i. Their paths start with input and output.
func (r *Result) Report(i int, d *pack.Draft, input, output string) {
	d.Files = append(d.Files, r.Files.Files(i, input+"/", output+"/")...)
	for _, record := range r.Files.Records {
		d.Note(r.mendings[i][record], input+"/"+record.Name, output+"/"+record.Name)
	}
}

// An attempt is one pass over a stack, in which each archive is read once, and written as it is read.
//
// Two things can turn up too late for that: an excluded name for a file that has changed, and a
// change to a file that an earlier layer's record lists. The next attempt then knows of them.
type attempt struct {
	*Rewriter
	Stack
	// spared holds, for each layer, the files that have an excluded name.
	spared []map[int64]bool
	// settled, once it is set, holds what the records of each layer must say.
	settled []texts
	// mustRead holds the positions of the archives whose memos have proved of no use.
	mustRead map[int]bool

	result *Result
}

// errAgain ends an attempt that is known to be in vain.
var errAgain = errors.New("the stack must be rewritten again")

// Rewrite rewrites a stack for every output.
func (w *Rewriter) Rewrite(ctx context.Context, s Stack) (*Result, error) {
	a := &attempt{Rewriter: w, Stack: s, mustRead: map[int]bool{}}
	for range s.Archives {
		a.spared = append(a.spared, map[int64]bool{})
	}
	for {
		err := a.run(ctx)
		if err == nil {
			err = a.adopt(ctx)
		}
		if err != errAgain {
			return a.result, err
		}
	}
}

func (a *attempt) run(ctx context.Context) error {
	a.result = &Result{from: a}
	for range a.job.Outputs {
		a.result.mendings = append(a.result.mendings, map[*pack.Decision]pack.Mending{})
	}
	for position := range a.Archives {
		a.result.Files.Add(&pack.Member{Kind: pack.Layer}, nil)
		if err := a.addLayer(ctx, position); err != nil {
			return err
		}
	}
	if err := a.checkRecalled(); err != nil {
		return err
	}
	var wanted []texts
	isStale := false
	for _, l := range a.result.Layers {
		wanted = append(wanted, a.wanted(l))
		isStale = isStale || !l.written.equal(a.wanted(l))
	}
	switch {
	case !isStale:
		return nil
	case slices.EqualFunc(a.settled, wanted, texts.equal): // another attempt would go the same way
		return fmt.Errorf("%s: a record did not come out as it was to be written; nothing was published", a.src.Path)
	}
	a.settled = wanted
	return errAgain
}

func (a *attempt) addLayer(ctx context.Context, position int) error {
	if a.Keys == nil {
		_, err := a.rewrite(ctx, position)
		return err
	}
	key := fmt.Sprint(a.Keys[position], a.Label != nil)
	below := a.below(position)
	if l := a.recall(position); l != nil {
		return a.replay(ctx, position, l)
	}
	for _, l := range a.done[key] {
		fits := maps.Equal(l.spared, a.spared[position]) && (l.below == nil || *l.below == below)
		if fits && (a.settled == nil || l.written.equal(a.settled[position])) {
			return a.replay(ctx, position, l)
		}
	}
	return a.Around(ctx, position, func() (*Layer, error) {
		l, err := a.rewrite(ctx, position)
		if err == nil && l.below != nil {
			l.below = &below
		}
		if err == nil {
			a.done[key] = append(a.done[key], l)
		}
		return l, err
	})
}

// below returns a digest of all that decides what lies under the archive at a position.
func (a *attempt) below(position int) string { return digest(a.Keys[:position], a.spared[:position]) }

// replay adds a layer that was rewritten before, from its listing or its memos.
func (a *attempt) replay(ctx context.Context, position int, l *Layer) error {
	first := len(a.result.Files.Records)
	a.result.Layers = append(a.result.Layers, l)
	a.meter.Add(a.Archives[position].Size)
	var outcome error
	err := l.Before(ctx, func(m *pack.Member) error {
		if a.isExcluded(m) && m.Kind == pack.HardLink && a.spareTarget(m) {
			outcome = errAgain
		}
		a.track(m, m.Decision)
		return nil
	})
	if err = cmp.Or(err, outcome); err != nil {
		return err
	}
	return a.mendLayer(ctx, position, first)
}

// untouched stands for each file that nothing was decided about. Removing a file must not uncover one.
var untouched = new(pack.Decision)

// track unpacks a member. d may be nil.
func (a *attempt) track(m *pack.Member, d *pack.Decision) {
	if d == nil && a.job.Removes && (m.Kind == pack.File || m.Kind == pack.Special) {
		d = untouched
	}
	a.result.Files.Add(m, d)
}

// mendLayer works out what the records of a whole layer must say, which are those from first on.
// After the last layer, every record that is not hidden must be true of the file system.
func (a *attempt) mendLayer(ctx context.Context, position, first int) error {
	files := &a.result.Files
	var list []*pack.Decision
	for k, record := range files.Records {
		if k >= first || position == len(a.Archives)-1 && files.Get(record.Name) == record {
			list = append(list, record)
		}
	}
	return a.mend(ctx, list...)
}

func (a *attempt) mend(ctx context.Context, list ...*pack.Decision) error {
	for i, byRecord := range a.result.mendings {
		mendings, err := a.result.Files.Mend(ctx, a.job, list, pack.ChangesIn(i))
		if need, ok := errors.AsType[*records.NeedError](err); ok && slices.Contains(a.job.Algorithms, need.Algorithm) {
			// A memo has only the likely hashes.
			return cmp.Or(a.forget(func(_ int, l *Layer) bool { return l.changesAny() }), err)
		}
		if err != nil {
			return err
		}
		for _, m := range mendings {
			byRecord[m.Record] = m
		}
	}
	return nil
}

// wanted returns what a layer's records must say, as far as is known.
func (a *attempt) wanted(l *Layer) texts {
	all := texts{}
	for offset, d := range l.decisions {
		for i, byRecord := range a.result.mendings {
			if text := byRecord[d].Text; text != nil {
				all[textIn{offset, i}] = text
			}
		}
	}
	return all
}

func (a *attempt) isExcluded(m *pack.Member) bool {
	return (m.Kind == pack.File || m.Kind == pack.HardLink) && a.job.Exclusions.Match(m.Name)
}

// spareTarget is given a hard link with an excluded name. It reports whether the link's file has changed, which the next attempt will spare.
func (a *attempt) spareTarget(link *pack.Member) bool {
	d := a.result.Files.Get(link.Link)
	if !d.Changes() {
		return false
	}
	position := slices.IndexFunc(a.result.Layers, func(l *Layer) bool { return l.decisions[d.At] == d })
	a.spared[position][d.At] = true
	return true
}

package stack

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"maps"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/tar"
)

// A reading is the rewriting of one archive. An output gets a draft
// only at its first change, so an archive with none is never compressed.
type reading struct {
	*attempt
	layer    *Layer
	archive  tar.Archive
	position int
	// lasting outlives the reading of the archive, as the reading back of the drafts does.
	lasting context.Context

	records []*record
	faults  pack.Faults
	inVain  bool
}

// rewrite reads the archive at a position, and finishes its drafts.
func (a *attempt) rewrite(ctx context.Context, position int) (*Layer, error) {
	outputs := len(a.job.Outputs)
	l := &Layer{
		Packed: make([]*tar.Packed, outputs), drafts: make([]*tar.Draft, outputs), listing: pack.NewListing(a.spool),
		decisions: map[int64]*pack.Decision{}, spared: maps.Clone(a.spared[position]), written: texts{},
		looksBelow: map[int]bool{}, differs: map[int]bool{},
	}
	a.src.Defer(l.Close)
	a.result.Layers = append(a.result.Layers, l)
	first := len(a.result.Files.Records)
	r := &reading{attempt: a, layer: l, archive: a.Archives[position], position: position, lasting: ctx}

	err := pack.InOrder(ctx, r.feed)
	switch {
	case err != nil:
	case r.inVain:
		err = errAgain
	case len(r.faults) > 0:
		err = r.faults
	default:
		err = cmp.Or(l.listing.Finish(), a.mendLayer(ctx, position, first), r.replaceRecords())
	}
	for i, draft := range l.drafts {
		switch {
		case draft == nil || err != nil:
		case r.archive.Layered && !l.differsIn(i): // it was begun for a record that stays as it is after all
			draft.Close()
		default:
			l.Packed[i], err = draft.Pack(ctx, r.archive, a.spool)
		}
	}
	if err != nil {
		l.Close()
	}
	return l, err
}

// differsIn reports whether the output at position i needs a new archive.
func (l *Layer) differsIn(i int) bool {
	for text := range l.written {
		if text.output == i {
			return true
		}
	}
	return l.differs[i]
}

// feed reads the archive. All that it gives the line to do in turn runs on one other goroutine.
func (r *reading) feed(ctx context.Context, line *pack.Line) error {
	in, err := r.archive.Open(ctx, r.meter)
	if err != nil {
		return err
	}
	defer in.Close()
	in.Listing = r.layer.listing
	r.layer.Compression = in.Compression
	for i, asked := range r.compressions {
		// A lone archive takes the compression of its name even if nothing in it changes. So does a layer that has none,
		// since some readers of saved images judge all layers by the first.
		if (!r.archive.Layered || in.Compression == tar.Plain) && asked != "" && asked != in.Compression {
			r.layer.differs[i] = true
			if err := r.begin(ctx, i, 0); err != nil {
				return err
			}
		}
	}
	err = in.Each(func(e *tar.Entry) error { return r.feedEntry(ctx, line, e, in) })
	r.layer.Size = in.Offset()
	return err
}

func (r *reading) feedEntry(ctx context.Context, line *pack.Line, e *tar.Entry, in *tar.Reader) error {
	m := e.Member
	if m == nil {
		return line.Copy(r, in.Stored(), 0)
	}
	m.Label = r.Label
	m.Spared = r.isExcluded(m) || r.layer.spared[m.At]
	var d *pack.Decision
	switch {
	case m.Kind == pack.HardLink:
		return line.Then(len(e.Raw), func() error { return r.putLink(ctx, e) })
	case r.archive.IsText(m):
		text, err := m.Text()
		if err != nil {
			return err
		}
		return line.Then(len(text), func() error { return r.putText(ctx, e, text) })
	case m.Kind == pack.File && r.job.Reads(m, in.Head()):
		return r.feedBinary(ctx, line, e, in)
	case m.Kind == pack.File || m.Kind == pack.Trailer:
		d = r.job.Consider(ctx, m, in.Head(), nil, true)
	}
	err := line.Then(len(e.Raw), func() error {
		r.add(m, d)
		return nil
	})
	if err != nil {
		return err
	}
	return line.Copy(r, in.Stored(), e.End-e.Offset)
}

func (r *reading) feedBinary(ctx context.Context, line *pack.Line, e *tar.Entry, in *tar.Reader) error {
	var d *pack.Decision
	var loaded io.ReaderAt
	work := func(ctx context.Context, contents *pack.Contents) {
		loaded = contents.At
		d = r.job.Consider(ctx, e.Member, contents.Head, loaded, true)
	}
	same := func() io.Reader { return stored(ctx, e.Raw, loaded, e.Size) }
	if e.IsSparse() {
		same = in.Stored
	}
	done := make(chan struct{})
	err := line.Visit(e.Member, work, func() error {
		defer close(done)
		defer d.Close()
		return r.putBinary(ctx, e, d, same)
	})
	if err == nil && e.IsSparse() {
		// The reader holds the member as it is stored only until it moves on.
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
	return err
}

// add unpacks a member, and keeps the decision about it, if there is one.
func (r *reading) add(m *pack.Member, d *pack.Decision) {
	if d != nil {
		r.layer.decisions[m.At] = d
	}
	r.track(m, d)
}

// A record is one in the archive that is being read.
type record struct {
	*pack.Decision
	entry *tar.Entry
	marks map[int]tar.Mark // by output
}

// putText writes a text that the format rewords, or else a record, as true of the files that came before it.
func (r *reading) putText(ctx context.Context, e *tar.Entry, text []byte) error {
	kept, err := r.spool.Keep(bytes.NewReader(text))
	if err != nil {
		return err
	}
	m := *e.Member
	m.Hold(kept)
	rec := &record{Decision: &pack.Decision{Member: &m}, entry: e, marks: map[int]tar.Mark{}}
	if m.IsRecord() {
		r.add(&m, rec.Decision)
		err = r.mend(ctx, rec.Decision)
	}
	for i := 0; i < len(r.job.Outputs) && err == nil; i++ {
		wanted := r.result.mendings[i][rec.Decision].Text
		switch {
		case !m.IsRecord():
			wanted, err = r.Reword(i, m.Name, text, r.result.Files.Files(i, "", ""))
		case r.settled != nil:
			wanted = r.settled[r.position][textIn{m.At, i}]
		}
		if err == nil && wanted != nil {
			err = r.begin(ctx, i, e.Offset)
		}
		if err == nil && r.layer.drafts[i] != nil {
			err = r.putRecord(i, rec, wanted)
		}
	}
	r.records = append(r.records, rec)
	return err
}

// replaceRecords catches the drafts' records up with the whole layer.
func (r *reading) replaceRecords() error {
	for _, rec := range r.records {
		for i, draft := range r.layer.drafts {
			wanted := r.result.mendings[i][rec.Decision].Text
			if r.settled != nil || draft == nil || !rec.IsRecord() || bytes.Equal(wanted, r.layer.written[textIn{rec.At, i}]) {
				continue
			}
			if err := r.putRecord(i, rec, wanted); err != nil {
				return err
			}
		}
	}
	return nil
}

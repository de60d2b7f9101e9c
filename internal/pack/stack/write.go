package stack

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"path"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/tar"
)

// stored returns a member as an archive stores it.
func stored(ctx context.Context, header []byte, contents io.ReaderAt, size int64) io.Reader {
	return io.MultiReader(bytes.NewReader(header), pack.Stream(ctx, contents, size), bytes.NewReader(tar.Padding(size)))
}

// Write adds bytes that do not change to each draft that has begun.
func (r *reading) Write(b []byte) (int, error) {
	for _, draft := range r.layer.drafts {
		if draft != nil && len(r.faults) == 0 {
			draft.Write(b) // it keeps its error
		}
	}
	return len(b), nil
}

func (r *reading) putBinary(ctx context.Context, e *tar.Entry, d *pack.Decision, same func() io.Reader) (err error) {
	if d != nil && d.Fault != nil && !d.IsLost() {
		r.faults = append(r.faults, d.Fault)
	}
	if len(r.faults) > 0 {
		return nil // the reading goes on, since a wrong digest would be the real cause
	}
	for i := 0; i < len(r.job.Outputs) && err == nil; i++ {
		if covers, isLower := r.covers(i, e); d.In(i).Removed && covers && !isLower {
			r.lookBelow(i)
			d.Versions[i].Keep(d.Size) // no whiteout can hide a file of the same layer
		}
		switch v := d.In(i); {
		case v.Removed:
			err = r.leaveOut(ctx, i, e)
		case v.Changed:
			err = r.putChanged(ctx, i, e, v)
		case r.layer.drafts[i] != nil:
			_, err = io.Copy(r.layer.drafts[i], same())
		}
	}
	r.add(e.Member, d)
	return err
}

// covers reports whether, in the output at position i, there is something under a member, and whether in a lower layer.
func (r *reading) covers(i int, e *tar.Entry) (exists, isLower bool) {
	exists, isLower = r.result.Files.Covered(e.Member.Name)
	older := r.result.Files.Get(e.Member.Name)
	return exists && !older.In(i).Removed, isLower
}

func (r *reading) putChanged(ctx context.Context, i int, e *tar.Entry, v pack.Version) error {
	r.layer.differs[i] = true
	header, err := e.Resized(v.Size)
	if err == nil {
		err = r.begin(ctx, i, e.Offset)
	}
	if err == nil {
		_, err = io.Copy(r.layer.drafts[i], stored(ctx, header, v.Plan, v.Size))
	}
	return err
}

// lookBelow notes that the output at position i depends on the layers below.
func (r *reading) lookBelow(i int) {
	r.layer.below = new(string)
	r.layer.looksBelow[i] = true
}

// leaveOut keeps a member from the output at position i.
func (r *reading) leaveOut(ctx context.Context, i int, e *tar.Entry) error {
	r.lookBelow(i)
	r.layer.differs[i] = true
	err := r.begin(ctx, i, e.Offset)
	if covers, isLower := r.covers(i, e); err != nil || !covers || !isLower || !r.archive.Layered {
		return err
	}
	whiteout, err := e.Whiteout()
	if err == nil {
		_, err = r.layer.drafts[i].Write(whiteout)
	}
	return err
}

// putLink passes a hard link on, except to the outputs that lack its file.
func (r *reading) putLink(ctx context.Context, e *tar.Entry) (err error) {
	target := r.result.Files.Get(e.Member.Link)
	if e.Member.Spared && r.spareTarget(e.Member) {
		r.inVain = true
	}
	for i := 0; i < len(r.job.Outputs) && err == nil; i++ {
		if r.job.Removes {
			r.lookBelow(i) // its file may lie there
		}
		if target.In(i).Removed {
			err = r.leaveOut(ctx, i, e)
		} else if r.layer.drafts[i] != nil {
			_, err = r.layer.drafts[i].Write(e.Raw)
		}
	}
	r.add(e.Member, nil)
	return err
}

// putRecord adds a record to the draft at position i, or replaces it there. With no text, it has its old one.
func (r *reading) putRecord(i int, rec *record, text []byte) (err error) {
	delete(r.layer.written, textIn{rec.At, i})
	if text == nil {
		text, err = rec.Text()
	} else if rec.IsRecord() {
		r.layer.written[textIn{rec.At, i}] = text
	}
	header, size := rec.entry.Raw, int64(len(text))
	if err == nil && (size != rec.Size || rec.entry.IsSparse()) {
		header, err = rec.entry.Resized(size)
	}
	if err != nil {
		return err
	}
	return r.mark(i, rec, stored(r.lasting, header, bytes.NewReader(text), size))
}

// mark puts a record in the draft at position i, where it can be replaced.
func (r *reading) mark(i int, rec *record, member io.Reader) (err error) {
	draft := r.layer.drafts[i]
	if old, ok := rec.marks[i]; ok {
		return draft.Replace(old, member)
	}
	// In the order of names, conda's records come before the libraries that they list.
	if path.Ext(rec.Name) == ".json" && r.settled == nil {
		draft.ExpectReplacement()
	}
	rec.marks[i], err = draft.Marked(member)
	return err
}

// begin gives the output at position i its draft, unless it has one, with all of the archive before an offset.
func (r *reading) begin(ctx context.Context, i int, offset int64) error {
	if r.layer.drafts[i] != nil {
		return nil
	}
	draft, err := tar.NewDraft(cmp.Or(r.compressions[i], r.layer.Compression))
	if err != nil {
		return err
	}
	r.layer.drafts[i] = draft
	draft.Follow(r.lasting, r.archive, r.spool)
	if offset == 0 {
		return nil
	}
	again := r.archive
	again.Checked = nil // the first reading checks it
	in, err := again.Open(ctx, nil)
	if err != nil {
		return err
	}
	defer in.Close()
	for _, rec := range r.records {
		if _, err := io.Copy(draft, in.Until(rec.At)); err != nil {
			return err
		}
		if err := r.mark(i, rec, in.Until(rec.entry.End)); err != nil {
			return err
		}
	}
	_, err = io.Copy(draft, in.Until(offset))
	return err
}

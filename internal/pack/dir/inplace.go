package dir

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/records"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/safefile"
)

// An inPlace thins files where they lie. It is the one draft that is committed file by file.
//
// The records are written first. A run that is then cut short leaves some of them ahead of
// their files, and the next run, which makes the same files, finds them right. The other way
// round, it could not tell a file that was thinned from one that was tampered with.
type inPlace struct {
	*holding
	job   *pack.Job
	draft *pack.Draft
	tree  *pack.FileSystem
	// changes holds what records must know of each file.
	changes map[*pack.Decision]*records.Change
	// mendings are those that may be written. isBehind is set if a record is left that should change.
	mendings []pack.Mending
	isBehind bool
}

// prepareInPlace works out all that will be done. decideOne, if set, decides about the only file.
func (h *holding) prepareInPlace(ctx context.Context, job *pack.Job, d *pack.Draft, decideOne func(listed bool) error) (err error) {
	top := safefile.RealPath(h.root)
	outer := around(top, decideOne != nil)
	isRecord := (*pack.Member).IsRecord
	listed := slices.ContainsFunc(outer, isRecord) || slices.ContainsFunc(h.files, isRecord)
	if decideOne != nil {
		err = decideOne(listed)
	} else {
		err = h.decide(ctx, job, "planning", listed, func(context.Context, *pack.Member, *pack.Decision) error { return nil })
	}
	if err != nil {
		return err
	}

	p := &inPlace{holding: h, job: job, draft: d, changes: map[*pack.Decision]*records.Change{}}
	for _, decision := range h.decisions {
		if listed && decision.Versions != nil {
			p.changes[decision] = withEarlier(ctx, job, decision)
		}
	}
	outer = p.concerned(outer)
	inner := h.members
	system := []*pack.Member{{Kind: pack.System, Link: filepath.ToSlash(top)}}
	h.members = slices.Concat(system, outer, inner)
	p.tree = h.fileSystem()
	if !job.OuterRecords {
		h.members = slices.Concat(system, slices.DeleteFunc(outer, isRecord), inner)
	}
	h.report(p.tree, 0, d)
	if err := p.mend(ctx); err != nil {
		return err
	}
	p.noteOtherNames()
	d.Before, d.After, d.Commit = p.before, p.after, p.commit
	return nil
}

func (p *inPlace) changeOf(d *pack.Decision) *records.Change { return p.changes[d] }

func (p *inPlace) mend(ctx context.Context) error {
	all, err := p.tree.Mend(ctx, p.job, p.tree.Records, p.changeOf)
	var behind []string
	for _, m := range all {
		if isOuter(m.Record.Member) && !p.job.OuterRecords && m.Text != nil {
			behind = append(behind, m.Record.Path)
			continue
		}
		p.draft.Note(m, m.Record.Path, m.Record.Path)
		if m.Text != nil {
			p.mendings = append(p.mendings, m)
		}
	}
	p.isBehind = behind != nil
	noteBehind(p.draft, behind)
	return err
}

// noteOtherNames tells of the files that names outside the folder keep on disk, as a package manager's cache does.
func (p *inPlace) noteOtherNames() {
	count, size := 0, int64(0)
	for _, m := range p.files {
		if v := p.decisions[m.Name].In(0); v.Changed {
			if _, names := identify(m.Path, m.Info); names > len(p.names(m)) {
				count++
				size += v.Size
			}
		}
	}
	if count > 0 {
		p.draft.Say("", "note: hard links elsewhere, as in a package manager's cache, keep the old contents of %s, so the disk holds %v more until those go",
			phrase.Count(count, "file"), phrase.Size(size))
	}
}

// before is a [pack.Walk] of the files as they are. Their contents are verified as each is replaced, so only checksums stand for them.
func (p *inPlace) before(ctx context.Context, visit func(*pack.Member) error) error {
	return p.holding.before(false)(ctx, func(m *pack.Member) error {
		m.CRC = new(uint32)
		if change := p.changes[m.Decision]; change != nil && !change.Removed { // it may be an earlier run's
			m.Decision = &pack.Decision{Member: m, Was: change.Was, Versions: []pack.Version{{Changed: true, Sums: change.Now}}}
		}
		return visit(m)
	})
}

// after is a [pack.Walk] of the files as they are to be.
func (p *inPlace) after(ctx context.Context, visit func(*pack.Member) error) error {
	texts := map[*pack.Decision][]byte{}
	for _, m := range p.mendings {
		texts[m.Record] = m.Text
	}
	return p.before(ctx, func(m *pack.Member) error {
		switch v := m.Decision.In(0); {
		case v.Removed:
			return nil
		case v.Changed:
			m.Size, m.CRC = v.Size, &v.CRC
		case texts[m.Decision] != nil:
			m.Size = int64(len(texts[m.Decision]))
			m.Hold(bytes.NewReader(texts[m.Decision]))
		}
		return visit(m)
	})
}

func (p *inPlace) commit(ctx context.Context) error {
	// Each record goes before those that it lists. Its old text is kept, since that is what a rollback starts from.
	written := map[*pack.Decision][]byte{}
	for _, m := range slices.Backward(p.mendings) {
		old, err := m.Record.Text()
		if err = cmp.Or(err, p.writeRecord(ctx, m.Record, m.Text)); err != nil {
			p.failRecord(m.Record, err)
			continue
		}
		m.Record.Hold(bytes.NewReader(old))
		written[m.Record] = m.Text
	}
	if err := p.rememberChanges(); err != nil {
		p.draft.Say("", "warning: a later run will not be able to update the records that are left behind: %v", err)
	}
	if p.replaceAll(ctx) {
		return ctx.Err()
	}

	// Even after Ctrl-C, the records must go back to the files that were not replaced.
	lasting := context.WithoutCancel(ctx)
	all, err := p.tree.Mend(lasting, p.job, slices.Collect(maps.Keys(written)), p.changeOf)
	for _, m := range all {
		text := m.Text
		if text == nil {
			text, _ = m.Record.Text() // it lies in memory
			p.draft.Records = slices.DeleteFunc(p.draft.Records, func(path string) bool { return path == m.Record.Path })
		}
		if !bytes.Equal(text, written[m.Record]) {
			p.failRecord(m.Record, p.writeRecord(lasting, m.Record, text))
		}
	}
	return cmp.Or(ctx.Err(), err)
}

func (p *inPlace) writeRecord(ctx context.Context, record *pack.Decision, text []byte) error {
	dst := p.replacing(record.Member)
	err := dst.WriteFrom(ctx, bytes.NewReader(text))
	if info, statErr := os.Lstat(record.Path); err == nil && statErr == nil {
		record.Info = info
	}
	return err
}

// failRecord notes that a record could not be written, unless err is nil.
func (p *inPlace) failRecord(record *pack.Decision, err error) {
	if err != nil {
		p.isBehind = true
		p.draft.Failed[record.Path] = err
		p.draft.Records = slices.DeleteFunc(p.draft.Records, func(path string) bool { return path == record.Path })
	}
}

// replacing returns the destination of a file under all its names. Other hard links to it keep the old contents.
func (p *inPlace) replacing(m *pack.Member) safefile.File {
	var aliases []string
	for _, link := range p.links[m.Name] {
		aliases = append(aliases, link.Path)
	}
	return safefile.Replacing(m.Path, m.Info, aliases...)
}

// replaceAll replaces each file that changes, and reports whether it could. It takes the others out of the draft's changes.
func (p *inPlace) replaceAll(ctx context.Context) (all bool) {
	changing := slices.DeleteFunc(slices.Clone(p.files), func(m *pack.Member) bool { return !p.decisions[m.Name].Changes() })
	var faults sync.Map
	pack.Each(ctx, changing, p.job.Progress("thinning"), func(ctx context.Context, i int) error {
		faults.Store(changing[i], p.replace(ctx, p.decisions[changing[i].Name]))
		return nil
	})
	all = true
	for i, f := range p.draft.Files {
		fault, reached := faults.Load(f.Decision.Member)
		if !f.Changed || reached && fault == nil {
			continue
		}
		all = false
		delete(p.changes, f.Decision)
		delete(p.decisions, f.Decision.Name)
		err, _ := fault.(error)
		p.draft.Files[i] = pack.DraftFile{Decision: &pack.Decision{Member: f.Decision.Member, Fault: err}, Input: f.Input}
	}
	p.measure(0, p.draft)
	return all
}

// replace plans a file again, since no plan outlives its file, and puts the verified result in its place.
func (p *inPlace) replace(ctx context.Context, planned *pack.Decision) error {
	m := planned.Member
	if planned.In(0).Removed {
		return p.remove(m)
	}
	file, err := open(m)
	if err != nil {
		return err
	}
	defer file.Close()
	d := p.job.Decide(ctx, m, file)
	if d != nil && d.Fault != nil {
		return d.Fault
	}
	return p.replacing(m).Write(ctx, func(tmp *os.File) error {
		defer file.Close() // Windows will not replace an open file
		if !d.Changes() {
			return &safefile.ChangedError{Path: m.Path}
		}
		if err := writeVerified(ctx, d, file, 0, tmp); err != nil {
			return err
		}
		sums, err := records.SumsOf(pack.Stream(ctx, tmp, d.In(0).Size))
		if err == nil && sums.CRC != planned.In(0).CRC {
			err = m.Explain(errors.New("it came out differently the second time that it was planned; run the command again"))
		}
		return err
	})
}

// remove deletes a file under each of its names, if they still name what was read.
func (p *inPlace) remove(m *pack.Member) error {
	for _, name := range p.names(m) {
		if err := safefile.Unchanged(name.Path, m.Info); err != nil {
			return err
		}
	}
	for _, name := range p.names(m) {
		if err := os.Remove(name.Path); err != nil {
			return safefile.Explain(name.Path, err)
		}
	}
	return nil
}

package zip

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/records"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/spool"
	"github.com/cuthin/cuthin/thin"
)

// Rewrite implements [pack.Package].
func (p *Package) Rewrite(ctx context.Context, job *pack.Job) ([]*pack.Draft, error) {
	drafts, err := job.FileDrafts(p.Source)
	if err != nil {
		return nil, err
	}
	thinned, err := p.Thin(ctx, job)
	if err != nil {
		return nil, err
	}
	thorough := &pack.Source{Path: p.Source.Path, Thorough: true}
	for i, d := range drafts {
		edited, err := thinned.Edit(ctx, i, d)
		if err == nil && d.Changed {
			err = edited.dropSignatures(job, d, p.Source.Path)
		}
		if err != nil {
			return nil, err
		}
		d.Parts = edited.Parts
		if !d.Changed {
			job.Fill(p.Source, d, nil)
			continue
		}
		plan := edited.Plan()
		job.Fill(p.Source, d, plan)
		d.Before = func(ctx context.Context, visit func(*pack.Member) error) error {
			return p.walk(ctx, thorough, thinned.Decisions, visit)
		}
		d.After = func(ctx context.Context, visit func(*pack.Member) error) error {
			written, err := Read(plan, plan.Size())
			if err != nil {
				return err
			}
			return written.walk(ctx, thorough, nil, visit)
		}
	}
	return drafts, nil
}

// Parts returns the entries, as large as they are stored.
func (a *Archive) Parts() (parts []pack.Part) {
	for _, e := range a.Entries {
		parts = append(parts, pack.Part{Name: e.Name, Size: e.storedSize})
	}
	return parts
}

// Thinned is what a job makes of an archive's entries.
type Thinned struct {
	// Decisions holds them by the entries' positions.
	Decisions map[int]*pack.Decision

	from     *Package
	job      *pack.Job
	spool    *spool.Spool
	files    pack.FileSystem
	contents sync.Map // of each version that changed
}

// A version is an entry in an output, by their positions.
type version struct{ entry, output int }

// Thin inflates each entry once: to check it and, if it holds device code, to make every version of it.
func (p *Package) Thin(ctx context.Context, job *pack.Job) (t *Thinned, err error) {
	t = &Thinned{Decisions: map[int]*pack.Decision{}, from: p, job: job}
	if t.spool, err = p.Source.NewSpool(); err != nil {
		return nil, err
	}
	var members []*pack.Member
	for i := range p.Entries {
		m := p.Entries[i].Member(p.Source.Path, i)
		if m.Err != nil {
			return nil, m.Err
		}
		m.Spared = m.Kind != pack.File || job.Exclusions.Match(m.Name)
		members = append(members, m)
	}
	decisions, err := job.DecideAll(ctx, "thinning", members, slices.ContainsFunc(members, (*pack.Member).IsRecord), t.compress)
	for i, d := range decisions {
		t.files.Add(members[i], d)
		if d != nil {
			t.Decisions[i] = d
		}
	}
	return t, err
}

// compress stores each version of an entry that changes, by the entry's own method.
func (t *Thinned) compress(ctx context.Context, entry int, d *pack.Decision) error {
	if !d.Changes() {
		return nil
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(pack.Workers(), 4))
	for i, v := range d.Versions {
		if v.Changed && !v.Removed {
			group.Go(func() error {
				content, err := NewContent(ctx, t.spool, t.from.Entries[entry].Method, pack.Stream(ctx, v.Plan, v.Size))
				if digest := v.Digests["sha256"]; digest != nil {
					content.Hash = records.Spell("sha256", digest)
				}
				t.contents.Store(version{entry, i}, content)
				return d.Explain(err)
			})
		}
	}
	return group.Wait()
}

// Edit returns the archive for the output at position i, and adds its files and records to its draft.
func (t *Thinned) Edit(ctx context.Context, i int, d *pack.Draft) (*Archive, error) {
	input := t.from.Source.Path
	d.Files = t.files.Files(i, input+separator, d.Path+separator)
	mendings, err := t.files.Mend(ctx, t.job, t.files.Records, pack.ChangesIn(i))
	if err != nil {
		return nil, err
	}
	for _, m := range mendings {
		d.Note(m, m.Record.Path, d.Path+m.Record.Path[len(input):])
		if m.Text == nil {
			continue
		}
		content, err := NewContent(ctx, t.spool, t.from.Entries[m.Record.At].Method, bytes.NewReader(m.Text))
		if err != nil {
			return nil, err
		}
		content.Hash = records.HashOf(m.Text)
		t.contents.Store(version{int(m.Record.At), i}, content)
	}

	edited := *t.from.Archive
	edited.Entries = make([]Entry, 0, len(edited.Entries))
	for k, e := range t.from.Entries {
		v := t.Decisions[k].In(i)
		d.Changed = d.Changed || v.Changed
		if content, ok := t.contents.Load(version{k, i}); ok {
			e.Content = content.(Content)
		}
		if !v.Removed {
			edited.Entries = append(edited.Entries, e)
		}
	}
	return &edited, nil
}

const separator = string(filepath.Separator)

// dropSignatures takes out what signs the old contents of the archive at path, if the job allows that.
func (a *Archive) dropSignatures(job *pack.Job, d *pack.Draft, path string) error {
	isSignature := func(e Entry) bool { return IsSignature(e.Name) }
	what := "in its signing block"
	if i := slices.IndexFunc(a.Entries, isSignature); i >= 0 {
		what = phrase.Name(a.Entries[i].Name)
	} else if !a.hasSigningBlock {
		return nil
	}
	if !job.DropSignature {
		return &thin.OptionError{Option: "DropSignature", Err: fmt.Errorf("%s: it is signed (%s), and thinning would void the signature", path, what)}
	}
	d.Say(path, "the signature was removed; sign the result again")
	a.Entries = slices.DeleteFunc(a.Entries, isSignature)
	for i, e := range a.Entries {
		if m := e.Member(path, i); m.Reworded != nil {
			if m.Size > pack.MaxText {
				return m.Explain(errors.New("it is larger than the limit of 64 MiB"))
			}
			text, err := m.Text()
			a.Entries[i].Content = ContentOf(e.Method, withoutDigests(text))
			return m.Explain(err)
		}
	}
	return nil
}

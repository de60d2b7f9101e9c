package wheel

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/cuthin/cuthin/internal/device/stamp"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/zip"
)

// Format is that of a ZIP archive that is named as a wheel is.
var Format = pack.Format{Noun: "a wheel", Open: func(_ context.Context, src *pack.Source) (pack.Package, error) {
	if _, err := ParseName(filepath.Base(src.Path)); err != nil || src.File == nil {
		return nil, nil
	}
	return OpenPackage(src)
}}

// A Package is a wheel as a [pack.Package]. Rewriting it keeps its name, as for any ZIP archive.
type Package struct {
	*Wheel
	archive *zip.Package
}

// OpenPackage reads the wheel that is a source's file.
func OpenPackage(src *pack.Source) (*Package, error) {
	w, err := Open(src.File, src.Info.Size(), filepath.Base(src.Path))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", src.Path, err)
	}
	return &Package{w, &zip.Package{Archive: w.archive, Source: src}}, nil
}

// Base returns the wheel as the archive that it is built on.
func (p *Package) Base() *pack.Opened {
	return &pack.Opened{Format: zip.Format, Package: p.archive, Source: p.archive.Source}
}

// Rewrite implements [pack.Package].
func (p *Package) Rewrite(ctx context.Context, job *pack.Job) ([]*pack.Draft, error) {
	drafts, err := p.archive.Rewrite(ctx, job)
	if err == nil {
		drafts[0].Say(p.archive.Source.Path, "the result keeps this wheel's name and version; to publish one wheel for each GPU, use cuthin wheel")
	}
	return drafts, err
}

// Walk implements [pack.Package].
func (p *Package) Walk(ctx context.Context, visit func(*pack.Member) error) error {
	return p.walk(p.archive.Source.Path, visit)
}

// These folders are named after the project and its version, which each GPU's wheel changes.
var versionedFolder = regexp.MustCompile(`^[^/]+(\.dist-info|\.data)/`)

// commonName returns the name that a member has in every GPU's wheel.
func commonName(name string) string { return versionedFolder.ReplaceAllString(name, "*$1/") }

// walk visits the files by their common names. It leaves out RECORD, against which reading a file checks it.
func (w *Wheel) walk(path string, visit func(*pack.Member) error) error {
	names := make([]string, len(w.Files))
	for i, f := range w.Files {
		names[i] = strings.TrimSuffix(commonName(f.Name), "/")
	}
	for _, i := range zip.Sorted(len(names), func(i int) string { return names[i] }) {
		m := w.Files[i].Member(path, i)
		m.Name = names[i]
		if err := visit(m); err != nil {
			return err
		}
	}
	return nil
}

// A Split is a [pack.Package] that rewrites a wheel as one for each of a job's outputs, each with a name of its own.
type Split struct {
	*Package
	// Mark is given the thinned wheel for each draft, with the drafts' Files, and returns them under their new names.
	Mark func([]*pack.Draft, []*Wheel) ([]*Wheel, error)
	// Archives has the one of each draft.
	Archives map[*pack.Draft]*Archive
}

// Rewrite implements [pack.Package]. The wheels go in the folder that is the job's destination.
func (s *Split) Rewrite(ctx context.Context, job *pack.Job) (drafts []*pack.Draft, err error) {
	thinned, err := s.archive.Thin(ctx, job)
	if err != nil {
		return nil, err
	}
	var wheels []*Wheel
	for i, o := range job.Outputs {
		d := &pack.Draft{Output: o}
		edited, err := thinned.Edit(ctx, i, d)
		if err != nil {
			return nil, err
		}
		w := s.clone()
		w.Files = slices.DeleteFunc(edited.Entries, w.isOfRecord)
		drafts = append(drafts, d)
		wheels = append(wheels, w)
	}
	if wheels, err = s.Mark(drafts, wheels); err != nil {
		return nil, fmt.Errorf("%s: %w", s.archive.Source.Path, err)
	}
	for i, d := range drafts {
		s.Fill(job, d, wheels[i])
	}
	return drafts, nil
}

// Fill makes a marked wheel the contents of a draft. One with no Files must have the input's binaries.
func (s *Split) Fill(job *pack.Job, d *pack.Draft, w *Wheel) {
	archive := w.Archive()
	d.Path = filepath.Join(job.Destination, w.Name.String())
	d.Parts = archive.Parts
	d.Before, d.After = s.evidence(d, archive)
	for _, name := range s.Signatures {
		d.Say(name, "dropped, since it signs the old RECORD; sign the new wheels again")
	}
	job.Fill(s.archive.Source, d, archive.Plan)
	s.Archives[d] = archive
}

// LostIn returns the GPUs that lack kernels in a draft, whether a file was thinned or removed.
func LostIn(d *pack.Draft) stamp.Set {
	lost := d.Reach().Lost
	for _, f := range d.Files {
		if f.Removed {
			lost = lost.Or(f.Decision.Reach.Runs())
		}
	}
	return lost
}

// evidence returns the walks of the input and of one new wheel, as that is stored.
func (s *Split) evidence(d *pack.Draft, archive *Archive) (before, after pack.Walk) {
	derive := sync.OnceValues(func() (*Derived, error) {
		written, err := Open(archive, archive.Size(), archive.Name.String())
		if err != nil {
			return nil, err
		}
		return Derive(s.Wheel, written, d.Targets.GPUs())
	})
	before = func(ctx context.Context, visit func(*pack.Member) error) error {
		derived, err := derive()
		if err != nil {
			return err
		}
		decisions := map[string]*pack.Decision{}
		for _, f := range d.Files {
			decisions[commonName(f.Decision.Name)] = f.Decision
		}
		err = derived.Before(ctx, func(m *pack.Member) error {
			m.Decision = decisions[m.Name]
			return visit(m)
		})
		if err != nil {
			return err
		}
		return derived.CheckLost(LostIn(d), stamp.Set{})
	}
	after = func(ctx context.Context, visit func(*pack.Member) error) error {
		derived, err := derive()
		if err != nil {
			return err
		}
		return derived.After(ctx, visit)
	}
	return before, after
}

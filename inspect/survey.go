// Package inspect reports on the CUDA device code in binaries, folders, wheels,
// archives and container images: where the bytes are, and what runs on a GPU. Its results
// encode to the JSON that cuthin's commands print.
package inspect

import (
	"context"
	"io"
	"slices"

	"github.com/cuthin/cuthin/bundle"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/dir"
	"github.com/cuthin/cuthin/internal/pack/formats"
)

// A survey is the files that some paths stand for. Every report starts from one.
type survey struct {
	files    []*surveyed
	unlisted []bundle.Failure
	packages []*pack.Opened
	// others and otherSize count the files that are not among those, since they can hold no device code.
	others    int
	otherSize int64
	observer  bundle.Observer
	// searches is set if a scan is also to find the device code outside fatbins.
	searches bool
}

// A surveyed is one file of a survey.
type surveyed struct {
	pack.Item
	root  int  // the position of the path that led here
	named bool // it is that path itself

	// found is set once the file is scanned, if it was named or has device code.
	// It reads through reader, and so is usable whenever the file is open.
	found  *scan.File
	reader struct{ io.ReaderAt }
	err    error
}

// listed reports whether the file has a place in a report.
func (f *surveyed) listed() bool { return f.found != nil && f.err == nil }

// hasFatbins is also true of a file that should have some, and so cannot be loaded.
func (f *surveyed) hasFatbins() bool {
	return f.listed() && (f.found.HasFatbins() || f.found.Unloadable != nil)
}

// openSurvey lists the files. A path that cannot be opened at all is an error.
func openSurvey(ctx context.Context, paths []string, observer bundle.Observer, registries bundle.RegistryOptions) (*survey, error) {
	s := &survey{observer: observer}
	for root, path := range paths {
		if err := s.add(ctx, root, path, registries); err != nil {
			s.close()
			return nil, err
		}
	}
	return s, nil
}

func (s *survey) add(ctx context.Context, root int, path string, registries bundle.RegistryOptions) error {
	p, err := formats.Open(ctx, pack.Source{Path: path, Progress: s.stage("unpacking"), Registries: registries})
	if err != nil {
		return err
	}
	s.packages = append(s.packages, p)
	all, err := p.TakeInventory(ctx, pack.MayHoldCode)
	if err != nil {
		return err
	}
	for _, err := range all.Unreadable {
		s.unlisted = append(s.unlisted, bundle.Failure{Path: path, Message: err.Error(), Err: err})
	}
	s.others += all.Files - len(all.Items)
	s.otherSize += all.Size
	for _, item := range all.Items {
		s.otherSize -= item.Size
		s.files = append(s.files, &surveyed{Item: item, root: root, named: p.Format.Single})
	}
	return nil
}

// stage returns what follows one stage of the work, or nil.
func (s *survey) stage(name string) func(done, total int64) {
	if s.observer.Progress == nil {
		return nil
	}
	return func(done, total int64) { s.observer.Progress(name, done, total) }
}

func (s *survey) close() {
	for _, p := range s.packages {
		p.Close()
	}
}

// scan scans every file. While one with CUDA code is still open, it is given to visit, if that is set.
func (s *survey) scan(ctx context.Context, visit func(i int, f *scan.File) error) error {
	return s.each(ctx, "reading", func(f *surveyed) bool { return f.Open != nil }, func(i int, r io.ReaderAt) error {
		f := s.files[i]
		found, err := scan.Open(r, f.Size)
		if err != nil {
			return err
		}
		f.found = found
		if err := s.search(found); err != nil {
			return err
		}
		if !f.hasCode() && !f.named {
			f.found = nil
		}
		if f.hasCUDA() && visit != nil {
			return visit(i, found)
		}
		return nil
	})
}

// each gives the chosen files to do, in parallel. An error is recorded with its file.
func (s *survey) each(ctx context.Context, stage string, chosen func(*surveyed) bool, do func(i int, r io.ReaderAt) error) error {
	var members []*pack.Member
	var positions []int
	for i, f := range s.files {
		if chosen(f) {
			members, positions = append(members, f.Member), append(positions, i)
		}
	}
	progress := s.stage(stage)
	if len(members) < 2 {
		progress = nil
	}
	return pack.Each(ctx, members, progress, func(ctx context.Context, m int) error {
		f := s.files[positions[m]]
		contents, err := f.Load(ctx, func(*pack.Member, []byte) bool { return true })
		if err != nil && f.Info != nil {
			f.err = err // failing to open a file on disk names it already
			return nil
		}
		if err == nil {
			defer contents.Close()
			f.reader.ReaderAt = pack.Interruptible(ctx, contents.At)
			err = do(positions[m], &f.reader)
			f.reader.ReaderAt = nil
		}
		f.err = f.Explain(err)
		return nil
	})
}

// scans returns what was found in the files that are listed.
func (s *survey) scans() (found []*scan.File) {
	for _, f := range s.files {
		if f.listed() {
			found = append(found, f.found)
		}
	}
	return found
}

// failures returns what could not be read. If that is the one file that was
// named, it is an error instead.
func (s *survey) failures() ([]bundle.Failure, error) {
	if len(s.files) == 1 && s.files[0].named && s.files[0].err != nil {
		return nil, s.files[0].err
	}
	failed := append([]bundle.Failure{}, s.unlisted...)
	for _, f := range s.files {
		if f.err != nil {
			failed = append(failed, bundle.Failure{Path: f.Path, Message: f.err.Error(), Err: f.err})
		}
	}
	return failed, nil
}

// forgetRepeats counts a scanned file once, though lib.so and lib.so.1 both name it.
func (s *survey) forgetRepeats() {
	var seen dir.Index[bool]
	s.files = slices.DeleteFunc(s.files, func(f *surveyed) bool { return f.found != nil && f.Info != nil && !seen.Add(f.Info, true) })
}

package inspect

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"github.com/cuthin/cuthin/bundle"
	"github.com/cuthin/cuthin/internal/device/blame"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/phrase"
)

// An account is a survey whose entries have been opened.
type account struct {
	fatbins []*blame.Fatbin
	scans   []*scan.File
	// size is that of all the files, with or without device code.
	size int64
	// inputs holds the paths that were named, and those of the files with device code.
	inputs     []string
	unreadable []string
	unopened   []Unopened
	failed     []bundle.Failure
}

// readAccount opens each file once.
func readAccount(ctx context.Context, ledger *blame.Ledger, paths []string, observer bundle.Observer, registries bundle.RegistryOptions) (*account, error) {
	s, err := openSurvey(ctx, paths, observer, registries)
	if err != nil {
		return nil, err
	}
	defer s.close()
	s.searches = true
	var mu sync.Mutex
	read := map[*scan.File][]*blame.Fatbin{}
	err = s.scan(ctx, func(_ int, f *scan.File) error {
		fatbins, err := ledger.Read(ctx, f)
		mu.Lock()
		defer mu.Unlock()
		read[f] = fatbins
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s.forgetRepeats()

	a := &account{scans: s.scans(), size: s.otherSize, inputs: slices.Clone(paths), unreadable: []string{}, unopened: s.unopened()}
	for _, f := range s.files {
		a.size += f.Size
		if f.listed() {
			blame.NameSources(read[f.found], placeOf(f, len(paths)), filepath.Base(f.Path))
			a.add(f.Path, read[f.found])
		}
	}
	a.failed, err = s.failures()
	return a, err
}

// placeOf tells a file from the others of a report. It leaves out a path that they
// all share, so that the sources of two builds have the same names.
func placeOf(f *surveyed, paths int) string {
	switch {
	case paths > 1:
		return f.Path
	case f.named:
		return ""
	}
	return f.Name
}

func (a *account) add(path string, fatbins []*blame.Fatbin) {
	a.fatbins = append(a.fatbins, fatbins...)
	a.inputs = append(a.inputs, path)
	for _, c := range fatbins {
		for _, e := range c.Entries {
			if e.Err != nil {
				a.unreadable = append(a.unreadable, fmt.Sprintf("%s: %v", phrase.Name(c.Within(path)), e.Err))
			}
		}
	}
}

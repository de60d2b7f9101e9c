// Package verify judges a thinned file against its original, from the two files
// alone. It knows nothing of how the thinning was planned.
package verify

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/splice"
)

var le = binary.LittleEndian

// ErrFailed marks the error of a result that is not what its input allows.
var ErrFailed = errors.New("the result failed its check")

// A Report counts what a successful comparison saw.
type Report struct {
	Fatbins int
	// Identical, Recompressed and Precompiled count the thinned file's entries.
	Identical    int
	Recompressed int
	Precompiled  int
	Dropped      int
	// HostBytes is how much else was found unchanged.
	HostBytes int64
}

// Add takes in the counts of another comparison.
func (c *Report) Add(more Report) {
	c.Fatbins += more.Fatbins
	c.Identical += more.Identical
	c.Recompressed += more.Recompressed
	c.Precompiled += more.Precompiled
	c.Dropped += more.Dropped
	c.HostBytes += more.HostBytes
}

// Compare proves that each GPU of the list loads the same device code from both
// files, that every entry in thinned comes from original, and that the host's
// code, data and exports are unchanged. A linked ELF file may have lost its
// symbol table and debug sections. The error names the first place where
// that does not hold.
func Compare(original, thinned *scan.File, list fatbin.List) (Report, error) {
	var run run
	err := run.file(place{}, original, thinned, list)
	if err == nil {
		err = run.finish()
	}
	return run.report, err
}

// A run gathers the comparisons that read much, to make them in parallel.
type run struct {
	jobs   []func() error
	mu     sync.Mutex
	report Report
}

// finish returns the error of the earliest job that fails, so that it does not depend on timing.
func (r *run) finish() error {
	errs := make([]error, len(r.jobs))
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), 16) {
		workers.Go(func() {
			for i := next.Add(1) - 1; i < int64(len(r.jobs)); i = next.Add(1) - 1 {
				errs[i] = r.jobs[i]()
			}
		})
	}
	workers.Wait()
	return cmp.Or(errs...)
}

// A place is the archive members that lead to a file.
type place []string

func (p place) errorf(format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	for _, member := range slices.Backward(p) {
		err = fmt.Errorf("%s: %w", phrase.Name(member), err)
	}
	return err
}

// A pair is two files being compared.
type pair struct {
	*run
	place
	a, b *scan.File
	// want is a, with each pointer to a fatbin as it should be in b.
	want *splice.Plan
	// stripped holds the sections of a that b has lost by stripping.
	stripped map[int]bool
	// stamp is that of b, or nil.
	stamp *scan.Stamp
}

func (r *run) file(at place, a, b *scan.File, list fatbin.List) error {
	p := &pair{run: r, place: at, a: a, b: b, want: splice.Of(a.R, 0, a.Size), stamp: b.Stamp}
	if err := p.findStripped(); err != nil {
		return err
	}
	switch {
	case a.Archive != nil && b.Archive != nil:
		return p.archives(list)
	case a.Format != b.Format:
		return at.errorf("the format changed from %s to %s", a.Format, b.Format)
	case len(a.Regions) == 0 && p.stripped != nil:
		return p.onlyStripped()
	case len(a.Regions) == 0 || a.Unsupported != nil:
		return p.sameBytes("the file", span{0, a.Size}, span{0, b.Size})
	}
	if err := p.fatbins(list); err != nil {
		return err
	}
	switch a.Format {
	case scan.ELF:
		return p.linkedELF()
	case scan.ELFObject:
		return p.elfObjects()
	case scan.PE:
		return p.linkedPE()
	case scan.COFF:
		return p.coffObjects()
	}
	return nil // a bare fatbin is nothing but fatbins
}

func (p *pair) archives(list fatbin.List) error {
	if !slices.EqualFunc(p.a.Members, p.b.Members, func(a, b scan.Member) bool { return a.Name == b.Name }) {
		return p.errorf("the archive's list of members changed")
	}
	before, err := p.a.Archive.Symbols()
	if err != nil {
		return p.errorf("the original's symbol index: %w", err)
	}
	if after, err := p.b.Archive.Symbols(); err != nil {
		return p.errorf("the symbol index: %w", err)
	} else if !slices.Equal(before, after) {
		return p.errorf("the archive's symbol index changed")
	}
	for i, m := range p.a.Members {
		if err := p.file(append(slices.Clone(p.place), m.Name), m.File, p.b.Members[i].File, list); err != nil {
			return err
		}
	}
	return nil
}

// A span is a range of offsets or addresses.
type span struct{ at, size int64 }

func (s span) end() int64 { return s.at + s.size }

// without returns the parts of s that no hole covers. The holes are sorted.
func (s span) without(holes []span) (parts []span) {
	at := s.at
	first, _ := slices.BinarySearchFunc(holes, s.at, func(h span, at int64) int { return cmp.Compare(h.end(), at+1) })
	for _, h := range holes[first:] {
		if h.at >= s.end() {
			break
		}
		if h.at > at {
			parts = append(parts, span{at, h.at - at})
		}
		at = max(at, h.end())
	}
	if at < s.end() {
		parts = append(parts, span{at, s.end() - at})
	}
	return parts
}

func sortSpans(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.at, b.at) })
	return spans
}

// deviceSpans returns the addresses that thinning may change: whole sections
// of fatbins, and single fatbins in other sections.
func deviceSpans(f *scan.File) (spans []span) {
	for _, r := range f.Regions {
		if r.Role != scan.Data {
			spans = append(spans, span{int64(r.Addr), r.Size})
			continue
		}
		for _, c := range r.Fatbins {
			spans = append(spans, span{int64(c.Addr), c.Size})
		}
	}
	return spans
}

// isDeviceSection reports whether a section holds nothing but fatbins.
func isDeviceSection(f *scan.File, index int) bool {
	return slices.ContainsFunc(f.Regions, func(r *scan.Region) bool { return r.Section == index && r.Role != scan.Data })
}

// jobSize splits a long comparison between cores.
const jobSize = 4 << 20

// sameBytes requires a range of the thinned file to equal one of the original.
func (p *pair) sameBytes(what string, a, b span) error {
	if a.size != b.size {
		return p.errorf("%s changed size from %d to %d bytes", what, a.size, b.size)
	}
	p.report.HostBytes += a.size
	for done := int64(0); done < a.size; done += jobSize {
		p.jobs = append(p.jobs, func() error {
			n, err := splice.FirstDifference(p.want, a.at+done, p.b.R, b.at+done, min(jobSize, a.size-done))
			if err != nil {
				return p.errorf("%s: %w", what, err)
			} else if n >= 0 {
				return p.errorf("%s: the host byte at offset %#x changed (it is at %#x in the original)", what, b.at+done+n, a.at+done+n)
			}
			return nil
		})
	}
	return nil
}

// expect changes what the original is taken to hold.
func (p *pair) expect(edits []splice.Edit) (err error) {
	if p.want, err = splice.Apply(p.want, p.want.Size(), edits); err != nil {
		return p.errorf("the original: %w", err)
	}
	return nil
}

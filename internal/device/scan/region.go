package scan

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/splice"
)

var le = binary.LittleEndian

// roleOf says what a section is for. A linked PE file cuts names to 8 bytes.
func roleOf(name string) Role {
	switch name {
	case ".nv_fatbin", ".nv_fatb":
		return Loadable
	case "__nv_relfatbin", "__nv_rel":
		return Relocatable
	}
	return Data
}

// holdsWrappers also knows the section through which nvcc -enable-tile registers a source's second fatbin.
func holdsWrappers(name string) bool {
	return name == ".nvFatBinSegment" || name == ".nvFatBinSegmentAlt" || name == ".nvFatBi"
}

// add finds a region's fatbins, and keeps the region if it has any.
func (f *File) add(r *Region) error {
	find := f.walk
	if r.Role == Data {
		find = f.search
	}
	if err := find(r); err != nil {
		return fmt.Errorf("%s: %w", phrase.Name(r.Name), err)
	}
	if len(r.Fatbins) > 0 {
		f.Regions = append(f.Regions, r)
	}
	return nil
}

var errTooMany = refusal{fmt.Errorf("there are more than %d fatbins and entries, which is cuthin's limit; split the file", maxEntries)}

// spend takes n from the budget.
func (f *File) spend(n int) error {
	f.budget -= n
	if f.budget < 0 {
		return errTooMany
	}
	return nil
}

func (f *File) record(r *Region, c fatbin.Fatbin) error {
	found := &Fatbin{Fatbin: c, Addr: r.Addr + uint64(c.Offset-r.Offset)}
	if r.Role == Data {
		found.Hold = Pinned
	}
	r.Fatbins = append(r.Fatbins, found)
	return f.spend(1 + len(c.Entries))
}

// walk reads a region that holds only fatbins and the zeros that align them.
func (f *File) walk(r *Region) error {
	end := r.Offset + r.Size
	buf := make([]byte, min(r.Size, 4096))
	for at, step := r.Offset, int64(16); at < end; {
		part := buf[:min(step, end-at)]
		if err := splice.ReadFull(f.R, part, at); err != nil {
			return err
		}
		rest := bytes.TrimLeft(part, "\x00")
		at += int64(len(part) - len(rest))
		if len(rest) == 0 {
			step = 4096
			continue
		}
		c, err := fatbin.Read(f.R, at, end)
		if err == nil {
			err = f.record(r, c)
		}
		if err != nil {
			return err
		}
		at, step = at+c.Size, 16
	}
	return nil
}

// search finds fatbins among other data. Only what parses from end to end counts.
func (f *File) search(r *Region) error {
	starts, plain, err := f.candidates(r)
	if err != nil {
		return err
	}
	f.expectsFatbins = f.expectsFatbins || len(starts) > 0
	if !plain {
		f.areas = append(f.areas, area{offset: r.Offset, size: r.Size, bundles: f.Unsupported != nil})
	}
	// Failed tries are charged to the budget, or false headers could each walk the whole region.
	reads := &countingReader{ReaderAt: f.R}
	at := r.Offset
	for _, start := range starts {
		if start < at {
			continue
		}
		reads.calls = 0
		c, err := fatbin.Read(reads, start, r.Offset+r.Size)
		if err == nil {
			at, err = start+c.Size, f.record(r, c)
		} else {
			err = cmp.Or(f.spend(reads.calls), reads.failed)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// candidates is [findMagic] for a region.
func (f *File) candidates(r *Region) (starts []int64, plain bool, err error) {
	if f.knownAddrs == nil {
		// A file with no fatbins is also searched for ELF files, which saves reading it twice.
		return findMagic(f.R, r.Offset, r.Size, !f.expectsFatbins)
	}
	first, _ := slices.BinarySearch(f.knownAddrs, r.Addr)
	for _, addr := range f.knownAddrs[first:] {
		if addr-r.Addr >= uint64(r.Size) {
			break
		}
		starts = append(starts, r.Offset+int64(addr-r.Addr))
	}
	return starts, false, nil
}

type countingReader struct {
	io.ReaderAt
	calls  int
	bytes  int64
	failed error
}

func (c *countingReader) ReadAt(b []byte, offset int64) (int, error) {
	n, err := c.ReaderAt.ReadAt(b, offset)
	c.calls++
	c.bytes += int64(n)
	if n < len(b) {
		c.failed = cmp.Or(c.failed, err)
	}
	return n, err
}

const (
	searchChunk = 256 << 10
	// searchOverlap is how far a chunk runs into the next, so that no magic is cut in two.
	searchOverlap = 32
)

type searchBuffer = [searchChunk + searchOverlap]byte

var searchBuffers = sync.Pool{New: func() any { return new(searchBuffer) }}

// findMagic returns, in order, each offset in a range where a fatbin may start.
// If it is asked, it also reports whether the range is plain: free of those and of ELF headers.
func findMagic(r io.ReaderAt, offset, size int64, askPlain bool) (starts []int64, plain bool, err error) {
	var mu sync.Mutex
	var mayBePlain atomic.Bool
	mayBePlain.Store(askPlain)
	chunk := func(at int64) error {
		buf := searchBuffers.Get().(*searchBuffer)
		defer searchBuffers.Put(buf)
		b := buf[:min(int64(len(buf)), offset+size-at)]
		if err := splice.ReadFull(r, b, at); err != nil {
			return err
		}
		// Index hunts for the first byte that it is given, and the magic's own is a common letter.
		const skip = 1
		for i := skip; i < len(b); i++ {
			n := bytes.Index(b[i:], []byte(fatbin.Magic[skip:]))
			i += n
			if n < 0 || i-skip >= searchChunk {
				break
			}
			if b[i-skip] == fatbin.Magic[0] {
				mayBePlain.Store(false)
				mu.Lock()
				starts = append(starts, at+int64(i-skip))
				full := len(starts) > maxEntries
				mu.Unlock()
				if full {
					return errTooMany
				}
			}
		}
		if mayBePlain.Load() && bytes.Contains(b, []byte(elfMagic)) {
			mayBePlain.Store(false)
		}
		return nil
	}
	switch {
	case size < fatbin.HeaderSize:
		return nil, true, nil
	case size <= searchChunk:
		err = chunk(offset)
		return starts, mayBePlain.Load(), err
	}
	var group errgroup.Group
	group.SetLimit(min(runtime.GOMAXPROCS(0), 16))
	for at := offset; at < offset+size; at += searchChunk {
		group.Go(func() error { return chunk(at) })
	}
	err = group.Wait()
	slices.Sort(starts)
	return starts, mayBePlain.Load(), err
}

// openOpaque searches the whole of a binary whose layout cuthin cannot rewrite,
// so that it is refused if it holds device code, and passed over if not.
func (f *File) openOpaque(why string) error {
	f.Unsupported = fmt.Errorf("it holds device code, but %s", why)
	f.expectsFatbins = true // it may hold HIP's bundles too, so it is never plain
	return f.add(&Region{Name: "the file", Role: Data, Size: f.Size})
}

// A section is what the scan needs to know of one, in either format.
type section struct {
	Region
	code      bool
	forLoader bool // a table for the loader, which holds no pointer of the program's
}

// addSections looks for fatbins in each section that is not code.
func (f *File) addSections(sections []section) error {
	f.expectsFatbins = slices.ContainsFunc(sections, func(s section) bool { return roleOf(s.Name) != Data })
	var total int64
	for _, s := range sections {
		// This also bounds the work, which sections that all cover the file would multiply.
		total += s.Size
		if total > f.Size {
			return fmt.Errorf("section %s overlaps another", phrase.Name(s.Name))
		}
		s.Role = roleOf(s.Name)
		if holdsBundles(s.Name) {
			f.hipSections = true
			f.areas = append(f.areas, area{offset: s.Offset, size: s.Size, bundles: true})
			continue
		}
		if s.Role == Data && (s.code || holdsOffload(s.Name) || !f.searches(f, s.Name)) {
			continue
		}
		if err := f.add(&s.Region); err != nil {
			return err
		}
	}
	return nil
}

// Package scan finds the device code in a file of any format, with whatever
// points at it. It goes by content, never by name.
package scan

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"sync"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/binfmt/ar"
	"github.com/cuthin/cuthin/internal/binfmt/elf"
	"github.com/cuthin/cuthin/internal/binfmt/pe"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/splice"
)

// Limits, each far above what real files need.
const (
	// maxEntries bounds the entries and fatbins of a file, and so its memory.
	maxEntries = 1 << 20
	// maxNesting bounds archives within archives.
	maxNesting = 4
)

// A Format is a kind of file. The values appear in JSON.
type Format string

const (
	Other         Format = "other"
	ELF           Format = "elf" // a shared library or program
	ELFObject     Format = "elf-object"
	PE            Format = "pe"
	COFF          Format = "coff-object"
	Archive       Format = "archive"
	ImportLibrary Format = "import-library"
	FatbinFile    Format = "fatbin"
	Cubin         Format = "cubin"
	PTX           Format = "ptx"
)

// A File is what a scan found. It holds positions, not contents.
type File struct {
	Format Format
	R      io.ReaderAt
	Size   int64

	Regions []*Region
	Members []Member      // of an archive
	Bare    *fatbin.Entry // the whole of a cubin or PTX file

	// Unthinned is empty until a report stores the result of [File.FindUnthinned] in it.
	Unthinned Unthinned
	// Faults is likewise the result of [File.FindFaults].
	Faults Faults

	// Stamp is nil unless the file is linked, and thinning left one in it.
	Stamp *Stamp
	// LinkedByCuthin is set if cuthin linked the file.
	LinkedByCuthin bool
	// Estimating is set by [File.EstimateOnly].
	Estimating bool
	// Unsupported, if set, says why the device code that was found cannot be rewritten.
	Unsupported error
	// Unloadable, if set, says why a linked file cannot run its device code on any GPU.
	Unloadable error

	ELF     *elf.File
	PE      *pe.File
	Archive *ar.Archive

	*common
	// areas lists the data that FindUnthinned searches.
	areas       []area
	hipSections bool
	// expectsFatbins is set once the scan has seen a sign of one.
	expectsFatbins bool
	// pointed holds the sections of ELF's own that the program refers to.
	pointed  map[int]bool
	trace    func() error
	traced   sync.Once
	embedded struct {
		once    sync.Once
		fatbins map[*Fatbin]bool
		err     error
	}
	fault error
}

// common is what the scans of a file and of its members share.
type common struct {
	budget int // of fatbins and entries
	// searches says whether to look for fatbins in a data section.
	searches func(f *File, section string) bool
	// knownAddrs, unless it is nil, lists the only addresses in data to look at, in order.
	knownAddrs []uint64
}

// A Member is a file within an archive.
type Member struct {
	Name string
	*File
}

// A Role is what a region is for.
type Role int

const (
	// Loadable regions hold nothing but fatbins, which the driver loads.
	Loadable Role = iota
	// Relocatable regions hold nothing but fatbins, which a device link consumes.
	Relocatable
	// Data regions hold fatbins among other things.
	Data
)

// A Region is a section that holds fatbins.
type Region struct {
	Name         string
	Role         Role
	Section      int
	Offset, Size int64
	// Addr is the address of the region, its RVA in PE, and 0 in a file that is not linked.
	Addr    uint64
	Align   uint64
	Fatbins []*Fatbin
}

// A Hold is how far a fatbin is tied to where and what it is.
type Hold int

const (
	// Movable fatbins are known only through their Pointers.
	Movable Hold = iota
	// Pinned fatbins can shrink where they lie.
	Pinned
	// Frozen fatbins have something pointing into an entry, and cannot change.
	Frozen
)

// A Fatbin is one that was found, with the host's knowledge of it.
type Fatbin struct {
	fatbin.Fatbin
	Addr uint64
	// Wrappers holds the addresses of the registration records that point here.
	Wrappers []uint64
	// DeviceLinked is set if the fatbin is the result of a device link.
	DeviceLinked bool
	// Idle is set for the result of a device link that had no inputs.
	Idle bool
	// linkResult is DeviceLinked, but is also set in an object.
	linkResult bool

	// Pointers and Hold are complete only after [File.Trace].
	Pointers []Field
	Hold     Hold
}

// IsLinkResult reports whether the fatbin is the result of a device link, in an object too.
func (c *Fatbin) IsLinkResult() bool { return c.linkResult }

// A Field is a little-endian number in the file, of 4 or 8 bytes.
type Field struct {
	Offset int64
	Size   int
}

// Add returns the edit that adds delta to the field of r.
func (f Field) Add(r io.ReaderAt, delta uint64) (splice.Edit, error) {
	var b [8]byte
	err := splice.ReadFull(r, b[:f.Size], f.Offset)
	return splice.Put(f.Offset, le.AppendUint64(nil, le.Uint64(b[:])+delta)[:f.Size]), err
}

func opener(head []byte) func(f *File, depth int) error {
	switch {
	case IsELF(head):
		return (*File).openELF
	case pe.MayEdit(head):
		return (*File).openPE
	case ar.Is(head):
		return (*File).openArchive
	case bytes.HasPrefix(head, []byte(fatbin.Magic[:4])):
		return (*File).openFatbin
	case isBundle(head):
		return (*File).openBundle
	case bytes.HasPrefix(head, []byte(offloadMagic)):
		return (*File).openOffload
	}
	return nil
}

// Open scans the size bytes of r. A file of no known format is not an error.
func Open(r io.ReaderAt, size int64) (*File, error) {
	return start(r, size, common{searches: func(*File, string) bool { return true }})
}

// OpenRewritable is Open without the data sections of objects, whose fatbins
// no rewrite can shrink. They may be most of an archive.
func OpenRewritable(r io.ReaderAt, size int64) (*File, error) {
	if f, ok := r.(*File); ok && f.Linked() {
		return f, nil
	}
	return start(r, size, common{searches: func(f *File, _ string) bool { return f.Linked() }})
}

// OpenVariant is Open for a file that is to be compared with original. It does
// not search the data sections in which original has no fatbin, since the
// comparison shows them to be unchanged.
func OpenVariant(r io.ReaderAt, size int64, original *File) (*File, error) {
	names := map[string]bool{}
	for leaf := range original.Leaves() {
		for _, r := range leaf.Regions {
			names[r.Name] = true
		}
	}
	shared := common{searches: func(_ *File, name string) bool { return names[name] }}
	if original.Linked() && original.Unsupported == nil {
		// A fatbin in a linked file's data never moves, and the rest of that data is compared.
		shared.knownAddrs = []uint64{}
		for r, c := range original.Fatbins() {
			if r.Role == Data {
				shared.knownAddrs = append(shared.knownAddrs, c.Addr)
			}
		}
		slices.Sort(shared.knownAddrs)
	}
	return start(r, size, shared)
}

// ReadAt reads the scanned file. A caller that is given a scan to read can so spare itself another.
func (f *File) ReadAt(b []byte, offset int64) (int, error) { return f.R.ReadAt(b, offset) }

func start(r io.ReaderAt, size int64, shared common) (*File, error) {
	shared.budget = maxEntries
	f, err := open(r, size, &shared, 0)
	_, explained := errors.AsType[refusal](err)
	if err != nil && !explained && !errors.Is(err, ar.ErrThin) {
		err = fmt.Errorf("%w; the file is truncated or damaged, so get a fresh copy", err)
	}
	return f, err
}

// A refusal is an error about a sound file, which names its own remedy.
type refusal struct{ error }

func open(r io.ReaderAt, size int64, shared *common, depth int) (*File, error) {
	f := &File{Format: Other, R: r, Size: size, common: shared}
	head := make([]byte, min(size, HeadSize))
	if err := splice.ReadFull(r, head, 0); err != nil {
		return nil, err
	}
	read := opener(head)
	if read == nil {
		return f, f.openPTX(head)
	}
	if err := read(f, depth); err != nil {
		return nil, err
	}
	if !f.Linked() || len(f.Regions) == 0 {
		return f, nil
	}
	var err error
	if f.Stamp, err = f.findStamp(); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *File) openFatbin(int) error {
	f.Format = FatbinFile
	return f.add(&Region{Name: "the file", Size: f.Size, Align: 8})
}

func (f *File) openArchive(depth int) (err error) {
	if depth == maxNesting {
		return refusal{fmt.Errorf("archives are nested more than %d deep, which is cuthin's limit; unpack the outer ones", maxNesting)}
	}
	if f.Archive, err = ar.Open(f.R, f.Size); err != nil {
		return err
	}
	imports := false
	for i, m := range f.Archive.Members {
		member, err := open(f.Archive.Data(i), m.Size, f.common, depth+1)
		if err != nil {
			return fmt.Errorf("%s: %w", phrase.Name(m.Name), err)
		}
		f.Members = append(f.Members, Member{m.Name, member})
		imports = imports || member.describesImports()
	}
	f.Format = Archive
	if imports && !f.HasDeviceCode() {
		f.Format = ImportLibrary
	}
	return nil
}

// Linked reports whether the file is a program or a shared library.
func (f *File) Linked() bool { return f.Format == ELF || f.Format == PE }

// Fatbins yields the file's own fatbins, in the order of its regions.
func (f *File) Fatbins() iter.Seq2[*Region, *Fatbin] {
	return func(yield func(*Region, *Fatbin) bool) {
		for _, r := range f.Regions {
			for _, c := range r.Fatbins {
				if !yield(r, c) {
					return
				}
			}
		}
	}
}

// Leaves yields the file itself or, for an archive, each file in it.
func (f *File) Leaves() iter.Seq[*File] {
	return func(yield func(*File) bool) {
		if f.Archive == nil {
			yield(f)
		}
		for _, m := range f.Members {
			for leaf := range m.Leaves() {
				if !yield(leaf) {
					return
				}
			}
		}
	}
}

// Entries yields every entry in the file, archive members included.
func (f *File) Entries() iter.Seq[fatbin.Entry] {
	return func(yield func(fatbin.Entry) bool) {
		for leaf := range f.Leaves() {
			if leaf.Bare != nil && !yield(*leaf.Bare) {
				return
			}
			for _, c := range leaf.Fatbins() {
				for _, entry := range c.Entries {
					if !yield(entry) {
						return
					}
				}
			}
		}
	}
}

// HasDeviceCode reports whether the file holds any entry.
func (f *File) HasDeviceCode() bool {
	for range f.Entries() {
		return true
	}
	return false
}

// HasFatbins is true of a file with device code, and of one that was emptied of it.
func (f *File) HasFatbins() bool {
	for leaf := range f.Leaves() {
		if leaf.Bare != nil || len(leaf.Regions) > 0 {
			return true
		}
	}
	return false
}

// Trace completes each fatbin's Pointers and Hold. It reads all of the
// file's code, once, however often it is called.
func (f *File) Trace() error {
	f.traced.Do(func() {
		if f.trace != nil {
			f.fault = f.trace()
		}
	})
	return f.fault
}

// EstimateOnly spares a linked file the reading of its host's code and data, as
// if those referred to no fatbin and embedded no file. Of what is then planned,
// only the size has a meaning.
func (f *File) EstimateOnly() {
	f.Estimating = true
	f.traced.Do(func() {})
	f.embedded.once.Do(func() {})
}

// Pointed reports, after Trace, whether the program refers to a section that
// would otherwise be only the loader's.
func (f *File) Pointed(section int) bool { return f.pointed[section] }

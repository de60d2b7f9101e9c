package scan

import (
	"bytes"
	"cmp"
	stdelf "debug/elf"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/binfmt/elf"
	"github.com/cuthin/cuthin/internal/splice"
)

// Unthinned is the device code outside fatbins, which thinning leaves in place.
type Unthinned struct {
	// Arrays holds the cubins that the host embeds as plain arrays. It knows
	// each one's size, and chooses among them by rules of its own.
	Arrays []*File
	// Offloaded holds what Clang's offload driver keeps for NVIDIA's GPUs, by source.
	Offloaded [][]Loaded
	// HIP holds the code for AMD's GPUs.
	HIP []HIPCode
}

// Any reports whether there is any such code.
func (u Unthinned) Any() bool { return u.AnyCUDA() || len(u.HIP) > 0 }

// AnyCUDA reports whether some of it is for NVIDIA's GPUs.
func (u Unthinned) AnyCUDA() bool { return len(u.Arrays)+len(u.Offloaded) > 0 }

// An area is a range of a file that may hold such code.
type area struct {
	offset, size int64
	// bundles is set if HIP's bundles may lie in it.
	bundles bool
}

// FindUnthinned searches the file's data, and that of its members, but not
// their fatbins. That reads the data again, so a scan does not do it by itself.
func (f *File) FindUnthinned() (Unthinned, error) {
	var s searcher
	defer s.inflater.close()
	for leaf := range f.Leaves() {
		if err := s.file(leaf); err != nil {
			return Unthinned{}, err
		}
	}
	return s.Unthinned, nil
}

// HasHIPSections reports, from the headers alone, whether a section is named for
// HIP's code, or the whole file is a bundle.
func (f *File) HasHIPSections() bool {
	for leaf := range f.Leaves() {
		if leaf.hipSections {
			return true
		}
	}
	return false
}

type searcher struct {
	Unthinned
	inflater inflater
	// reads is the file being searched. False headers could each have all of it read.
	reads *countingReader
	limit int64
	// offloadCount counts the entries in Offloaded.
	offloadCount int
}

var (
	errFalseHeaders = refusal{errors.New("its data has more false headers of device code than cuthin will try; get a fresh copy")}
	errTooManyLoose = refusal{fmt.Errorf("it embeds more than %d cubins and HIP code objects, which is cuthin's limit; split the file", maxEntries)}
)

func (s *searcher) file(f *File) error {
	before := len(s.HIP)
	s.reads, s.limit = &countingReader{ReaderAt: f.R}, 4*f.Size+1<<20
	if f.ELF != nil {
		s.relocatableHIP(f.ELF)
	}
	var fatbins []*Fatbin
	for _, c := range f.Fatbins() {
		fatbins = append(fatbins, c)
	}
	slices.SortFunc(fatbins, func(a, b *Fatbin) int { return cmp.Compare(a.Offset, b.Offset) })
	for _, a := range f.areas {
		at, end := a.offset, a.offset+a.size
		first, _ := slices.BinarySearchFunc(fatbins, at, func(c *Fatbin, at int64) int { return cmp.Compare(c.Offset, at) })
		for _, c := range fatbins[first:] {
			if c.Offset >= end {
				break
			}
			if err := s.between(f.R, at, c.Offset, a.bundles); err != nil {
				return err
			}
			at = c.Offset + c.Size
		}
		if err := s.between(f.R, at, end, a.bundles); err != nil {
			return err
		}
	}
	// A section of HIP's that cannot be read is still not nothing.
	if f.hipSections && len(s.HIP) == before {
		unread := HIPCode{Target: unknownTarget}
		for _, a := range f.areas {
			if a.bundles {
				unread.Size += a.size
			}
		}
		s.HIP = append(s.HIP, unread)
	}
	return s.offloaded(f)
}

// between searches a range that holds no fatbin.
func (s *searcher) between(r io.ReaderAt, at, end int64, bundles bool) error {
	magics := []string{elfMagic}
	if bundles {
		magics = append(magics, bundleMagic, compressedMagic)
	}
	buf := searchBuffers.Get().(*searchBuffer)
	defer searchBuffers.Put(buf)
	for end-at >= int64(len(bundleMagic)) {
		// Where bundles lie, one is at the start, and its header says what to skip.
		chunk := buf[:min(int64(len(buf)), end-at)]
		if bundles {
			chunk = chunk[:min(len(chunk), 16<<10)]
		}
		if err := splice.ReadFull(r, chunk, at); err != nil {
			return err
		}
		next := at + int64(len(chunk))
		if next < end {
			next -= searchOverlap
		}
		reach := at
		for _, i := range indexAll(chunk, magics) {
			start := at + int64(i)
			if start < reach || start >= next {
				continue
			}
			size, err := s.try(io.NewSectionReader(r, start, end-start), io.NewSectionReader(s.reads, start, end-start), chunk[i:])
			if err != nil {
				return err
			}
			reach = start + size
		}
		at = max(next, reach)
	}
	return nil
}

// indexAll returns, in order, where each magic occurs in b.
func indexAll(b []byte, magics []string) (starts []int) {
	for _, magic := range magics {
		for i := 0; ; i++ {
			n := bytes.Index(b[i:], []byte(magic))
			if n < 0 {
				break
			}
			i += n
			starts = append(starts, i)
		}
	}
	slices.Sort(starts)
	return starts
}

// try records the code at the start of r, which begins with head, and returns
// its size, or 0 if there is none. counted is r too, with its reads charged.
func (s *searcher) try(r, counted *io.SectionReader, head []byte) (size int64, err error) {
	if bytes.HasPrefix(head, []byte(elfMagic)) {
		size = s.deviceELF(r, counted)
	} else {
		size = s.bundle(counted)
	}
	switch {
	case s.reads.bytes > s.limit || s.inflater.spent():
		return 0, errFalseHeaders
	case len(s.Arrays)+len(s.HIP) > maxEntries:
		return 0, errTooManyLoose
	}
	return size, s.reads.failed
}

// elfMagic starts a 64-bit little-endian file.
const elfMagic = stdelf.ELFMAG + "\x02\x01\x01"

// deviceELF is try for an ELF file. Only one for a GPU counts, if its tables are sound.
func (s *searcher) deviceELF(r, counted *io.SectionReader) int64 {
	const machineAt = 0x12
	header := bytesAt(counted, 0, elf.HeaderSize)
	if header == nil {
		return 0
	}
	machine := stdelf.Machine(le.Uint16(header[machineAt:]))
	if machine != stdelf.EM_CUDA && machine != stdelf.EM_AMDGPU {
		return 0
	}
	e, err := elf.Open(counted, counted.Size())
	if err != nil || len(e.Sections) == 0 {
		return 0
	}
	// A cubin with no kernel has program headers that the reader passes over.
	size := max(e.Extent(), int64(e.Header.Phoff)+int64(e.Header.Phnum)*elf.ProgSize)
	if size > r.Size() {
		return 0
	}
	if machine == stdelf.EM_AMDGPU {
		s.HIP = append(s.HIP, HIPCode{codeObjectTarget(counted, e), size})
		return size
	}
	cubin := &File{R: io.NewSectionReader(r, 0, size), Size: size, ELF: e}
	if cubin.openCubin() != nil || cubin.Bare.Arch.Number == 0 {
		return 0
	}
	s.Arrays = append(s.Arrays, cubin)
	return size
}

// relocatableHIP records the sections in which an object keeps its code under -fgpu-rdc.
func (s *searcher) relocatableHIP(e *elf.File) {
	for _, section := range e.Sections {
		if isRelocatableHIP(section) {
			s.HIP = append(s.HIP, HIPCode{targetOf(section.Name), int64(section.Size)})
		}
	}
}

func isRelocatableHIP(s elf.Section) bool {
	return s.Stored() && strings.HasPrefix(s.Name, bundleMagic) && isAMD(s.Name)
}

package scan

import (
	"bytes"
	"io"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
)

// Clang's newer offload driver keeps device code in the section .llvm.offloading, as a run of
// packages. LLVM documents them under "Clang Offload Packager". Offsets count from a package's start.
//
//	package  magic | u32 version | u64 size | u64 offset of the entries | u64 their size or, from version 2, count
//	entry    u16 kind | u16 language | u32 flags | u64, u64 offset and count of the strings | u64, u64 offset and size of the code
//	string   u64 offset of the key | u64 offset of the value | from version 2, u64 size of the value
const (
	offloadMagic      = "\x10\xff\x10\xad"
	offloadHeaderSize = 32
	offloadEntrySize  = 40
	maxOffloadStrings = 64

	// unreadKind stands for code of which nothing could be read.
	unreadKind fatbin.Kind = 0
)

// holdsOffload knows the name as a linked PE file cuts it too.
func holdsOffload(section string) bool { return section == ".llvm.offloading" || section == ".llvm.of" }

// openOffload has nothing to do, since only [File.FindUnthinned] reads packages.
func (f *File) openOffload(int) error { return nil }

// offloadAreas returns where the packages lie in a file that is no archive.
func (f *File) offloadAreas() []*io.SectionReader {
	if f.Format == Other && bytes.HasPrefix(Head(f.R), []byte(offloadMagic)) {
		return []*io.SectionReader{io.NewSectionReader(f.R, 0, f.Size)}
	}
	if f.Unsupported != nil {
		return nil // the whole file is searched as data
	}
	return f.sectionsNamed(holdsOffload)
}

// HasOffloadSections reports, from the headers alone, whether the file holds packages of Clang's offload driver.
func (f *File) HasOffloadSections() bool {
	for leaf := range f.Leaves() {
		if len(leaf.offloadAreas()) > 0 {
			return true
		}
	}
	return false
}

// sectionsNamed returns the contents of the chosen sections of an ELF, PE or COFF file, loaded or not.
// Together they are no larger than the file, even if they overlap.
func (f *File) sectionsNamed(chosen func(name string) bool) (contents []*io.SectionReader) {
	room := f.Size
	add := func(name string, offset, size int64) {
		if chosen(name) && 0 < size && size <= room {
			contents = append(contents, io.NewSectionReader(f.R, offset, size))
			room -= size
		}
	}
	switch {
	case f.ELF != nil:
		for _, s := range f.ELF.Sections {
			if s.Stored() {
				add(s.Name, int64(s.Off), int64(s.Size))
			}
		}
	case f.PE != nil:
		for _, s := range f.PE.Sections {
			add(s.Name, int64(s.PointerToRawData), int64(s.Stored()))
		}
	}
	return contents
}

// offloaded records the code in a file's packages. A source has one entry for each
// architecture, so where one repeats, as after ld -r, the next source starts.
func (s *searcher) offloaded(f *File) error {
	for _, r := range f.offloadAreas() {
		var source []Loaded
		seen := map[Code]bool{}
		for at := int64(0); r.Size()-at >= offloadHeaderSize; {
			header := bytesAt(r, at, offloadHeaderSize)
			if header != nil && le.Uint64(header) == 0 {
				at += 8 // padding
				continue
			}
			entries, size := s.offloadPackage(io.NewSectionReader(r, at, r.Size()-at))
			if size == 0 {
				size = r.Size() - at
				entries = []Loaded{bareEntry(r, fatbin.Entry{Kind: unreadKind, Size: size})}
			}
			for _, entry := range entries {
				code := Code{Kind: entry.Kind, Arch: entry.Arch}
				if seen[code] {
					s.Offloaded = append(s.Offloaded, source)
					source, seen = nil, map[Code]bool{}
				}
				seen[code] = true
				source = append(source, entry)
			}
			s.offloadCount += len(entries)
			if s.offloadCount+len(s.HIP) > maxEntries {
				return errTooManyLoose
			}
			at += (size + 7) &^ 7
		}
		if len(source) > 0 {
			s.Offloaded = append(s.Offloaded, source)
		}
	}
	return nil
}

func bareEntry(r io.ReaderAt, e fatbin.Entry) Loaded {
	return Loaded{e, &File{R: r, Size: e.Size, Bare: &e}}
}

// offloadPackage returns the entries for NVIDIA's GPUs in the package at the start of r, and
// records those for AMD's. The size is the package's, or 0 if it cannot be read.
func (s *searcher) offloadPackage(r *io.SectionReader) (entries []Loaded, size int64) {
	header := bytesAt(r, 0, offloadHeaderSize)
	if !bytes.HasPrefix(header, []byte(offloadMagic)) {
		return nil, 0
	}
	version := le.Uint32(header[4:])
	size = int64(le.Uint64(header[8:]))
	count, stringSize := uint64(1), int64(16)
	if version == 2 {
		count, stringSize = le.Uint64(header[24:]), 24
	}
	if version != 1 && version != 2 || size < offloadHeaderSize || size > r.Size() || count > maxBundleEntries {
		return nil, 0
	}
	r = io.NewSectionReader(r, 0, size)
	table := bytesAt(r, int64(le.Uint64(header[16:])), int64(count)*offloadEntrySize)
	if table == nil {
		return nil, 0
	}
	var hip []HIPCode
	room := uint64(size)
	for entry := range slices.Chunk(table, offloadEntrySize) {
		labels := offloadLabels(r, int64(le.Uint64(entry[8:])), le.Uint64(entry[16:]), stringSize)
		offset, length := le.Uint64(entry[24:]), le.Uint64(entry[32:])
		if labels == nil || length > room || offset > uint64(size)-length {
			return nil, 0
		}
		room -= length
		switch triple := labels["triple"]; {
		case strings.HasPrefix(triple, "nvptx"):
			entries = append(entries, offloadCode(io.NewSectionReader(r, int64(offset), int64(length)), labels["arch"])...)
		case isAMD(triple):
			hip = append(hip, HIPCode{targetOf(labels["arch"]), int64(length)})
		}
	}
	s.HIP = append(s.HIP, hip...)
	return entries, size
}

// offloadLabels returns an entry's strings, each cut short, or nil if they cannot be read.
func offloadLabels(r *io.SectionReader, at int64, count uint64, stringSize int64) map[string]string {
	if count > maxOffloadStrings {
		return nil
	}
	table := bytesAt(r, at, int64(count)*stringSize)
	if table == nil {
		return nil
	}
	text := func(field []byte) string {
		var b [64]byte
		n, _ := r.ReadAt(b[:], int64(le.Uint64(field))) // the last string is near the end
		before, _, _ := bytes.Cut(b[:n], []byte{0})
		return string(before)
	}
	labels := map[string]string{}
	for pair := range slices.Chunk(table, int(stringSize)) {
		labels[text(pair)] = text(pair[8:])
	}
	return labels
}

// offloadCode tells what an entry holds by its content, since Clang gives a cubin the kind of any object.
func offloadCode(r *io.SectionReader, arch string) (entries []Loaded) {
	head := Head(r)
	if IsELF(head) || !Sniff(head) || bytes.HasPrefix(head, []byte(fatbin.Magic)) {
		if code, err := OpenRewritable(r, r.Size()); err == nil {
			for e := range code.Entries() {
				entries = append(entries, Loaded{e, code})
			}
		}
	}
	if len(entries) > 0 {
		return entries
	}
	e := fatbin.Entry{Kind: unreadKind, Size: r.Size()}
	if bytes.HasPrefix(head, []byte("BC\xc0\xde")) {
		e.Kind = fatbin.LTO
	}
	e.Arch.UnmarshalText([]byte(arch)) // OpenMP's bitcode may be for any GPU, which leaves the zero
	return []Loaded{bareEntry(r, e)}
}

package elf

import (
	"debug/elf"
	"slices"

	"github.com/cuthin/cuthin/internal/splice"
)

// patchelf leaves layouts that no linker does, and each can block the growth of
// the program header table. These were seen with versions 0.14 to 0.19:
//
//   - In a program with fixed addresses, it puts .dynamic right after the table,
//     and makes that segment writable. See [File.loweredHead].
//   - Each run may add a writable segment, until the table is full. See [File.joinPatches].
//   - Version 0.14 moves a note without its PT_GNU_PROPERTY. See [File.isStale].
//   - From 0.18 it may move the table to the end of the file, with the section
//     table right after it. See [File.tableMustKeepOffset].

// lowestAddress is where Linux lets a program start, by default.
const lowestAddress = 64 << 10

// loweredHead returns the way to make room that patchelf itself uses: the first
// segment starts a page lower, and the headers take that page. The old headers
// stay at their addresses, for code that refers to __ehdr_start.
//
//	before                                 | header | table | .dynamic ...
//	after   | header | table, longer | ... | header | table | .dynamic ...
//
// The segment must be writable, since patchelf 0.14 would put .dynamic in the new room.
func (f *File) loweredHead(page uint64) (head, bool) {
	i := slices.IndexFunc(f.Progs, IsLoad)
	if i < 0 || f.Type() != elf.ET_EXEC {
		return head{}, false
	}
	first := f.Progs[i]
	holdsHeaders := first.Off == 0 && f.Header.Phoff == HeaderSize && f.headersEnd() <= min(first.Filesz, page)
	ok := holdsHeaders && isWritable(first) && first.Vaddr >= lowestAddress+page
	return head{start: HeaderSize, end: HeaderSize, limit: page, align: 1, lowers: true}, ok
}

// headersEnd returns where the program header table ends in the file.
func (f *File) headersEnd() uint64 { return f.Header.Phoff + uint64(f.Header.Phnum)*ProgSize }

func isWritable(p elf.Prog64) bool { return elf.ProgFlag(p.Flags)&elf.PF_W != 0 }

// insertHeaderPage returns the edit that gives a lowered head its page.
func (w *rewriter) insertHeaderPage(edited *splice.Plan) splice.Edit {
	end := int64(w.headersEnd())
	page := new(splice.Plan)
	page.Zeros(int64(w.page) - end)
	page.Copy(edited, 0, end)
	return splice.Edit{Offset: end, With: page}
}

// lowerHeaders makes the first segment take in that page.
func (w *rewriter) lowerHeaders() {
	first := slices.IndexFunc(w.progs, IsLoad)
	for i := range w.progs {
		p := &w.progs[i]
		if i == first || elf.ProgType(p.Type) == elf.PT_PHDR {
			p.Vaddr -= w.page
			p.Paddr = p.Vaddr
		}
	}
	w.progs[first].Filesz += w.page
	w.progs[first].Memsz += w.page
}

// joinPatches returns f as it would be with one segment for each run of writable
// ones that follow each other, both in memory and in the file.
func (f *File) joinPatches() *File {
	joined := *f
	joined.Progs = nil
	last := -1
	for _, p := range f.Progs {
		if IsLoad(p) && last >= 0 && f.continues(joined.Progs[last], p) {
			run := &joined.Progs[last]
			run.Filesz = p.Vaddr + p.Filesz - run.Vaddr
			run.Memsz = run.Filesz
			continue
		}
		if IsLoad(p) {
			last = len(joined.Progs)
		}
		joined.Progs = append(joined.Progs, p)
	}
	return &joined
}

// continues reports whether only padding lies between two writable segments that are all in the file.
func (f *File) continues(low, high elf.Prog64) bool {
	alike := isWritable(low) && low.Flags == high.Flags && low.Vaddr-low.Off == high.Vaddr-high.Off
	stored := low.Filesz == low.Memsz && high.Filesz == high.Memsz
	end := low.Off + low.Filesz
	if !alike || !stored || high.Off < end || high.Off-end > maxAlign {
		return false
	}
	return !slices.ContainsFunc(f.Sections, func(s Section) bool {
		return s.Stored() && !s.Has(elf.SHF_ALLOC) && s.Off < high.Off && end < s.Off+s.Size
	})
}

// isStale reports whether p describes a note that is no longer there.
func (f *File) isStale(p elf.Prog64) bool {
	t := elf.ProgType(p.Type)
	return (t == elf.PT_NOTE || t == elf.PT_GNU_PROPERTY) && !slices.ContainsFunc(f.Sections, func(s Section) bool {
		return s.Stored() && s.Off < p.Off+p.Filesz && p.Off < s.Off+s.Size && s.Is(elf.SHT_NOTE)
	})
}

// tableMustKeepOffset reports whether a cut in front of the program header table
// would stop a program on Linux before 5.18. That kernel takes the table to be as
// far from the start of the program in memory as it is in the file.
func (f *File) tableMustKeepOffset() bool {
	first := slices.IndexFunc(f.Progs, IsLoad)
	if first < 0 || !f.isProgram() {
		return false
	}
	offset, ok := f.Offset(f.Progs[first].Vaddr-f.Progs[first].Off+f.Header.Phoff, ProgSize)
	return ok && uint64(offset) == f.Header.Phoff
}

package elf

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/splice"
)

// A run path is the folders in which the loader looks for the libraries that a file
// needs. It is one string of .dynstr, with colons between the folders. DT_RUNPATH
// points at it, or the older DT_RPATH does, or both do.

func (d Dyn) isRunPath() bool { return d.Tag == elf.DT_RUNPATH || d.Tag == elf.DT_RPATH }

// RunPath returns the folders of the file's run path.
func (f *File) RunPath() ([]string, error) {
	text, _, err := f.runPath()
	if text == "" {
		return nil, err
	}
	return strings.Split(text, ":"), nil
}

// runPath returns the string, and where in the file it starts.
func (f *File) runPath() (text string, at int64, err error) {
	entries, err := f.Dynamic()
	first := slices.IndexFunc(entries, Dyn.isRunPath)
	if first < 0 {
		return "", 0, err
	}
	start := entries[first].Value
	table, found := f.Named(".dynstr")
	if !found || start >= table.Size {
		return "", 0, errors.New("the run path is not in the section .dynstr")
	}
	rest, err := f.read(table.Name, table.Off+start, table.Size-start)
	path, _, _ := bytes.Cut(rest, []byte{0})
	return string(path), int64(table.Off + start), err
}

// WithRunPath plans the file with only some of the folders that its run path has.
// The names of the others are erased, and no address changes.
func (f *File) WithRunPath(folders []string) (*splice.Plan, error) {
	old, at, err := f.runPath()
	if err != nil {
		return nil, err
	}
	shared, err := f.longestNameEnding(old)
	if err != nil {
		return nil, err
	}
	text := strings.Join(folders, ":")
	room := make([]byte, len(old)-shared)
	if len(text) >= len(room) {
		return nil, fmt.Errorf("the run path %q shares its bytes with another name, and has no room for %q", old, text)
	}
	copy(room, text)
	edits := []splice.Edit{splice.Put(at, room)}
	if len(folders) == 0 {
		edits = append(edits, f.dropRunPathEntries())
	}
	return splice.Apply(f.r, f.size, edits)
}

// longestNameEnding returns how much of the end of text may also serve as a name.
// GNU ld stores a symbol such as "lib" in the last bytes of "/usr/lib".
func (f *File) longestNameEnding(text string) (longest int, err error) {
	linkage, err := ReadLinkage(f.r)
	if err != nil {
		return 0, err
	}
	names := slices.Concat(linkage.Needed, linkage.Versions, []string{linkage.Soname})
	for _, s := range linkage.Symbols {
		names = append(names, s.Name, s.Version)
	}
	for _, name := range names {
		if strings.HasSuffix(text, name) {
			longest = max(longest, len(name))
		}
	}
	return longest, nil
}

// dropRunPathEntries closes up the dynamic section, and fills its end with DT_NULL.
func (f *File) dropRunPathEntries() splice.Edit {
	entries, _ := f.Dynamic() // runPath has read it
	table := make([]elf.Dyn64, len(entries))
	for i, d := range slices.DeleteFunc(slices.Clone(entries), Dyn.isRunPath) {
		table[i] = elf.Dyn64{Tag: int64(d.Tag), Val: d.Value}
	}
	const tagSize = 8
	return splice.Put(entries[0].ValueAt-tagSize, encode(table))
}

// SortRunPath keeps the folders that were asked for, and those that lead from the file's own.
func SortRunPath(folders, asked []string) (kept, dropped []string) {
	for _, folder := range folders {
		moves := strings.HasPrefix(folder, "$ORIGIN") || strings.HasPrefix(folder, "${ORIGIN}")
		if moves || slices.Contains(asked, folder) {
			kept = append(kept, folder)
		} else {
			dropped = append(dropped, folder)
		}
	}
	return kept, dropped
}

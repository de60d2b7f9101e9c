package app

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// samePlace reports whether two paths lead to one existing file or folder.
func samePlace(a, b string) bool {
	x, err1 := os.Stat(a)
	y, err2 := os.Stat(b)
	return err1 == nil && err2 == nil && os.SameFile(x, y)
}

// within reports whether path leads to folder or to something below it.
func within(path, folder string) bool {
	rel, err := filepath.Rel(realPath(folder), realPath(path))
	return err == nil && filepath.IsLocal(rel)
}

// realPath returns path as an absolute one without links, as far as it can.
func realPath(path string) string {
	if !filepath.IsAbs(path) {
		// Not filepath.Abs, which would take a leading .. from the name by which the working folder was reached.
		dir, _ := os.Getwd()
		path = dir + string(filepath.Separator) + path
	}
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	return filepath.Clean(path)
}

// A fileSet knows files by identity, whatever their names. It is keyed by size.
type fileSet map[int64][]fs.FileInfo

// add reports whether the file is new to the set.
func (s fileSet) add(info fs.FileInfo) bool {
	if slices.ContainsFunc(s[info.Size()], func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
		return false
	}
	s[info.Size()] = append(s[info.Size()], info)
	return true
}

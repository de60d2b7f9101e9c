// Package dir is the formats of what lies loose on disk: a folder, and a single file.
// It never follows a link that a folder holds.
package dir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/safefile"
)

// A walker visits a folder and all in it, depth first and by name. It keeps no file open.
type walker struct {
	root  string
	visit func(*pack.Member) error
	// choose, if set, decides about a folder below the root, given its entries. It is not asked about what lies in a spared one.
	choose func(m *pack.Member, entries []fs.DirEntry) choice

	// first holds the first name of each file that has several.
	first map[linkGroup]string
	// temporary holds cuthin's own unfinished files and folders, which are not visited.
	temporary []*pack.Member
}

// A linkGroup is the names that are to stay one file.
type linkGroup struct {
	id     fileID
	spared bool
}

// A fileID tells one file from all others, whatever its names.
type fileID struct{ device, index uint64 }

// A choice is what a walk does with a folder.
type choice int

const (
	include choice = iota
	omit
	spare
)

// walk starts at the root, which may itself be named through a link.
func (w *walker) walk(ctx context.Context) error {
	info, err := os.Stat(w.root)
	if err != nil {
		return unreadable(w.root, err)
	}
	// Joining a name to link/.. would drop the link, and so name another folder.
	if !safefile.SamePlace(w.root, filepath.Clean(w.root)) {
		w.root = safefile.RealPath(w.root)
	}
	w.first = map[linkGroup]string{}
	w.temporary = nil
	return w.walkFolder(ctx, w.member("", info))
}

func (w *walker) walkFolder(ctx context.Context, folder *pack.Member) error {
	entries, err := os.ReadDir(folder.Path)
	if w.choose != nil && folder.Name != "" && !folder.Spared {
		chosen := w.choose(folder, entries)
		if chosen == omit {
			return nil
		}
		folder.Spared = chosen == spare
	}
	if folder.Err = unreadable(folder.Path, err); folder.Err != nil && folder.Name == "" {
		return folder.Err
	}
	err = w.visit(folder)
	for i := 0; i < len(entries) && err == nil; i++ {
		err = cmp.Or(ctx.Err(), w.walkEntry(ctx, path.Join(folder.Name, entries[i].Name()), folder.Spared))
	}
	return err
}

func (w *walker) walkEntry(ctx context.Context, name string, spared bool) error {
	// Not the entry's own Info: the size that NTFS keeps beside a hard link's name may be stale.
	place := filepath.Join(w.root, name)
	info, err := os.Lstat(place)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return w.visit(&pack.Member{Kind: pack.Special, Name: name, Path: place, Lasting: true, Err: unreadable(place, err)})
	}
	m := w.member(name, info)
	m.Spared = spared
	switch {
	case safefile.IsTemporary(name):
		w.temporary = append(w.temporary, m)
		return nil
	case m.Kind == pack.Folder:
		return w.walkFolder(ctx, m)
	case m.Kind == pack.File:
		if id, names := identify(m.Path, info); names > 1 {
			m.Link = w.first[linkGroup{id, spared}]
			w.first[linkGroup{id, spared}] = cmp.Or(m.Link, name)
		}
	}
	return w.visit(m)
}

func (w *walker) member(name string, info fs.FileInfo) *pack.Member {
	return memberAt(filepath.Join(w.root, name), name, info)
}

// memberAt returns the member that lies at a place. info is of that itself, never of what a link points at.
func memberAt(place, name string, info fs.FileInfo) *pack.Member {
	m := &pack.Member{Name: name, Path: place, Info: info, Lasting: true}
	switch {
	case info.Mode().IsRegular():
		m.Size = info.Size()
		m.Open = func() (io.ReadCloser, error) { return open(m) }
	case info.IsDir():
		m.Kind = pack.Folder
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := os.Readlink(place)
		m.Kind = pack.Symlink
		m.Link = filepath.ToSlash(target)
		m.Err = unreadable(place, err)
	default:
		m.Kind = pack.Special
		m.Optional = true // a copy leaves it out
	}
	return m
}

// open opens a file for reading, if it is still the one that the walk found.
func open(m *pack.Member) (*os.File, error) {
	if now, err := os.Stat(m.Path); err == nil && (!os.SameFile(now, m.Info) || now.Size() != m.Size) {
		return nil, &safefile.ChangedError{Path: m.Path}
	}
	file, err := os.Open(m.Path)
	return file, unreadable(m.Path, err)
}

// unreadable words the failure to read a place, unless that is nil.
func unreadable(place string, err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	}
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot read %s: %w; check the path and its permissions", place, err)
}

package safefile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// A Folder is a destination folder that appears whole or not at all.
//
// It is filled beside its place and then renamed. A mount point cannot be
// replaced, nor can a folder in a read-only one. Such a folder is filled in a
// hidden folder inside itself, whose entries then move up.
type Folder struct {
	// Temp is the folder to fill.
	Temp string

	path   string
	inside bool // Temp lies in path
	lock   *os.File
	// made is the highest of the folders above path that were made for it, or path itself.
	made string
}

// lostAndFound is in the root of every fresh ext4 volume.
const lostAndFound = "lost+found"

// Vacant returns an error unless path is free for a [Folder]: absent, or an empty folder.
func Vacant(path string) error {
	if info, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return Explain(path, err)
	} else if info.IsDir() {
		if entries, err := os.ReadDir(path); err != nil || !slices.ContainsFunc(entries, occupies) {
			return Explain(path, err)
		}
	}
	return &WriteError{path, errors.New("it exists, and a folder is written only where there is nothing or an empty one")}
}

func occupies(e fs.DirEntry) bool {
	return !IsTemporary(e.Name()) && (e.Name() != lostAndFound || !e.IsDir())
}

// NewFolder starts the folder path, which must be clean, in the place of
// whatever a killed process left of it. The caller must call Close.
func NewFolder(path string) (*Folder, error) {
	f := &Folder{path: path, made: path}
	for above := filepath.Dir(path); above != f.made && !IsFolder(above); above = filepath.Dir(above) {
		f.made = above
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, Explain(path, err)
	}
	entries, err := os.ReadDir(path)
	exists := err == nil
	if len(entries) == 0 {
		err := f.start(path)
		if err == nil && (!exists || f.replaceable()) {
			return f, nil
		}
		if err == nil {
			f.Close()
		} else if !exists || errors.Is(err, errBusy) {
			return nil, Explain(path, err)
		}
	}
	f.inside = true
	if err := f.start(filepath.Join(path, "contents")); err != nil {
		return nil, Explain(path, err)
	}
	return f, nil
}

// start makes Temp, and its lock, beside the given name.
func (f *Folder) start(name string) (err error) {
	if f.lock, err = createTemp(tempPath(name)); err != nil {
		return err
	}
	f.Temp = tempPath(name + ".d")
	if err = removeAll(f.Temp); err == nil {
		err = os.Mkdir(f.Temp, 0o700)
	}
	if err != nil {
		discard(f.lock)
	}
	return err
}

// replaceable reports whether the empty folder at path can give up its name.
// Only trying tells: a bind mount looks like any other folder.
func (f *Folder) replaceable() bool {
	aside := filepath.Join(f.Temp, "aside")
	if os.Rename(f.path, aside) != nil {
		return false
	}
	return os.Rename(aside, f.path) == nil
}

// Publish gives the folder its name.
func (f *Folder) Publish() error {
	if err := Vacant(f.path); err != nil {
		return err
	}
	if f.inside {
		return Explain(f.path, f.moveUp())
	}
	if err := os.Remove(f.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Explain(f.path, err)
	}
	return Explain(f.path, os.Rename(f.Temp, f.path))
}

// moveUp moves all of Temp's entries into path, or none.
func (f *Folder) moveUp() error {
	if err := os.Chmod(f.Temp, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(f.Temp)
	if err != nil {
		return err
	}
	for i, e := range entries {
		to := filepath.Join(f.path, e.Name())
		if e.Name() == lostAndFound {
			os.Remove(to) // the copy brings its own
		}
		if err := move(filepath.Join(f.Temp, e.Name()), to); err != nil {
			for _, moved := range entries[:i] {
				removeAll(filepath.Join(f.path, moved.Name()))
			}
			return err
		}
	}
	return nil
}

// move also moves a read-only folder, which a rename to another parent must write to.
func move(from, to string) error {
	info, err := os.Lstat(from)
	if err != nil {
		return err
	}
	if !info.IsDir() || info.Mode()&0o200 != 0 {
		return os.Rename(from, to)
	}
	if err := os.Chmod(from, info.Mode()|0o200); err != nil {
		return err
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return os.Chmod(to, info.Mode())
}

// Close removes whatever was not published.
func (f *Folder) Close() {
	removeAll(f.Temp)
	discard(f.lock)
	for below := f.path; below != f.made && os.Remove(filepath.Dir(below)) == nil; {
		below = filepath.Dir(below)
	}
}

// removeAll also removes what lies in read-only folders.
func removeAll(path string) error {
	filepath.WalkDir(path, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() {
			os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(path)
}

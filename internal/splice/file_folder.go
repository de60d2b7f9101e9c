package splice

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// A Folder is a destination folder that appears whole or not at all.
type Folder struct {
	// Temp is the folder to fill.
	Temp string

	path string
	lock *os.File
}

// Vacant returns an error unless path is free for a [Folder]: absent, or an empty folder.
func Vacant(path string) error {
	if info, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return Explain(path, err)
	} else if info.IsDir() {
		if entries, err := os.ReadDir(path); err != nil || len(entries) == 0 {
			return Explain(path, err)
		}
	}
	return &WriteError{path, errors.New("it exists, and a folder is written only where there is nothing or an empty one")}
}

// NewFolder starts the folder path, which must be clean, in the place of
// whatever a killed process left of it. The caller must call Close.
func NewFolder(path string) (*Folder, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, Explain(path, err)
	}
	lock, err := createTemp(tempPath(path))
	if err != nil {
		return nil, Explain(path, err)
	}
	f := &Folder{Temp: tempPath(path + ".d"), path: path, lock: lock}
	if err = removeAll(f.Temp); err == nil {
		err = os.Mkdir(f.Temp, 0o700)
	}
	if err != nil {
		discard(lock)
		return nil, Explain(path, err)
	}
	return f, nil
}

// Publish gives the folder its name.
func (f *Folder) Publish() error {
	if err := Vacant(f.path); err != nil {
		return err
	}
	if err := os.Remove(f.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Explain(f.path, err)
	}
	return Explain(f.path, os.Rename(f.Temp, f.path))
}

// Close removes whatever was not published.
func (f *Folder) Close() {
	removeAll(f.Temp)
	discard(f.lock)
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

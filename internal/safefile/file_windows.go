package safefile

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/windows"
)

// Windows does not let an open file be removed, so being open is the lock.

func own(*os.File) bool { return true }

// RemoveLeftover removes a temporary file, unless its writer is still alive.
func RemoveLeftover(path string) error {
	err := os.Remove(path)
	switch {
	case errors.Is(err, windows.ERROR_SHARING_VIOLATION):
		return &fs.PathError{Op: "remove", Path: path, Err: errBusy}
	case errors.Is(err, fs.ErrNotExist):
		return nil
	}
	return err
}

func publish(tmp *os.File, path string) error { return closeAndRename(tmp, path) }

func discard(tmp *os.File) {
	tmp.Close()
	os.Remove(tmp.Name())
}

func isFull(err error) bool { return errors.Is(err, windows.ERROR_DISK_FULL) }

func chown(*os.File, fs.FileInfo) bool { return true }

func sameGroup(_, _ fs.FileInfo) bool { return true }

// Flush waits until a file's contents are on the disk. Windows has no way to flush a folder.
func Flush(path string) error {
	if IsFolder(path) {
		return nil
	}
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	return f.Sync()
}

// DescribeOwner describes a file's owner on Unix, and nothing here.
func DescribeOwner(fs.FileInfo) string { return "" }

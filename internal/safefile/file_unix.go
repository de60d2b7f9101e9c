//go:build unix

package safefile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// A writer holds a lock on its temporary file until the file has lost that
// name. The lock dies with the process, which is how a leftover is known.

// own locks f and reports whether it still has its name. A file system
// without locks counts as giving them.
func own(f *os.File) bool {
	if errors.Is(unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		return false
	}
	opened, err1 := f.Stat()
	named, err2 := os.Lstat(f.Name())
	return err1 == nil && err2 == nil && os.SameFile(opened, named)
}

// RemoveLeftover removes a temporary file, unless its writer is still alive.
func RemoveLeftover(path string) error {
	if f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0); err == nil {
		defer f.Close()
		if !own(f) {
			return &fs.PathError{Op: "remove", Path: path, Err: errBusy}
		}
	}
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func publish(tmp *os.File, path string) error {
	// Closing reports a late write error, as on NFS; the duplicate keeps the lock.
	if lock, err := unix.FcntlInt(tmp.Fd(), unix.F_DUPFD_CLOEXEC, 0); err == nil {
		defer unix.Close(lock)
	}
	return closeAndRename(tmp, path)
}

func discard(tmp *os.File) {
	os.Remove(tmp.Name())
	tmp.Close()
}

func isFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

func chown(f *os.File, like fs.FileInfo) bool {
	stat, ok := like.Sys().(*syscall.Stat_t)
	return ok && f.Chown(int(stat.Uid), int(stat.Gid)) == nil
}

// sameGroup reports whether a file has the group of like or, if that is nil, of this process.
func sameGroup(info, like fs.FileInfo) bool {
	group := uint32(os.Getegid())
	if like != nil {
		group = like.Sys().(*syscall.Stat_t).Gid
	}
	return info.Sys().(*syscall.Stat_t).Gid == group
}

// Flush waits until a file's contents, or the names in a folder, are on the disk.
func Flush(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	// Some file systems cannot flush a folder.
	if err := f.Sync(); !errors.Is(err, unix.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

// DescribeOwner returns words for a file's owner and group. It returns "" for an ordinary user's
// own file, since that user cannot give a copy to anybody else.
func DescribeOwner(info fs.FileInfo) string {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || stat.Uid != 0 && int(stat.Uid) == os.Geteuid() {
		return ""
	}
	return fmt.Sprintf("%d:%d", stat.Uid, stat.Gid)
}

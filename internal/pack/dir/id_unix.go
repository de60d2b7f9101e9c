//go:build unix

package dir

import (
	"io/fs"
	"syscall"
)

// identify also returns how many names the file has.
func identify(_ string, info fs.FileInfo) (id fileID, names int) {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok {
		return id, 1
	}
	return fileID{uint64(stat.Dev), stat.Ino}, int(stat.Nlink)
}

// bucketOf returns a value that all of a file's names share, and few other files do.
func bucketOf(info fs.FileInfo) fileID {
	id, _ := identify("", info)
	return id
}

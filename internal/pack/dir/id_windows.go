package dir

import (
	"io/fs"
	"os"
	"syscall"
)

// identify also returns how many names the file has.
func identify(path string, _ fs.FileInfo) (id fileID, names int) {
	f, err := os.Open(path)
	if err != nil {
		return id, 1
	}
	defer f.Close()
	var info syscall.ByHandleFileInformation
	if syscall.GetFileInformationByHandle(syscall.Handle(f.Fd()), &info) != nil {
		return id, 1
	}
	return fileID{uint64(info.VolumeSerialNumber), uint64(info.FileIndexHigh)<<32 | uint64(info.FileIndexLow)}, int(info.NumberOfLinks)
}

// bucketOf returns a value that all of a file's names share, and few other files do.
// A file's true identity takes opening it.
func bucketOf(info fs.FileInfo) fileID {
	return fileID{uint64(info.Size()), uint64(info.ModTime().UnixNano())}
}

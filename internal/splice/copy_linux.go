package splice

import (
	"os"

	"golang.org/x/sys/unix"
)

// kernelCopy appends up to size bytes of src to dst, and returns how many.
func kernelCopy(dst, src *os.File, offset, size int64) int64 {
	n, err := unix.CopyFileRange(int(src.Fd()), &offset, int(dst.Fd()), nil, int(size), 0)
	if err != nil {
		return 0
	}
	return int64(n)
}

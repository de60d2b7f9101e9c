package safefile

import (
	"io/fs"
	"os"
)

// Audience returns the permission bits that an output may have, if nobody is to read it who cannot read
// every one of some files and folders. The output has the group of like or, if that is nil, of this process.
func Audience(like fs.FileInfo, inputs ...string) fs.FileMode {
	allowed := fs.ModePerm
	for _, path := range inputs {
		info, err := os.Stat(path)
		if err != nil {
			continue
		}
		readers := info.Mode()
		if info.IsDir() {
			readers &= readers << 2 // one must also be able to enter it
		}
		if readers&0o004 == 0 {
			allowed &^= 0o007
		}
		if readers&0o040 == 0 || readers&0o004 == 0 && !sameGroup(info, like) {
			allowed &^= 0o070
		}
	}
	return allowed
}

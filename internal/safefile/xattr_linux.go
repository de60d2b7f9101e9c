package safefile

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// CopyAttributes gives dst the extended attributes of the file at path, such as
// its ACL and capabilities, as far as that is allowed. Call it after any change
// of owner, which clears capabilities.
func CopyAttributes(dst *os.File, path string) {
	for name, value := range attributes(path) {
		unix.Fsetxattr(int(dst.Fd()), name, value, 0)
	}
}

// DescribeAttributes returns words for the extended attributes that a copy of the file at path should have.
func DescribeAttributes(path string) (text string) {
	all := attributes(path)
	delete(all, "security.selinux") // it follows the file's place
	for _, name := range slices.Sorted(maps.Keys(all)) {
		text += fmt.Sprintf(", %s=%q", name, all[name])
	}
	return text
}

func attributes(path string) map[string][]byte {
	size, err := unix.Listxattr(path, nil)
	if err != nil || size == 0 {
		return nil
	}
	names, value := make([]byte, size), make([]byte, 64<<10) // the kernel's limit
	if size, err = unix.Listxattr(path, names); err != nil {
		return nil
	}
	all := map[string][]byte{}
	for name := range strings.SplitSeq(string(names[:size]), "\x00") {
		// The last two vouch for the old contents.
		if name == "" || name == "security.ima" || name == "security.evm" {
			continue
		}
		if n, err := unix.Getxattr(path, name, value); err == nil {
			all[name] = slices.Clone(value[:n])
		}
	}
	return all
}

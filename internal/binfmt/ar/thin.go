package ar

import (
	"io"
	"strings"
)

// ThinMembers returns the paths, from the archive's folder, that a GNU thin
// archive names. They are all in its table of long names. It returns nil for any other file.
func ThinMembers(r io.ReaderAt) []string {
	h := make([]byte, headerSize)
	if _, err := r.ReadAt(h, 0); err != nil || string(h[:len(thinMagic)]) != thinMagic {
		return nil
	}
	for off := int64(len(thinMagic)); ; {
		if _, err := r.ReadAt(h, off); err != nil {
			return nil
		}
		size, ok := decimal(strings.Trim(string(h[sizeStart:sizeEnd]), " "))
		if !ok {
			return nil
		}
		if strings.HasPrefix(string(h), "// ") {
			table, _ := io.ReadAll(io.NewSectionReader(r, off+headerSize, min(size, maxTable)))
			names := strings.Split(string(table), "/\n")
			return names[:len(names)-1]
		}
		off = even(off + headerSize + size)
	}
}

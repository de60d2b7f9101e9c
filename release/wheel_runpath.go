package release

import (
	"fmt"
	"io"
	"strings"

	"github.com/cuthin/cuthin/internal/binfmt/elf"
)

// withoutFixedFolders returns a prebuilt ELF file as it goes into the wheel. Like the
// libraries that cuthin links, it searches no folder of this machine that the manifest does not name.
func (p *wheelPacker) withoutFixedFolders(source string, file *io.SectionReader) (io.Reader, error) {
	binary, err := elf.Open(file, file.Size())
	if err != nil {
		return nil, err
	}
	folders, err := binary.RunPath()
	if err != nil {
		return nil, err
	}
	var asked []string
	for _, l := range p.Libraries {
		for _, list := range l.RPath {
			asked = append(asked, strings.Split(list, ":")...)
		}
	}
	kept, dropped := elf.SortRunPath(folders, asked)
	if len(dropped) == 0 {
		return file, nil
	}
	cleaned, err := binary.WithRunPath(kept)
	if err != nil {
		return nil, err
	}
	p.notice(fmt.Sprintf("the wheel's copy of %s will not look for libraries in %s; if it must, name that in a library's rpath",
		source, strings.Join(dropped, " or ")))
	return io.NewSectionReader(cleaned, 0, cleaned.Size()), nil
}

package release

import (
	"debug/elf"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// With strip = true, dist holds:
//
//	symbols/libblur.so.debug           which each variant names, from its own folder
//	symbols/.build-id/ab/cdef….debug   a link to it, by which a debugger finds it for a copy of a variant

const symbolsFolder = "symbols"

// symbolsDir returns "" unless the manifest asks for stripping.
func (p *project) symbolsDir() string {
	if !p.Strip {
		return ""
	}
	return path.Join(p.DistDir, symbolsFolder)
}

// indexSymbols makes the links of the files that have been built, and removes those of earlier builds.
func (p *project) indexSymbols() error {
	const up = "../../"
	index := p.shown(path.Join(p.DistDir, symbolsFolder, ".build-id"))
	wanted := map[string]string{}
	for _, o := range append(p.libraries(), p.programs()...) {
		if o.Symbols == "" {
			continue
		}
		id, err := buildID(p.shown(o.Symbols))
		if err != nil {
			return err
		}
		if len(id) > 2 {
			wanted[filepath.Join(index, id[:2], id[2:]+".debug")] = up + path.Base(o.Symbols)
		}
	}

	present, _ := fs.Glob(os.DirFS(index), "??/*.debug")
	for _, name := range present {
		link := filepath.Join(index, name)
		target, _ := os.Readlink(link)
		if target != "" && target == wanted[link] {
			delete(wanted, link)
		} else if target == up+path.Base(target) && strings.HasSuffix(target, ".debug") {
			if err := os.Remove(link); err != nil {
				return err
			}
			os.Remove(filepath.Dir(link)) // only if that left it empty
			os.Remove(index)
		}
	}
	for link, target := range wanted {
		if err := os.MkdirAll(filepath.Dir(link), 0o777); err != nil {
			return err
		}
		os.Remove(link) // a copy of dist may have made a file of it
		if err := os.Symlink(target, link); err != nil {
			return err
		}
	}
	return nil
}

// buildID returns "" for a file that has none, as link_flags can ask.
func buildID(name string) (string, error) {
	file, err := elf.Open(name)
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	defer file.Close()
	section := file.Section(".note.gnu.build-id")
	if section == nil {
		return "", nil
	}
	note, err := section.Data()
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	const header = 16 // two sizes, a type and "GNU"
	return hex.EncodeToString(note[min(header, len(note)):]), nil
}

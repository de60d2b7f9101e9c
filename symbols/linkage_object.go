package symbols

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/binfmt/ar"
	"github.com/cuthin/cuthin/internal/binfmt/pe"
)

// An archive is audited as if its members were one object. The exports of
// either are the global symbols that it defines, hidden or not, since all of
// them take part in a link.

func (l *linkage) readObject(r io.ReaderAt, size int64) error {
	l.form = objectFile
	constants, err := l.addObject(io.NewSectionReader(r, 0, size))
	if err != nil {
		return err
	}
	return l.finishObjects(constants, size)
}

func (l *linkage) readArchive(r io.ReaderAt, size int64) error {
	if table, err := Read(r, size); err == nil && table.Format == ImportLibrary {
		return errImportLibrary
	}
	l.form = archiveFile
	archive, err := ar.Open(r, size)
	if err != nil {
		return err
	}
	var constants []io.Reader
	for i, m := range archive.Members {
		more, err := l.addObject(archive.Data(i))
		if err != nil {
			return fmt.Errorf("member %q at %#x: %w", m.Name, m.Offset, err)
		}
		constants = append(constants, more...)
	}
	return l.finishObjects(constants, size)
}

func (l *linkage) finishObjects(constants []io.Reader, size int64) error {
	slices.Sort(l.undefined)
	l.undefined = slices.DeleteFunc(slices.Compact(l.undefined), func(name string) bool { return l.defined[name] })
	for _, name := range l.undefined {
		l.noteImport(name)
	}
	// The limit bounds the work by the file's size, even if sections overlap.
	err := l.scanConstants(io.LimitReader(io.MultiReader(constants...), size))
	l.staticCudart = l.defined[registerFatbin]
	return err
}

var errImportLibrary = errors.New("an import library holds no code to audit; name its DLL")

var errBitcode = errors.New("holds only the host compiler's LTO code, whose symbols cuthin cannot read; audit what is linked from it")

// addObject adds an object's symbols, and returns its read-only data. An archive
// may have members that are no objects, and those add nothing.
func (l *linkage) addObject(r *io.SectionReader) (constants []io.Reader, err error) {
	head, err := readHead(r, r.Size())
	switch {
	case err != nil:
		return nil, err
	case isELF(head):
		return l.addELFObject(r)
	case pe.IsImport(head):
		l.windows = true
	case pe.IsObject(head):
		return nil, l.addCOFFObject(r)
	case strings.HasPrefix(string(head), "BC\xc0\xde"):
		return nil, errBitcode
	}
	return nil, nil
}

func (l *linkage) addELFObject(r *io.SectionReader) (constants []io.Reader, err error) {
	f, err := openELF(r, r.Size())
	if err != nil {
		return nil, err
	}
	for _, s := range f.Symbols {
		bind := elf.ST_BIND(s.Info)
		switch {
		case s.Name == "__gnu_lto_slim":
			return nil, errBitcode
		case bind == elf.STB_LOCAL:
		case s.Section == elf.SHN_UNDEF:
			l.undefined = append(l.undefined, s.Name)
		default:
			l.defined[s.Name] = true
			l.exports[s.Name] = binding{code: elfKind(s) == Code, weak: bind == elf.STB_WEAK, replaceable: true}
		}
	}
	for _, s := range f.Sections {
		l.deviceCode = l.deviceCode || s.Name == ".nvFatBinSegment"
		if strings.HasPrefix(s.Name, ".rodata") && s.Type == elf.SHT_PROGBITS {
			constants = append(constants, io.NewSectionReader(r, int64(s.Offset), int64(s.FileSize)))
		}
	}
	return constants, nil
}

// addCOFFObject seeks no kernels, since the rules that need them do not apply to Windows.
func (l *linkage) addCOFFObject(r *io.SectionReader) error {
	l.windows = true
	o, err := readObject(r, r.Size())
	if err != nil {
		return err
	}
	l.deviceCode = l.deviceCode || o.Section(".nvFatBinSegment") != nil || o.Section(".nvFatBi") != nil
	for _, g := range o.Globals {
		if g.Defined {
			l.defined[g.Name] = true
		} else {
			l.undefined = append(l.undefined, strings.TrimPrefix(g.Name, pe.ImportPrefix))
		}
	}
	return nil
}

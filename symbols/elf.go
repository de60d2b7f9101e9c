package symbols

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
)

const (
	bindUnique   = elf.STB_LOOS // STB_GNU_UNIQUE
	typeIndirect = elf.STT_LOOS // STT_GNU_IFUNC
)

// withELF calls use on an ELF file and the symbols that matter to other files.
// Package debug/elf may panic on damaged input, at any call.
func withELF(r io.ReaderAt, size int64, use func(*elf.File, []elf.Symbol) error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("damaged ELF file: %v", p)
		}
	}()
	f, err := elf.NewFile(io.NewSectionReader(r, 0, size))
	if err != nil {
		return fmt.Errorf("damaged or incomplete ELF file: %w", err)
	}
	read := f.DynamicSymbols
	if f.Type == elf.ET_REL {
		read = f.Symbols
	} else if len(f.Sections) == 0 {
		return errors.New("the ELF file has no section headers, so its symbols cannot be found; use a copy from before sstrip")
	}
	all, err := read()
	if err != nil && !errors.Is(err, elf.ErrNoSymbols) {
		return fmt.Errorf("damaged ELF file: %w", err)
	}
	return use(f, all)
}

func readELF(r io.ReaderAt, size int64) (*Table, error) {
	t := &Table{Format: ELF}
	err := withELF(r, size, func(f *elf.File, all []elf.Symbol) (err error) {
		t.Machine = elfMachine(f.Machine)
		for _, s := range all {
			if isExported(s) {
				t.Exports = append(t.Exports, Export{
					Name: s.Name, Kind: elfKind(s), Version: s.Version,
					OldVersion: s.Version != "" && s.VersionIndex.IsHidden(),
				})
			}
		}
		if f.Type == elf.ET_REL {
			t.Format = Object
			return nil
		}
		t.Library, err = soname(f)
		return err
	})
	return t, err
}

func soname(f *elf.File) (string, error) {
	names, err := f.DynString(elf.DT_SONAME)
	if len(names) == 0 {
		return "", err
	}
	return names[0], err
}

func isExported(s elf.Symbol) bool {
	visibility := elf.ST_VISIBILITY(s.Other)
	namesVersion := s.Section == elf.SHN_ABS && s.Name == s.Version // GNU ld adds one such symbol per version
	return s.Name != "" && s.Section != elf.SHN_UNDEF && elf.ST_BIND(s.Info) != elf.STB_LOCAL && !namesVersion &&
		(visibility == elf.STV_DEFAULT || visibility == elf.STV_PROTECTED)
}

func elfKind(s elf.Symbol) Kind {
	switch elf.ST_TYPE(s.Info) {
	case elf.STT_FUNC, typeIndirect:
		return Code
	case elf.STT_OBJECT, elf.STT_TLS, elf.STT_COMMON:
		return Data
	}
	return ""
}

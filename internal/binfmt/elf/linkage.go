package elf

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// Linkage is what an ELF file offers to other files and asks of them.
type Linkage struct {
	Type     elf.Type
	Machine  elf.Machine
	Sections []elf.SectionHeader // none after sstrip, and then nothing below is known
	Symbols  []elf.Symbol        // all those of an object; the dynamic ones of a linked file
	Soname   string
	Needed   []string // libraries
	Versions []string // symbol versions that it needs, such as GLIBC_2.28
	// VersionNeeds holds the same, by the library that each is asked of. Optional ones are left out.
	VersionNeeds map[string][]string
	// Defines lists the symbol versions that it offers.
	Defines []string
	// Flags holds the values of DT_FLAGS, DT_FLAGS_1 and DT_SYMBOLIC, where present.
	Flags map[elf.DynTag]uint64
}

// ReadLinkage reads an ELF file of any width and byte order. It is the only
// caller of the reader in debug/elf, which may panic on a damaged file.
func ReadLinkage(r io.ReaderAt) (l *Linkage, err error) {
	defer func() {
		cause := recover()
		if cause != nil {
			l, err = nil, fmt.Errorf("damaged ELF file: %v", cause)
		}
	}()
	f, err := elf.NewFile(r)
	if err != nil {
		return nil, fmt.Errorf("damaged or incomplete ELF file: %w", err)
	}
	l = &Linkage{Type: f.Type, Machine: f.Machine}
	for _, s := range f.Sections {
		l.Sections = append(l.Sections, s.SectionHeader)
	}
	if f.Type == elf.ET_REL {
		l.Symbols, err = f.Symbols()
	} else {
		err = l.readDynamic(f)
	}
	if err != nil && !errors.Is(err, elf.ErrNoSymbols) {
		return nil, fmt.Errorf("damaged ELF file: %w", err)
	}
	return l, nil
}

func (l *Linkage) readDynamic(f *elf.File) error {
	sonames, err := f.DynString(elf.DT_SONAME)
	if err != nil {
		return err
	}
	if len(sonames) > 0 {
		l.Soname = sonames[0]
	}
	l.Flags = map[elf.DynTag]uint64{}
	for _, tag := range []elf.DynTag{elf.DT_FLAGS, elf.DT_FLAGS_1, elf.DT_SYMBOLIC} {
		values, err := f.DynValue(tag)
		if err != nil {
			return err
		}
		if len(values) > 0 {
			l.Flags[tag] = values[0]
		}
	}
	if l.Needed, err = f.ImportedLibraries(); err != nil {
		return err
	}
	if l.Symbols, err = f.DynamicSymbols(); err != nil || f.SectionByType(elf.SHT_GNU_VERSYM) == nil {
		return err
	}
	return l.readVersions(f)
}

func (l *Linkage) readVersions(f *elf.File) error {
	// Where there are no versions to find, debug/elf would read all the symbols again.
	if f.SectionByType(elf.SHT_GNU_VERDEF) != nil {
		defined, err := f.DynamicVersions()
		if err != nil {
			return err
		}
		for _, version := range defined {
			l.Defines = append(l.Defines, version.Name)
		}
	}
	libraries, err := f.DynamicVersionNeeds()
	l.VersionNeeds = map[string][]string{}
	for _, library := range libraries {
		required := l.VersionNeeds[library.Name]
		for _, version := range library.Needs {
			l.Versions = append(l.Versions, version.Dep)
			if version.Flags&elf.VER_FLG_WEAK == 0 {
				required = append(required, version.Dep)
			}
		}
		l.VersionNeeds[library.Name] = required
	}
	return err
}

// UnloadedVersionSources returns, in order, the libraries of which the file asks symbol
// versions, but which it does not load. Unless something else has loaded them, glibc's loader aborts.
func (l *Linkage) UnloadedVersionSources() (names []string) {
	loaded := map[string]bool{"libc.so.6": true}
	for _, name := range l.Needed {
		loaded[name] = true
	}
	if loaded["libstdc++.so.6"] {
		loaded["libm.so.6"] = true
		loaded["libgcc_s.so.1"] = true
	}
	for name := range l.VersionNeeds {
		isLoader := strings.HasPrefix(name, "ld-linux") || strings.HasPrefix(name, "ld64.so")
		if !loaded[name] && !isLoader {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

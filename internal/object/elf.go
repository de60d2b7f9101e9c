package object

import (
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"strings"
)

func (o *Object) readELF(r io.ReaderAt) error {
	f, err := elf.NewFile(r)
	if err != nil {
		return fmt.Errorf("is damaged: %w", err)
	}
	if f.Type != elf.ET_REL {
		return errors.New("is already linked; name a shared library in libs, and its folder in lib_dirs")
	}
	symbols, err := f.Symbols()
	if err != nil && !errors.Is(err, elf.ErrNoSymbols) {
		return fmt.Errorf("is damaged: %w", err)
	}
	for _, s := range symbols {
		if s.Name == "__gnu_lto_slim" {
			return errLTO
		}
		if s.Section != elf.SHN_UNDEF && elf.ST_BIND(s.Info) != elf.STB_LOCAL {
			kind, visibility := elf.ST_TYPE(s.Info), elf.ST_VISIBILITY(s.Other)
			o.Symbols = append(o.Symbols, Symbol{
				Name:   s.Name,
				Data:   kind != elf.STT_FUNC && kind != elf.STT_GNU_IFUNC,
				Hidden: visibility == elf.STV_HIDDEN || visibility == elf.STV_INTERNAL,
			})
		}
	}
	for _, s := range f.Sections {
		if s.Name != ".nv_fatbin" && s.Name != "__nv_relfatbin" {
			continue
		}
		if err := o.addContainers(r, int64(s.Offset), int64(s.FileSize)); err != nil {
			return err
		}
	}
	if len(o.Containers) == 0 {
		return nil
	}
	var texts []byte
	for _, s := range f.Sections {
		if strings.HasPrefix(s.Name, ".rodata") {
			data, err := s.Data()
			if err != nil {
				return fmt.Errorf("is damaged: %s: %w", s.Name, err)
			}
			texts = append(append(texts, data...), 0)
		}
	}
	o.markKernels(texts)
	return nil
}

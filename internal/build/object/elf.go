package object

import (
	stdelf "debug/elf"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/binfmt/elf"
)

// usualSection matches the names that gcc, clang and nvcc give to sections.
var usualSection = regexp.MustCompile(`^(\.(l?text|l?data|l?rodata|l?bss|tdata|tbss|init_array|fini_array|ctors|dtors|` +
	`eh_frame|sframe|gcc_except_table|note)(\.|$)|\.nv_fatbin$|\.nvFatBinSegment$|\.nvHR|__nv_)`)

func (o *Object) readELF(r *io.SectionReader) error {
	f, err := elf.ReadLinkage(r)
	if err != nil {
		return fmt.Errorf("is a %w", err)
	}
	if f.Type != stdelf.ET_REL {
		return errors.New("is already linked; name a shared library in libs, and its folder in lib_dirs")
	}
	o.OwnSections = slices.ContainsFunc(f.Sections, func(s stdelf.SectionHeader) bool {
		return s.Flags&stdelf.SHF_ALLOC != 0 && !usualSection.MatchString(s.Name)
	})
	for _, s := range f.Symbols {
		if s.Name == "__gnu_lto_slim" {
			if slices.ContainsFunc(f.Sections, func(s stdelf.SectionHeader) bool { return strings.Contains(s.Name, "cudaRegister") }) {
				return errLTO
			}
			return errSlimLTO
		}
		if s.Section == stdelf.SHN_UNDEF {
			o.Undefined = append(o.Undefined, s.Name)
		} else if stdelf.ST_BIND(s.Info) != stdelf.STB_LOCAL {
			kind, visibility := stdelf.ST_TYPE(s.Info), stdelf.ST_VISIBILITY(s.Other)
			o.Symbols = append(o.Symbols, Symbol{
				Name:   s.Name,
				Data:   kind != stdelf.STT_FUNC && kind != stdelf.STT_GNU_IFUNC,
				Weak:   stdelf.ST_BIND(s.Info) == stdelf.STB_WEAK,
				Hidden: visibility == stdelf.STV_HIDDEN || visibility == stdelf.STV_INTERNAL,
			})
		}
	}
	if err := o.findFatbins(r); err != nil || len(o.Fatbins) == 0 {
		return err
	}
	var texts []byte
	for _, s := range f.Sections {
		if !strings.HasPrefix(s.Name, ".rodata") || s.Type == stdelf.SHT_NOBITS {
			continue
		}
		data, err := io.ReadAll(io.NewSectionReader(r, int64(s.Offset), int64(s.FileSize)))
		if err != nil {
			return err
		}
		texts = append(append(texts, data...), 0)
		// This bounds the work by the file's size, whatever the headers say.
		if int64(len(texts)) > r.Size() {
			return fmt.Errorf("is damaged: the section at %#x overlaps another; build it again", s.Offset)
		}
	}
	o.markKernels(texts)
	return nil
}

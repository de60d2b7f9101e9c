package object

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	stdelf "debug/elf"
	"fmt"
	"io"
	"slices"
	"strings"
)

// In a cubin, each function f has the sections .text.f, .nv.info.f for its
// attributes, and perhaps .nv.constant2.f and .nv.shared.f. Variables share
// sections. (Observed with CUDA 12.9 and 13.1.)

// kernelEntry marks a kernel in a cubin's st_other.
const kernelEntry = 0x10

func (m *module) readCubin(code []byte) error {
	mendVersion(code)
	linked := len(code) >= 24 && stdelf.Type(le.Uint16(code[16:])) != stdelf.ET_REL
	if linked {
		le.PutUint16(code[16:], uint16(stdelf.ET_REL)) // so that all its symbols are read
	}
	f, err := readRelocatable(io.NewSectionReader(bytes.NewReader(code), 0, int64(len(code))))
	if err != nil {
		return err
	}
	sections := map[string]int{}
	for i, s := range f.Sections {
		sections[s.Name] = i
	}
	// A linked cubin's code reaches its variables with no relocation to show which.
	var variables digest
	if linked {
		variables = sha256.Sum256(slices.Concat(f.data(sections[".nv.constant3"]), f.data(sections[".nv.global.init"])))
	}
	for i, s := range f.Symbols {
		shared := s.Other&0xe0 == sharedMemory
		if f.homes[i] == 0 {
			if !shared && !isLocal(s) {
				m.imports = append(m.imports, s.Name)
			}
			continue
		}
		it := &item{local: isLocal(s), function: isFunction(s)}
		it.Weak = isWeak(s)
		it.Kernel = it.function && s.Other&kernelEntry != 0
		it.Variable = !it.function && !shared && stdelf.ST_TYPE(s.Info) != stdelf.STT_SECTION
		h := sha256.New()
		fmt.Fprintln(h, s.Size, variables)
		home := f.Sections[f.homes[i]].Name
		if it.function || strings.HasPrefix(home, ".nv.constant") || home == ".nv.global.init" {
			h.Write(f.part(f.homes[i], s.Value, s.Size))
		}
		if it.function {
			h.Write(f.data(sections[".nv.constant2."+s.Name]))
			h.Write(attributes(f.data(sections[".nv.info."+s.Name])))
			fmt.Fprintln(h, f.Sections[sections[".nv.shared."+s.Name]].Size)
		}
		for _, r := range f.relocationsIn(f.homes[i], s.Value, s.Size) {
			fmt.Fprintln(h, r.offset-s.Value, r.kind, r.addend)
			it.uses = append(it.uses, f.Symbols[r.symbol].Name)
		}
		it.body = digest(h.Sum(nil))
		m.items[s.Name] = it
	}
	return nil
}

func (f *relocatable) relocationsIn(section int, offset, size uint64) []relocation {
	list := f.relocations[section]
	at := func(r relocation, offset uint64) int { return cmp.Compare(r.offset, offset) }
	from, _ := slices.BinarySearchFunc(list, offset, at)
	count, _ := slices.BinarySearchFunc(list[from:], offset+size, at)
	return list[from : from+count]
}

// attributes returns a function's attributes, such as its launch bounds, less the two that hold symbols' numbers.
// Each is a byte for its format, a byte for its kind and 16 bits: its value or, in format 4, the size of what follows.
func attributes(info []byte) (kept []byte) {
	const sized, parameterBank, externs = 4, 0x0a, 0x0f
	for len(info) >= 4 {
		size := 4
		if info[0] == sized {
			size = min(size+int(le.Uint16(info[2:])), len(info))
		}
		if info[1] != parameterBank && info[1] != externs {
			kept = append(kept, info[:size]...)
		}
		info = info[size:]
	}
	return kept
}

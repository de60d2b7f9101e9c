package object

import (
	stdelf "debug/elf"
	"fmt"
	"io"
	"slices"
	"strings"
)

// A Piece is host code or data that a linker keeps or drops as a whole: a
// section, or the group of sections of one inline function or template instance.
type Piece struct {
	Weak     []string // the symbols that it defines and other objects may too
	Group    string   // the name by which the linker knows copies of it, or ""
	Variable bool     // the program can write to it
	Uses     []string // the global symbols that it refers to
	Locals   []*Piece // the pieces that it refers to by local symbols
}

// ReadPieces returns the pieces of the ELF object at path, or of the members
// of the archive there that hold device code.
func ReadPieces(path, name string) (pieces []*Piece, err error) {
	err = walk(path, name, func(o Object, r *io.SectionReader) error {
		if o.COFF || o.Member && len(o.Fatbins) == 0 {
			return nil
		}
		f, err := readRelocatable(r)
		if err != nil {
			return fmt.Errorf("%s: %w", o.Name, err)
		}
		pieces = append(pieces, f.pieces()...)
		return nil
	})
	return pieces, err
}

func (f *relocatable) pieces() (pieces []*Piece) {
	of := make([]*Piece, len(f.Sections))
	for i, s := range f.Sections {
		if s.Type != stdelf.SHT_GROUP || s.Info == 0 || int(s.Info) > len(f.Symbols) {
			continue
		}
		group := &Piece{Group: f.Symbols[s.Info-1].Name}
		pieces = append(pieces, group)
		// A word of flags comes before the members' numbers.
		for words, at := f.data(i), 4; at+4 <= len(words); at += 4 {
			if member := int(le.Uint32(words[at:])); member < len(of) {
				of[member] = group
			}
		}
	}
	for i, s := range f.Sections {
		if of[i] == nil {
			of[i] = &Piece{}
			pieces = append(pieces, of[i])
		}
		if s.Flags&stdelf.SHF_WRITE != 0 && !strings.HasPrefix(s.Name, ".data.rel.ro") {
			of[i].Variable = true
		}
	}
	for i, s := range f.Symbols {
		if isWeak(s) && f.homes[i] != 0 {
			of[f.homes[i]].Weak = append(of[f.homes[i]].Weak, s.Name)
		}
	}
	for section, piece := range of {
		for _, r := range f.relocations[section] {
			if isLocal(f.Symbols[r.symbol]) {
				piece.Locals = append(piece.Locals, of[f.homes[r.symbol]])
			} else {
				piece.Uses = append(piece.Uses, f.Symbols[r.symbol].Name)
			}
		}
	}
	for _, piece := range pieces {
		piece.Uses = slices.Compact(slices.Sorted(slices.Values(piece.Uses)))
	}
	return pieces
}

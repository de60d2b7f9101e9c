// Package object says what a relocatable object, ELF or COFF, brings to a link.
package object

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/binfmt/ar"
	"github.com/cuthin/cuthin/internal/binfmt/pe"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/phrase"
)

// An Object is one object file, or one member of an archive.
type Object struct {
	Name    string   // "a.o" or "libb.a(a.o)"
	COFF    bool     // else ELF
	Member  bool     // of an archive
	Symbols []Symbol // the global ones that it defines
	// Undefined are the symbols that the host's code takes from elsewhere.
	Undefined []string
	// Fatbins hold its device code, whether or not that awaits a device link.
	Fatbins []fatbin.Fatbin
	// OwnSections is set if it has a loaded section that its source named, and not a compiler. ELF only.
	OwnSections bool
}

// A Symbol is a global definition.
type Symbol struct {
	Name   string
	Data   bool
	Hidden bool // by its visibility, which no version script can undo
	Weak   bool // other objects may define it too, as with a template's instance. ELF only
	Kernel bool // the host's handle for a __global__ function
}

var (
	// errLTO is for CUDA sources, of which the host's LTO cannot join two, and for clang, which may lack fat objects.
	errLTO     = errors.New("holds only the host compiler's LTO code, whose symbols cuthin cannot read; compile it without -flto")
	errSlimLTO = fmt.Errorf("%w, or add -ffat-lto-objects", errLTO)
)

// Read returns the object at path, or the objects of the archive there. name is
// what the file is called in results and errors.
func Read(path, name string) (objects []Object, err error) {
	err = walk(path, name, func(o Object, _ *io.SectionReader) error {
		objects = append(objects, o)
		return nil
	})
	return objects, err
}

// walk visits each object that [Read] returns, with its bytes.
func walk(path, name string, visit func(Object, *io.SectionReader) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	whole := io.NewSectionReader(f, 0, info.Size())
	if !ar.Is(head(whole)) {
		o, err := readOne(whole, name)
		if err != nil {
			return err
		}
		return visit(o, whole)
	}
	archive, err := ar.Open(f, info.Size())
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	for i, m := range archive.Members {
		o, err := readOne(archive.Data(i), name+"("+phrase.Name(m.Name)+")")
		if errors.Is(err, errNotObject) {
			continue // linkers pass over these too
		} else if err != nil {
			return err
		}
		o.Member = true
		if err := visit(o, archive.Data(i)); err != nil {
			return err
		}
	}
	return nil
}

var errNotObject = errors.New("is not an object file or an archive of them")

func head(r io.ReaderAt) []byte {
	b := make([]byte, 64)
	n, _ := r.ReadAt(b, 0) // too few bytes match no format
	return b[:n]
}

func readOne(r *io.SectionReader, name string) (Object, error) {
	o, start := Object{Name: name}, head(r)
	err := errNotObject
	switch {
	case bytes.HasPrefix(start, []byte(elf.ELFMAG)):
		err = o.readELF(r)
	case bytes.HasPrefix(start, []byte("BC\xc0\xde")):
		err = errLTO
	case pe.IsObject(start):
		err = o.readCOFF(r)
	}
	if err != nil {
		return o, fmt.Errorf("%s %w", name, err)
	}
	return o, nil
}

// findFatbins records the fatbins of the sections that hold device code.
func (o *Object) findFatbins(r *io.SectionReader) error {
	f, err := scan.OpenRewritable(r, r.Size())
	if err != nil {
		return fmt.Errorf("cannot be read: %w", err)
	}
	for _, c := range f.Fatbins() {
		o.Fatbins = append(o.Fatbins, c.Fatbin)
	}
	return nil
}

var (
	itaniumName = regexp.MustCompile(`^_Z(\d+)(.*)`)
	msvcName    = regexp.MustCompile(`^\?([^@]+)@`)
)

// identifier returns f for the mangled name of a function f outside any namespace.
func identifier(symbol string) string {
	itanium, msvc := itaniumName.FindStringSubmatch(symbol), msvcName.FindStringSubmatch(symbol)
	if itanium != nil {
		length, _ := strconv.Atoi(itanium[1])
		if length <= len(itanium[2]) {
			return itanium[2][:length]
		}
	} else if msvc != nil {
		return msvc[1]
	}
	return ""
}

// markKernels finds kernels by two traces that nvcc leaves (observed with 12.9
// and 13.1). A kernel's mangled name is among the object's strings, to be
// registered. A kernel that is no template also has a global launch stub named
// __device_stub_ and what its mangled name would be, even if it is extern "C".
func (o *Object) markKernels(texts []byte) {
	place := map[string]int{}
	for i, s := range o.Symbols {
		place[s.Name] = i
	}
	for text := range bytes.SplitSeq(texts, []byte{0}) {
		if i, ok := place[string(text)]; ok && bytes.HasPrefix(text, []byte("_Z")) && !o.Symbols[i].Data {
			o.Symbols[i].Kernel = true
		}
	}
	for _, s := range o.Symbols {
		if mangled, ok := strings.CutPrefix(identifier(s.Name), "__device_stub_"); ok {
			if i, ok := place[mangled]; ok {
				o.Symbols[i].Kernel = true
			} else if i, ok := place[identifier(mangled)]; ok {
				o.Symbols[i].Kernel = true
			}
		}
	}
}

package blame

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"regexp"
	"strings"

	binelf "github.com/cuthin/cuthin/internal/binfmt/elf"
	"github.com/cuthin/cuthin/internal/device/kernelname"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/splice"
)

// originsIn returns the source file of each fatbin for which a file records one.
// A damaged record only costs the name.
func originsIn(f *scan.File) map[*scan.Fatbin]string {
	origins := originsInSymbols(f)
	for _, c := range f.Fatbins() {
		if c.DeviceLinked || c.Idle {
			origins[c] = "(device link)"
		}
		if origins[c] == "" && len(c.Entries) > 0 {
			origins[c], _ = c.Entries[0].Name(f.R)
		}
	}
	return origins
}

// originsInSymbols reads an ELF symbol table, in which a FILE symbol precedes the local symbols
// of each object. nvcc puts one of those on the fatbin, and clang on the record that points at it.
func originsInSymbols(f *scan.File) map[*scan.Fatbin]string {
	origins := map[*scan.Fatbin]string{}
	if f.ELF == nil || len(f.Regions) == 0 {
		return origins
	}
	type place struct {
		section int // only in an object
		address uint64
	}
	marks := map[place]*scan.Fatbin{}
	for r, c := range f.Fatbins() {
		if !f.Linked() {
			marks[place{r.Section, c.Addr}] = c
			continue
		}
		for _, address := range append([]uint64{c.Addr}, c.Wrappers...) {
			marks[place{0, address}] = c
		}
	}

	table := f.ELF.Find(elf.SHT_SYMTAB)
	var files []int64 // where each FILE symbol so far is stored
	err := f.ELF.Symbols(table, func(sym binelf.Symbol) {
		const valueField = 8
		if sym.Type == elf.STT_FILE {
			files = append(files, sym.ValueAt-valueField)
		}
		if sym.Global || sym.Section == 0 || files == nil || sym.Type != elf.STT_NOTYPE && sym.Type != elf.STT_OBJECT {
			return
		}
		at := place{sym.Section, sym.Value}
		if f.Linked() {
			at.section = 0
		}
		c := marks[at]
		if c != nil && origins[c] == "" {
			origins[c] = sourceOf(symbolName(f, table, files[len(files)-1]))
		}
	})
	if err == nil && !f.Linked() && len(files) == 1 {
		only := sourceOf(symbolName(f, table, files[0]))
		for _, c := range f.Fatbins() {
			origins[c] = only
		}
	}
	return origins
}

// symbolName returns the name of the symbol that is stored at an offset, or nothing.
func symbolName(f *scan.File, table int, at int64) string {
	const longest = 1024
	var field [4]byte
	link := int(f.ELF.Sections[table].Link)
	if link >= len(f.ELF.Sections) || splice.ReadFull(f.R, field[:], at) != nil {
		return ""
	}
	names, nameAt := f.ELF.Sections[link], uint64(binary.LittleEndian.Uint32(field[:]))
	if nameAt >= names.Size {
		return ""
	}
	name := make([]byte, min(names.Size-nameAt, longest))
	if splice.ReadFull(f.R, name, int64(names.Off+nameAt)) != nil {
		return ""
	}
	name, _, _ = bytes.Cut(name, []byte{0})
	return string(name)
}

// nvcc compiles a temporary file, such as tmpxft_0000055d_00000000-6_c_api.compute_121.cudafe1.cpp.
var temporaryName = regexp.MustCompile(`^(?:tmpxft_[0-9a-f]+_[0-9a-f]+-\d+_)?(.+?)(?:\.compute_\d+[af]?)?\.cudafe1\.(?:cpp|stub\.c)$`)

func sourceOf(fileSymbol string) string { return temporaryName.ReplaceAllString(fileSymbol, "$1") }

// NameSources names the fatbins of one file. place tells that file from the others of a
// report, and is empty if there are none. fileName is the file's own name.
func NameSources(fatbins []*Fatbin, place, fileName string) {
	taken := map[string]int{}
	for _, c := range fatbins {
		name := c.member
		if !strings.HasPrefix(c.member, c.origin+".") {
			name = join(c.member, c.origin)
		}
		c.place = join(place, name)
		switch {
		case name != "":
		case c.isObject && len(fatbins) == 1 && place == "":
			name = fileName
			c.place = fileName
		case c.isObject && len(fatbins) == 1: // place names it
		default:
			name = cmp.Or(c.largestKernel(), "fatbin with no known kernel")
			taken[name]++
			if taken[name] > 1 {
				name = fmt.Sprintf("%s (%d)", name, taken[name])
			}
		}
		c.Source = join(place, name)
	}
}

// largestKernel describes a fatbin by the function with the most code.
func (c *Fatbin) largestKernel() string {
	sizes := map[*function]int64{}
	var largest *function
	for _, e := range c.Entries {
		for _, u := range e.uses {
			sizes[u.function] += u.length
			if largest == nil || sizes[u.function] > sizes[largest] {
				largest = u.function
			}
		}
	}
	if largest == nil {
		return ""
	}
	return "fatbin with " + kernelname.Instance(largest.stable)
}

func join(outer, inner string) string {
	if outer == "" || inner == "" {
		return outer + inner
	}
	return outer + ": " + inner
}

// Within names the file that the offsets of the fatbin's entries count from: path, or its member.
func (c *Fatbin) Within(path string) string { return join(path, c.member) }

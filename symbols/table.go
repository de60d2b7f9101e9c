// Package symbols reconciles what a library exports with what is promised of it.
//
// Shared libraries, DLLs, objects, import libraries, .def files and version
// scripts are all read into a [Table]. Any two tables can be compared, and a
// table can be written as a .def file or an import library. [Examine] finds the
// exports and imports that make CUDA libraries misbehave once loaded.
package symbols

import (
	"cmp"
	"debug/elf"
	stdpe "debug/pe"
	"fmt"
	"slices"
	"strings"

	"github.com/ianlancetaylor/demangle"

	"github.com/cuthin/cuthin/internal/binfmt/pe"
)

// A Table lists what one file exports, or says that a library will export.
type Table struct {
	Format  Format  `json:"format"`
	Machine Machine `json:"machine,omitempty"`

	// Library is the name that programs will ask the loader for: a SONAME, or a DLL's file name.
	Library string `json:"library,omitempty"`

	Exports []Export `json:"exports"` // sorted by name; those with only an ordinal come last

	hidden []Export // a version script's "local:" entries
}

// An Export is one entry of a [Table].
type Export struct {
	// Name is what the loader looks up: on x86 Windows "f", not the linker's "_f".
	// It is empty where a DLL exports by ordinal only.
	Name string `json:"name"`
	Kind Kind   `json:"kind,omitempty"`

	Version    string `json:"version,omitempty"`     // ELF symbol version
	OldVersion bool   `json:"old_version,omitempty"` // f@V rather than f@@V: new programs cannot link to it

	Ordinal   uint16 `json:"ordinal,omitempty"`
	ByOrdinal bool   `json:"by_ordinal,omitempty"` // programs ask for Ordinal instead of Name
	Private   bool   `json:"private,omitempty"`    // left out of import libraries
	Forward   string `json:"forward,omitempty"`    // "dll.name", if another DLL supplies it
	Internal  string `json:"internal,omitempty"`   // the symbol that supplies it, if not Name
	LinkName  string `json:"link_name,omitempty"`  // what programs call it, if not Name
	Library   string `json:"library,omitempty"`    // its DLL, in an import library for several

	Pattern bool `json:"pattern,omitempty"` // Name is a version script's wildcard
	CPlus   bool `json:"cplus,omitempty"`   // Name is to be matched with demangled C++ names
}

// A Format is a type of file.
type Format string

// The formats that [Read] recognises.
const (
	ELF           Format = "elf"     // a shared library or a program
	PE            Format = "pe"      // a DLL or a program
	Object        Format = "object"  // ELF or COFF; its exports are the globals that a library could export
	Archive       Format = "archive" // a static library; likewise
	ImportLibrary Format = "import_library"
	Def           Format = "def"
	VersionScript Format = "version_script"
)

// describes reports whether the format makes promises about some other file.
func (f Format) describes() bool { return f == ImportLibrary || f == Def || f == VersionScript }

// A Kind tells functions from variables. It is empty where a file does not say.
type Kind string

// The kinds of export.
const (
	Code     Kind = "code"
	Data     Kind = "data"
	Constant Kind = "constant" // data, marked with the obsolete CONSTANT keyword
)

// A Machine is a host processor. It is empty where a file does not say.
type Machine string

// The machines that import libraries can be written for. Files may name others.
const (
	X64   Machine = "x64"
	ARM64 Machine = "arm64"
	X86   Machine = "x86"
)

var coffMachines = map[Machine]uint16{
	X64: stdpe.IMAGE_FILE_MACHINE_AMD64, ARM64: stdpe.IMAGE_FILE_MACHINE_ARM64, X86: stdpe.IMAGE_FILE_MACHINE_I386,
	"arm": stdpe.IMAGE_FILE_MACHINE_ARMNT, "arm64ec": pe.MachineARM64EC, "arm64x": pe.MachineARM64X,
}

func coffMachine(number uint16) Machine {
	for m, n := range coffMachines {
		if n == number {
			return m
		}
	}
	if number == stdpe.IMAGE_FILE_MACHINE_UNKNOWN {
		return ""
	}
	return Machine(fmt.Sprintf("%#x", number))
}

func elfMachine(m elf.Machine) Machine {
	known := map[elf.Machine]Machine{elf.EM_X86_64: X64, elf.EM_AARCH64: ARM64, elf.EM_386: X86}
	return cmp.Or(known[m], Machine(strings.ToLower(strings.TrimPrefix(m.String(), "EM_"))))
}

// decorate returns the linker's symbol for a name. Only x86 Windows has two
// spellings: a C name gains an underscore, unless its calling convention has
// decorated it already (_f@8, @f@8, f@@8). mingw exports _f@8 as f@8.
func (m Machine) decorate(name string) string {
	decorated := strings.HasPrefix(name, "?") || strings.HasPrefix(name, "@") || strings.Contains(name, "@@") ||
		strings.HasPrefix(name, "_") && strings.Contains(name, "@")
	if m != X86 || decorated {
		return name
	}
	return "_" + name
}

// undecorate returns a name that decorates to symbol, or else symbol.
func (m Machine) undecorate(symbol string) string {
	name := strings.TrimPrefix(symbol, "_")
	if name != "" && m.decorate(name) == symbol {
		return name
	}
	return symbol
}

// String returns the export as tools print it: "f", "f@@V2", "f@V1" or "#7".
func (e Export) String() string {
	switch {
	case e.Name == "":
		return fmt.Sprintf("#%d", e.Ordinal)
	case e.Version == "":
		return e.Name
	case e.OldVersion:
		return e.Name + "@" + e.Version
	}
	return e.Name + "@@" + e.Version
}

// Demangle returns a C++ name from GCC or Clang as the source spells it. Any
// other name, including one from MSVC, comes back unchanged.
func Demangle(name string) string {
	// The demangler's cost can grow much faster than its input.
	if !strings.HasPrefix(name, "_Z") || len(name) > 1<<14 {
		return name
	}
	return demangle.Filter(name, demangle.MaxLength(16))
}

func (t *Table) sort() {
	slices.SortStableFunc(t.Exports, func(a, b Export) int {
		if a.Name == "" || b.Name == "" {
			return cmp.Or(cmp.Compare(b.Name, a.Name), cmp.Compare(a.Ordinal, b.Ordinal))
		}
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Version, b.Version), cmp.Compare(a.LinkName, b.LinkName))
	})
	t.Exports = slices.Compact(t.Exports)
	if t.Exports == nil {
		t.Exports = []Export{}
	}
}

// autoNumbered reports whether a DLL's ordinals are what a linker gives when
// nobody chooses them: 1, 2, 3 in the order of the names.
func (t *Table) autoNumbered() bool {
	for i, e := range t.Exports {
		if e.ByOrdinal || int(e.Ordinal) != i+1 {
			return false
		}
	}
	return t.Format == PE
}

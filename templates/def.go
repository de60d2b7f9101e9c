package templates

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// A DefExport is one line under EXPORTS in a module-definition file.
type DefExport struct {
	Name     string // what programs link to
	Target   string // the symbol or "dll.name" that supplies it, if not Name
	ExportAs string // the name in the DLL's export table, if not Name
	Ordinal  uint16 // 0 leaves the choice to the linker

	NoName, Data, Constant, Private bool
}

// Def returns a module-definition (.def) file. The library may be empty.
func Def(library string, exports []DefExport) ([]byte, error) {
	var w defWriter
	if library != "" {
		w.name("LIBRARY ", library)
		w.WriteString("\n")
	}
	w.WriteString("EXPORTS\n")
	for _, e := range exports {
		if e.Name == "" || e.NoName && e.Ordinal == 0 {
			return nil, fmt.Errorf("export %q needs a name and, to go by ordinal, an ordinal", e.Name)
		}
		w.name("    ", e.Name)
		w.name(" = ", e.Target)
		if e.Ordinal != 0 {
			fmt.Fprintf(&w, " @%d", e.Ordinal)
		}
		w.keyword(e.NoName, "NONAME")
		w.keyword(e.Data, "DATA")
		w.keyword(e.Constant, "CONSTANT")
		w.keyword(e.Private, "PRIVATE")
		w.name(" == ", e.ExportAs)
		w.WriteString("\n")
	}
	if w.err != nil {
		return nil, w.err
	}
	return []byte(w.String()), nil
}

type defWriter struct {
	strings.Builder
	err error
}

// A name outside defBareName, or one that any linker reserves, goes in quotes.
var (
	defBareName = regexp.MustCompile(`^(?:[A-Za-z_?$]|@[A-Za-z_])[\w?$@-]*(?:\.[A-Za-z_][\w?$@-]*)*$`)
	defKeywords = strings.Fields(`BASE CODE CONSTANT DATA DESCRIPTION DIRECTIVE EXCLUDE_SYMBOLS EXECUTE EXPORTAS EXPORTS
		HEAPSIZE IMPORTS INITGLOBAL INITINSTANCE LIBRARY MULTIPLE NAME NONAME NONSHARED PRIVATE READ SECTIONS SEGMENTS
		SHARED SINGLE STACKSIZE STUB TERMGLOBAL TERMINSTANCE VERSION WRITE`)
)

func (w *defWriter) name(before, name string) {
	switch {
	case name == "":
	case strings.Contains(name, `"`) || strings.ContainsFunc(name, unicode.IsControl):
		w.err = fmt.Errorf("%q cannot be written in a .def file, which has no way to escape a quote or a control character", name)
	case defBareName.MatchString(name) && !slices.Contains(defKeywords, strings.ToUpper(name)):
		w.WriteString(before + name)
	default:
		w.WriteString(before + `"` + name + `"`)
	}
}

func (w *defWriter) keyword(set bool, word string) {
	if set {
		w.WriteString(" " + word)
	}
}

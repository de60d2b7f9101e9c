package manifest

import (
	"fmt"
	"reflect"
	"slices"
)

type programTable struct {
	libraryTable
	Test bool `toml:"test"`
}

// libraryKeys are those of exporting and installing, which a program does not take.
var libraryKeys = []string{
	"exports", "version_script", "soname", "allow_undefined", "version", "headers", "cmake_name",
	"python_module", "abi3", "python_headers",
}

func (r *reader) refuseLibraryKeys(place string, table reflect.Value) {
	for _, f := range reflect.VisibleFields(table.Type()) {
		key := f.Tag.Get("toml")
		if slices.Contains(libraryKeys, key) && !table.FieldByIndex(f.Index).IsZero() {
			r.fail(place+"."+key, fmt.Errorf("%s is a key of a library, and not of a program; remove it", key))
		}
	}
}

// executable reads a [[program]] table, after the libraries.
func (r *reader) executable(table string, t programTable, target string, libraries []Library) Library {
	r.refuseLibraryKeys(table, reflect.ValueOf(t))
	r.refuseLibraryKeys(table+".linux", reflect.ValueOf(t.Linux))
	r.refuseLibraryKeys(table+".windows", reflect.ValueOf(t.Windows))
	program := r.library(table, t.libraryTable, target)
	program.Test = t.Test
	if t.Cudart == "" {
		// Streams and kernels can pass only between users of one runtime.
		program.SharedCudart = slices.ContainsFunc(needed(program, libraries), func(l Library) bool { return l.SharedCudart })
	}
	return program
}

// needed returns those of the libraries that user names in libs, and those that they name.
func needed(user Library, libraries []Library) (found []Library) {
	seen := map[string]bool{}
	for names := slices.Clone(user.Libs); len(names) > 0; names = names[1:] {
		i := slices.IndexFunc(libraries, func(l Library) bool { return l.Name == names[0] })
		if i >= 0 && !seen[names[0]] {
			seen[names[0]] = true
			found = append(found, libraries[i])
			names = append(names, libraries[i].Libs...)
		}
	}
	return found
}

// Built returns the libraries and then the programs, for those who complete them.
func (m *Manifest) Built() (all []*Library) {
	for i := range m.Libraries {
		all = append(all, &m.Libraries[i])
	}
	for i := range m.Programs {
		all = append(all, &m.Programs[i])
	}
	return all
}

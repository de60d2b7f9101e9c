package object

import (
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
)

// DeviceCode is what some objects bring to a device link. The zero value is empty.
type DeviceCode struct {
	Defined map[string]*Definition // the global symbols
	Imports map[string]bool        // some of which another of the objects may define
	// Open is set if names do not show all its ties to other code: it stores
	// functions' addresses, as virtual functions do, or is LTO IR, which cannot be read.
	Open bool
}

// A Definition is a device function, kernel or variable.
type Definition struct {
	Object   string // the first that defines it
	Weak     bool
	Kernel   bool
	Variable bool // in global or constant memory
	// sums stand, in each kind of entry, for its contents and those of the local symbols that it uses.
	sums map[string]digest
}

type digest = [sha256.Size]byte

// Same reports whether two definitions are known to be the same code or data.
func (d *Definition) Same(other *Definition) bool {
	compared := false
	for kind, sum := range d.sums {
		if otherSum, ok := other.sums[kind]; ok && otherSum != sum {
			return false
		} else if ok {
			compared = true
		}
	}
	return compared
}

// Add reads the object or archive at path. Unless all is set, it passes over code that needs no device link.
func (d *DeviceCode) Add(path, name string, all bool) error {
	if d.Defined == nil {
		d.Defined = map[string]*Definition{}
		d.Imports = map[string]bool{}
	}
	return walk(path, name, func(o Object, r *io.SectionReader) error {
		awaitsLink := slices.ContainsFunc(o.Undefined, func(s string) bool { return strings.HasPrefix(s, "__cudaRegisterLinkedBinary") })
		if !awaitsLink && !all {
			return nil
		}
		for _, c := range o.Fatbins {
			if err := d.addFatbin(o, c, r); err != nil {
				return fmt.Errorf("%s: %w", o.Name, err)
			}
		}
		return nil
	})
}

func (d *DeviceCode) addFatbin(o Object, c fatbin.Fatbin, r io.ReaderAt) error {
	read := false
	for _, entry := range c.Entries {
		if entry.Kind != fatbin.Cubin && entry.Kind != fatbin.PTX {
			continue
		}
		read = true
		m := module{items: map[string]*item{}}
		code, err := entry.Payload(r)
		if err == nil && entry.Kind == fatbin.PTX {
			m.readPTX(string(code))
		} else if err == nil {
			err = m.readCubin(code)
		}
		if err != nil {
			return fmt.Errorf("%v: %w", entry, err)
		}
		d.addModule(o.Name, fmt.Sprint(entry.Kind, entry.Arch), m)
	}
	if read || len(c.Entries) == 0 {
		return nil
	}
	d.Open = true
	for _, s := range o.Symbols {
		if s.Kernel && d.Defined[s.Name] == nil {
			d.Defined[s.Name] = &Definition{Object: o.Name, Weak: s.Weak, Kernel: true, sums: map[string]digest{}}
		}
	}
	return nil
}

func (d *DeviceCode) addModule(object, kind string, m module) {
	for _, name := range m.imports {
		if !fromDriver.MatchString(name) {
			d.Imports[name] = true
		}
	}
	for name, it := range m.items {
		if it.Variable && slices.ContainsFunc(it.uses, func(used string) bool { return m.items[used] != nil && m.items[used].function }) {
			d.Open = true
		}
		if it.local {
			continue
		}
		if d.Defined[name] == nil {
			d.Defined[name] = &Definition{Object: object, Weak: it.Weak, Kernel: it.Kernel, Variable: it.Variable, sums: map[string]digest{}}
		}
		d.Defined[name].sums[kind] = m.sum(it)
	}
}

// A module is one cubin or PTX.
type module struct {
	items   map[string]*item
	imports []string
}

// An item is a definition in a module.
type item struct {
	Definition
	local, function bool
	body            digest   // of its contents, without the names that it uses
	uses            []string // those names, in order
}

// sum covers an item and the local items that it leads to, whose names differ from file to file.
func (m module) sum(start *item) digest {
	h := sha256.New()
	queue := []*item{start}
	places := map[*item]int{start: 0}
	for i := 0; i < len(queue); i++ {
		h.Write(queue[i].body[:])
		for _, name := range queue[i].uses {
			used := m.items[name]
			if used == nil || !used.local {
				fmt.Fprintln(h, name)
				continue
			}
			if _, seen := places[used]; !seen {
				places[used] = len(queue)
				queue = append(queue, used)
			}
			fmt.Fprintln(h, places[used])
		}
	}
	return digest(h.Sum(nil))
}

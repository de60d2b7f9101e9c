package blame

import (
	"cmp"
	"iter"
	"slices"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/cubin"
	"github.com/cuthin/cuthin/internal/device/kernelname"
)

// A Key says which group some bytes belong to.
type Key struct {
	Name string
	// OfFunctions keeps a function from being taken for a group of other bytes of the same name.
	OfFunctions bool
}

// A Group is the bytes that have one key.
type Group struct {
	Key
	Code, Size int64
	// Copies counts the fatbins that hold any of it, and Functions its symbols.
	Copies, Functions int
	// Shape is equal in two builds if the group's functions have the same lengths, and are stored in the same way.
	Shape int64

	first *function
	last  *Fatbin
}

// Symbol returns the mangled name of the group's first function.
func (g *Group) Symbol() string { return g.first.symbol }

// Demangled returns that function's name in C++.
func (g *Group) Demangled() string { return g.first.name() }

// An Item is the finest division of the bytes: what one function, or else one shared part, takes of one entry.
type Item struct {
	use
	in    *Fatbin
	entry *Entry
	part  string // if there is no function
}

// The ways to group items.

func ByKernel(it Item) Key { return it.key(func(f *function) string { return f.symbol }) }

// ByStableKernel is ByKernel for comparing builds.
func ByStableKernel(it Item) Key { return it.key(func(f *function) string { return f.stable }) }

func ByTemplate(it Item) Key { return it.key(func(f *function) string { return f.template }) }

func ByNamespace(it Item) Key {
	return it.key(func(f *function) string { return cmp.Or(kernelname.Namespace(f.template), "(global namespace)") })
}

func BySource(it Item) Key { return Key{Name: it.in.Source} }

func (it Item) key(name func(*function) string) Key {
	if it.function == nil {
		return Key{Name: it.part}
	}
	return Key{name(it.function), true}
}

// opaque names an entry that has no parts, and is empty for any other.
func (e *Entry) opaque() string {
	switch {
	case e.Err != nil:
		return "unreadable entries"
	case e.Kind == fatbin.LTO:
		return "LTO IR"
	case e.Kind == fatbin.TileIR:
		return "Tile IR"
	case !e.Kind.IsKnown():
		return "entries of unknown kind"
	}
	return ""
}

func sharedName(part cubin.Part) string {
	switch part {
	case cubin.Debug, cubin.Variables:
		return "(" + part.String() + ")"
	case cubin.Constants:
		return "(shared constants)"
	case cubin.PTX:
		return "(PTX outside kernels)"
	}
	return "(shared tables)"
}

func entries(fatbins []*Fatbin) iter.Seq2[*Fatbin, *Entry] {
	return func(yield func(*Fatbin, *Entry) bool) {
		for _, c := range fatbins {
			for i := range c.Entries {
				if !yield(c, &c.Entries[i]) {
					return
				}
			}
		}
	}
}

// eachItem visits every byte once, fatbin by fatbin.
func eachItem(fatbins []*Fatbin, visit func(Item)) {
	for c, e := range entries(fatbins) {
		if e.opaque() != "" {
			visit(Item{use{size: e.Size}, c, e, "(" + e.opaque() + ")"})
		}
		for _, u := range e.uses {
			visit(Item{u, c, e, ""})
		}
		for part, size := range e.shared {
			if size > 0 {
				visit(Item{use{size: size}, c, e, sharedName(cubin.Part(part))})
			}
		}
	}
}

// A tally collects groups.
type tally struct {
	groups []*Group
	byKey  map[Key]*Group
}

func (t *tally) add(key Key, c *Fatbin, code, size int64) *Group {
	g := t.byKey[key]
	if g == nil {
		g = &Group{Key: key}
		t.byKey[key], t.groups = g, append(t.groups, g)
	}
	g.Code += code
	g.Size += size
	if g.last != c {
		g.last = c
		g.Copies++
	}
	return g
}

func (t *tally) largestFirst() []*Group {
	slices.SortStableFunc(t.groups, func(a, b *Group) int { return cmp.Compare(b.Size, a.Size) })
	return t.groups
}

// Groups divides the fatbins' bytes by a key, largest first.
func Groups(fatbins []*Fatbin, keyOf func(Item) Key) []*Group {
	t := tally{byKey: map[Key]*Group{}}
	type membership struct {
		*Group
		*function
	}
	members := map[membership]bool{}
	eachItem(fatbins, func(it Item) {
		g := t.add(keyOf(it), it.in, it.code, it.size)
		if it.function == nil {
			return
		}
		g.Shape += it.length * (1 + int64(it.entry.Compression))
		g.first = cmp.Or(g.first, it.function)
		if !members[membership{g, it.function}] {
			members[membership{g, it.function}] = true
			g.Functions++
		}
	})
	return t.largestFirst()
}

// Sections divides the fatbins' bytes by what they are for, largest first.
func Sections(fatbins []*Fatbin) []*Group {
	t := tally{byKey: map[Key]*Group{}}
	for c, e := range entries(fatbins) {
		if e.opaque() != "" {
			t.add(Key{Name: e.opaque()}, c, 0, e.Size)
		}
		for part, size := range e.parts {
			if size > 0 {
				t.add(Key{Name: cubin.Part(part).String()}, c, 0, size)
			}
		}
		for _, u := range e.uses {
			if u.code > 0 {
				t.add(Key{Name: cubin.Code.String()}, c, u.code, 0)
			}
		}
	}
	return t.largestFirst()
}

// Totals are the sums over some fatbins.
type Totals struct {
	Code, Size         int64
	Entries, Functions int
	// Debug is a part of Size, and PTX the part that is PTX beside cubins.
	// Compressible is what compressing the uncompressed cubins would save.
	Debug, PTX, Compressible int64
}

// Sum adds up some fatbins.
func Sum(fatbins []*Fatbin) (t Totals) {
	functions := map[*function]bool{}
	for _, e := range entries(fatbins) {
		t.Entries++
		t.Size += e.Size
		t.Debug += e.parts[cubin.Debug]
		t.Compressible += e.compressible
		for _, u := range e.uses {
			t.Code += u.code
			functions[u.function] = true
		}
	}
	for _, c := range fatbins {
		t.PTX += c.sparePTX()
	}
	t.Functions = len(functions)
	return t
}

// sparePTX returns the size of the PTX beside cubins. Without a cubin, the PTX is all the code there is.
func (c *Fatbin) sparePTX() (size int64) {
	if !slices.ContainsFunc(c.Entries, func(e Entry) bool { return e.Kind == fatbin.Cubin }) {
		return 0
	}
	for _, e := range c.Entries {
		if e.Kind == fatbin.PTX {
			size += e.Size
		}
	}
	return size
}

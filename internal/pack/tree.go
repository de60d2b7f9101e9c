package pack

import (
	"path"
	"strings"
)

// In a layer, the member DIR/.wh.NAME hides DIR/NAME of the layers below, and
// DIR/.wh..wh..opq hides all that they have in DIR.
const (
	WhiteoutPrefix = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
	// maxLinks is how many symbolic links Linux follows in one path.
	maxLinks = 40
)

// A Tree is the file system that unpacking some members would make. It holds
// only the symbolic links, and the files that were given a value.
type Tree[T any] struct {
	root node[T]
	top  string // where relative names start
	// layer counts the archives so far.
	layer int
}

type node[T any] struct {
	layer    int
	value    *T
	target   string // of a symbolic link
	children map[string]*node[T]
}

// Add unpacks one member. value may be nil. A hard link takes that of its file.
func (t *Tree[T]) Add(m *Member, value *T) {
	switch m.Kind {
	case System:
		*t = Tree[T]{top: m.Link}
	case Layer:
		t.layer++
	case HardLink:
		value = t.Get(m.Link)
	}
	if m.Kind >= Other {
		return
	}
	folder, name := path.Split(m.Name)
	kept := value != nil || m.Kind == Symlink
	parent := t.walk(folder, kept)
	if parent == nil || name == "" {
		return
	}
	switch old := parent.children[name]; {
	case m.Kind == Whiteout && name == opaqueWhiteout:
		for name := range parent.children {
			parent.prune(name, t.layer)
		}
	case m.Kind == Whiteout:
		parent.prune(name[len(WhiteoutPrefix):], t.layer)
	case m.Kind == Folder && old != nil && old.children != nil:
	default:
		parent.prune(name, t.layer+1)
		if m.Kind == Symlink {
			parent.put(name, &node[T]{layer: t.layer, target: m.Link})
		} else if kept {
			parent.put(name, &node[T]{layer: t.layer, value: value})
		}
	}
}

func (n *node[T]) put(name string, child *node[T]) {
	if n.children == nil {
		n.children = map[string]*node[T]{}
	}
	n.children[strings.Clone(name)] = child
}

// prune removes, at and under a name, what came from layers below the given one.
func (n *node[T]) prune(name string, layer int) {
	child := n.children[name]
	if child == nil {
		return
	}
	for name := range child.children {
		child.prune(name, layer)
	}
	if len(child.children) == 0 && child.layer < layer {
		delete(n.children, name)
	}
}

// Get returns the value of the file with a name, or nil.
func (t *Tree[T]) Get(name string) *T { return t.find(name).value }

// Covered says what a member of that name would take the place of: whether there is anything, and whether it lies in a lower layer.
func (t *Tree[T]) Covered(name string) (exists, isLower bool) {
	n := t.find(name)
	return n.value != nil || n.target != "" || n.children != nil, n.layer < t.layer
}

// find returns the node with a name, or an empty one.
func (t *Tree[T]) find(name string) node[T] {
	folder, name := path.Split(name)
	parent := t.walk(folder, false)
	if parent == nil || parent.children[name] == nil {
		return node[T]{}
	}
	return *parent.children[name]
}

// Follow is [Tree.Get] for a path that may end in a symbolic link.
func (t *Tree[T]) Follow(name string) *T {
	n := t.walk(name, false)
	if n == nil {
		return nil
	}
	return n.value
}

// walk follows a path. Without create, it returns nil where the tree holds nothing.
func (t *Tree[T]) walk(rest string, create bool) *node[T] {
	if t.top != "" && !path.IsAbs(rest) {
		rest = t.top + "/" + rest
	}
	trail := append(make([]*node[T], 0, 16), &t.root)
	for links := 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		var next *node[T]
		here := trail[len(trail)-1]
		if here != nil {
			next = here.children[name]
		}
		switch {
		case name == "" || name == ".":
		case name == "..":
			trail = trail[:max(1, len(trail)-1)]
		case next != nil && next.target != "" && links < maxLinks:
			links++
			rest = next.target + "/" + rest
			if path.IsAbs(rest) {
				trail = trail[:1]
			}
		case next == nil && create:
			here.put(name, &node[T]{layer: t.layer})
			trail = append(trail, here.children[name])
		default:
			trail = append(trail, next)
		}
	}
	return trail[len(trail)-1]
}

// Each visits the value of each name, in no order.
func (t *Tree[T]) Each(visit func(*T)) { t.root.each(visit) }

func (n *node[T]) each(visit func(*T)) {
	if n.value != nil {
		visit(n.value)
	}
	for _, child := range n.children {
		child.each(visit)
	}
}

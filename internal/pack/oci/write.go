package oci

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/cuthin/cuthin/internal/pack/tar"
	"github.com/cuthin/cuthin/internal/safefile"
)

// A Writer puts images in one folder, file or repository. Nothing there has a name until Commit.
type Writer struct {
	store string
	sink  sink
	roots []tagged
}

// A sink takes blobs, and then names some of them.
type sink interface {
	put(context.Context, blob) error
	commit(context.Context, []tagged) error
	close()
}

// A blob is contents that are yet to be read.
type blob struct {
	v1.Descriptor
	open func(context.Context) (io.ReadCloser, error)
	from name.Reference // set if it lies in a registry
}

func blobOf(d v1.Descriptor, data []byte) blob {
	return blob{Descriptor: d, open: func(context.Context) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }}
}

func (n *Node) blob() blob { return blobOf(n.Descriptor, n.raw) }

// A tagged is a root, and the place that is to name it.
type tagged struct {
	*Node
	ref Ref
}

// IsReplacedBy reports whether writing to ref would take the source's own name.
func (s *Source) IsReplacedBy(ref Ref) bool {
	switch {
	case ref.Form == Registry || s.Ref.Form == Registry:
		return ref.String() == s.Ref.String()
	case !safefile.SamePlace(ref.Path, s.Ref.Path):
		return false
	}
	return ref.Form == Archive || ref.Tag == "" || slices.ContainsFunc(s.Roots, func(n *Node) bool { return n.Tag == ref.Tag })
}

// CheckFits refuses a place that cannot hold all of the source, or would lose a part of it.
func (s *Source) CheckFits(ref Ref) error {
	isOne := !slices.ContainsFunc(s.Roots, func(n *Node) bool { return n.Digest != s.Roots[0].Digest })
	if !isOne && (ref.Form == Registry || ref.Tag != "") {
		return fmt.Errorf("%v holds %d images, and %v names one; choose one, as in oci:DIR:TAG or docker-archive:FILE:NAME:TAG", s.Ref, len(s.Roots), ref)
	}
	switch {
	case ref.Form != Archive || !s.IsReplacedBy(ref):
		return nil
	case s.Ref.Tag != "":
		return fmt.Errorf("replacing %s would lose any other images in it; leave out the tag to thin them all", ref.Path)
	}
	if others := s.others(); len(others) > 0 {
		return fmt.Errorf("replacing %s would lose %s, which no thinned image holds; write a copy with -o, "+
			"or unpack it and thin the folder in place", ref.Path, firstOf(others))
	}
	return nil
}

// NewWriter starts to write, where ref is, what is made from a source. The caller must call Close.
func NewWriter(source *Source, ref Ref) (*Writer, error) {
	w := &Writer{store: ref.Store()}
	var err error
	switch ref.Form {
	case Registry:
		w.sink, err = newPush(source, ref)
	case Layout:
		w.sink, err = newLayoutSink(source, ref)
	default:
		w.sink, err = newArchiveSink(source, ref)
	}
	return w, err
}

// Close removes what was not committed, except from a registry, which does that itself.
func (w *Writer) Close() { w.sink.close() }

// PutLayer stores a layer, unless it is there already.
func (w *Writer) PutLayer(ctx context.Context, l *Layer) error {
	b := blob{Descriptor: l.Descriptor, open: l.open}
	if l.source != nil {
		b.from = l.source.Ref.remote
	}
	return w.explain(w.sink.put(ctx, b))
}

// Add stores all of a root but its layers, which must have been put. Commit will give it ref's name.
func (w *Writer) Add(ctx context.Context, ref Ref, root *Node) error {
	w.roots = append(w.roots, tagged{root, ref})
	return w.explain(w.putBelow(ctx, root))
}

func (w *Writer) putBelow(ctx context.Context, n *Node) error {
	if n.Image != nil {
		return w.sink.put(ctx, blobOf(n.Image.config, n.Image.Config))
	}
	for _, child := range n.Children {
		if err := w.putBelow(ctx, child); err != nil {
			return err
		}
		if err := w.sink.put(ctx, child.blob()); err != nil {
			return err
		}
	}
	return nil
}

// Commit names the roots.
func (w *Writer) Commit(ctx context.Context) error { return w.explain(w.sink.commit(ctx, w.roots)) }

func (w *Writer) explain(err error) error {
	if err == nil || errors.As(err, new(*tar.Error)) || errors.As(err, new(*safefile.WriteError)) {
		return err
	}
	return fmt.Errorf("cannot write %s: %w", w.store, err)
}

// names returns the root's tag in a layout, and the names that Docker is to know it by.
func (t tagged) names() (tag string, names []string) {
	switch {
	case t.ref.suffix != "":
		for _, name := range t.Names {
			names = append(names, withTag(name)+t.ref.suffix)
		}
		if t.Tag != "" {
			tag = t.Tag + t.ref.suffix
		}
		return tag, names
	case t.ref.Tag == "":
		return t.Tag, t.Names
	case t.ref.Transport == "docker-archive":
		return tagOf(t.ref.Tag), []string{t.ref.Tag}
	case t.ref.Tag == t.Tag:
		return t.Tag, t.Names
	}
	return t.ref.Tag, nil
}

// listed returns the root's lines in a layout's index.
func (t tagged) listed() (lines []v1.Descriptor) {
	tag, names := t.names()
	if len(names) == 0 {
		names = []string{""}
	}
	for i, name := range names {
		d := t.Descriptor
		d.Annotations = map[string]string{}
		maps.Copy(d.Annotations, t.Annotations)
		d.Annotations[tagKey], d.Annotations[nameKey] = tag, fullName(name)
		if i > 0 {
			d.Annotations[tagKey] = tagOf(name)
		}
		maps.DeleteFunc(d.Annotations, func(_, value string) bool { return value == "" })
		lines = append(lines, d)
	}
	return lines
}

// digests returns those of a node and of everything below it, each once and in order.
func digests(roots ...*Node) (all []v1.Hash) {
	for _, n := range roots {
		all = append(append(all, n.Digest), digests(n.Children...)...)
		if n.Image == nil {
			continue
		}
		all = append(all, n.Image.config.Digest)
		for _, layer := range n.Image.Layers {
			if !layer.Foreign() {
				all = append(all, layer.Digest)
			}
		}
	}
	slices.SortFunc(all, func(a, b v1.Hash) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(all)
}

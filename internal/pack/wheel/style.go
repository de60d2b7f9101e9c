package wheel

import (
	"fmt"
	"strings"
)

// A Style is a way to tell the builds of one release apart.
type Style string

const (
	StyleLocal   Style = "local"   // by a local version: blur 1.0+sm90
	StyleName    Style = "name"    // by a project for the code, and its version: blur-gpu 1.0.90
	StyleVariant Style = "variant" // by a variant label, from the draft PEP 825
)

// ParseStyle returns the style with the given name.
func ParseStyle(name string) (Style, error) {
	switch s := Style(name); s {
	case StyleLocal, StyleName, StyleVariant:
		return s, nil
	}
	return "", fmt.Errorf("%q is not a wheel style: choose %s, %s or %s", name, StyleLocal, StyleName, StyleVariant)
}

// Marked returns the name of the build that mark, of lower-case letters and
// digits, stands for. A version or a label that ends in the mark already stays as it is.
func (n Name) Marked(style Style, mark string) Name {
	extend := func(s, separator string) string {
		if strings.HasSuffix(separator+s, separator+mark) {
			return s
		}
		return strings.TrimPrefix(s+separator+mark, separator)
	}
	switch style {
	case StyleLocal:
		public, local, _ := strings.Cut(n.Version, "+")
		n.Version = public + "+" + extend(local, ".")
	case StyleName:
		n.Project += gpuSuffix
		n.Version = numbered(n.Version, mark)
	case StyleVariant:
		if n.Label == nullLabel {
			n.Label = ""
		}
		n.Label = extend(n.Label, "_")
	}
	return n
}

// NameFor returns the name of the build of w that mark stands for.
func (w *Wheel) NameFor(style Style, mark string) Name { return w.Origin(style).Marked(style, mark) }

// Marked returns the build of w that mark stands for, with its new name in
// every place that states it. A wheel that declares p gets p as that feature's
// only value: see [Wheel.Declares].
func (w *Wheel) Marked(style Style, mark string, p Property) (*Wheel, error) {
	out := w.clone()
	out.Name = w.NameFor(style, mark)
	out.distInfo = out.Name.stem() + ".dist-info"
	for i, f := range out.Files {
		top, rest, nested := strings.Cut(f.Name, "/")
		switch stem, isData := strings.CutSuffix(top, ".data"); {
		case nested && top == w.distInfo:
			out.Files[i].Name = out.distInfo + "/" + rest
		case nested && isData && w.Name.hasStem(stem):
			out.Files[i].Name = out.Name.stem() + ".data/" + rest
		}
	}
	if err := out.checkPaths(); err != nil {
		return nil, err
	}
	out.metadata = w.metadata.renamed(w.Name, out.Name)
	if out.metadata != w.metadata {
		out.put("METADATA", []byte(out.metadata))
	}
	if mark != FatMark && w.Declares(style, p) {
		out.variants = w.variants.with(w.Name.Label, out.Name.Label, p)
		out.put(variantFile, out.variants.bytes())
	}
	return out, nil
}

package formats

import "github.com/cuthin/cuthin/internal/device/serve"

// Label returns what the stack's image says that it was thinned for. An archive says nothing.
func (s Stack) Label() serve.Label {
	if s.Image == nil {
		return serve.Label{}
	}
	return serve.Label{GPUs: s.Image.ThinnedFor, BeforeStamps: s.Image.BeforeStamps}
}

// A Labelled is a thinned image among a package's members.
type Labelled struct {
	serve.Label
	first, end int // the positions of its members
}

// ImageOf returns the thinned image that holds the member at position i, or nil.
func (p *Package) ImageOf(i int) *Labelled {
	for _, image := range p.labelled {
		if image.first <= i && i < image.end {
			return image
		}
	}
	return nil
}

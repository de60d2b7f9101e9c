package verify

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/scan"
	"github.com/cuthin/cuthin/internal/splice"
)

// containers pairs each container with what the host now finds in its place.
func (p *pair) containers(list fatbin.List) error {
	if err := p.a.Trace(); err != nil {
		return p.errorf("the original: %w", err)
	}
	byAddr, byWrapper := map[uint64]*scan.Container{}, map[uint64]*scan.Container{}
	var inOrder []*scan.Container
	for _, c := range p.b.Containers() {
		byAddr[c.Addr], inOrder = c, append(inOrder, c)
		for _, w := range c.Wrappers {
			byWrapper[w] = c
		}
	}

	needs := p.a.Needs(list)
	taken := map[*scan.Container]bool{}
	var pointers []splice.Edit
	for r, a := range p.a.Containers() {
		var b *scan.Container
		switch {
		case !p.a.Linked() && len(taken) < len(inOrder):
			b = inOrder[len(taken)]
		case p.a.Linked() && len(a.Wrappers) == 0:
			b = byAddr[a.Addr]
		case p.a.Linked():
			if b = byWrapper[a.Wrappers[0]]; b == nil || taken[b] || !slices.Equal(a.Wrappers, b.Wrappers) {
				return p.errorf("the wrapper at %#x no longer points at its container", a.Wrappers[0])
			}
		}
		where := fmt.Sprintf("%s: the container at %#x of the original", r.Name, a.Offset)
		switch {
		case b == nil || taken[b]:
			return p.errorf("%s is gone", where)
		case a.Hold != scan.Movable && (a.Addr != b.Addr || b.Size > a.Size):
			return p.errorf("%s moved or grew, but the host refers to it directly", where)
		case b.Addr%8 != 0 && a.Addr%8 == 0:
			return p.errorf("%s is no longer aligned", where)
		}
		taken[b] = true

		for _, field := range a.Pointers {
			edit, err := field.Add(p.a.R, b.Addr-a.Addr)
			if err != nil {
				return err
			}
			pointers = append(pointers, edit)
		}
		p.jobs = append(p.jobs, func() error {
			if err := p.images(r, a, b, needs(r, a), list); err != nil {
				return p.errorf("%s: %w", where, err)
			}
			return nil
		})
	}
	if len(taken) != len(inOrder) {
		return p.errorf("there are %d containers where the original has %d", len(inOrder), len(taken))
	}
	p.report.Containers += len(taken)
	return p.expect(pointers)
}

// images requires b to be a selection of a's images, in their order, that has
// all the needed ones. The driver then picks from both alike.
func (p *pair) images(r *scan.Region, a, b *scan.Container, needed []int, list fatbin.List) error {
	var count Report
	kept := make([]bool, len(a.Images))
	precompiled := map[fatbin.Arch]bool{}
	next := 0
	for _, image := range b.Images {
		i, recompressed, err := p.find(a.Images[next:], image)
		if i < 0 && image.Kind == fatbin.Cubin && p.isPrecompiled(r, a, image) {
			precompiled[image.Arch.GPU()] = true
			count.Precompiled++
			continue
		} else if err != nil {
			return err
		}
		next += i + 1
		if kept[next-1] = true; recompressed {
			count.Recompressed++
		} else {
			count.Identical++
		}
	}
	if a.Hold == scan.Frozen && count.Identical != len(a.Images) {
		return errors.New("it changed, but the host refers to its inside")
	}

	// Each GPU must have a cubin of its own, or none of the new ones.
	var rest fatbin.List
	for _, t := range list {
		for _, i := range fatbin.Loads(b.Images, t.Arch) {
			if im := b.Images[i]; im.Kind == fatbin.Cubin && precompiled[im.Arch.GPU()] && !precompiled[t.Arch.GPU()] {
				return fmt.Errorf("%v now loads the cubin that was precompiled for %v", t.Arch.GPU(), im.Arch)
			}
		}
		if !precompiled[t.Arch.GPU()] || t.PTX {
			rest = append(rest, t)
		}
	}
	for _, i := range needed {
		replaced := a.Images[i].Kind == fatbin.PTX && len(precompiled) > 0 && !wanted(rest, precompiled, a.Images, i)
		if !kept[i] && !replaced {
			return fmt.Errorf("its %v image is missing, which %v needs", a.Images[i], neededBy(list, a.Images, i))
		}
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.report.Identical += count.Identical
	p.report.Recompressed += count.Recompressed
	p.report.Precompiled += count.Precompiled
	p.report.Dropped += len(a.Images) - count.Identical - count.Recompressed
	return nil
}

// wanted reports whether PTX image i is asked for by name, or by a GPU that got no cubin for it.
func wanted(list fatbin.List, precompiled map[fatbin.Arch]bool, images []fatbin.Image, i int) bool {
	return slices.ContainsFunc(list, func(t fatbin.Target) bool {
		return t.PTX && t.Arch.Number == images[i].Arch.Number ||
			!precompiled[t.Arch.GPU()] && slices.Contains(fatbin.Loads(images, t.Arch), i)
	})
}

func neededBy(list fatbin.List, images []fatbin.Image, i int) fatbin.List {
	for _, t := range list {
		if one := (fatbin.List{t}); slices.Contains(one.Needs(images), i) {
			return one
		}
	}
	return list
}

// find returns which of the original's images is the same as image.
func (p *pair) find(candidates []fatbin.Image, image fatbin.Image) (index int, recompressed bool, err error) {
	why := fmt.Errorf("the %v image at %#x is not in the original", image, image.Offset)
	for i, c := range candidates {
		if c.Kind != image.Kind || c.Arch != image.Arch {
			continue
		}
		if c.Compression == image.Compression && c.Size == image.Size {
			n, err := firstDifference(p.a.R, c.Offset, p.b.R, image.Offset, c.Size)
			if err != nil {
				return -1, false, err
			} else if n < 0 {
				return i, false, nil
			}
			why = fmt.Errorf("the byte at offset %#x, in its %v image, changed", image.Offset+n, image)
			continue
		}
		before, err1 := c.Recode(p.a.R, fatbin.Raw, "")
		after, err2 := image.Recode(p.b.R, fatbin.Raw, "")
		if err1 == nil && err2 == nil && bytes.Equal(before, after) {
			return i, true, nil
		}
		why = cmp.Or(err2, fmt.Errorf("the %v image at %#x decompresses to other bytes than the original's", image, image.Offset))
	}
	return -1, false, why
}

// isPrecompiled reports whether a cubin is named as the intact result of
// compiling the PTX that its GPU would have taken from a, and may stand for it.
func (p *pair) isPrecompiled(r *scan.Region, a *scan.Container, cubin fatbin.Image) bool {
	jit, err := p.a.JIT(r, a, cubin.Arch)
	if err != nil || jit == nil || jit.Obstacle != "" {
		return false
	}
	name, err1 := cubin.Name(p.b.R)
	ptx, err2 := jit.PTX.Payload(p.a.R)
	code, err3 := cubin.Payload(p.b.R)
	return cmp.Or(err1, err2, err3) == nil && name == scan.Provenance(ptx, code)
}

package thin

import (
	"cmp"
	"slices"

	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/splice"
)

// bodies holds the new contents of the fatbins that change.
type bodies map[*scan.Fatbin]*splice.Plan

// A packer lays fatbins out in their regions. Each keeps its order and moves
// only toward the region's start, so it never meets one that is pinned.
//
//	before  | A......... | B (pinned)... | C........ | D....... |
//	after   | A..| free  | B..| C...| D..| free                 |
//
// A host that knows a pinned fatbin's address may know its old size too, so
// that much stays readable.
type packer struct {
	file   *scan.File
	bodies bodies
	// maySplit allows a cut before a pinned fatbin, which splits its section.
	maySplit bool
	onlySize bool

	edits    []splice.Edit
	free     []splice.Span
	stranded int64 // zeros that pinned fatbins keep in the file

	// extra holds the fatbins of a region that grows.
	extra     *splice.Plan
	extraAddr uint64
	extraLike int
}

func (p *packer) change() splice.Change {
	slices.SortFunc(p.free, func(a, b splice.Span) int { return cmp.Compare(a.Addr, b.Addr) })
	return splice.Change{Edits: p.edits, Free: p.free, Extra: p.extra, ExtraLike: p.extraLike}
}

func (p *packer) body(c *scan.Fatbin) *splice.Plan {
	body := p.bodies[c]
	if body != nil {
		return body
	}
	return splice.Of(p.file.R, c.Offset, c.Size)
}

// firstPlace returns the lowest address from addr on that is aligned as c was.
func firstPlace(r *scan.Region, c *scan.Fatbin, addr uint64) uint64 {
	align := uint64(1)
	for align < min(r.Align, 4096) && c.Addr%(2*align) == 0 {
		align *= 2
	}
	return (addr + align - 1) / align * align
}

// repoint records that c now starts at addr.
func (p *packer) repoint(c *scan.Fatbin, addr uint64) error {
	if addr == c.Addr || p.file.Estimating || p.onlySize {
		return nil
	}
	for _, field := range c.Pointers {
		edit, err := field.Add(p.file.R, addr-c.Addr)
		if err != nil {
			return err
		}
		p.edits = append(p.edits, edit)
	}
	return nil
}

// resized returns the contents of a region that may change size.
func (p *packer) resized(r *scan.Region) (*splice.Plan, error) {
	out := new(splice.Plan)
	var readableTo int64
	for _, c := range r.Fatbins {
		addr := c.Addr
		if c.Hold == scan.Movable {
			addr = firstPlace(r, c, uint64(out.Size()))
		} else {
			readableTo = int64(c.Addr) + c.Size
		}
		p.stranded += (int64(addr) - out.Size()) &^ 15
		out.Zeros(int64(addr) - out.Size())
		out.Append(p.body(c))
		if err := p.repoint(c, addr); err != nil {
			return nil, err
		}
	}
	p.stranded += max(0, readableTo-out.Size())
	out.Zeros(readableTo - out.Size())
	return out, nil
}

// inPlace lays out a region that keeps its size, and records what is left free.
// If any fatbin has outgrown its place, all that can move go to the extra
// section, so that they stay together.
func (p *packer) inPlace(r *scan.Region) error {
	if r.Role == scan.Data {
		p.amongData(r)
		return nil
	}
	grows := slices.ContainsFunc(r.Fatbins, func(c *scan.Fatbin) bool { return p.bodies[c] != nil && p.bodies[c].Size() > c.Size })
	out := new(splice.Plan)
	var readableTo uint64
	skipTo := func(addr uint64, mayCut bool) {
		at := r.Addr + uint64(out.Size())
		if !mayCut {
			p.stranded += int64(addr - at)
		} else if addr-at >= r.Align {
			p.free = append(p.free, splice.Span{Section: r.Section, Addr: at, Size: addr - at, Readable: min(max(at, readableTo), addr) - at})
		}
		out.Zeros(int64(addr - at))
	}
	thinnedBefore := p.mayBeThinned(r)
	for _, c := range r.Fatbins {
		body, addr := p.body(c), c.Addr
		switch {
		case c.Hold != scan.Movable:
			skipTo(addr, p.maySplit || grows)
			out.Append(body)
			readableTo = c.Addr + uint64(c.Size)
			if thinnedBefore {
				readableTo = r.Addr + uint64(r.Size) // the size that the host knows is lost
			}
		case grows:
			addr = p.overflow(r, c, body)
		default:
			addr = firstPlace(r, c, r.Addr+uint64(out.Size()))
			out.Zeros(int64(addr-r.Addr) - out.Size())
			out.Append(body)
		}
		if err := p.repoint(c, addr); err != nil {
			return err
		}
	}
	skipTo(r.Addr+uint64(r.Size), true)
	p.edits = append(p.edits, splice.Edit{Offset: r.Offset, Size: r.Size, With: out})
	return nil
}

// mayBeThinned reports whether a region has more room than its fatbins take, or may have been cut short.
func (p *packer) mayBeThinned(r *scan.Region) bool {
	end := r.Addr
	for _, c := range r.Fatbins {
		if c.Addr-end >= r.Align {
			return true
		}
		end = c.Addr + uint64(c.Size)
	}
	return r.Addr+uint64(r.Size)-end >= r.Align || p.file.ELF != nil && p.file.ELF.MayBeCut(r.Section)
}

// overflow puts a fatbin in the extra section, and returns its address.
func (p *packer) overflow(r *scan.Region, c *scan.Fatbin, body *splice.Plan) uint64 {
	if p.extra == nil {
		p.extra, p.extraLike = new(splice.Plan), r.Section
	}
	addr := firstPlace(r, c, p.extraAddr+uint64(p.extra.Size()))
	p.extra.Zeros(int64(addr-p.extraAddr) - p.extra.Size())
	p.extra.Append(body)
	return addr
}

// amongData shrinks each fatbin where it lies, and touches nothing between them.
func (p *packer) amongData(r *scan.Region) {
	for _, c := range r.Fatbins {
		if p.bodies[c] == nil {
			continue
		}
		out := new(splice.Plan)
		out.Append(p.bodies[c])
		rest := c.Size - out.Size()
		if rest > 0 {
			p.free = append(p.free, splice.Span{Section: r.Section, Addr: c.Addr + uint64(out.Size()), Size: uint64(rest), Readable: uint64(rest)})
			out.Zeros(rest)
		}
		p.edits = append(p.edits, splice.Edit{Offset: c.Offset, Size: c.Size, With: out})
	}
}

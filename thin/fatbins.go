package thin

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/splice"
)

// page is the least that can be cut from the middle of a linked file.
const page = 4096

// An entry is one that stays, with the bytes that it is written as.
type entry struct {
	fatbin.Entry
	recoded []byte // nil if it is copied from the input
}

func (e entry) size() int64 {
	if e.recoded != nil {
		return int64(len(e.recoded))
	}
	return e.Size
}

func sizeOf(entries []entry) int64 {
	size := int64(fatbin.HeaderSize)
	for _, e := range entries {
		size += e.size()
	}
	return size
}

// A draft is a fatbin whose entries are being decided.
type draft struct {
	file    *scan.File
	region  *scan.Region
	fatbin  *scan.Fatbin
	entries []entry
	// mayGrow is set if the fatbin can take more room than it had.
	mayGrow bool
	// leftAsPTX says why PTX that a target will compile was not precompiled.
	leftAsPTX string
}

// fatbins returns the new contents of the file's fatbins that change.
func (p *planner) fatbins(ctx context.Context, f *scan.File) (bodies, error) {
	choose := p.chooser(f)
	// In an object, what grows pushes the rest along, so nothing may be pinned.
	allMovable := true
	for _, c := range f.Fatbins() {
		allMovable = allMovable && c.Hold == scan.Movable
	}

	embedded, err := p.embedded(f)
	if err != nil {
		return nil, err
	}

	var drafts []*draft
	for r, c := range f.Fatbins() {
		d := &draft{file: f, region: r, fatbin: c, mayGrow: c.Hold == scan.Movable && (f.Linked() || allMovable)}
		for _, i := range choose(r, c) {
			if i < 0 || i >= len(c.Entries) {
				return nil, fmt.Errorf("Options.Keep chose entry %d of %d", i, len(c.Entries))
			}
			d.entries = append(d.entries, entry{Entry: c.Entries[i]})
		}
		keepsZstd := p.keepsZstd(d)
		spare := c.Size - sizeOf(d.entries)
		switch {
		case c.Hold == scan.Frozen && keepsZstd:
			return nil, zstdStays(r, c, "the host points into it")
		case r.Role == scan.Data && !p.Deep && keepsZstd:
			return nil, &OptionError{"Deep", zstdStays(r, c, "it lies in a data section")}
		case embedded[c] && keepsZstd:
			return nil, zstdStays(r, c, "it is part of a file or a run of fatbins that the host embeds")
		case embedded[c] && spare > 0:
			p.spared++
		case embedded[c]:
		case c.Hold == scan.Frozen:
			p.frozen += spare
		case r.Role == scan.Data && !p.Deep:
			p.needsDeep += spare / page * page
		default:
			drafts = append(drafts, d)
		}
	}
	if err := p.recodeAll(ctx, drafts); err != nil {
		return nil, err
	}

	changed := bodies{}
	for _, d := range drafts {
		if sizeOf(d.entries) > d.fatbin.Size && !d.mayGrow {
			return nil, zstdStays(d.region, d.fatbin, "as LZ4 it is larger, and the host refers to it where it lies")
		}
		if p.keepsZstd(d) {
			return nil, zstdStays(d.region, d.fatbin, "it holds a kind of entry that cuthin does not know")
		}
		p.count(d)
		if !f.Estimating {
			p.noteRaw(d)
		}
		body := d.body()
		if body != nil {
			changed[d.fatbin] = body
		}
	}
	return changed, ctx.Err()
}

// embedded returns the fatbins that must stay whole, since the host embeds them as part of something larger.
// Without Deep they all stay anyway, and the search is spared.
func (p *planner) embedded(f *scan.File) (map[*scan.Fatbin]bool, error) {
	if !p.Deep {
		return nil, nil
	}
	return f.Embedded()
}

// chooser returns the rule for which entries of the file's fatbins stay.
func (p *planner) chooser(f *scan.File) func(*scan.Region, *scan.Fatbin) []int {
	if p.Keep != nil {
		return func(r *scan.Region, c *scan.Fatbin) []int {
			return p.Keep(slices.Clone(c.Entries), r.Role == scan.Relocatable)
		}
	}
	list := slices.Clone(p.Targets)
	if p.KeepPTX {
		// Asking for any PTX also keeps the inputs of a device link, which hold it.
		list[0].PTX = true
	}
	needs := f.Needs(list)
	return func(r *scan.Region, c *scan.Fatbin) []int {
		keep := needs(r, c)
		for i, e := range c.Entries {
			if p.KeepPTX && (e.Kind == fatbin.PTX || e.Kind == fatbin.TileIR) {
				keep = append(keep, i)
			}
		}
		slices.Sort(keep)
		return slices.Compact(keep)
	}
}

// recodeAll does the slow work, in parallel.
func (p *planner) recodeAll(ctx context.Context, drafts []*draft) error {
	asked := p.Precompile != nil || p.Compress != fatbin.Raw
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, d := range drafts {
		// An index, or another kind that cuthin does not know, may describe its neighbours.
		unknown := slices.ContainsFunc(d.entries, func(e entry) bool { return !e.Kind.IsKnown() })
		var steps []func(context.Context, *draft) error
		if d.hasGroups() {
			steps = append(steps, p.regroup)
		}
		if unknown {
			d.leftAsPTX = "the fatbin holds a kind of entry that cuthin does not know"
		} else if asked {
			steps = append(steps, p.precompile, p.compress)
		}
		if len(steps) == 0 {
			continue
		}
		group.Go(func() error {
			var err error
			for i := 0; i < len(steps) && err == nil; i++ {
				err = steps[i](ctx, d)
			}
			if err != nil {
				return fmt.Errorf("%s: fatbin at %#x: %w", phrase.Name(d.region.Name), d.fatbin.Offset, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// compress stores each entry as asked, if that is smaller. Asked for LZ4, it
// undoes zstd whatever the size, since the point is to run on older drivers.
func (p *planner) compress(ctx context.Context, d *draft) error {
	for i, e := range d.entries {
		mustRecode := p.forbids(e.Entry)
		if !mustRecode && (e.Compression >= p.Compress || e.Obfuscated || e.Kind == fatbin.LTO) || e.recoded != nil || e.Group != 0 {
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		recoded, err := e.Recode(d.file.R, p.Compress, "")
		if err != nil {
			return err
		}
		if mustRecode || int64(len(recoded)) < e.Size {
			d.entries[i].recoded, d.entries[i].Compression = recoded, p.Compress
		}
	}
	return nil
}

// forbids reports whether an entry is stored in a way that the variant must not need.
func (p *planner) forbids(e fatbin.Entry) bool {
	return p.Compress == fatbin.LZ4 && e.Compression == fatbin.Zstd
}

func (p *planner) keepsZstd(d *draft) bool {
	return slices.ContainsFunc(d.entries, func(e entry) bool { return p.forbids(e.Entry) })
}

func zstdStays(r *scan.Region, c *scan.Fatbin, why string) error {
	return fmt.Errorf("%s: the fatbin at %#x would still need a driver with zstd, since %s; leave the compression as it is, or rebuild with nvcc's --compress-mode=speed", phrase.Name(r.Name), c.Offset, why)
}

// body returns the fatbin's new contents, or nil if they are the old ones.
func (d *draft) body() *splice.Plan {
	untouched := func(e entry, original fatbin.Entry) bool { return e.recoded == nil && e.Entry == original }
	if slices.EqualFunc(d.entries, d.fatbin.Entries, untouched) {
		return nil
	}
	if d.file.Estimating {
		return splice.Of(d.file.R, d.fatbin.Offset, sizeOf(d.entries))
	}
	body := splice.OfBytes(fatbin.Header(sizeOf(d.entries) - fatbin.HeaderSize))
	for _, e := range d.entries {
		if e.recoded != nil {
			body.Bytes(e.recoded)
		} else {
			body.Copy(d.file.R, e.Offset, e.Size)
		}
	}
	return body
}

package thin

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
)

// A Compiler assembles PTX for arch, with the ptxas options that were recorded
// beside it, and returns a fatbin that holds the cubin alone. An error that
// is [errors.ErrUnsupported] leaves the PTX as it is, with a notice. It is
// called from several goroutines.
type Compiler func(ctx context.Context, ptx []byte, options string, arch fatbin.Arch) ([]byte, error)

// precompile gives a cubin to every target that would compile this fatbin's
// PTX, or to none: one target's new cubin could be taken by another.
func (p *planner) precompile(ctx context.Context, d *draft) error {
	if p.Precompile == nil {
		return nil
	}
	entries := slices.Clone(d.entries)
	for _, gpu := range p.Targets.GPUs() {
		jit, err := d.file.JIT(d.region, d.fatbin, gpu)
		switch {
		case err != nil:
			return err
		case jit == nil:
			continue
		case jit.Obstacle != "":
			d.leftAsPTX = jit.Obstacle
			return nil
		}
		cubin, err := p.compile(ctx, d, jit.PTX, jit.Options, gpu)
		if errors.Is(err, errors.ErrUnsupported) {
			d.leftAsPTX = err.Error()
			return nil
		} else if err != nil {
			return fmt.Errorf("precompiling %v for %v: %w", jit.PTX, gpu, err)
		}
		entries = append(entries, cubin)
	}
	if len(entries) == len(d.entries) {
		return nil
	}

	if !p.KeepPTX {
		needs := p.Targets.Needs
		if d.file.MayBeLinked(d.region, d.fatbin) {
			needs = p.Targets.NeedsToLink
		}
		needed := needs(headersOf(entries))
		for i, from := range needed {
			entries[i] = entries[from]
		}
		entries = entries[:len(needed)]
	}
	if sizeOf(entries) > d.fatbin.Size && !d.mayGrow {
		d.leftAsPTX = "the cubin is larger, and the host refers to the fatbin where it lies"
		return nil
	}
	d.entries = entries
	return nil
}

func headersOf(entries []entry) []fatbin.Entry {
	headers := make([]fatbin.Entry, len(entries))
	for i, e := range entries {
		headers[i] = e.Entry
	}
	return headers
}

func (p *planner) compile(ctx context.Context, d *draft, ptx fatbin.Entry, options string, gpu fatbin.Arch) (entry, error) {
	text, err := ptx.Payload(d.file.R)
	if err != nil {
		return entry{}, err
	}
	arch := gpu
	if ptx.Arch.Suffix == fatbin.Specific {
		arch.Suffix = fatbin.Specific
	}
	compiled, err := p.Precompile(ctx, bytes.TrimRight(text, "\x00"), options, arch)
	if err != nil {
		return entry{}, err
	}
	r := bytes.NewReader(compiled)
	c, err := fatbin.Read(r, 0, r.Size())
	if err != nil {
		return entry{}, fmt.Errorf("the compiler's result: %w", err)
	}
	if len(c.Entries) != 1 || c.Entries[0].Kind != fatbin.Cubin || c.Entries[0].Arch != arch {
		return entry{}, fmt.Errorf("the compiler returned %v, not one cubin for %v", c.Entries, arch)
	}
	cubin := entry{Entry: c.Entries[0]}
	code, err := cubin.Payload(r)
	if err != nil {
		return entry{}, err
	}
	// Stored as the PTX was, the cubin asks nothing new of the driver.
	stored := cmp.Or(p.Compress, ptx.Compression)
	cubin.recoded, err = cubin.Recode(r, stored, scan.Provenance(text, code))
	cubin.Compression = stored
	return cubin, err
}

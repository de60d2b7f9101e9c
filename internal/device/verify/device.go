package verify

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/splice"
)

// fatbins pairs each fatbin with what the host now finds in its place.
func (p *pair) fatbins(list fatbin.List) error {
	if err := p.a.Trace(); err != nil {
		return p.errorf("the original: %w", err)
	}
	byAddr, byWrapper := map[uint64]*scan.Fatbin{}, map[uint64]*scan.Fatbin{}
	var inOrder []*scan.Fatbin
	for _, c := range p.b.Fatbins() {
		byAddr[c.Addr], inOrder = c, append(inOrder, c)
		for _, w := range c.Wrappers {
			byWrapper[w] = c
		}
	}

	demand := demandOn(p.a, list)
	taken := map[*scan.Fatbin]bool{}
	became := map[*scan.Fatbin]*scan.Fatbin{}
	var pointers []splice.Edit
	for r, a := range p.a.Fatbins() {
		var b *scan.Fatbin
		switch {
		case !p.a.Linked() && len(taken) < len(inOrder):
			b = inOrder[len(taken)]
		case p.a.Linked() && len(a.Wrappers) == 0:
			b = byAddr[a.Addr]
		case p.a.Linked():
			b = byWrapper[a.Wrappers[0]]
			if b == nil || taken[b] || !slices.Equal(a.Wrappers, b.Wrappers) {
				return p.errorf("the wrapper at %#x no longer points at its fatbin", a.Wrappers[0])
			}
		}
		where := fmt.Sprintf("%s: the fatbin at %#x of the original", phrase.Name(r.Name), a.Offset)
		switch {
		case b == nil || taken[b]:
			return p.errorf("%s is gone", where)
		case a.Hold != scan.Movable && (a.Addr != b.Addr || b.Size > a.Size):
			return p.errorf("%s moved or grew, but the host refers to it directly", where)
		case b.Addr%8 != 0 && a.Addr%8 == 0:
			return p.errorf("%s is no longer aligned", where)
		}
		taken[b] = true
		became[a] = b

		for _, field := range a.Pointers {
			edit, err := field.Add(p.a.R, b.Addr-a.Addr)
			if err != nil {
				return err
			}
			pointers = append(pointers, edit)
		}
		p.jobs = append(p.jobs, func() error {
			if err := p.entries(r, a, b, demand); err != nil {
				return p.errorf("%s: %w", where, err)
			}
			return nil
		})
	}
	if len(taken) != len(inOrder) {
		return p.errorf("there are %d fatbins where the original has %d", len(inOrder), len(taken))
	}
	p.report.Fatbins += len(taken)
	if err := p.allowStamp(became); err != nil {
		return err
	}
	return p.expect(pointers)
}

// entries requires b to be a selection of a's entries, in their order, that
// lacks none which a target may take. The driver then picks from both alike.
func (p *pair) entries(r *scan.Region, a, b *scan.Fatbin, demand demand) error {
	var count Report
	var missing, precompiled []fatbin.Entry
	rest := a.Entries
	for _, entry := range b.Entries {
		i, recompressed, err := p.find(rest, entry)
		switch {
		case i < 0 && entry.Kind == fatbin.Cubin && p.isPrecompiled(r, a, entry):
			precompiled = append(precompiled, entry)
			count.Precompiled++
			continue
		case err != nil:
			return err
		case recompressed:
			count.Recompressed++
		default:
			count.Identical++
		}
		missing, rest = append(missing, rest[:i]...), rest[i+1:]
	}
	missing = append(missing, rest...)
	if a.Hold == scan.Frozen && count.Identical != len(a.Entries) {
		return errors.New("it changed, but the host refers to its inside")
	}
	if err := cmp.Or(checkOwnCubins(demand.list, b.Entries, precompiled), demand.excuse(r, a, missing, b.Entries)); err != nil {
		return err
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.report.Identical += count.Identical
	p.report.Recompressed += count.Recompressed
	p.report.Precompiled += count.Precompiled
	p.report.Dropped += len(a.Entries) - count.Identical - count.Recompressed
	return nil
}

// checkOwnCubins requires that no target takes a cubin which was precompiled for another.
func checkOwnCubins(list fatbin.List, entries, precompiled []fatbin.Entry) error {
	if len(precompiled) == 0 {
		return nil
	}
	for _, gpu := range list.GPUs() {
		for _, e := range contenders(entries, gpu.Number) {
			if e.Arch.Number != gpu.Number && slices.Contains(precompiled, e) {
				return fmt.Errorf("%v now loads the cubin that was precompiled for %v", gpu, e.Arch)
			}
		}
	}
	return nil
}

// find returns which of the original's entries is the same as entry.
func (p *pair) find(candidates []fatbin.Entry, entry fatbin.Entry) (index int, recompressed bool, err error) {
	why := fmt.Errorf("the %v entry at %#x is not in the original", entry, entry.Offset)
	for i, c := range candidates {
		if c.Kind != entry.Kind || c.Arch != entry.Arch || (c.Group == 0) != (entry.Group == 0) {
			continue
		}
		if c.Group != 0 {
			recompressed, why = p.sameMember(c, entry)
			if why == nil {
				return i, recompressed, nil
			}
			continue
		}
		if c.Compression == entry.Compression && c.Size == entry.Size {
			n, err := splice.FirstDifference(p.a.R, c.Offset, p.b.R, entry.Offset, c.Size)
			if err != nil {
				return -1, false, err
			} else if n < 0 {
				return i, false, nil
			}
			why = fmt.Errorf("the byte at offset %#x, in its %v entry, changed", entry.Offset+n, entry)
			continue
		}
		before, err1 := c.Recode(p.a.R, fatbin.Raw, "")
		after, err2 := entry.Recode(p.b.R, fatbin.Raw, "")
		if err1 == nil && err2 == nil && bytes.Equal(before, after) {
			return i, true, nil
		}
		why = cmp.Or(err2, fmt.Errorf("the %v entry at %#x decompresses to other bytes than the original's", entry, entry.Offset))
	}
	return -1, false, why
}

// isPrecompiled reports whether a cubin is named as the intact result of
// compiling the PTX that its GPU would have taken from a, and may stand for it.
func (p *pair) isPrecompiled(r *scan.Region, a *scan.Fatbin, cubin fatbin.Entry) bool {
	sources := contenders(a.Entries, cubin.Arch.Number)
	// A linker takes nothing from a finished cubin, and it is given what lies elsewhere.
	if len(sources) != 1 || sources[0].Kind != fatbin.PTX || r.Role != scan.Loadable {
		return false
	}
	options, err1 := sources[0].Options(p.a.R)
	words := strings.Fields(options)
	if slices.Contains(words, "--compile-only") || slices.Contains(words, "-c") {
		return false
	}
	name, err2 := cubin.Name(p.b.R)
	ptx, err3 := sources[0].Payload(p.a.R)
	code, err4 := cubin.Payload(p.b.R)
	return cmp.Or(err1, err2, err3, err4) == nil && name == scan.Provenance(ptx, code)
}

package thin

import (
	"cmp"
	"context"
	"slices"

	"github.com/cuthin/cuthin/fatbin"
)

func (d *draft) hasGroups() bool {
	return slices.ContainsFunc(d.entries, func(e entry) bool { return e.Group != 0 })
}

// regroup writes again each concatenated entry that loses members, or whose compression must change.
// What stays of it remains in a group, since an old driver or linker that passed over it must still do so.
func (p *planner) regroup(ctx context.Context, d *draft) (err error) {
	var entries []entry
	for rest := d.entries; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].Group == rest[0].Group {
			n++
		}
		run := rest[:n]
		rest = rest[n:]
		if run[0].Group != 0 {
			run, err = p.shrinkGroup(d, headersOf(run))
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		entries = append(entries, run...)
	}
	d.entries = entries
	return nil
}

// shrinkGroup returns the entries for the members of one group that stay. The first has the bytes of all.
func (p *planner) shrinkGroup(d *draft, members []fatbin.Entry) ([]entry, error) {
	whole := membersOf(d.fatbin.Entries, members[0].Group)
	stored := members[0].Compression
	mustRecode := p.forbids(members[0])
	if mustRecode {
		stored = p.Compress
	} else if slices.Equal(members, headersOf(whole)) {
		return whole, nil
	}
	group, err := fatbin.Regroup(d.file.R, members, stored)
	if err != nil {
		return nil, err
	}
	entries := make([]entry, len(members))
	for i, e := range members {
		e.Compression = stored
		entries[i] = entry{Entry: e, recoded: []byte{}}
	}
	entries[0].recoded = group
	// nvcc may have compressed harder than cuthin does.
	if !mustRecode && sizeOf(entries) >= sizeOf(whole) {
		return whole, nil
	}
	return entries, nil
}

// membersOf returns the entries of a fatbin that lie in the group at an offset.
func membersOf(entries []fatbin.Entry, group int64) (members []entry) {
	i, _ := slices.BinarySearchFunc(entries, group, func(e fatbin.Entry, offset int64) int {
		return cmp.Compare(e.Offset, offset)
	})
	for ; i < len(entries) && entries[i].Group == group; i++ {
		members = append(members, entry{Entry: entries[i]})
	}
	return members
}

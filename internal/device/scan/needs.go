package scan

import (
	"slices"

	"github.com/cuthin/cuthin/fatbin"
)

// MayBeLinked reports whether a linker may still be given one of the file's fatbins.
// Only one that a linked file registers with the driver is past that. The file must have been traced.
func (f *File) MayBeLinked(r *Region, c *Fatbin) bool {
	return !f.Linked() || r.Role != Loadable || len(c.Wrappers) == 0
}

// Needs returns the rule for which entries of the file's fatbins the list's GPUs need.
// It is [fatbin.List.NeedsToLink] for a fatbin that may be linked, and [fatbin.List.Needs]
// for any other. More holds for the inputs of a device link:
//
//   - A GPU with no cubin in the result makes the driver link them. Whether it
//     then takes an input's cubin or its PTX is not known, so both stay.
//   - If every GPU has its cubin, no driver reads them. A program might, to link
//     them with more code, so they go only from libraries that cuthin linked.
func (f *File) Needs(list fatbin.List) func(*Region, *Fatbin) []int {
	var relinking []fatbin.Arch
	unread := f.LinkedByCuthin && len(list) > 0 && !list.IsAll()
	for _, t := range list {
		linked, native := f.DeviceLink(t.Arch)
		if linked && !native {
			relinking = append(relinking, t.Arch)
		}
		unread = unread && native && !t.PTX
	}
	return func(r *Region, c *Fatbin) []int {
		if !f.MayBeLinked(r, c) {
			return list.Needs(c.Entries)
		}
		if r.Role != Relocatable {
			return list.NeedsToLink(c.Entries)
		}
		if unread && c.Hold == Movable {
			return nil
		}
		keep := list.NeedsToLink(c.Entries)
		onlyPTX := slices.Clone(c.Entries)
		for i := range onlyPTX {
			if onlyPTX[i].Kind == fatbin.Cubin {
				onlyPTX[i].Kind = 0
			}
		}
		for _, gpu := range relinking {
			keep = append(keep, fatbin.Loads(onlyPTX, gpu)...)
		}
		slices.Sort(keep)
		return slices.Compact(keep)
	}
}

// Package nvprune reproduces NVIDIA's nvprune: its command line, and its choice
// of entries.
//
// The choice is not documented. It was observed in toolkits 12.9 and 13.1, which
// differ; a [Rule] keeps whatever either of them keeps.
package nvprune

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
)

// A Rule is what an nvprune command line asks to keep.
type Rule struct {
	// Codes holds the kind and architecture of each name given, such as sm_86, in order.
	Codes []fatbin.Entry

	Possible         bool // -ipc
	Strict           bool // -strict, which is all that 12.9 does
	NoRelocatableELF bool
}

// notNames matches what is not the name of code to keep in a -gencode value.
var notNames = regexp.MustCompile(`\barch=\w+|\bcode=`)

// Codes reads the last value of -arch and every value of -gencode, and keeps their order.
func Codes(parser fatbin.Parser, arch, gencode []string) (codes []fatbin.Entry, err error) {
	last := arch[max(0, len(arch)-1):]
	if parser.Notice != nil && slices.ContainsFunc(arch, func(a string) bool { return a != last[0] }) {
		parser.Notice(fmt.Sprintf("warning: as in nvprune, only the last -arch counts (%s); repeat -gencode to keep more", last[0]))
	}
	for _, value := range slices.Concat(last, gencode) {
		names := strings.FieldsFunc(notNames.ReplaceAllString(strings.ToLower(value), ""), func(r rune) bool {
			return strings.ContainsRune(`,[]"\`, r)
		})
		if len(names) == 0 {
			return nil, fmt.Errorf("%q names no code to keep; write sm_86, or arch=compute_86,code=sm_86", value)
		}
		for _, name := range names {
			list, err := parser.Parse(name)
			if err != nil {
				return nil, err
			}
			for _, t := range list {
				if strings.HasPrefix(strings.TrimSpace(name), "lto") {
					codes = append(codes, fatbin.Entry{Kind: fatbin.LTO, Arch: t.Arch})
				} else if t.Cubin {
					codes = append(codes, fatbin.Entry{Kind: fatbin.Cubin, Arch: t.Arch})
				}
				if t.PTX {
					codes = append(codes, fatbin.Entry{Kind: fatbin.PTX, Arch: t.Arch})
				}
			}
		}
	}
	return codes, nil
}

// GPUs returns the GPUs that the rule names, in its order.
func (r Rule) GPUs() (gpus []fatbin.Arch) {
	for _, code := range r.Codes {
		if code.Kind != fatbin.LTO && !slices.Contains(gpus, code.Arch.GPU()) {
			gpus = append(gpus, code.Arch.GPU())
		}
	}
	return gpus
}

// Keep returns the positions of the entries of one fatbin that stay.
func (r Rule) Keep(entries []fatbin.Entry, relocatable bool) []int {
	var gpus fatbin.List
	for _, code := range r.Codes {
		gpus = append(gpus, fatbin.Target{Arch: code.Arch})
	}
	if gpus.IsAll() && !r.NoRelocatableELF {
		return gpus.Needs(entries)
	}
	keep := fatbin.List(nil).Needs(entries) // the kinds that cannot be judged
	// nvprune drops all Tile IR, and has no way to ask for it.
	for _, i := range gpus.Needs(entries) {
		if entries[i].Kind == fatbin.TileIR {
			keep = append(keep, i)
		}
	}
	// nvprune applies -ipc to the first cubin that is named, and to no other.
	first := slices.IndexFunc(r.Codes, func(code fatbin.Entry) bool { return code.Kind == fatbin.Cubin })
	for i, e := range entries {
		if e.Kind == fatbin.Cubin && relocatable && r.NoRelocatableELF {
			continue
		}
		named := slices.ContainsFunc(r.Codes, func(code fatbin.Entry) bool { return r.matches(code, e) })
		if named || r.Possible && first >= 0 && possible(r.Codes[first], e) {
			keep = append(keep, i)
		}
	}
	slices.Sort(keep)
	return slices.Compact(keep)
}

// matches lets sm_100 stand for sm_100f too, and sm_100a for both.
func (r Rule) matches(code, e fatbin.Entry) bool {
	if code.Kind != e.Kind || code.Arch.Number != e.Arch.Number {
		return false
	}
	return code.Arch == e.Arch || !r.Strict && (code.Arch.Suffix == fatbin.Specific || code.Arch.Suffix == 0 && e.Arch.Suffix == fatbin.Family)
}

// possible is nvprune's idea of what a GPU might use. It is narrower than what
// the GPU can run: sm_90 loses sm_90a, and sm_103 loses sm_100 and sm_100f.
func possible(code, e fatbin.Entry) bool {
	switch {
	case e.Kind == fatbin.LTO, e.Kind == fatbin.TileIR, !e.RunsOn(code.Arch):
		return false
	case e.Arch.Suffix == fatbin.Specific:
		return code.Arch == e.Arch
	case e.Kind == fatbin.PTX, e.Arch.Number == code.Arch.Number:
		return true
	}
	return code.Arch.Major() != 10 && e.Arch.Major() == code.Arch.Major()
}

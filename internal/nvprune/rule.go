// Package nvprune reproduces NVIDIA's nvprune: its command line, and its choice
// of images.
//
// The choice is not documented. It was observed in toolkits 12.9 and 13.1, which
// differ; a [Rule] keeps whatever either of them keeps.
package nvprune

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
)

// A Rule is what an nvprune command line asks to keep.
type Rule struct {
	// Codes holds the kind and architecture of each name given, such as sm_86.
	Codes []fatbin.Image

	Possible         bool // -ipc
	Strict           bool // -strict, which is all that 12.9 does
	NoRelocatableELF bool
}

var ltoName = regexp.MustCompile(`(?i)\blto_(\w+)`)

// Codes reads the values of -arch and -gencode.
func Codes(parser fatbin.Parser, values []string) (codes []fatbin.Image, err error) {
	for _, value := range values {
		for _, m := range ltoName.FindAllStringSubmatch(value, -1) {
			code := fatbin.Image{Kind: fatbin.LTO}
			if err := code.Arch.UnmarshalText([]byte(m[1])); err != nil {
				return nil, err
			}
			codes = append(codes, code)
		}
		rest := ltoName.ReplaceAllString(value, "")
		if rest != value && !strings.ContainsAny(virtualHalf.ReplaceAllString(rest, ""), "0123456789") {
			continue
		}
		if virtualHalf.MatchString(value) && !strings.Contains(value, "code=") {
			return nil, errors.New(value + " names no code to keep; write arch=compute_86,code=sm_86")
		}
		list, err := parser.Parse(rest)
		if err != nil {
			return nil, err
		}
		for _, t := range list {
			if t.Cubin {
				codes = append(codes, fatbin.Image{Kind: fatbin.Cubin, Arch: t.Arch})
			}
			if t.PTX {
				codes = append(codes, fatbin.Image{Kind: fatbin.PTX, Arch: t.Arch})
			}
		}
	}
	return codes, nil
}

// virtualHalf matches the half of a -gencode value that nvprune ignores.
var virtualHalf = regexp.MustCompile(`\barch=\w+`)

// Keep returns the positions of the images of one container that stay.
func (r Rule) Keep(images []fatbin.Image, relocatable bool) []int {
	keep := fatbin.List(nil).Needs(images) // the kinds that cannot be judged
	for i, im := range images {
		if im.Kind == fatbin.Cubin && relocatable && r.NoRelocatableELF {
			continue
		}
		if slices.ContainsFunc(r.Codes, func(code fatbin.Image) bool { return r.matches(code, im) || r.Possible && possible(code, im) }) {
			keep = append(keep, i)
		}
	}
	slices.Sort(keep)
	return slices.Compact(keep)
}

// matches lets sm_100 stand for sm_100f too, and sm_100a for both.
func (r Rule) matches(code, im fatbin.Image) bool {
	if code.Kind != im.Kind || code.Arch.Number != im.Arch.Number {
		return false
	}
	return code.Arch == im.Arch || !r.Strict && (code.Arch.Suffix == fatbin.Specific || code.Arch.Suffix == 0 && im.Arch.Suffix == fatbin.Family)
}

// possible is nvprune's idea of what a GPU might use. It is narrower than what
// the GPU can run: sm_90 loses sm_90a, and sm_103 loses sm_100 and sm_100f.
func possible(code, im fatbin.Image) bool {
	switch {
	case code.Kind != fatbin.Cubin, im.Kind == fatbin.LTO, !im.RunsOn(code.Arch):
		return false
	case im.Arch.Suffix == fatbin.Specific:
		return code.Arch == im.Arch
	case im.Kind == fatbin.PTX, im.Arch.Number == code.Arch.Number:
		return true
	}
	// Between Tegra and other parts, Loads doubts the cubin and takes the PTX too.
	portable := len(fatbin.Loads([]fatbin.Image{im, {Kind: fatbin.PTX, Arch: code.Arch.GPU()}}, code.Arch)) == 1
	return portable && code.Arch.Major() != 10
}

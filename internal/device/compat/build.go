package compat

import (
	"fmt"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
)

// A Build is one list of architectures, as three build systems spell it, and the toolkits that take it.
type Build struct {
	Gencode               []string
	CMake, Torch, Toolkit string
}

// Shortest returns the fewest cubins that serve the list's GPUs, with any PTX
// and suffixed code that the list names.
func Shortest(list fatbin.List) Build {
	var b Build
	var cmake, torch []string
	targets := cover(list)
	for _, t := range targets {
		short := t.Arch.Short()
		dotted := capability(t.Arch) + strings.TrimLeft(short, "0123456789")
		code, suffix := "sm_"+short, "-real"
		if t.PTX {
			code, suffix, dotted = "compute_"+short, "-virtual", dotted+"+PTX"
		}
		if t.PTX && t.Cubin {
			// Two options, since the brackets of a list would need quoting in a shell.
			b.Gencode, suffix = append(b.Gencode, gencode(short, "sm_"+short)), ""
		}
		b.Gencode, cmake, torch = append(b.Gencode, gencode(short, code)), append(cmake, short+suffix), append(torch, dotted)
	}
	b.CMake, b.Torch, b.Toolkit = strings.Join(cmake, ";"), strings.Join(torch, ";"), toolkitFor(targets)
	return b
}

func gencode(short, code string) string { return "-gencode=arch=compute_" + short + ",code=" + code }

// cover goes from the oldest GPU up: a cubin serves later minors, never earlier ones.
func cover(list fatbin.List) (targets fatbin.List) {
	var cubins []fatbin.Entry
	for _, t := range list {
		if t.Arch.Suffix != 0 {
			cubins = append(cubins, fatbin.Entry{Kind: fatbin.Cubin, Arch: t.Arch})
		}
	}
	for _, t := range list {
		t.Cubin = t.Arch.Suffix != 0
		if !scan.SurelyNative(cubins, t.Arch) {
			t.Cubin, cubins = true, append(cubins, fatbin.Entry{Kind: fatbin.Cubin, Arch: t.Arch})
		}
		if t.Cubin || t.PTX {
			targets = append(targets, t)
		}
	}
	return targets
}

func toolkitFor(targets fatbin.List) string {
	var from, to release
	var newest, oldest fatbin.Arch
	for _, t := range targets {
		first, last := toolkits(t.Arch)
		if first.major == 0 {
			return fmt.Sprintf("a toolkit that knows %v", t.Arch)
		}
		if first.compare(from) > 0 {
			from, newest = first, t.Arch
		}
		if last.major > 0 && (to.major == 0 || last.compare(to) < 0) {
			to, oldest = last, t.Arch
		}
	}
	switch order := from.compare(to); {
	case to.major == 0:
		return fmt.Sprintf("CUDA %v or newer", from)
	case order == 0:
		return fmt.Sprintf("CUDA %v", from)
	case order < 0:
		return fmt.Sprintf("CUDA %v to %v", from, to)
	}
	return fmt.Sprintf("two toolkits, since %v ends with CUDA %v and %v starts with %v", oldest, to, newest, from)
}

package scan

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
)

// A JIT is PTX that the driver may compile for a GPU.
type JIT struct {
	PTX     fatbin.Entry
	Options string // for ptxas
	// Obstacle, if set, says why the PTX cannot be compiled ahead of time.
	Obstacle string
}

// JIT returns what gpu may compile from a fatbin of the file, or nil.
func (f *File) JIT(r *Region, c *Fatbin, gpu fatbin.Arch) (*JIT, error) {
	loads := fatbin.Loads(c.Entries, gpu)
	i := slices.IndexFunc(loads, func(i int) bool { return c.Entries[i].Kind == fatbin.PTX })
	if i < 0 {
		return nil, nil
	}
	ptx := c.Entries[loads[i]]
	options, err := ptx.Options(f.R)
	jit, words := &JIT{PTX: ptx, Options: options}, strings.Fields(options)
	switch {
	case r.Role == Relocatable || slices.Contains(words, "--compile-only") || slices.Contains(words, "-c"):
		jit.Obstacle = "it is relocatable, and needs a device link"
	case r.Role == Data:
		// A linker takes nothing from a finished cubin.
		jit.Obstacle = "it lies in the host's data, and the host may hand it to a linker"
	case choices(c.Entries, gpu) > 1:
		jit.Obstacle = "the driver has more than one entry to choose from"
	case slices.ContainsFunc(c.Entries, func(e fatbin.Entry) bool { return e.Group != 0 }):
		jit.Obstacle = "its fatbin has concatenated entries"
	case ptx.Obfuscated:
		jit.Obstacle = "it is obfuscated"
	}
	return jit, err
}

// choices counts the cubins, PTX and Tile IR that a driver may take for gpu.
func choices(entries []fatbin.Entry, gpu fatbin.Arch) (n int) {
	for _, i := range (fatbin.List{{Arch: gpu}}).Needs(entries) {
		if kind := entries[i].Kind; kind.IsKnown() && kind != fatbin.LTO {
			n++
		}
	}
	return n
}

// Provenance returns the name of an entry whose cubin was compiled from ptx. It
// shows which PTX a cubin stands for, and that the cubin has not been damaged.
func Provenance(ptx, cubin []byte) string {
	from, sum := sha256.Sum256(ptx), sha256.Sum256(cubin)
	return fmt.Sprintf("precompiled-%x-%x", from[:12], sum[:12])
}

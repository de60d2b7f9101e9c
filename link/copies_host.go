package link

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ianlancetaylor/demangle"

	"github.com/cuthin/cuthin/internal/build/object"
)

// The host knows a kernel by the address of a stub, which calls this function of the runtime.
// So a kernel's handle, and all that launch it, are found by following references back from it.
// The trail ends at a symbol with one definition, which every caller means alike.
const stubMark = "__cudaPopCallConfiguration"

// hostCode is a batch as the host's linker sees it.
type hostCode struct {
	*batch
	pieces    map[string][]*object.Piece // by file
	weak      map[string]*object.Piece
	definedIn map[string]string // the file of each weak symbol
	launchers map[*object.Piece]bool
	renames   map[string]string
}

// renameLaunchers chooses new names for the handles and launching functions that several batches define.
func (u *unit) renameLaunchers(batches []*batch) ([]*hostCode, error) {
	var hosts []*hostCode
	for _, b := range batches {
		h, err := u.readHostCode(b)
		if err != nil {
			return nil, err
		}
		hosts = append(hosts, h)
	}
	for _, h := range hosts {
		h.findLaunchers(func(name string) bool { return h.isOneKernel(name, hosts) })
	}
	for i, h := range hosts {
		for _, name := range slices.Sorted(maps.Keys(h.weak)) {
			first := slices.IndexFunc(hosts, func(o *hostCode) bool { return o.launchers[o.weak[name]] })
			if !h.launchers[h.weak[name]] || first == i || h.isOneKernel(name, hosts) {
				continue
			}
			// Batches that share a kernel in their device link share its handle too.
			owner := slices.IndexFunc(hosts, func(o *hostCode) bool { return o == h || h.sharesKernel(name, o) })
			if owner == first {
				continue
			}
			suffix := fmt.Sprint(".cuthin", owner)
			h.renames[name] = name + suffix
			if group := h.weak[name].Group; group != "" {
				h.renames[group] = group + suffix
			}
		}
		if err := h.checkState(hosts[:i]); err != nil {
			return nil, err
		}
	}
	return hosts, nil
}

func (u *unit) readHostCode(b *batch) (*hostCode, error) {
	h := &hostCode{
		batch: b, pieces: map[string][]*object.Piece{}, weak: map[string]*object.Piece{}, definedIn: map[string]string{},
		launchers: map[*object.Piece]bool{}, renames: map[string]string{},
	}
	for _, file := range b.files {
		pieces, err := object.ReadPieces(u.resolve(file), file)
		if err != nil {
			return nil, err
		}
		h.pieces[file] = pieces
		for _, piece := range pieces {
			for _, name := range piece.Weak {
				if h.weak[name] == nil {
					h.weak[name] = piece
					h.definedIn[name] = file
				}
			}
		}
	}
	return h, nil
}

// sharesKernel reports whether a device link makes one of the two batches' kernels of that name.
func (h *hostCode) sharesKernel(name string, other *hostCode) bool {
	one, theirs := h.code.Defined[name], other.code.Defined[name]
	return one != nil && one.Kernel && theirs != nil && h.link == other.link && slices.Equal(h.arch, other.arch)
}

// isOneKernel reports whether all batches that have a handle of that name mean the same code by it.
func (h *hostCode) isOneKernel(name string, all []*hostCode) bool {
	others := 0
	for _, other := range all {
		if other != h && other.weak[name] != nil {
			if !h.sharesKernel(name, other) {
				return false
			}
			others++
		}
	}
	return others > 0
}

// findLaunchers marks the pieces that lead to a kernel of the batch's own, other than through a common one.
func (h *hostCode) findLaunchers(common func(kernel string) bool) {
	users := map[*object.Piece][]*object.Piece{}
	var queue []*object.Piece
	for _, piece := range slices.Concat(slices.Collect(maps.Values(h.pieces))...) {
		for _, used := range piece.Locals {
			users[used] = append(users[used], piece)
		}
		for _, name := range piece.Uses {
			if name == stubMark {
				queue = append(queue, piece)
			} else if used := h.weak[name]; used != nil {
				users[used] = append(users[used], piece)
			}
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		piece := queue[0]
		if !h.launchers[piece] && !slices.ContainsFunc(piece.Weak, common) {
			h.launchers[piece] = true
			queue = append(queue, users[piece]...)
		}
	}
}

// checkState refuses a variable that belongs with a renamed kernel and that an earlier batch has too.
// Nobody can tell whether the program needs one of it, as of a counter, or one for each
// copy, as of a flag that says that the kernel's attributes are set.
func (h *hostCode) checkState(earlier []*hostCode) error {
	for _, file := range h.files {
		for _, piece := range h.pieces[file] {
			if !h.launchers[piece] {
				continue
			}
			for _, name := range slices.Concat(piece.Weak, piece.Uses) {
				other := slices.IndexFunc(earlier, func(o *hostCode) bool { return o.weak[name] != nil })
				if other < 0 || h.weak[name] == nil || !h.weak[name].Variable || ofCCCL.MatchString(name) {
					continue
				}
				if kernel := h.kernelOfState(name, piece); kernel != "" {
					return fmt.Errorf("%s and %s have different settings, so each needs its own %s, but they share the variable %s; "+
						"give the files the same settings, or make static the function or variable in the header",
						earlier[other].definedIn[name], file, demangle.Filter(kernel), demangle.Filter(name))
				}
			}
		}
	}
	return nil
}

// kernelOfState returns the renamed symbol with which a variable that the piece uses belongs, or "".
func (h *hostCode) kernelOfState(variable string, piece *object.Piece) string {
	renamed := func(name string) bool { return h.renames[name] != "" }
	// A static variable of the function _Zf is named _ZZfE and its own name.
	inside, static := strings.CutPrefix(variable, "_ZZ")
	own := slices.IndexFunc(piece.Weak, func(name string) bool {
		return renamed(name) && (name == variable || static && strings.HasPrefix(inside, strings.TrimPrefix(name, "_Z")+"E"))
	})
	used := slices.IndexFunc(piece.Uses, renamed)
	// The variable's function may have been inlined, and left only its calls.
	configures := static && slices.ContainsFunc(piece.Uses, func(name string) bool {
		return strings.HasPrefix(name, "cudaFunc") || strings.HasPrefix(name, "cudaOccupancy")
	})
	switch {
	case used >= 0 && (own >= 0 || configures):
		return piece.Uses[used]
	case own >= 0:
		return piece.Weak[own]
	}
	return ""
}

func (h *hostCode) mentionsRenamed(file string) bool {
	return slices.ContainsFunc(h.pieces[file], func(piece *object.Piece) bool {
		return slices.ContainsFunc(slices.Concat(piece.Weak, piece.Uses), func(name string) bool { return h.renames[name] != "" })
	})
}

func (h *hostCode) renamesText() (text []byte) {
	for _, name := range slices.Sorted(maps.Keys(h.renames)) {
		text = fmt.Appendln(text, name, h.renames[name])
	}
	return text
}

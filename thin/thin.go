// Package thin decides what a binary keeps for a set of GPUs.
//
// [Open] scans a file once. [Input.Plan] then describes each variant as ranges
// of that file, so a variant can be sized, read or written with memory that
// does not depend on its size.
package thin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/device/stamp"
	"github.com/cuthin/cuthin/internal/device/verify"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/splice"
)

// Options say what a variant is for.
type Options struct {
	// Targets lists the GPUs that the variant must serve.
	Targets fatbin.List
	// KeepPTX keeps all PTX, so that later GPUs can still compile it.
	KeepPTX bool
	// Deep also shrinks fatbins in the data sections of a linked file, and
	// cuts the room before a fatbin that cannot move.
	Deep bool
	// Strip drops the symbol table and debug sections of a linked ELF file, with
	// or without device code. It moves no loaded byte.
	Strip bool
	// Compress, unless it is [fatbin.Raw], stores entries that way where that is
	// smaller. [fatbin.LZ4] also replaces all zstd, or else the plan fails.
	Compress fatbin.Compression
	// Precompile, if set, replaces PTX that a target would compile at load time.
	Precompile Compiler
	// DropSignature allows rewriting a signed PE file, which removes the signature.
	DropSignature bool
	// MoveOverlay allows rewriting a PE file whose appended data may be
	// found by its file offset, which the rewrite changes.
	MoveOverlay bool
	// AllowUnserved empties a file that has nothing for a target, as suits one
	// file among many, instead of returning an [UnservedError] or a [LostError].
	// Ask [Input.CheckLost] first, before you say that the result serves the targets.
	AllowUnserved bool
	// Keep, if set, takes the place of Targets and KeepPTX, and of their
	// promise. It returns the positions, in order, of a fatbin's entries that
	// stay. It is told whether the fatbin is input to a device link.
	Keep func(entries []fatbin.Entry, relocatable bool) []int
}

// An UnservedError says that nothing in a file runs on some GPUs.
type UnservedError struct {
	GPUs []fatbin.Arch
	// Has names the code that there is, as in sm_80 and compute_90. It is
	// empty if the file was emptied.
	Has []string
}

func (e *UnservedError) Error() string {
	gpus := phrase.List(e.GPUs)
	if len(e.Has) == 0 {
		return fmt.Sprintf("nothing here runs on %s: %s", gpus, emptiedEarlier)
	}
	return fmt.Sprintf("nothing here runs on %s (has %s); rebuild with %[1]s, or ask for another GPU", gpus, strings.Join(e.Has, ", "))
}

// An OptionError is a refusal that an option would lift.
type OptionError struct {
	// Option is the name of the option's field, as in "DropSignature".
	Option string
	Err    error
}

func (e *OptionError) Error() string { return e.Err.Error() }
func (e *OptionError) Unwrap() error { return e.Err }

// An Input is a scanned file. Its methods may be called from several goroutines.
type Input struct {
	file *scan.File
	// whole is file with the fatbins in objects' data too. Those never change,
	// so they are looked for only when an answer depends on them.
	whole     func() *scan.File
	unthinned func() []Notice
}

// Sniff reports whether a file that starts with head can be thinned at all. It
// looks at up to 64 bytes.
func Sniff(head []byte) bool { return scan.Sniff(head) }

// Open scans the size bytes of r, which must not change while the input or its
// plans are in use. It takes ELF and PE libraries and programs, objects,
// archives and fatbins. Anything else is an input with no device code.
func Open(r io.ReaderAt, size int64) (*Input, error) {
	file, err := scan.OpenRewritable(r, size)
	if err != nil {
		return nil, err
	}
	in := &Input{file: file, whole: sync.OnceValue(func() *scan.File {
		if !file.Linked() {
			if whole, err := scan.Open(r, size); err == nil {
				return whole
			}
		}
		return file
	})}
	in.unthinned = sync.OnceValue(in.findUnthinned)
	return in, nil
}

// HasDeviceCode reports whether the input holds any entry.
func (in *Input) HasDeviceCode() bool { return in.file.HasDeviceCode() || in.whole().HasDeviceCode() }

// Emptied reports whether the input once had kernels, and thinning or pruning
// has removed them all.
func (in *Input) Emptied() bool {
	empty, all := in.file.Emptied()
	if empty < all {
		return false
	}
	empty, all = in.whole().Emptied()
	if all == 0 || empty < all {
		return false
	}
	// The driver can fill an empty device link from its inputs.
	for leaf := range in.file.Leaves() {
		for r, c := range leaf.Fatbins() {
			if r.Role == scan.Relocatable && len(c.Entries) > 0 {
				return false
			}
		}
	}
	return true
}

// Serves reports whether any of the input's device code may run on gpu.
func (in *Input) Serves(gpu fatbin.Arch) bool {
	return in.file.Coverage(gpu).Runs() || in.whole().Coverage(gpu).Runs()
}

// Codes returns each kind and architecture of the input's device code once, as
// an entry that has no other field set: cubins first, oldest first.
func (in *Input) Codes() []fatbin.Entry {
	var codes []fatbin.Entry
	for _, code := range scan.Inventory(in.whole()) {
		codes = append(codes, code.Entry())
	}
	return codes
}

// unservedError says that none of the input's code runs on gpus.
func (in *Input) unservedError(gpus []fatbin.Arch) *UnservedError {
	return &UnservedError{GPUs: gpus, Has: phrase.Strings(in.Codes())}
}

// Plan works out one variant of the input.
func (in *Input) Plan(ctx context.Context, opts Options) (*Plan, error) {
	if opts.Keep != nil {
		opts.Targets, opts.KeepPTX = nil, false
	} else if len(opts.Targets) == 0 {
		return nil, errors.New("no GPU was named; set Options.Targets")
	}
	// Among many files, one that is planned only to be stripped does not fail the rest.
	bystander := opts.Strip && opts.AllowUnserved && !in.file.HasFatbins()
	if in.file.Unloadable != nil && !bystander {
		return nil, fmt.Errorf("the input cannot be loaded as it is: %w", in.file.Unloadable)
	}
	p := planner{Options: opts}
	unserved := slices.DeleteFunc(opts.Targets.GPUs(), func(gpu fatbin.Arch) bool { return opts.AllowUnserved || in.Serves(gpu) })
	lost := in.CheckLost(opts.Targets)
	switch {
	case lost != nil && !opts.AllowUnserved && !in.Emptied():
		return nil, lost
	case len(unserved) == 0 || opts.Targets.IsAll():
	case in.Emptied():
		return nil, &UnservedError{GPUs: unserved}
	case in.HasDeviceCode():
		return nil, in.unservedError(unserved)
	}
	body, err := p.file(ctx, in.file)
	if err != nil {
		return nil, err
	}
	if body == nil && opts.Strip {
		body = p.onlyStrip(in.file)
	}
	plan := &Plan{body: body, original: in.file, targets: opts.Targets, changed: body != nil, lost: p.lost.Or(in.lostBefore())}
	if body == nil {
		plan.body = splice.Of(in.file.R, 0, in.file.Size)
	}
	plan.notices = sync.OnceValue(func() []Notice {
		return append(p.notices(in, plan), p.estimates(in.file, plan.Size())...)
	})
	return plan, nil
}

// A Plan is the contents of one variant.
type Plan struct {
	body     *splice.Plan
	original *scan.File
	targets  fatbin.List
	changed  bool
	lost     stamp.Set
	// verified is what Verify found in the plan itself.
	verified atomic.Pointer[scan.File]
	// notices may read the input, so they are worked out only if they are asked for.
	notices func() []Notice
}

// Size returns the variant's size in bytes.
func (p *Plan) Size() int64 { return p.body.Size() }

// Changed reports whether the variant differs from the input.
func (p *Plan) Changed() bool { return p.changed }

// Advice returns what a user should be told about the variant. It may read a
// little of the input.
func (p *Plan) Advice() []Notice { return slices.Clone(p.notices()) }

// ReadAt reads the variant without writing it anywhere.
func (p *Plan) ReadAt(b []byte, offset int64) (int, error) { return p.body.ReadAt(b, offset) }

// WriteTo writes the variant to w.
func (p *Plan) WriteTo(w io.Writer) (int64, error) { return p.body.WriteTo(w) }

// WriteVerified fills the empty file f, which must be open for reading too, with
// the variant. It proves as much as [Plan.WriteTo] and then [Plan.Verify], in less
// time: the plan is verified while each part of f is read back and compared
// with it. Blocks of zeros become holes.
func (p *Plan) WriteVerified(ctx context.Context, f *os.File) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return p.Verify(p, p.Size()) })
	group.Go(func() error { return p.body.Store(ctx, f) })
	return group.Wait()
}

// Verify parses what was written afresh, and proves against the input that each
// target loads the same code and that the host's part is unchanged.
func (p *Plan) Verify(written io.ReaderAt, size int64) error {
	isOwn := written == p
	if isOwn {
		written = p.body // whose ranges of the input need not be read to be known equal
	}
	err := fmt.Errorf("%d bytes were written of the %d planned", size, p.Size())
	if size == p.Size() {
		var thinned *scan.File
		if thinned, err = scan.OpenVariant(written, size, p.original); err == nil {
			_, err = verify.Compare(p.original, thinned, p.targets)
		}
		if err == nil && isOwn {
			p.verified.Store(thinned)
		}
	}
	if err != nil {
		return fmt.Errorf("%w: %w; unless the input changed meanwhile, cuthin cannot thin this file", verify.ErrFailed, err)
	}
	return nil
}

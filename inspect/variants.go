package inspect

import (
	"cmp"
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/thin"
)

// slowToTrace is the host size from which reading the host code, as thin does,
// would be most of the time.
const slowToTrace = 16 << 20

// sizeVariants sizes each variant as thin would make it for one file of a folder.
func (f *SizedFile) sizeVariants(ctx context.Context, found *scan.File, list fatbin.List) error {
	f.Estimated = f.HostSize >= slowToTrace && found.Format == scan.ELF
	if f.Estimated {
		found.EstimateOnly()
	}
	input, err := thin.Open(found, found.Size)
	if err != nil {
		return err
	}
	// Deep makes a difference only around a fatbin that cannot move.
	refusals, mayGoDeeper := make([]error, len(f.Variants)), found.Linked() && (found.Trace() != nil || hasPinned(found))
	var group errgroup.Group
	group.SetLimit(min(runtime.GOMAXPROCS(0), 4))
	for i := range f.Variants {
		v := &f.Variants[i]
		if input.CheckLost(list.For(v.GPU)) != nil {
			continue // there is no such variant, as the stamp shows
		}
		size := func(deep bool) int64 {
			plan, err := input.Plan(ctx, thin.Options{Targets: list.For(v.GPU), Deep: deep, AllowUnserved: true, DropSignature: true, MoveOverlay: true})
			if err != nil {
				refusals[i] = err
				return f.Size
			}
			return plan.Size()
		}
		group.Go(func() error {
			v.Size = size(false)
			v.DeepSize = v.Size
			if mayGoDeeper {
				v.DeepSize = size(true)
			}
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if f.RefusalErr = cmp.Or(refusals...); f.RefusalErr != nil {
		f.Refusal = f.RefusalErr.Error()
	}
	return nil
}

func hasPinned(f *scan.File) bool {
	for _, c := range f.Fatbins() {
		if c.Hold != scan.Movable {
			return true
		}
	}
	return false
}

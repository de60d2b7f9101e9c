package pack

import (
	"cmp"
	"context"
	"math"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
)

const (
	// maxWorkers bounds the open files, the memory, and the room that temporary files take.
	maxWorkers = 16
	// Opening a member takes about as long as copying this much.
	openingCost = 32 << 10
)

// Workers returns how many members to work on at once. It is one more than the cores, since a worker often waits for the disk.
func Workers() int { return min(runtime.GOMAXPROCS(0)+1, maxWorkers) }

// Each visits lasting members in parallel, until visit returns an error. progress is as in [NewMeter].
func Each(ctx context.Context, members []*Member, progress func(done, total int64), visit func(ctx context.Context, i int) error) error {
	var total int64
	for _, m := range members {
		total += m.Size + openingCost
	}
	meter := NewMeter(progress, total)
	defer meter.Finish()

	group, working := errgroup.WithContext(ctx)
	group.SetLimit(Workers())
	for _, i := range schedule(members) {
		if working.Err() != nil {
			break
		}
		group.Go(func() error {
			defer meter.Add(members[i].Size + openingCost)
			return visit(working, i)
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// schedule puts the largest members first, so that the cores finish together.
// Small streamed ones go before even those, so that a bad one is refused quickly.
func schedule(members []*Member) []int {
	urgency := func(i int) int64 {
		if members[i].Info == nil && members[i].Size <= smallMember {
			return math.MaxInt64
		}
		return members[i].Size
	}
	order := make([]int, len(members))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(urgency(b), urgency(a)), a-b) })
	return order
}

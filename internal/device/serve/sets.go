package serve

import (
	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/stamp"
)

// Whole returns the GPUs that every fatbin runs on, and that lost nothing.
func (r Reach) Whole() stamp.Set {
	whole := r.Runs().Without(r.Incomplete).Without(r.Lost)
	for gpus := range r.fatbins {
		whole = whole.And(gpus)
	}
	return whole
}

// Served returns the GPUs that are served by files which were made for some.
func (r Reach) Served(madeFor []fatbin.Arch) stamp.Set {
	purpose := PurposeOf(madeFor, func(fatbin.Arch) Reach { return r }, nil)
	return stamp.Where(func(gpu fatbin.Arch) bool { return r.Ask(gpu, purpose) == Served })
}

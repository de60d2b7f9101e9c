package thin

import (
	"context"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
)

// deepSaving returns how much smaller [Options.Deep] would make the variant of the planned size, or 0 if it would be refused.
// The room around the fatbins does not tell: an embedded library or an exported array cannot be cut.
func (p *planner) deepSaving(f *scan.File, planned int64) int64 {
	size := func(deep bool) (int64, error) {
		trial := planner{Options: p.Options, onlySize: true}
		trial.Deep = deep
		// Recoding is slow, and what it saves is not Deep's doing.
		trial.Precompile = nil
		trial.Compress = fatbin.Raw
		trial.Strip = false
		body, err := trial.file(context.Background(), f)
		if err != nil || body == nil {
			return f.Size, err
		}
		return body.Size(), nil
	}
	deep, err := size(true)
	if err != nil {
		return 0
	}
	if p.Precompile == nil && p.Compress == fatbin.Raw && !p.Strip {
		return planned - deep
	}
	plain, err := size(false)
	if err != nil {
		return 0
	}
	return plain - deep
}

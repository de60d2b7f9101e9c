package thin

import (
	"context"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
)

// deepSaving returns how much smaller [Options.Deep] would make the variant, or 0 if it would be refused.
// The room around the fatbins does not tell: an embedded library or an exported array cannot be cut.
func (p *planner) deepSaving(f *scan.File) int64 {
	size := func(deep bool) (int64, error) {
		trial := planner{Options: p.Options}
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
	plain, err := size(false)
	if err != nil {
		return 0
	}
	deep, err := size(true)
	if err != nil {
		return 0
	}
	return plain - deep
}

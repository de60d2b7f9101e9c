package dir

import (
	"context"
	"os"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/safefile"
)

// recover clears what a killed process left in the folder. If the process had replaced
// only some of a file's names, the others follow, so that they are one file again.
func (h *holding) recover(ctx context.Context, job *pack.Job) error {
	finished := map[string]bool{}
	for _, m := range h.temporary {
		if id, names := identify(m.Path, m.Info); names > 1 && m.Kind == pack.File {
			finished[m.Path] = h.first[linkGroup{id: id}] != ""
		}
	}
	renamed := false
	for _, m := range h.members {
		if len(finished) == 0 || m.Kind != pack.File {
			continue
		}
		if waiting := safefile.AliasPath(m.Path, m.Info); finished[waiting] {
			if err := os.Rename(waiting, m.Path); err != nil {
				return safefile.Explain(m.Path, err)
			}
			renamed = true
		}
	}
	for _, m := range h.temporary {
		// A folder belongs to a copy, and the next try at that copy removes it.
		if m.Kind != pack.Folder {
			if err := safefile.RemoveLeftover(m.Path); err != nil {
				return safefile.Explain(m.Path, err)
			}
		}
	}
	if renamed {
		return h.list(ctx, job)
	}
	return nil
}

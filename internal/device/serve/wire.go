package serve

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/cuthin/cuthin/internal/device/stamp"
)

// A storedReach is a [Reach] in JSON. Equal reaches give the same bytes.
type storedReach struct {
	Lost, Incomplete []byte
	Stamped          bool
	Fatbins          []storedCount
}

type storedCount struct {
	GPUs  []byte
	Count int
}

// MarshalJSON implements [json.Marshaler].
func (r Reach) MarshalJSON() ([]byte, error) {
	trimmed := func(s stamp.Set) []byte { return bytes.TrimRight(s[:], "\x00") }
	stored := storedReach{Lost: trimmed(r.Lost), Incomplete: trimmed(r.Incomplete), Stamped: r.Stamped}
	for gpus, n := range r.fatbins {
		stored.Fatbins = append(stored.Fatbins, storedCount{trimmed(gpus), n})
	}
	slices.SortFunc(stored.Fatbins, func(a, b storedCount) int { return bytes.Compare(a.GPUs, b.GPUs) })
	return json.Marshal(stored)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (r *Reach) UnmarshalJSON(text []byte) error {
	var stored storedReach
	err := json.Unmarshal(text, &stored)
	*r = Reach{Stamped: stored.Stamped, fatbins: map[stamp.Set]int{}}
	copy(r.Lost[:], stored.Lost)
	copy(r.Incomplete[:], stored.Incomplete)
	for _, count := range stored.Fatbins {
		var gpus stamp.Set
		copy(gpus[:], count.GPUs)
		r.fatbins[gpus] = count.Count
	}
	return err
}

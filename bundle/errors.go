package bundle

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/phrase"
)

// A Failure is a file, among several, that could not be dealt with.
type Failure struct {
	Path string `json:"path"`
	// Message is Err in words, and names the file.
	Message string `json:"error"`
	Err     error  `json:"-"`
}

// A UsageError says that the options are at fault, and not the input.
type UsageError = pack.UsageError

// A BudgetError says that an output would be too large, so nothing was written.
type BudgetError struct {
	Output        string
	Size, MaxSize int64
	// GPUs counts those that the output was to serve.
	GPUs int

	largest []pack.Part
}

func (e *BudgetError) Error() string {
	var largest []string
	for _, p := range e.largest {
		largest = append(largest, fmt.Sprintf("%s %v", phrase.Name(p.Name), phrase.Size(p.Size)))
	}
	return fmt.Sprintf("%s would be %v, which is %v over the limit of %v; nothing was written. Largest: %s",
		e.Output, phrase.Size(e.Size), phrase.Size(e.Size-e.MaxSize), phrase.Size(e.MaxSize), strings.Join(largest, ", "))
}

// checkBudget holds a draft to a limit, unless that is 0. An image counts at its size to pull.
func checkBudget(d *pack.Draft, limit int64) error {
	const shown = 5
	size := d.Size
	if d.Image != nil {
		size = d.Image.PullSize
	}
	if limit == 0 || size <= limit {
		return nil
	}
	largest := d.Parts()
	slices.SortFunc(largest, func(a, b pack.Part) int { return cmp.Or(cmp.Compare(b.Size, a.Size), cmp.Compare(a.Name, b.Name)) })
	return &BudgetError{Output: d.Path, Size: size, MaxSize: limit, GPUs: len(d.Targets.GPUs()), largest: largest[:min(len(largest), shown)]}
}

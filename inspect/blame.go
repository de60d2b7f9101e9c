package inspect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/bundle"
	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/blame"
	"github.com/cuthin/cuthin/internal/phrase"
)

// A Grouping says what a row of a [BlameReport] or a [DiffReport] stands for. The values appear in JSON.
type Grouping string

const (
	ByTemplate  Grouping = "template" // all functions of one name, whatever their arguments
	ByKernel    Grouping = "kernel"
	ByNamespace Grouping = "namespace"
	BySource    Grouping = "source"
	BySection   Grouping = "section" // what the bytes are for, such as code or names
)

// BlameOptions say what [Blame] reports.
type BlameOptions struct {
	// By is [ByTemplate] if it is empty.
	By Grouping
	// Targets limits the report to the entries that these GPUs load.
	Targets fatbin.List
	// Top, if it is above zero, limits the rows.
	Top int
	// Duplicates makes the rows the kernels that several fatbins hold, the most wasteful first. By is then ignored.
	Duplicates bool
	Registries bundle.RegistryOptions
	Observer   bundle.Observer
}

// A BlameReport is the result of [Blame].
type BlameReport struct {
	Paths []string `json:"paths"`
	By    Grouping `json:"by"`
	// Size is that of the entries counted, as they are stored. Code is their machine code, uncompressed.
	Size      int64 `json:"size"`
	Code      int64 `json:"code"`
	Fatbins   int   `json:"fatbins"`
	Entries   int   `json:"entries"`
	Functions int   `json:"functions"`
	// Rows and Rest add up to Size and Code.
	Rows    []Row    `json:"rows"`
	Rest    Rest     `json:"rest"`
	Savings []Saving `json:"savings"`
	// Unreadable explains each entry that is counted in the row of unreadable ones.
	Unreadable []string         `json:"unreadable"`
	Failed     []bundle.Failure `json:"failed"`
	Unopened   []Unopened       `json:"unopened,omitempty"`
	// HIP is the code for AMD's GPUs, which is in no row and no total.
	HIP []HIPCode `json:"hip,omitempty"`

	fatbins []*blame.Fatbin
	inputs  []string
	gpus    []fatbin.Arch
}

// A Row is one group of bytes.
type Row struct {
	// Name is demangled. It is in parentheses for bytes that belong to no function.
	Name string `json:"name"`
	// Symbol is the mangled name, if the row is one function.
	Symbol string `json:"symbol,omitempty"`
	// Code is the machine code of every copy, uncompressed.
	Code int64 `json:"code"`
	// Size is the row's share of the bytes as stored. Within a compressed entry, that is an estimate.
	Size int64 `json:"size"`
	// Copies counts the fatbins that it occurs in.
	Copies int `json:"copies"`
	// Functions counts the functions that are folded into the row, such as the instantiations of a template.
	Functions int `json:"functions"`
	// Sources and Wasted are set for a duplicate: where its copies are, and what all but one of them take.
	Sources []string `json:"sources,omitempty"`
	Wasted  int64    `json:"wasted,omitempty"`
}

// A Rest is all that the rows of a report leave out.
type Rest struct {
	// Rows counts those that were cut off.
	Rows int   `json:"rows"`
	Code int64 `json:"code"`
	Size int64 `json:"size"`
}

// A Saving is something that can be done about the size. Savings overlap, so they do not add up.
type Saving struct {
	// Kind is duplicates, line-tables, compression or ptx.
	Kind string `json:"kind"`
	Size int64  `json:"size"`
	// What says which bytes these are.
	What string `json:"what"`
}

// Blame reports which functions, sources or sections the device code in some paths comes from.
// It takes what [Sizes] takes. One of several files that cannot be read is listed in Failed.
func Blame(ctx context.Context, paths []string, opts BlameOptions) (*BlameReport, error) {
	by := cmp.Or(opts.By, ByTemplate)
	if err := by.check(); err != nil {
		return nil, err
	}
	read, err := readAccount(ctx, blame.NewLedger(opts.Targets.GPUs(), true), paths, opts.Observer, opts.Registries)
	if err != nil {
		return nil, err
	}
	total, duplicates := blame.Sum(read.fatbins), blame.Duplicates(read.fatbins)
	r := &BlameReport{
		Paths: paths, By: by, Size: total.Size, Code: total.Code, Fatbins: len(read.fatbins), Entries: total.Entries, Functions: total.Functions,
		Rows: []Row{}, Savings: savings(total, duplicates), Unreadable: read.unreadable, Failed: read.failed,
		Unopened: read.unopened, HIP: hipOf(read.scans...), fatbins: read.fatbins, inputs: read.inputs, gpus: opts.Targets.GPUs(),
	}

	rows := duplicates
	if opts.Duplicates {
		r.By = ByKernel
	} else {
		rows = nil
		for _, g := range by.groups(read.fatbins, blame.ByKernel) {
			rows = append(rows, blame.Duplicate{Group: g})
		}
	}
	shown := top(rows, opts.Top)
	r.Rest = Rest{len(rows) - len(shown), r.Code, r.Size}
	for _, g := range shown {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		row := r.By.row(g.Group)
		row.Sources, row.Wasted = g.Sources, g.Wasted
		r.Rows = append(r.Rows, row)
		r.Rest.Code -= row.Code
		r.Rest.Size -= row.Size
	}
	return r, nil
}

func top[T any](rows []T, n int) []T {
	if n > 0 && n < len(rows) {
		return rows[:n]
	}
	return rows
}

func (by Grouping) check() error {
	if slices.Contains([]Grouping{ByTemplate, ByKernel, ByNamespace, BySource, BySection}, by) {
		return nil
	}
	return &bundle.UsageError{Err: fmt.Errorf("cannot group by %q; choose template, kernel, namespace, source or section", string(by))}
}

// groups divides the fatbins' bytes. byKernel says which functions are the same one.
func (by Grouping) groups(fatbins []*blame.Fatbin, byKernel func(blame.Item) blame.Key) []*blame.Group {
	switch by {
	case ByKernel:
		return blame.Groups(fatbins, byKernel)
	case ByNamespace:
		return blame.Groups(fatbins, blame.ByNamespace)
	case BySource:
		return blame.Groups(fatbins, blame.BySource)
	case BySection:
		return blame.Sections(fatbins)
	}
	return blame.Groups(fatbins, blame.ByTemplate)
}

func (by Grouping) row(g *blame.Group) Row {
	row := Row{Name: g.Name, Code: g.Code, Size: g.Size, Copies: g.Copies, Functions: g.Functions}
	if by == ByKernel && g.OfFunctions {
		row.Name, row.Symbol = g.Demangled(), g.Symbol()
	}
	return row
}

// savings lists what would save anything, largest first.
func savings(total blame.Totals, duplicates []blame.Duplicate) []Saving {
	var wasted int64
	for _, d := range duplicates {
		wasted += d.Wasted
	}
	all := []Saving{
		{"duplicates", wasted, "extra copies of " + phrase.Count(len(duplicates), "kernel")},
		{"line-tables", total.Debug, "line tables and debug information"},
		{"compression", total.Compressible, "uncompressed cubins"},
		{"ptx", total.PTX, "PTX beside cubins"},
	}
	slices.SortStableFunc(all, func(a, b Saving) int { return cmp.Compare(b.Size, a.Size) })
	return slices.DeleteFunc(all, func(s Saving) bool { return s.Size == 0 })
}

// WritePage writes all that was counted as a treemap, in one HTML file that loads nothing.
// It fails with [ErrOverwrite] rather than replace a binary or an input.
func (r *BlameReport) WritePage(path string) error {
	var notes []string
	for _, s := range r.Savings {
		notes = append(notes, fmt.Sprintf("Could save %v: %s", phrase.Size(s.Size), s.What))
	}
	for _, f := range r.Failed {
		notes = append(notes, "Not counted: "+f.Message)
	}
	for _, p := range r.Unopened {
		notes = append(notes, fmt.Sprintf("Not counted: %s, which is %s", p.Path, p.Advice))
	}
	for _, code := range r.HIP {
		notes = append(notes, fmt.Sprintf("Not counted: %v of HIP code for %s", phrase.Size(code.Size), code.Target))
	}
	page := blame.Page{Title: strings.Join(r.Paths, ", "), Scope: scopeOf(r.gpus), View: string(r.By), Notes: notes}
	return writePage(path, r.inputs, func() ([]byte, error) { return page.Render(r.fatbins) })
}

// scopeOf says which code is counted for the GPUs.
func scopeOf(gpus []fatbin.Arch) string {
	if len(gpus) == 0 {
		return "All device code"
	}
	names := phrase.Strings(gpus)
	for i, name := range names {
		if products := phrase.Products(name); products != "" {
			names[i] += " (" + products + ")"
		}
	}
	return "Device code for " + strings.Join(names, ", ")
}

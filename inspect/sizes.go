package inspect

import (
	"context"
	"encoding/json"
	"io"
	"slices"

	"github.com/cuthin/cuthin/bundle"
	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/templates"
)

// SizeOptions say what [Sizes] works out.
type SizeOptions struct {
	// Targets lists the GPUs to size variants for. The default is each that there is code for.
	Targets    fatbin.List
	Registries bundle.RegistryOptions
	Observer   bundle.Observer
}

// A SizeReport is the result of [Sizes].
type SizeReport struct {
	Paths []string `json:"paths"`
	// Files lists those that were named, and those in packages that have device code.
	Files []SizedFile `json:"files"`
	Total Breakdown   `json:"total"`
	// FilesRead counts the others too.
	FilesRead int              `json:"files_read"`
	Failed    []bundle.Failure `json:"failed"`
	Unopened  []Unopened       `json:"unopened,omitempty"`
}

// A SizedFile is one file of a [SizeReport].
type SizedFile struct {
	Path string `json:"path"`
	// Format is elf, elf-object, pe, coff-object, archive, import-library, fatbin, cubin, ptx or other.
	Format string `json:"format"`
	Breakdown
	// Stamp is set for a library or a program that was thinned.
	Stamp *Stamp `json:"stamp,omitempty"`
	// Refusal says why the file cannot be thinned. Its variants then have its own size.
	Refusal    string `json:"refusal,omitempty"`
	RefusalErr error  `json:"-"`
}

// A Breakdown says where the bytes are in a file, or in several together.
type Breakdown struct {
	Size int64 `json:"size"`
	// HostSize is all that is not in Code or HIP.
	HostSize int64     `json:"host_size"`
	Fatbins  int       `json:"fatbins"`
	Code     []Code    `json:"code"`
	Variants []Variant `json:"variants"`
	// EmbeddedCubins is how many of the entries in Code are plain arrays, which thinning leaves in place.
	EmbeddedCubins int       `json:"embedded_cubins,omitempty"`
	HIP            []HIPCode `json:"hip,omitempty"`
	// Estimated is set if the variants were sized without reading the host code.
	Estimated bool `json:"estimated"`
}

// A Code is all the entries of one kind and architecture, as they are stored.
type Code struct {
	Name    string      `json:"name"`
	Kind    string      `json:"kind"`
	Arch    fatbin.Arch `json:"arch"`
	Entries int         `json:"entries"`
	Size    int64       `json:"size"`
}

// A Variant is what thinning for one GPU would leave.
type Variant struct {
	GPU     fatbin.Arch `json:"gpu"`
	Verdict Verdict     `json:"verdict"`
	Size    int64       `json:"size"`
	// DeepSize is the size if fatbins in data sections are thinned too.
	DeepSize int64 `json:"deep_size"`
}

// Sizes reports where the bytes are in some binaries, folders or wheels, and what thinning
// would save. One of several files that cannot be read is listed in Failed, which is no error.
func Sizes(ctx context.Context, paths []string, opts SizeOptions) (*SizeReport, error) {
	s, err := openSurvey(ctx, paths, opts.Observer, opts.Registries)
	if err != nil {
		return nil, err
	}
	defer s.close()
	s.searches = true
	if err := s.scan(ctx, nil); err != nil {
		return nil, err
	}
	s.forgetRepeats()
	list := opts.Targets
	if len(list) == 0 {
		list = builtFor(s)
	}
	files, err := sizeFiles(ctx, s, list)
	if err != nil {
		return nil, err
	}

	report := &SizeReport{Paths: paths, Files: files, Total: breakdownOf(ctx, list, s.scans()...), FilesRead: len(s.files) + s.others, Unopened: s.unopened()}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	for _, f := range files {
		report.Total.Estimated = report.Total.Estimated || f.Estimated
		for g, v := range f.Variants {
			report.Total.Variants[g].Size -= f.Size - v.Size
			report.Total.Variants[g].DeepSize -= f.Size - v.DeepSize
		}
	}
	if report.Failed, err = s.failures(); err != nil {
		return nil, err
	}
	return report, nil
}

// builtFor returns each GPU that some cubin or PTX is named after.
func builtFor(s *survey) (list fatbin.List) {
	var named fatbin.List
	for _, code := range scan.Inventory(s.scans()...) {
		if code.Kind == fatbin.Cubin || code.Kind == fatbin.PTX {
			named = append(named, fatbin.Target{Arch: code.Arch})
		}
	}
	// Each variant takes a pass over all the code, so made-up names must not multiply them.
	gpus, known := named.GPUs(), fatbin.Known()
	if len(gpus) > 2*len(known) {
		gpus = slices.DeleteFunc(gpus, func(gpu fatbin.Arch) bool { return !slices.Contains(known, gpu) })
	}
	for _, gpu := range gpus {
		list = append(list, fatbin.Target{Arch: gpu, Cubin: true})
	}
	return list
}

// sizeFiles describes each file that is listed, with its variants.
func sizeFiles(ctx context.Context, s *survey, list fatbin.List) ([]SizedFile, error) {
	files := make([]SizedFile, len(s.files))
	for i, f := range s.files {
		if f.listed() {
			files[i] = SizedFile{Path: f.Path, Format: string(f.found.Format), Breakdown: breakdownOf(ctx, list, f.found), Stamp: stampOf(f.found)}
		}
	}
	thinnable := func(f *surveyed) bool { return f.hasFatbins() && f.found.Bare == nil }
	err := s.each(ctx, "sizing", thinnable, func(i int, _ io.ReaderAt) error {
		return files[i].sizeVariants(ctx, s.files[i].found, list)
	})
	listed := []SizedFile{}
	for i, f := range s.files {
		if f.listed() {
			listed = append(listed, files[i])
		}
	}
	return listed, err
}

// breakdownOf sums some files. Their variants start at the full size,
// and are cut short if the context ends.
func breakdownOf(ctx context.Context, list fatbin.List, files ...*scan.File) Breakdown {
	sum := Breakdown{Code: []Code{}, Variants: []Variant{}, HIP: hipOf(files...)}
	for _, f := range files {
		sum.Size += f.Size
		sum.EmbeddedCubins += len(f.Unthinned.Arrays)
		for leaf := range f.Leaves() {
			for _, r := range leaf.Regions {
				sum.Fatbins += len(r.Fatbins)
			}
		}
	}
	sum.HostSize = sum.Size
	for _, code := range scan.Inventory(files...) {
		sum.Code = append(sum.Code, Code{code.String(), code.Kind.String(), code.Arch, code.Entries, code.Size})
		sum.HostSize -= code.Size
	}
	for _, code := range sum.HIP {
		sum.HostSize -= code.Size
	}
	for _, gpu := range list.GPUs() {
		if ctx.Err() != nil {
			break
		}
		sum.Variants = append(sum.Variants, Variant{gpu, verdictOf(gpu, files...), sum.Size, sum.Size})
	}
	return sum
}

// WritePage writes the report as one HTML file that runs no script and loads nothing.
// It fails with [ErrOverwrite] rather than replace a binary or an input.
func (r *SizeReport) WritePage(path string) error {
	inputs := slices.Clone(r.Paths)
	for _, f := range r.Files {
		inputs = append(inputs, f.Path)
	}
	return writePage(path, inputs, func() ([]byte, error) {
		data, err := json.Marshal(r)
		if err != nil {
			return nil, err
		}
		return templates.ReportPage(data)
	})
}

package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cuthin/cuthin/bundle"
	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/compat"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/phrase"
)

// CheckOptions say what [Check] asks of the code.
type CheckOptions struct {
	// Targets lists the GPUs to check for. It must not be empty.
	Targets fatbin.List
	// FailOn lists verdicts that are a problem if any one file gets them.
	FailOn []Verdict
	// Driver, if set, is a driver that must load the code, as in "550.54.15".
	Driver     string
	Registries bundle.RegistryOptions
	Observer   bundle.Observer
}

// A CheckReport is the result of [Check].
type CheckReport struct {
	OK     bool          `json:"ok"`
	GPUs   []fatbin.Arch `json:"gpus"`
	Driver string        `json:"driver,omitempty"`
	// Files lists those that were named, and those in packages that have device code.
	Files []CheckedFile `json:"files"`
	// Problems says why OK is false.
	Problems []Problem        `json:"problems"`
	Failed   []bundle.Failure `json:"failed"`
	Unopened []Unopened       `json:"unopened,omitempty"`
	// Build has the fewest cubins that serve the GPUs.
	Build Build `json:"build"`
}

// A CheckedFile is one file of a [CheckReport].
type CheckedFile struct {
	Path string `json:"path"`
	// Format is as in [SizedFile].
	Format string `json:"format"`
	// Has names its code, as in sm_90a or compute_90.
	Has []string `json:"has"`
	// Unloadable says why the file runs on no GPU, whatever code it has.
	Unloadable string `json:"unloadable,omitempty"`
	// EmbeddedCubins and HIP are as in [Breakdown]. HIP code is not judged.
	EmbeddedCubins int       `json:"embedded_cubins,omitempty"`
	HIP            []HIPCode `json:"hip,omitempty"`
	// Stamp is set for a library or a program that was thinned.
	Stamp *Stamp `json:"stamp,omitempty"`
	// GPUs is empty if the file has no fatbins and no cubins.
	GPUs []Finding `json:"gpus"`

	root    int
	whyLost string
}

// A Problem is one reason why a check failed. In JSON it is its text.
type Problem struct {
	Text string
	// Option names the field of [CheckOptions] that makes it a problem, if one does.
	Option string
}

// MarshalText returns the problem's text.
func (p Problem) MarshalText() ([]byte, error) { return []byte(p.Text), nil }

// A Build is one list of architectures, as three build systems spell it.
type Build struct {
	Gencode []string `json:"gencode"`
	CMake   string   `json:"cmake_cuda_architectures"`
	Torch   string   `json:"torch_cuda_arch_list"`
	// Toolkit says, in words, which toolkits take the list.
	Toolkit string `json:"toolkit"`
}

// Check judges each file in some binaries, folders or wheels for each GPU. The report is not
// OK if nothing in some path runs on some GPU, if thinning took kernels from some GPU, if no path
// has device code, or if a file cannot be read or loaded.
// Only the failure to read a path at all, or the only file, is an error.
func Check(ctx context.Context, paths []string, opts CheckOptions) (*CheckReport, error) {
	if len(opts.Targets) == 0 {
		return nil, &bundle.UsageError{Err: errors.New("name the GPUs to check for")}
	}
	driver, err := compat.ParseDriver(opts.Driver)
	if err != nil && opts.Driver != "" {
		return nil, &bundle.UsageError{Err: err}
	}
	s, err := openSurvey(ctx, paths, opts.Observer, opts.Registries)
	if err != nil {
		return nil, err
	}
	defer s.close()
	s.searches = true

	r := &CheckReport{GPUs: opts.Targets.GPUs(), Driver: driver.Version, Problems: []Problem{}, Build: Build(compat.Shortest(opts.Targets))}
	if r.Files, err = checkFiles(ctx, s, r.GPUs, opts.Driver != ""); err != nil {
		return nil, err
	}
	if r.Failed, err = s.failures(); err != nil {
		return nil, err
	}
	r.Unopened = s.unopened()
	r.checkPaths(paths)
	r.checkLost()
	r.checkVerdicts(opts.FailOn)
	if len(r.Failed) > 0 {
		r.fail("", "%s could not be read", phrase.Count(len(r.Failed), "file"))
	}
	if opts.Driver != "" {
		r.checkDriver(driver)
	}
	r.OK = len(r.Problems) == 0
	return r, nil
}

func checkFiles(ctx context.Context, s *survey, gpus []fatbin.Arch, openCubins bool) ([]CheckedFile, error) {
	findings := make([][]Finding, len(s.files))
	err := s.scan(ctx, func(i int, f *scan.File) error {
		for _, gpu := range gpus {
			found, err := find(ctx, f, gpu, openCubins)
			if err != nil {
				return err
			}
			findings[i] = append(findings[i], found)
		}
		return nil
	})
	files := []CheckedFile{}
	losses := s.losses()
	for i, f := range s.files {
		if !f.listed() {
			continue
		}
		file := CheckedFile{Path: f.Path, Format: string(f.found.Format), GPUs: append([]Finding{}, findings[i]...), root: f.root}
		file.Has = append([]string{}, phrase.Strings(scan.Inventory(f.found))...)
		file.EmbeddedCubins, file.HIP = len(f.found.Unthinned.Arrays), hipOf(f.found)
		if why := f.found.WhyNotLoaded(); why != nil {
			file.Unloadable = why.Error()
		}
		file.Stamp = stampOf(f.found)
		file.markLost(losses[i])
		files = append(files, file)
	}
	return files, err
}

func (r *CheckReport) fail(option, format string, args ...any) {
	r.Problems = append(r.Problems, Problem{fmt.Sprintf(format, args...), option})
}

// checkPaths asks that something in each path runs. A folder often holds a plugin
// for each GPU, so one file in it that does not run is no failure by itself.
func (r *CheckReport) checkPaths(paths []string) {
	judged := slices.DeleteFunc(slices.Clone(r.Files), func(f CheckedFile) bool { return len(f.GPUs) == 0 })
	if len(judged) == 0 && len(paths) > 0 {
		r.fail("", "%s", r.whyNothing())
	}
	byRoot := make([][]CheckedFile, len(paths))
	for _, f := range judged {
		if f.Unloadable != "" {
			r.fail("", "%s cannot be loaded: %s", phrase.Name(f.Path), f.Unloadable)
		} else {
			byRoot[f.root] = append(byRoot[f.root], f)
		}
	}
	for root, path := range paths {
		files := byRoot[root]
		var dead []fatbin.Arch
		for g, gpu := range r.GPUs {
			if len(files) > 0 && !slices.ContainsFunc(files, func(f CheckedFile) bool { return f.GPUs[g].Verdict != Nothing }) {
				dead = append(dead, gpu)
			}
		}
		if len(dead) > 0 {
			r.fail("", "nothing in %s runs on %s", phrase.Name(path), phrase.And(dead))
		}
	}
}

// whyNothing explains a check that had no file to judge.
func (r *CheckReport) whyNothing() string {
	switch {
	case len(r.Unopened) > 0:
		return fmt.Sprintf("there is nothing to check outside the %s that could not be looked into", phrase.Count(len(r.Unopened), "package"))
	case slices.ContainsFunc(r.Files, func(f CheckedFile) bool { return len(f.HIP) > 0 }):
		return "the only device code is for AMD's GPUs, so nothing runs on NVIDIA's"
	}
	return "no device code was found, so there is nothing to run"
}

func (r *CheckReport) checkVerdicts(unwanted []Verdict) {
	for _, gpu := range r.GPUs {
		for _, verdict := range slices.Compact(slices.Sorted(slices.Values(unwanted))) {
			n := r.Count(gpu, verdict)
			if n > 0 {
				r.fail("FailOn", "%s: that is the verdict on %s for %v", verdict, phrase.Count(n, "file"), gpu)
			}
		}
	}
}

// checkDriver names each GPU that the driver cannot drive, and each file
// that has code for a GPU which the driver cannot load.
func (r *CheckReport) checkDriver(driver compat.Driver) {
	for _, gpu := range r.GPUs {
		if err := driver.Supports(gpu); err != nil {
			r.fail("Driver", "%v", err)
		}
	}
	for _, f := range r.Files {
		for _, found := range f.GPUs {
			if found.Verdict != Nothing && found.MinDriver > driver.Branch {
				r.fail("Driver", "driver %s cannot load %s on %v: that needs driver %d or newer", driver.Version, phrase.Name(f.Path), found.GPU, found.MinDriver)
			}
		}
	}
}

// Count returns how many files get a verdict for a GPU.
func (r *CheckReport) Count(gpu fatbin.Arch, verdict Verdict) (n int) {
	g := slices.Index(r.GPUs, gpu)
	for _, f := range r.Files {
		if g >= 0 && len(f.GPUs) > 0 && f.GPUs[g].Verdict == verdict {
			n++
		}
	}
	return n
}

// Package doctor finds out what a build on this machine would use, and whether it would work.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/build/manifest"
	"github.com/cuthin/cuthin/internal/build/opencl"
	"github.com/cuthin/cuthin/internal/build/toolkit"
	"github.com/cuthin/cuthin/internal/device/compat"
	"github.com/cuthin/cuthin/link"
)

// A Report is what was found. A build would fail for any of its Problems.
type Report struct {
	Toolkit      *Toolkit `json:"toolkit"`
	HostCompiler string   `json:"host_compiler"`
	TrialBuild   bool     `json:"trial_build"` // whether one ran and worked
	Launchers    []string `json:"launchers"`
	OpenCLClang  string   `json:"opencl_clang"`
	Driver       string   `json:"driver"`
	GPUs         []GPU    `json:"gpus"`
	Notes        []string `json:"notes"`
	Problems     []string `json:"problems"`
}

// A Toolkit is the CUDA toolkit that a build would use.
type Toolkit struct {
	Version string        `json:"version"`
	Path    string        `json:"path"`
	Source  string        `json:"source"`
	Arch    []fatbin.Arch `json:"arch"`
}

// A GPU is one of this machine's.
type GPU struct {
	Name  string      `json:"name"`
	Arch  fatbin.Arch `json:"arch"`
	Index int         `json:"-"` // as nvidia-smi counts
}

// Examine looks at the tools that the manifest at path chooses, and at the driver.
// With no path, it reads the working folder's manifest if there is one.
func Examine(ctx context.Context, path string) (*Report, error) {
	m := &manifest.Manifest{}
	if _, err := os.Stat(manifest.FileName); err == nil || path != "" {
		if m, err = manifest.Load(cmp.Or(path, manifest.FileName), manifest.HostTarget()); err != nil {
			return nil, err
		}
	}
	r := &Report{Launchers: []string{}, GPUs: []GPU{}, Notes: []string{}, Problems: []string{}}
	r.examineTools(ctx, m)
	r.examineDriver(ctx)
	return r, ctx.Err()
}

func (r *Report) problem(err error) {
	if err != nil && !slices.Contains(r.Problems, err.Error()) {
		r.Problems = append(r.Problems, err.Error())
	}
}

func (r *Report) examineTools(ctx context.Context, m *manifest.Manifest) {
	for _, name := range []string{"sccache", "ccache"} {
		if path, err := exec.LookPath(name); err == nil {
			r.Launchers = append(r.Launchers, path)
		}
	}
	if cl, err := opencl.Find(ctx, "", ""); err == nil {
		r.OpenCLClang = cl.Clang
	} else if len(m.OpenCL) > 0 {
		r.problem(err)
	}

	cuda, err := toolkit.Find(ctx, toolkit.Options{Version: m.CUDA})
	if err == nil {
		r.Toolkit = &Toolkit{cuda.Version, cuda.Root, cuda.Source, cuda.GPUs()}
	} else if !errors.Is(err, toolkit.ErrNone) {
		r.problem(err)
	} else if what, why := toolkit.WouldInstall(m.CUDA); why != nil {
		r.problem(fmt.Errorf("%w, and %w", err, why))
	} else {
		r.Notes = append(r.Notes, fmt.Sprintf("%v; the first build will install %s", err, what))
	}

	options := link.ToolchainOptions{CUDA: m.CUDA, HostCompiler: m.HostCompiler, Linker: m.Linker}
	tools, err := link.FindToolchain(ctx, options)
	if err == nil {
		r.HostCompiler = tools.HostCompiler()
		err = trialBuild(ctx, tools, m.Launcher)
		r.TrialBuild = err == nil
	} else if errors.Is(err, toolkit.ErrNone) { // said above; the host's tools were found
		options.DryRun = true
		if tools, err = link.FindToolchain(ctx, options); err == nil {
			r.HostCompiler = tools.HostCompiler()
		}
	}
	r.problem(err)
}

func trialBuild(ctx context.Context, tools *link.Toolchain, launcher []string) error {
	dir, err := os.MkdirTemp("", "cuthin-doctor-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	const source = `__global__ void kernel() {} extern "C" void trial() { kernel<<<1, 1>>>(); }` + "\n"
	if err := os.WriteFile(filepath.Join(dir, "trial.cu"), []byte(source), 0o666); err != nil {
		return err
	}
	plan, err := link.NewPlan(link.Project{
		Dir: dir, Arch: fatbin.List{{Arch: fatbin.Arch{Number: 75}, Cubin: true}}, Launcher: launcher,
		Libraries: []link.Library{{Name: "trial", Sources: []string{"trial.cu"}, Exports: []string{"trial"}}},
	}, tools)
	if err != nil {
		return err
	}
	return plan.Run(ctx, link.RunOptions{})
}

func (r *Report) examineDriver(ctx context.Context) {
	cards, err := toolkit.ListCards(ctx)
	if err != nil && !errors.Is(err, toolkit.ErrNoSMI) {
		r.Notes = append(r.Notes, err.Error())
	}
	for _, c := range cards {
		if majorOf(c.Driver) > 0 {
			r.Driver = c.Driver
		}
		if c.Arch.Number == 0 {
			r.Notes = append(r.Notes, fmt.Sprintf("nvidia-smi gives no compute capability for %v", c))
		} else {
			r.GPUs = append(r.GPUs, GPU{c.Name, c.Arch, c.Index})
		}
	}
	if r.Toolkit == nil || r.Driver == "" {
		return
	}
	need := compat.OldestDriver(majorOf(r.Toolkit.Version))
	if majorOf(r.Driver) < need {
		r.Notes = append(r.Notes, fmt.Sprintf("what CUDA %s builds needs driver %d or newer, so it will not run here; update the driver, or set cuda to an older release", r.Toolkit.Version, need))
	}
	for _, gpu := range r.GPUs {
		if !slices.Contains(r.Toolkit.Arch, gpu.Arch) {
			r.Notes = append(r.Notes, fmt.Sprintf("CUDA %s cannot build for the %s (%v); set cuda to a release that can", r.Toolkit.Version, gpu.Name, gpu.Arch))
		}
	}
}

func majorOf(version string) int {
	major, _, _ := strings.Cut(version, ".")
	n, _ := strconv.Atoi(major)
	return n
}

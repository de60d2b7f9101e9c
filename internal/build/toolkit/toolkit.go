// Package toolkit finds a CUDA toolkit, installing one if there is none.
package toolkit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/build/steps"
)

// Pinned is the version that is installed when none is asked for. It is the
// last that builds for Maxwell, Pascal and Volta.
const Pinned = "12.9"

// ErrNone is wrapped by the error that says that there is no toolkit.
var ErrNone = errors.New("no CUDA toolkit was found")

// A Toolkit is an installed CUDA toolkit.
type Toolkit struct {
	Root    string        // the folder that holds bin
	Version string        // "12.9.86"
	Source  string        // what led to it: "CUDA_HOME", "PATH"...
	Archs   []fatbin.Arch // what it builds for, suffixed ones too, oldest first

	help       string // of nvcc
	sourcePath bool
}

// Options say which toolkit is wanted.
type Options struct {
	Version string       // such as "13.1", "13" or "13.1.80"; empty takes the first that is found
	Install bool         // into the user's cache, if none is found
	Notice  func(string) // told of an installation; may be nil
}

type candidate struct {
	source, root string
	named        bool // the user pointed at it, so passing it over would be a surprise
}

// Find returns the first toolkit of CUDA_HOME, CUDA_PATH, PATH, the active
// conda environment, the usual folders and the user's cache.
func Find(ctx context.Context, o Options) (*Toolkit, error) {
	var others []string
	for _, c := range candidates(o.Version) {
		c.root = trueRoot(c.root)
		if !exists(program(c.root, "nvcc")) {
			if c.named {
				return nil, fmt.Errorf("%s is %s, which has no %s; point it at a CUDA toolkit, or unset it",
					c.source, c.root, program("", "nvcc"))
			}
			continue
		}
		t, err := open(ctx, c.root, c.source)
		if err != nil {
			return nil, err
		}
		if strings.HasPrefix(t.Version+".", releaseOf(o.Version)+".") || o.Version == "" {
			if o.Notice != nil && releaseOf(o.Version) != o.Version && t.Version != o.Version {
				o.Notice(fmt.Sprintf("taking nvcc %s for CUDA %s, since only the first two numbers choose a toolkit", t.Version, o.Version))
			}
			return t, nil
		}
		others = append(others, t.Version+" in "+t.Root)
	}
	none := ErrNone
	if o.Version != "" {
		none = fmt.Errorf("%w of version %s", ErrNone, o.Version)
	}
	if others != nil {
		none = fmt.Errorf("%w (only %s)", none, strings.Join(slices.Compact(others), ", "))
	}
	if !o.Install {
		return nil, none
	}
	t, err := installSomehow(ctx, o.Version, o.Notice)
	if err != nil {
		return nil, fmt.Errorf("%w, and %w", none, err)
	}
	return t, nil
}

// trueRoot turns a toolkit's targets/x86_64-linux, which conda's users put in
// CUDA_PATH and which has no tools but a link to nvcc, into the toolkit's own folder.
// On Windows it does the same for a conda prefix.
func trueRoot(root string) string {
	if exists(program(condaRoot(root), "nvcc")) {
		root = condaRoot(root)
	}
	real, err := filepath.EvalSymlinks(root)
	if err == nil && filepath.Base(filepath.Dir(real)) == "targets" && !exists(program(real, "ptxas")) {
		return filepath.Dir(filepath.Dir(real))
	}
	return root
}

func candidates(version string) []candidate {
	var list []candidate
	for _, name := range []string{"CUDA_HOME", "CUDA_PATH"} {
		root := os.Getenv(name)
		if root != "" {
			list = append(list, candidate{name, root, true})
		}
	}
	if nvcc, err := exec.LookPath("nvcc"); err == nil {
		// A link may lead to the toolkit, or to a compiler cache that poses as nvcc.
		if real, err := filepath.EvalSymlinks(nvcc); err == nil && filepath.Base(real) == filepath.Base(nvcc) {
			list = append(list, candidate{source: "PATH", root: filepath.Dir(filepath.Dir(real))})
		}
	}
	prefix := os.Getenv("CONDA_PREFIX")
	if prefix != "" {
		list = append(list, candidate{source: "CONDA_PREFIX", root: condaRoot(prefix)})
	}
	for _, pattern := range usualFolders {
		roots, _ := filepath.Glob(pattern)
		slices.SortFunc(roots, newestFirst)
		for _, root := range roots {
			list = append(list, candidate{source: "the usual folder", root: root})
		}
	}
	if prefix, err := cachePrefix(version); err == nil && !exists(prefix+unfinished) {
		list = append(list, candidate{source: cacheSource, root: condaRoot(prefix)})
	}
	if wheels, err := wheelsFor(version); err == nil {
		list = append(list, candidate{source: cacheSource, root: wheels.rootIn(wheels.prefix)})
	}
	return list
}

var usualFolders = func() []string {
	if runtime.GOOS == "windows" {
		return []string{filepath.Join(os.Getenv("ProgramFiles"), "NVIDIA GPU Computing Toolkit", "CUDA", "v*")}
	}
	return []string{"/usr/local/cuda", "/opt/cuda", "/usr/local/cuda-*"}
}()

var versionSuffix = regexp.MustCompile(`(\d+)\.(\d+)$`)

func newestFirst(a, b string) int {
	padded := func(path string) string {
		m := versionSuffix.FindStringSubmatch(path)
		if m != nil {
			return fmt.Sprintf("%4s%4s", m[1], m[2])
		}
		return ""
	}
	return strings.Compare(padded(b), padded(a))
}

var (
	versionLine = regexp.MustCompile(`release [\d.]+, V([\d.]+)`)
	helpArch    = regexp.MustCompile(`'(sm_\d+[af]?)'`)
)

// open asks the toolkit what it can do. The three questions take some 15 ms.
func open(ctx context.Context, root, source string) (*Toolkit, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	t := &Toolkit{Root: root, Source: source}
	var version string
	var g errgroup.Group
	for flag, into := range map[string]*string{"--version": &version, "--help": &t.help} {
		g.Go(func() error {
			out, err := exec.CommandContext(ctx, t.Tool("nvcc"), flag).Output()
			*into = string(out)
			return err
		})
	}
	// The option is undocumented. A front end that knows it goes on to ask for a source file.
	out, _ := exec.CommandContext(ctx, t.Tool("cudafe++"), "--orig_src_path_name=x").CombinedOutput()
	t.sourcePath = strings.Contains(string(out), "missing source file")
	err = g.Wait()
	m := versionLine.FindStringSubmatch(version)
	if err == nil && m == nil {
		err = errors.New("it names no CUDA release")
	}
	if err != nil {
		return nil, fmt.Errorf("%s (from %s) does not work: %w; repair it, or point CUDA_HOME at another toolkit", t.Tool("nvcc"), source, err)
	}
	t.Version = m[1]
	for _, m := range helpArch.FindAllStringSubmatch(t.help, -1) {
		var a fatbin.Arch
		if a.UnmarshalText([]byte(m[1])) == nil {
			t.Archs = append(t.Archs, a)
		}
	}
	slices.SortFunc(t.Archs, fatbin.Arch.Compare)
	t.Archs = slices.Compact(t.Archs)
	return t, nil
}

// Tool returns the path of one of the toolkit's programs, such as "ptxas".
func (t *Toolkit) Tool(name string) string { return program(t.Root, name) }

// GPUs returns the GPUs that the toolkit builds for, oldest first.
func (t *Toolkit) GPUs() []fatbin.Arch {
	return slices.DeleteFunc(slices.Clone(t.Archs), func(a fatbin.Arch) bool { return a != a.GPU() })
}

// CheckArch refuses an architecture that the toolkit cannot build for.
func (t *Toolkit) CheckArch(arch fatbin.Arch) error {
	if len(t.Archs) == 0 || slices.Contains(t.Archs, arch) {
		return nil
	}
	remedy := "use a newer toolkit"
	switch n := arch.Number; {
	case n < 50:
		remedy = "use CUDA 11 or older"
	case n < 75 || n == 101:
		remedy = `set cuda = "12.9"`
	case n <= 121:
		remedy = `set cuda = "13.1"`
	}
	var has []string
	for _, gpu := range t.GPUs() {
		has = append(has, gpu.String())
	}
	return fmt.Errorf("CUDA %s (%s) cannot build for %v; remove it from arch, or %s. This toolkit has %s",
		t.Version, t.Root, arch, remedy, strings.Join(has, ", "))
}

// HasOption reports whether nvcc documents an option, such as "--threads".
func (t *Toolkit) HasOption(name string) bool { return strings.Contains(t.help, "\n"+name+" ") }

// RenamesSources reports whether the front end takes --orig_src_path_name.
func (t *Toolkit) RenamesSources() bool { return t.sourcePath }

// Identity returns text that changes when any compiler of the toolkit does.
func (t *Toolkit) Identity() string {
	programs := []string{program(filepath.Join(t.Root, "nvvm"), "cicc")}
	for _, name := range []string{"nvcc", "cudafe++", "ptxas", "nvlink", "fatbinary"} {
		programs = append(programs, t.Tool(name))
	}
	return t.Version + "\n" + steps.Identity(programs...)
}

// IncludeDirs returns the folders of the toolkit's headers.
func (t *Toolkit) IncludeDirs() []string {
	return t.folders("cuda_runtime.h", []string{"include"}, "cccl")
}

// LibDirs returns the folders of the toolkit's libraries, then of the driver's stubs.
func (t *Toolkit) LibDirs() []string {
	if runtime.GOOS == "windows" {
		return t.folders("cudadevrt.lib", []string{"lib/x64", "lib"}, "stubs")
	}
	return t.folders("libcudadevrt.a", []string{"lib64", "lib", "lib/" + machine + "-linux-gnu"}, "stubs")
}

var machine = map[string]string{"amd64": "x86_64", "arm64": "aarch64", "ppc64le": "ppc64le"}[runtime.GOARCH]

// folders returns the first folder that holds sign, and its child if it has
// one. Folders under targets come first: conda's lib also holds a libstdc++
// that is not the host compiler's.
func (t *Toolkit) folders(sign string, names []string, child string) []string {
	for _, base := range []string{"targets/" + machine + "-linux", "targets/sbsa-linux", "."} {
		for _, name := range names {
			dir := filepath.Join(t.Root, base, name)
			if exists(filepath.Join(dir, sign)) {
				if exists(filepath.Join(dir, child)) {
					return []string{dir, filepath.Join(dir, child)}
				}
				return []string{dir}
			}
		}
	}
	return nil
}

func program(root, name string) string {
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	return filepath.Join(root, "bin", name)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

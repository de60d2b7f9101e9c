package release

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/cuthin/cuthin/bundle"
	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/build/manifest"
	"github.com/cuthin/cuthin/internal/build/python"
	"github.com/cuthin/cuthin/internal/build/steps"
	"github.com/cuthin/cuthin/internal/build/toolkit"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/link"
	"github.com/cuthin/cuthin/thin"
)

// A Project names a manifest, and says how to run its build.
type Project struct {
	// Manifest is the manifest's file, or its folder. The default is cuthin.toml.
	Manifest string
	// Arch holds lists of GPUs, as [fatbin.Parser] reads them, to build for instead
	// of the manifest's. If neither names any, CUDAARCHS or TORCH_CUDA_ARCH_LIST does.
	Arch []string
	// CUDA is the toolkit's release, such as "13" or "12.9", instead of the manifest's.
	// Wheels then have its major in their names, so those of two majors can lie side by side.
	CUDA string
	// Python is the interpreter, a version such as "3.12" or an environment's folder, instead of the manifest's.
	Python string
	// Jobs is how many commands run at a time. The default is one more than the cores.
	Jobs int
	// Debug compiles with -g and -G, into the folder debug of the build and dist folders.
	Debug bool
	// KeepGoing runs, after a failure, every command that does not depend on it.
	// The error then holds each failure.
	KeepGoing bool
	// DistDir, absolute or from the working folder, takes the outputs instead of the manifest's.
	DistDir string
	// Ran, if set, is told of each command that ran, one at a time.
	Ran func(link.Event)

	Observer bundle.Observer

	onlyLibraries bool // leave out what no wheel holds
}

// A project is a manifest with its tools found and its commands planned.
type project struct {
	*manifest.Manifest
	opts   Project
	target string // the system: "linux" or "windows"
	arm64  bool   // the target is linux-arm64, and this machine is another
	dryRun bool
	arch   fatbin.List
	tools  *link.Toolchain // nil, like plan, if the manifest has only OpenCL
	plan   *link.Plan
	openCL openCLPlan
	python *python.Interpreter // nil unless a library is built against one
	// leftToPython names the libraries that may have undefined symbols only for the interpreter's sake.
	leftToPython []string
	pythonLinks  map[string]string // the folder that each link leads to
}

func openProject(ctx context.Context, opts Project, target string, dryRun bool) (*project, error) {
	target = cmp.Or(target, manifest.HostTarget())
	system, err := systemOf(target)
	if err != nil {
		return nil, err
	}
	m, err := manifest.LoadInto(cmp.Or(opts.Manifest, manifest.FileName), system, buildSubfolder(isCross(target), opts.Debug))
	if err != nil {
		return nil, err
	}
	if opts.onlyLibraries {
		m.Programs = nil
		m.OpenCL = nil
	}
	p := &project{Manifest: m, opts: opts, target: system, arm64: isCross(target), dryRun: dryRun}
	for _, warning := range m.Warnings {
		p.notice(warning)
	}
	if err := cmp.Or(p.chooseCUDA(), p.chooseFolders()); err != nil {
		return nil, err
	}
	p.excuseGaps()
	// A mistake in the list should not wait for a toolkit to be installed.
	if _, err := p.archList(ctx, nil, func(string) {}); err != nil {
		return nil, err
	}
	var all []fatbin.Arch
	if len(m.Built()) > 0 {
		p.tools, err = link.FindToolchain(ctx, link.ToolchainOptions{
			Target: target, CUDA: m.CUDA, HostCompiler: m.HostCompiler, Linker: m.Linker,
			Install: true, DryRun: dryRun, Notice: p.notice,
		})
		if err != nil {
			return nil, err
		}
		all = p.tools.GPUs()
		p.arm64 = p.tools.CrossesToArm64()
	}
	if err := p.findOpenCLTools(ctx, dryRun); err != nil {
		return nil, err
	}
	if all == nil {
		all = p.openCL.gpus
	}
	if p.arch, err = p.archList(ctx, all, p.notice); err != nil {
		return nil, err
	}
	if err := p.preparePython(ctx); err != nil {
		return nil, err
	}
	if err := p.findPackages(ctx); err != nil {
		return nil, err
	}
	var flags link.Flags
	if system == manifest.HostTarget() { // the environment's are for this system's tools
		flags, err = link.EnvironmentFlags()
	}
	if err != nil {
		return nil, err
	}
	if p.tools != nil {
		p.plan, err = link.NewPlan(link.Project{
			Dir: m.Dir, Arch: p.arch, Libraries: m.Linked(), Launcher: m.Launcher, ExtraPTX: p.impliedPTX(), Debug: opts.Debug,
			Generators: m.Generators, GeneratedDir: m.GeneratedDir, Flags: flags,
			BuildDir: m.BuildDir, OutDir: path.Join(m.DistDir, fatVariant), SymbolsDir: p.symbolsDir(),
		}, p.tools)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", m.Path, err)
		}
	}
	return p, p.planOpenCL()
}

// chooseCUDA applies the option that names the toolkit's release.
func (p *project) chooseCUDA() error {
	if p.opts.CUDA == "" {
		return nil
	}
	p.CUDA = strings.TrimLeft(strings.TrimSpace(p.opts.CUDA), "vV")
	if err := toolkit.CheckVersion(p.CUDA); err != nil {
		return &bundle.UsageError{Err: err}
	}
	return nil
}

// buildSubfolder is where, in the build and dist folders, a build keeps apart from the ordinary one.
func buildSubfolder(arm64, debug bool) (subfolder string) {
	if arm64 {
		subfolder = link.Arm64
	}
	if debug {
		subfolder = path.Join(subfolder, "debug")
	}
	return subfolder
}

// chooseFolders applies the options that move the build and dist folders.
func (p *project) chooseFolders() (err error) {
	if subfolder := buildSubfolder(p.arm64, p.opts.Debug); subfolder != "" {
		p.BuildDir, p.DistDir = path.Join(p.BuildDir, subfolder), path.Join(p.DistDir, subfolder)
	}
	dist := p.opts.DistDir
	if dist != "" && filepath.Dir(p.Path) != "." {
		dist, err = filepath.Abs(dist)
	}
	p.DistDir = cmp.Or(filepath.ToSlash(dist), p.DistDir)
	return err
}

// impliedPTX returns the PTX that the fat libraries get although the list does not name it.
func (p *project) impliedPTX() []fatbin.Arch {
	given := p.opts.Arch
	if len(given) == 0 {
		given = p.Arch
	}
	implied := toolkit.ImpliedPTX(given, p.arch)
	if len(implied) > 0 {
		p.notice(fmt.Sprintf("the fat library also gets PTX for %s, as it would from CMake or nvcc", phrase.And(implied)))
	}
	return implied
}

// archList reads the option, or else the manifest, or else the environment.
func (p *project) archList(ctx context.Context, all []fatbin.Arch, notice func(string)) (fatbin.List, error) {
	if len(p.opts.Arch) > 0 || len(p.Arch) == 0 {
		list, err := toolkit.ReadArch(ctx, p.opts.Arch, all, notice)
		if err != nil {
			return nil, &bundle.UsageError{Err: err}
		}
		return list, nil
	}
	list, err := toolkit.ReadArch(ctx, p.Arch, all, notice)
	if err != nil {
		return nil, p.At("arch", err)
	}
	return list, nil
}

func (p *project) libraries() []link.Output {
	if p.plan == nil {
		return nil
	}
	return p.plan.Outputs()
}

func (p *project) programs() []link.Output {
	if p.plan == nil {
		return nil
	}
	return p.plan.Programs()
}

func (p *project) commands() (commands []link.Command) {
	if p.plan != nil {
		commands = p.plan.Commands()
	}
	for _, s := range p.openCL.steps {
		commands = append(commands, commandOf(&s))
	}
	return commands
}

func commandOf(s *steps.Step) link.Command {
	return link.Command{Label: s.Label, Args: s.Args, Outputs: s.Outputs}
}

// shown turns a path from the manifest's folder into one from the user's.
func (p *project) shown(file string) string {
	if file == "" {
		return ""
	}
	return steps.Resolve(filepath.Dir(p.Path), filepath.FromSlash(file))
}

// lock keeps other builds and releases out until dist is consistent again.
func (p *project) lock(ctx context.Context) (unlock func(), err error) {
	return steps.Lock(ctx, p.shown(path.Join(p.BuildDir, "cuthin.lock")), p.notice)
}

func (p *project) notice(text string) {
	if p.opts.Observer.Notice != nil {
		p.opts.Observer.Notice(thin.Notice{Text: text})
	}
}

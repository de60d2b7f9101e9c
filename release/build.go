package release

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"slices"

	"github.com/cuthin/cuthin/internal/build/steps"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/link"
)

// BuildOptions say what [Build] builds.
type BuildOptions struct {
	Project
	// DryRun lists every command of a clean build, and runs none.
	DryRun bool
	// Target is the system to build for, "linux", "linux-arm64" or "windows". The default is
	// this machine. Linux can build for linux-arm64, and any other system needs DryRun.
	Target string
}

// A BuildResult is what [Build] made, or in a dry run would make.
type BuildResult struct {
	Target    string        `json:"target"`
	Arch      []string      `json:"arch"`
	Libraries []link.Output `json:"libraries"`
	Programs  []link.Output `json:"programs,omitempty"`
	// OpenCL lists the binaries of the OpenCL programs.
	OpenCL []string `json:"opencl,omitempty"`
	// Commands are those that ran, or in a dry run all.
	Commands []link.Command `json:"commands"`
}

// Build compiles what has changed, and links each library and program of a manifest into
// dist/fat. If there is no CUDA toolkit, it installs one into the user's cache.
func Build(ctx context.Context, opts BuildOptions) (*BuildResult, error) {
	p, err := openProject(ctx, opts.Project, opts.Target, opts.DryRun)
	if err != nil {
		return nil, err
	}
	result := &BuildResult{Target: p.targetName(), Arch: phrase.Strings(p.arch), Libraries: []link.Output{}, Commands: p.commands()}
	for _, o := range p.libraries() {
		result.Libraries = append(result.Libraries, link.Output{
			Name: o.Name, Path: p.shown(o.Path), ImportLibrary: p.shown(o.ImportLibrary), SonameFile: p.shown(o.SonameFile),
			Symbols: p.shown(o.Symbols),
		})
	}
	for _, o := range p.programs() {
		result.Programs = append(result.Programs, link.Output{Name: o.Name, Path: p.shown(o.Path), Symbols: p.shown(o.Symbols)})
	}
	for _, binary := range p.openCL.binaries {
		result.OpenCL = append(result.OpenCL, p.shown(binary.path))
	}
	if opts.DryRun {
		return result, nil
	}

	unlock, err := p.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if result.Commands, err = p.build(ctx); err != nil {
		return nil, err
	}
	p.noticeOldVariants()
	return result, nil
}

// noticeOldVariants warns if what has been built is not what the release in dist was made from.
func (p *project) noticeOldVariants() {
	record := p.shown(path.Join(p.DistDir, recordFile))
	text, err := os.ReadFile(record)
	var released Record
	if err != nil || json.Unmarshal(text, &released) != nil {
		return
	}
	sums := map[string]string{}
	for _, v := range released.variants() {
		sums[path.Join(p.DistDir, v.Path)] = v.SHA256
	}
	var built []string
	for _, o := range append(p.libraries(), p.programs()...) {
		built = append(built, o.Path)
	}
	for _, binary := range p.openCL.binaries {
		built = append(built, binary.path)
	}
	changed := func(file string) bool {
		sum := sums[path.Clean(file)]
		// A file that was last written before the release need not be read.
		return sum == "" || !olderThan(p.shown(file), record) && sumOf(p.shown(file)) != sum
	}
	if slices.ContainsFunc(built, changed) {
		p.notice(fmt.Sprintf("the variants in %s, which the loaders prefer, are from an earlier build; run cuthin release to renew them", p.shown(p.DistDir)))
	}
}

func olderThan(file, other string) bool {
	a, errA := os.Stat(file)
	b, errB := os.Stat(other)
	return errA == nil && errB == nil && a.ModTime().Before(b.ModTime())
}

// build runs what is out of date, and returns the commands that it ran.
func (p *project) build(ctx context.Context) ([]link.Command, error) {
	if err := p.linkPythonFolders(); err != nil {
		return nil, err
	}
	done, total := int64(0), int64(len(p.commands()))
	p.progress(0, total)
	defer p.progress(total, total)
	ran := []link.Command{}
	progress := func(e link.Event) {
		done++
		if done < total {
			p.progress(done, total)
		}
		if e.Ran {
			ran = append(ran, e.Command)
		}
		if e.Ran && p.opts.Ran != nil {
			p.opts.Ran(e)
		}
	}
	var err error
	if p.plan != nil {
		err = p.plan.Run(ctx, link.RunOptions{Jobs: p.opts.Jobs, KeepGoing: p.opts.KeepGoing, Notice: p.notice, Progress: progress})
	}
	if len(p.openCL.steps) > 0 && (err == nil || p.opts.KeepGoing && ctx.Err() == nil) {
		runner := steps.Runner{
			Dir: p.Dir, State: path.Join(p.BuildDir, "opencl.state"), Jobs: p.opts.Jobs, KeepGoing: p.opts.KeepGoing, Notice: p.notice,
			Report: func(e steps.Event) { progress(link.Event{Command: commandOf(e.Step), Ran: e.Ran, Output: e.Output}) },
		}
		err = steps.JoinFailures(err, runner.Run(ctx, p.openCL.steps))
	}
	if err != nil {
		return nil, err
	}
	if len(ran) == 0 {
		p.notice("everything is up to date")
	}
	if err := p.indexSymbols(); err != nil {
		return nil, err
	}
	if err := p.reviewVersionScripts(ctx); err != nil {
		return nil, err
	}
	return ran, p.checkUndefined(ctx)
}

func (p *project) progress(done, total int64) {
	if p.opts.Observer.Progress != nil {
		p.opts.Observer.Progress("building", done, total)
	}
}

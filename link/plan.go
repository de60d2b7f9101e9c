package link

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/cuthin/cuthin/internal/build/steps"
)

// A Plan is everything that building a project takes, as data.
type Plan struct {
	project   Project
	tools     *Toolchain
	identity  string
	headers   *steps.HeaderSearch
	steps     []steps.Step
	outputs   []Output
	programs  []Output
	generated []string // the outputs of the generators so far
	compiling []compileCommand
	surveys   []survey
}

// An Output is what is built for one library. Its paths are relative to the
// project's folder, unless the project's OutDir is absolute.
type Output struct {
	Name string `json:"name"`
	Path string `json:"path"`
	// ImportLibrary is the .lib of a DLL.
	ImportLibrary string `json:"import_library,omitempty"`
	// SonameFile is set if the library's soname differs from the name in Path.
	// It is then the real file, and Path is a symbolic link to it.
	SonameFile string `json:"soname_file,omitempty"`
	// Symbols is the file for debuggers, if the library was stripped.
	Symbols string `json:"symbols,omitempty"`
}

// A Command is one step of a plan. It runs in the project's folder.
type Command struct {
	Label string `json:"label"`
	// Args is the program and its arguments. It is empty where cuthin writes the outputs itself.
	Args    []string `json:"args,omitempty"`
	Outputs []string `json:"outputs"`
}

// String returns the command as a POSIX shell would take it.
func (c Command) String() string {
	if len(c.Args) == 0 {
		return "# cuthin writes " + strings.Join(c.Outputs, ", ")
	}
	return steps.Quote(c.Args...)
}

// compileCommand is an entry of compile_commands.json.
type compileCommand struct {
	Directory string   `json:"directory"`
	File      string   `json:"file"`
	Output    string   `json:"output"`
	Arguments []string `json:"arguments"`
}

// NewPlan checks a project and works out its commands. It runs and writes nothing.
func NewPlan(project Project, tools *Toolchain) (*Plan, error) {
	dir, err := filepath.Abs(project.Dir)
	if err != nil {
		return nil, err
	}
	project.Dir = dir
	project.BuildDir = argPath(cmp.Or(project.BuildDir, "build"))
	project.OutDir = argPath(cmp.Or(project.OutDir, "dist/fat"))
	if err := cmp.Or(project.check(), tools.checkArchs(project.Arch)); err != nil {
		return nil, err
	}
	p := &Plan{project: project, tools: tools, identity: tools.identity()}
	p.headers = steps.NewHeaderSearch(dir, []string{tools.host, "-x", "c++"})
	if tools.windows {
		p.headers = steps.NewHeaderSearch(dir, nil)
	}
	if err := p.addGenerators(); err != nil {
		return nil, err
	}
	for _, l := range project.Libraries {
		if err := p.addLibrary(l); err != nil {
			return nil, fmt.Errorf("%s %s: %w", l.kind(), l.Name, err)
		}
	}
	database, err := json.MarshalIndent(append([]compileCommand{}, p.compiling...), "", "  ")
	if err != nil {
		return nil, err
	}
	// First, so that an editor has it even when the build fails.
	write := steps.Write(dir, path.Join(project.BuildDir, "compile_commands.json"), append(database, '\n'))
	p.steps = slices.Insert(p.steps, 0, write)
	return p, nil
}

// A unit is one library while its steps are planned.
type unit struct {
	Library
	*Plan
	dir      string   // for its intermediate files
	compiled []string // the objects of its sources

	// These are set if its device code has several settings.
	mixed      bool
	separation separation
	compared   []string // the file that says that the separation holds
}

func (p *Plan) addLibrary(l Library) error {
	if len(p.generated) > 0 {
		l.IncludeDirs = append(slices.Clone(l.IncludeDirs), p.project.GeneratedDir)
	}
	l = p.withOutsideFlags(l)
	l.LibDirs = argPaths(l.LibDirs)
	l.LTO = l.LTO && !p.project.Debug
	if p.project.Debug && p.tools.windows {
		l.LinkFlags = append([]string{"/DEBUG"}, l.LinkFlags...)
	}
	u := &unit{Library: l, Plan: p, dir: p.workDir(l.Name)}
	if l.Program {
		u.dir = p.programDir(l.Name)
		u.Libs = p.project.withSiblings(l.Libs)
	}
	parts, err := u.parts()
	if err != nil {
		return err
	}
	u.Sources, u.Objects = l.files()
	batches := u.batches(parts)
	for _, part := range parts {
		part.mixed = len(batches) > 1
	}
	u.addCompiles(parts)
	if len(batches) > 1 {
		u.addComparison(parts, batches)
	}
	deviceObject := u.addDeviceLinks(parts)
	u.addSurvey(parts)
	u.compiled = u.addRenames(u.compiled)
	u.Objects = u.addRenames(u.Objects)
	if p.tools.windows {
		u.addWindowsLink(deviceObject)
	} else {
		u.addLinuxLink(deviceObject)
	}
	return nil
}

func (p *Plan) workDir(library string) string {
	return argPath(path.Join(p.project.BuildDir, p.tools.target(), library))
}

// add makes the steps wait for the generators, whose files any tool may turn out to read.
func (p *Plan) add(all ...steps.Step) {
	for _, s := range all {
		s.After = p.generated
		p.steps = append(p.steps, s)
	}
}

func (p *Plan) resolve(path string) string { return steps.Resolve(p.project.Dir, path) }

// publish copies a finished file to the output folder, and returns its path there.
func (p *Plan) publish(file string) string {
	to := path.Join(p.project.OutDir, path.Base(file))
	p.add(steps.Copy(p.project.Dir, file, to))
	return to
}

// findLib returns the first of the files that lies in one of the library's or
// the toolkit's folders, or "".
func (u *unit) findLib(files ...string) string {
	for _, dir := range slices.Concat(u.LibDirs, u.tools.libDirs) {
		for _, file := range files {
			found := argPath(path.Join(filepath.ToSlash(dir), file))
			if u.willExist(found) {
				return found
			}
		}
	}
	return ""
}

// argPath spells a path so that no tool takes it for an option or a response file.
func argPath(p string) string {
	p = filepath.ToSlash(filepath.Clean(p))
	if p[0] == '-' || p[0] == '@' {
		return "./" + p
	}
	return p
}

// argPaths also drops repeats, which would be linked twice.
func argPaths(paths []string) []string {
	var out []string
	seen := map[string]bool{}
	for _, p := range paths {
		p = argPath(p)
		if !seen[p] {
			seen[p], out = true, append(out, p)
		}
	}
	return out
}

// Outputs returns the libraries that the plan builds, in the project's order.
func (p *Plan) Outputs() []Output { return slices.Clone(p.outputs) }

// Commands returns every step, whether or not it is up to date. If groups turn out
// to share a kernel, [Plan.Run] adds the steps that give each its own copy.
func (p *Plan) Commands() []Command {
	commands := make([]Command, len(p.steps))
	for i := range p.steps {
		commands[i] = commandOf(&p.steps[i])
	}
	return commands
}

func commandOf(s *steps.Step) Command {
	return Command{Label: s.Label, Args: slices.Concat(s.Launcher, s.Args), Outputs: slices.Clone(s.Outputs)}
}

// RunOptions say how a plan is run.
type RunOptions struct {
	// Jobs is how many commands run at a time. The default suits this machine.
	Jobs int
	// KeepGoing runs, after a failure, every command that does not depend on it.
	// The error then holds each failure.
	KeepGoing bool
	// Notice, if set, is told when the build must wait for another in the same
	// folder, and how the machine code could be faster.
	Notice func(string)
	// Progress, if set, is called as each command ends, never concurrently.
	Progress func(Event)
}

// An Event is the end of one command.
type Event struct {
	Command Command
	Ran     bool   // false if it was up to date
	Output  string // the tool's warnings
}

// Run runs the commands that are out of date. A failed tool gives an error
// with the cause and remedy, where they are known, above the tool's own output.
// When ctx ends the tools are stopped, and no file is left half-written.
func (p *Plan) Run(ctx context.Context, o RunOptions) error {
	if p.tools.dryRun {
		return errors.New("this plan was made for a dry run")
	}
	l := p.project.Launcher
	if len(l) > 0 && lookPath(l[0], p.resolve(l[0])) == "" {
		return fmt.Errorf("the launcher %q is not a program here; install it, or remove the launcher key", l[0])
	}
	if err := p.clearGenerated(); err != nil {
		return err
	}
	runner := steps.Runner{Dir: p.project.Dir, State: path.Join(p.project.BuildDir, "link.state"), Jobs: o.Jobs, KeepGoing: o.KeepGoing, Notice: o.Notice}
	if len(l) > 0 && isSccache(l[0]) {
		// Clients that each try to start the server time out. This fails, harmlessly, if one is running.
		runner.Prepare = func() { p.askSccache(ctx, "--start-server") }
	}
	checkWorkers := sync.OnceFunc(func() { p.checkWorkers(ctx, o.Notice) })
	var advice []string
	reported := map[string]bool{}
	runner.Report = func(e steps.Event) {
		if reported[e.Step.Outputs[0]] && !e.Ran {
			return // before the plan changed
		}
		reported[e.Step.Outputs[0]] = true
		advice = append(advice, e.Advice...)
		if e.Ran && len(e.Step.Launcher) > 0 {
			checkWorkers()
		}
		if o.Progress != nil {
			o.Progress(Event{commandOf(e.Step), e.Ran, e.Output})
		}
	}
	err := runner.Run(ctx, p.steps)
	// Each library may find once that its links must be planned otherwise.
	for left := len(p.project.Libraries); left > 0 && errors.Is(err, errReplan); left-- {
		var again *Plan
		if again, err = NewPlan(p.project, p.tools); err == nil {
			p.steps = again.steps
			err = runner.Run(ctx, p.steps)
		}
	}
	if err != nil || o.Notice == nil {
		return err
	}
	slices.Sort(advice)
	for _, text := range slices.Concat(advice, p.adviseWholeProgram()) {
		o.Notice(text)
	}
	return nil
}

package release

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/bundle"
	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/build/steps"
	"github.com/cuthin/cuthin/internal/build/toolkit"
	"github.com/cuthin/cuthin/internal/phrase"
)

// TestOptions say which test programs [Test] runs.
type TestOptions struct {
	Project
	// Names are the programs to run. The default is all that have test = true.
	Names []string
	// Ended, if set, is told of each program as it ends.
	Ended func(TestRun)
}

// A TestResult is what [Test] found.
type TestResult struct {
	// OK says that no test failed.
	OK bool `json:"ok"`
	// Variant is "fat", or a name such as "sm_90".
	Variant string    `json:"variant"`
	Tests   []TestRun `json:"tests"`
}

// A TestRun is the end of one test program.
type TestRun struct {
	Name   string     `json:"name"`
	Path   string     `json:"path"`
	Status TestStatus `json:"status"`
	// Reason says how a failed program ended, as in "exit status 1".
	Reason string `json:"reason,omitempty"`
	// Output is the end of what it printed on both streams.
	Output string `json:"output"`
}

// A TestStatus is how a test program ended.
type TestStatus string

// A program passes with exit code 0, and is skipped with 77.
const (
	TestPassed  TestStatus = "passed"
	TestSkipped TestStatus = "skipped"
	TestFailed  TestStatus = "failed"
)

const (
	exitSkipped = 77 // as in Automake and Meson
	// keptOutput is how many bytes of a test's output are reported.
	keptOutput = 1 << 20
)

// Test builds what has changed, then runs the test programs, one at a time, from
// the variant that this machine's GPUs would get. With no GPU that is the fat one.
// A test that fails is no error: the result says so.
func Test(ctx context.Context, opts TestOptions) (*TestResult, error) {
	p, err := openProject(ctx, opts.Project, "", false)
	if err != nil {
		return nil, err
	}
	names, err := p.testNames(opts.Names)
	if err != nil {
		return nil, err
	}
	if p.arm64 {
		return nil, errors.New("the host compiler builds for arm64, and this machine is another; run the tests on an arm64 machine")
	}
	gpus := p.gpusToTestOn(ctx)

	unlock, err := p.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	anyLibrary := func(string) bool { return true } // a test may open one that it is not linked to
	isChosen := func(name string) bool { return slices.Contains(names, name) }
	variant, err := p.buildVariant(ctx, gpus, anyLibrary, isChosen)
	if err != nil {
		return nil, err
	}
	result := &TestResult{OK: true, Variant: variant}
	for _, built := range p.programs() {
		if !isChosen(built.Name) {
			continue
		}
		run, err := p.runTest(ctx, built.Name, path.Join(p.DistDir, variant, path.Base(built.Path)))
		if err != nil {
			return nil, err
		}
		result.Tests = append(result.Tests, run)
		result.OK = result.OK && run.Status != TestFailed
		if opts.Ended != nil {
			opts.Ended(run)
		}
	}
	return result, nil
}

// testNames checks the names that were asked for. For none it returns all.
func (p *project) testNames(asked []string) ([]string, error) {
	var tests []string
	for _, program := range p.Programs {
		if program.Test {
			tests = append(tests, program.Name)
		}
	}
	if len(tests) == 0 {
		return nil, fmt.Errorf("%s has no test; add a [[program]] table with test = true", p.Path)
	}
	for _, name := range asked {
		if !slices.Contains(tests, name) {
			return nil, &bundle.UsageError{Err: fmt.Errorf("no program with test = true is named %q; the tests are %s", name, strings.Join(tests, ", "))}
		}
	}
	if len(asked) > 0 {
		return asked, nil
	}
	return tests, nil
}

// gpusToTestOn returns this machine's GPUs, or none where the fat variant must do.
func (p *project) gpusToTestOn(ctx context.Context) []fatbin.Arch {
	gpus, err := toolkit.VisibleGPUs(ctx, p.notice)
	if err != nil {
		p.notice(fmt.Sprintf("%v, so the fat variant is tested", err))
		return nil
	}
	gpus = slices.Compact(slices.SortedFunc(slices.Values(gpus), fatbin.Arch.Compare))
	isUnknown := func(gpu fatbin.Arch) bool {
		return !slices.Contains(fatbin.Known(), gpu) && !slices.Contains(p.arch.GPUs(), gpu)
	}
	if slices.ContainsFunc(gpus, isUnknown) {
		p.notice(fmt.Sprintf("a release does not say which variant serves %s, so the fat one is tested", phrase.And(gpus)))
		return nil
	}
	return gpus
}

// runTest runs a program, given its path from the manifest's folder, in that folder.
func (p *project) runTest(ctx context.Context, name, file string) (TestRun, error) {
	program := steps.Resolve(p.Dir, filepath.FromSlash(file))
	var printed lastBytes
	cmd := steps.Command(ctx, program)
	cmd.Dir = p.Dir
	cmd.Stdout = &printed
	cmd.Stderr = &printed
	cmd.Env = append(cmd.Environ(), p.loaderSetting(filepath.Dir(program)))
	err := cmd.Run()
	if ctx.Err() != nil {
		return TestRun{}, ctx.Err()
	}
	run := TestRun{Name: name, Path: p.shown(file), Status: TestPassed, Output: printed.String()}
	if cmd.ProcessState.ExitCode() == exitSkipped {
		run.Status = TestSkipped
	} else if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		run.Status = TestFailed
		run.Reason = err.Error()
	}
	return run, nil
}

// loaderSetting lets a test find the libraries that it was linked to. The variant
// comes first, lest an installed copy of the project be tested in its place.
func (p *project) loaderSetting(variant string) string {
	name := "LD_LIBRARY_PATH"
	if p.target == "windows" {
		name = "PATH"
	}
	separator := string(filepath.ListSeparator)
	folders := slices.Concat([]string{variant}, filepath.SplitList(os.Getenv(name)), p.plan.LoaderFolders())
	if strings.Contains(variant, separator) {
		folders[0] = "$ORIGIN"
	}
	return name + "=" + strings.Join(folders, separator)
}

// lastBytes is a writer that keeps the last keptOutput bytes.
type lastBytes struct{ kept []byte }

func (l *lastBytes) Write(b []byte) (int, error) {
	l.kept = append(l.kept, b...)
	if len(l.kept) > 2*keptOutput {
		l.kept = slices.Delete(l.kept, 0, len(l.kept)-keptOutput-1)
	}
	return len(b), nil
}

func (l *lastBytes) String() string {
	if len(l.kept) <= keptOutput {
		return string(l.kept)
	}
	return "[earlier output is left out]\n" + string(l.kept[len(l.kept)-keptOutput:])
}

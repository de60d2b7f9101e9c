package release

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cuthin/cuthin/bundle"
)

// openForEachPython opens the project for each interpreter that needs a build of its own.
// So a missing one is found before the first build starts.
func openForEachPython(ctx context.Context, opts Options) (projects []*project, _ error) {
	if len(opts.Pythons) > 1 && !opts.Wheels {
		return nil, &bundle.UsageError{Err: errors.New("dist holds the libraries of one Python, and only wheels can be made for several; ask for wheels, or name one")}
	}
	pythons := opts.Pythons
	if len(pythons) == 0 {
		pythons = []string{opts.Python}
	}
	for _, opts.Python = range pythons {
		p, err := openProject(ctx, opts.Project, opts.Target, false)
		if err != nil {
			return nil, err
		}
		if len(pythons) > 1 && !slices.ContainsFunc(p.Libraries, needsOnePython) {
			p.notice(fmt.Sprintf("no library is tied to one version of Python, so one build serves all %d", len(pythons)))
			return []*project{p}, nil
		}
		if !slices.ContainsFunc(projects, func(other *project) bool { return other.python.Suffix == p.python.Suffix }) {
			projects = append(projects, p)
		}
	}
	return projects, nil
}

// addEarlierWheels lists, before the wheels of r, those for the interpreters that came first.
func (r *Result) addEarlierWheels(earlier *Result) {
	if earlier == nil {
		return
	}
	r.Wheels.Input = ""
	r.Wheels.InputSize += earlier.Wheels.InputSize
	r.Wheels.Wheels = slices.Concat(earlier.Wheels.Wheels, r.Wheels.Wheels)
	r.Wheels.Fat = slices.Concat(earlier.Wheels.Fat, r.Wheels.Fat)
}

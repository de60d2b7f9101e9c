package bundle

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/judge"
	"github.com/cuthin/cuthin/internal/pack/records"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/thin"
)

// A run is one package on its way to its outputs, whatever its format.
type run struct {
	opts   Options
	in     *pack.Opened
	job    *pack.Job
	drafts []*pack.Draft
}

// prepare does all but commit: it rewrites the package, judges each draft, holds it to the budget, and tells the notices.
// open returns the package, and the job for it. It is called again if a record needs hashes that were not taken.
func prepare(ctx context.Context, opts Options, open func() (*pack.Opened, *pack.Job, error)) (*run, error) {
	var algorithms []string
	for {
		in, job, err := open()
		if err != nil {
			return nil, err
		}
		job.Algorithms = algorithms
		r := &run{opts: opts, in: in, job: job}
		if err = r.rewrite(ctx); err == nil {
			r.tell()
			return r, nil
		}
		in.Close()
		need, again := errors.AsType[*records.NeedError](err)
		if !again || slices.Contains(algorithms, need.Algorithm) {
			return nil, err
		}
		algorithms = append(algorithms, need.Algorithm)
	}
}

// rewritePackage is a variable so that a test can plant faults in what is written.
var rewritePackage = pack.Package.Rewrite

func (r *run) rewrite(ctx context.Context) (err error) {
	r.drafts, err = rewritePackage(r.in.Package, ctx, r.job)
	if faults, ok := errors.AsType[pack.Faults](err); ok {
		return r.refuse(faults)
	}
	if err != nil {
		return err
	}
	faults, lost := r.faults()
	switch {
	case lost != nil:
		return lost
	case faults != nil && !r.in.Format.Lenient:
		return r.refuse(faults)
	}
	err = r.checkServed()
	if err == nil {
		err = r.eachDraft(ctx, func(ctx context.Context, i int) error { return judge.Draft(ctx, r.job, i, r.drafts[i]) })
	}
	for _, d := range r.drafts {
		if err == nil {
			err = checkBudget(d, r.opts.MaxSize)
		}
	}
	if err != nil {
		r.tellFaults(faults) // there will be no result to list them in
	}
	return err
}

func (r *run) eachDraft(ctx context.Context, do func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range r.drafts {
		group.Go(func() error { return do(ctx, i) })
	}
	return group.Wait()
}

// commit publishes the drafts, unless this is a dry run.
func (r *run) commit(ctx context.Context) error {
	if r.job.DryRun {
		return nil
	}
	return r.eachDraft(ctx, func(ctx context.Context, i int) error {
		d := r.drafts[i]
		told := len(d.Notices)
		err := d.Commit(ctx)
		r.opts.Observer.notify(d.Notices[told:]...)
		return err
	})
}

// faults returns those of the files, and the first that says that a GPU lost kernels in a file which is not hidden.
func (r *run) faults() (faults []error, lost error) {
	for _, f := range r.drafts[0].Files {
		switch d := f.Decision; {
		case d.Fault == nil:
		case !d.IsLost():
			faults = append(faults, d.Fault)
		case !f.Hidden && lost == nil:
			lost = d.Fault
		}
	}
	return faults, lost
}

// refuse returns the last of the members' faults, and tells the others. Leaving the member alone is a way round it, unless another option is.
func (r *run) refuse(faults []error) error {
	last := faults[len(faults)-1]
	r.tellFaults(faults[:len(faults)-1])
	if errors.As(last, new(*thin.OptionError)) {
		return last
	}
	return &thin.OptionError{Option: "Exclude", Err: last}
}

// checkServed refuses a package that has device code, but none for one of the GPUs.
func (r *run) checkServed() error {
	targets := r.opts.Thin.Targets
	unserved := targets.GPUs()
	var codes []fatbin.Entry
	for _, f := range r.drafts[0].Files {
		if !f.Hidden {
			codes = append(codes, f.Decision.Codes...)
			unserved = slices.DeleteFunc(unserved, func(gpu fatbin.Arch) bool { return slices.Contains(f.Decision.Served, gpu) })
		}
	}
	// A single binary's plan has refused already.
	if len(codes) == 0 || len(unserved) == 0 || targets.IsAll() || r.opts.Thin.AllowUnserved || r.in.Format.Single {
		return nil
	}
	slices.SortFunc(codes, fatbin.Entry.CompareCode)
	return fmt.Errorf("%s: %w", r.in.Path, &thin.UnservedError{GPUs: unserved, Has: slices.Compact(phrase.Strings(codes))})
}

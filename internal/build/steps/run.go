package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"
)

// A Runner runs steps in one folder. Runners that share a State take turns.
type Runner struct {
	Dir   string // the tools' working folder
	State string // the file that remembers earlier runs
	Jobs  int    // steps at a time; 0 suits this machine
	// KeepGoing runs, after a failure, every step that does not depend on it.
	KeepGoing bool
	// Notice, if set, is told when the runner must wait for another.
	Notice func(string)
	// Prepare, if set, is called before the first step with a launcher runs.
	Prepare func()
	// Report, if set, is called for each step that succeeds or is skipped, never concurrently.
	Report func(Event)
}

// An Event is the end of a step.
type Event struct {
	Step   *Step
	Ran    bool     // false if its result was still good
	Output string   // the tool's warnings
	Advice []string // from the step's Advise, now or when it last ran
}

type node struct {
	*Step
	waiting int     // steps that must end first
	next    []*node // steps that wait for this one
	cost    time.Duration
}

type outcome struct {
	node    *node
	started time.Time
	output  string
	err     error
}

// Run brings every step's outputs up to date. After a failure it starts nothing
// more, unless KeepGoing is set, but keeps what the steps already running make.
// When ctx ends it stops the tools and removes what they were writing.
func (r Runner) Run(ctx context.Context, all []Step) (err error) {
	// From then on, a file that was saved before this run cannot pass for one that changed during a step.
	settled := time.Now().Add(clockTick)
	ready, err := graph(all)
	if err != nil {
		return err
	}
	statePath := Resolve(r.Dir, r.State)
	unlock, err := Lock(ctx, statePath+".lock", r.Notice)
	if err != nil {
		return err
	}
	defer unlock()
	state := loadState(r.Dir, statePath)
	defer func() { err = errors.Join(err, state.save(statePath)) }()

	var (
		stale    []*node
		running  int
		work     time.Duration // the cost of the steps that are stale or running
		left     = len(all)
		failures []error
		results  = make(chan outcome)
	)
	finish := func(n *node, e Event) {
		left--
		if r.Report != nil {
			r.Report(e)
		}
		for _, next := range n.next {
			next.waiting--
			if next.waiting == 0 {
				ready = append(ready, next)
			}
		}
	}
	for {
		for ; len(ready) > 0; ready = ready[1:] {
			n := ready[0]
			if state.good(n.Step) {
				finish(n, Event{Step: n.Step, Advice: state.Steps[n.Outputs[0]].Advice})
			} else {
				n.cost = state.cost(n.Step)
				work += n.cost
				stale = append(stale, n)
			}
		}
		// The slowest go first, so that none is left running alone at the end.
		slices.SortStableFunc(stale, func(a, b *node) int { return cmp.Compare(b.cost, a.cost) })
		threads := r.threads(running, stale)
		for ; len(stale) > 0 && running < r.jobs() && (failures == nil || r.KeepGoing) && ctx.Err() == nil; stale = stale[1:] {
			if r.Prepare != nil && len(stale[0].Launcher) > 0 {
				r.Prepare()
				r.Prepare = nil
			}
			running++
			go func(n *node, threads int) {
				time.Sleep(time.Until(settled))
				started := time.Now()
				output, err := execute(ctx, r.Dir, n.Step, threads)
				results <- outcome{n, started, output, err}
			}(stale[0], max(threads, r.share(stale[0], work)))
		}
		if running == 0 {
			break
		}
		done := <-results
		running--
		work -= done.node.cost
		var advice []string
		if done.node.Advise != nil {
			advice = done.node.Advise(done.output)
		}
		if done.err == nil {
			done.err = state.record(done.node.Step, done.started, advice)
		}
		if done.err != nil {
			failures = append(failures, done.err)
			continue
		}
		finish(done.node, Event{Step: done.node.Step, Ran: true, Output: done.output, Advice: advice})
	}
	if left == 0 {
		return nil
	}
	if !r.KeepGoing {
		failures = failures[:min(len(failures), 1)]
	}
	slices.SortFunc(failures, func(a, b error) int { return cmp.Compare(a.Error(), b.Error()) })
	return cmp.Or(ctx.Err(), JoinFailures(failures...), errors.New("the steps wait for each other in a circle"))
}

// JoinFailures is [errors.Join] for errors of several lines: a blank line parts them.
func JoinFailures(failures ...error) (all error) {
	for _, err := range failures {
		if all == nil {
			all = err
		} else if err != nil {
			all = fmt.Errorf("%w\n\n%w", all, err)
		}
	}
	return all
}

// jobs is one more than the cores by default, to cover the time that a
// compiler driver spends starting programs.
func (r Runner) jobs() int { return cmp.Or(max(r.Jobs, 0), runtime.GOMAXPROCS(0)+1) }

// threads shares the idle cores between the steps that can use several.
func (r Runner) threads(running int, stale []*node) int {
	takers := 0
	for _, n := range stale {
		if n.ThreadsFlag != "" {
			takers++
		}
	}
	return (r.jobs() - running) / max(takers, 1)
}

// share returns the threads with which a step ends no later than the rest of the work. Without them,
// one heavy source would be left running alone. A number of jobs that the user chose is never exceeded.
func (r Runner) share(n *node, work time.Duration) int {
	if r.Jobs > 0 || work <= 0 {
		return 1
	}
	return int(math.Ceil(float64(r.jobs()) * float64(n.cost) / float64(work)))
}

// graph joins each step to those that make its inputs, and returns the steps
// that wait for none.
func graph(all []Step) (ready []*node, err error) {
	nodes := make([]*node, len(all))
	maker := map[string]*node{}
	for i := range all {
		nodes[i] = &node{Step: &all[i]}
		for _, path := range all[i].Outputs {
			other := maker[path]
			if other != nil {
				return nil, fmt.Errorf("%s would be made twice: by %q and by %q", path, other.Label, all[i].Label)
			}
			maker[path] = nodes[i]
		}
	}
	for _, n := range nodes {
		for _, path := range slices.Concat(n.Inputs, n.After) {
			m := maker[path]
			if m != nil {
				m.next = append(m.next, n)
				n.waiting++
			}
		}
		if n.waiting == 0 {
			ready = append(ready, n)
		}
	}
	return ready, nil
}

func execute(ctx context.Context, dir string, s *Step, threads int) (output string, err error) {
	for _, path := range s.Outputs {
		if err := os.MkdirAll(filepath.Dir(Resolve(dir, path)), 0o777); err != nil {
			return "", fmt.Errorf("%s: %w", s.Label, err)
		}
	}
	if s.Func == nil {
		return runTool(ctx, dir, s, threads)
	}
	if err := s.Func(ctx); err != nil {
		return "", fmt.Errorf("%s: %w", s.Label, err)
	}
	return "", nil
}

// Package judge compares a thinned package with its original, member by member.
// It judges a draft before it is published, and two finished packages for verify.
// It sees what the formats read, and nothing of how they write.
package judge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/serve"
	"github.com/cuthin/cuthin/internal/device/stamp"
	"github.com/cuthin/cuthin/internal/device/verify"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/records"
	"github.com/cuthin/cuthin/internal/phrase"
)

// Findings are what a comparison saw, if it found nothing wrong.
type Findings struct {
	Counts verify.Report
	// Unserved lists the GPUs that nothing in the original runs on.
	Unserved []fatbin.Arch
	// Lost holds the GPUs that lack kernels in a file which changed or went.
	// PossiblyLost holds those that lack them in another, or of which the files do not tell.
	Lost, PossiblyLost stamp.Set
	// OtherOriginal is the digest that an image gives for its original, if that is not the one that it was compared with.
	OtherOriginal string
}

// Packages returns the first difference between two packages that thinning for some GPUs does not explain.
func Packages(ctx context.Context, original, thinned pack.Walk, targets fatbin.List) (Findings, error) {
	var algorithms []string
	for {
		j := &judge{Findings: Findings{Unserved: targets.GPUs()}, targets: targets, algorithms: algorithms, output: noDraft, mayRemove: true}
		err := j.compare(ctx, original, thinned)
		need, again := errors.AsType[*records.NeedError](err)
		if !again {
			return j.Findings, err
		}
		algorithms = append(algorithms, need.Algorithm)
	}
}

// Draft judges the job's draft at position i. Each of its binaries was verified when it was
// decided about, so what is stored must have the checksum that it had then.
func Draft(ctx context.Context, job *pack.Job, i int, d *pack.Draft) error {
	if d.After == nil {
		return nil
	}
	j := &judge{algorithms: job.Algorithms, output: i, mayRemove: job.Removes}
	if err := j.compare(ctx, d.Before, d.After); err != nil {
		return cmp.Or(ctx.Err(), fmt.Errorf("%s: %w: %w; nothing was written", d.Path, verify.ErrFailed, err))
	}
	return nil
}

const noDraft = -1

type judge struct {
	targets    fatbin.List
	algorithms []string
	output     int // the position of the draft, or noDraft
	mayRemove  bool

	// tree is what the original would unpack to so far, and place is where in it we are.
	tree    pack.Tree[file]
	place   string
	records []*record
	// claims are those of the file system in hand, in the original and the thinned package.
	claims [2]*pack.Claim
	// covering holds the names that were removed from over an older file, and still lack a whiteout.
	covering map[string]bool
	// positions holds those of each lasting member in the two archives, whose walks go by name.
	positions [][2]int64
	// lesser is the first difference in form.
	lesser error

	// Lasting members are compared in parallel.
	workers errgroup.Group
	started int
	mu      sync.Mutex
	Findings
	problem      error
	problemOrder int
}

// A file is one of the original, under however many names. Its change is nil if it is the same in both packages.
type file struct {
	change *records.Change
	// reach is that of the thinned file, if it has one. lost holds the GPUs that its change left without kernels.
	reach *serve.Reach
	lost  stamp.Set
}

func (f *file) isRemoved() bool { return f != nil && f.change != nil && f.change.Removed }

// compare requires after to be before, less what may go and with what may come.
func (j *judge) compare(ctx context.Context, before, after pack.Walk) error {
	j.covering = map[string]bool{}
	j.workers.SetLimit(pack.Workers())
	next, stop := pull(ctx, after)
	defer stop()
	b, err := next()
	// skipAdded moves b past what thinning may add.
	skipAdded := func(a *pack.Member) {
		for err == nil && b != nil && !isPair(a, b) && j.mayAdd(b) {
			b, err = next()
		}
	}
	walkErr := before(ctx, func(a *pack.Member) error {
		if a.Recalled {
			j.addRecalled(a)
			return nil
		}
		skipAdded(a)
		switch {
		case err != nil:
			return err
		case !isPair(a, b):
			return j.at(a, j.excuse(ctx, a, b))
		}
		if err := j.comparePair(ctx, a, b); err != nil {
			return err
		}
		b, err = next()
		return nil
	})
	if walkErr == nil {
		skipAdded(nil)
	}
	if err = cmp.Or(j.wait(), walkErr, err); err != nil {
		return err
	}
	if b != nil {
		return j.at(&pack.Member{}, fmt.Errorf("%s is not in the original", phrase.Name(b.Name)))
	}
	return cmp.Or(j.endSystem(), j.lesser, j.checkOrder(), ctx.Err())
}

// pull turns a walk into a function that returns each member, and then nil.
func pull(ctx context.Context, walk pack.Walk) (next func() (*pack.Member, error), stop func()) {
	var err error
	pulled, stop := iter.Pull(func(yield func(*pack.Member) bool) {
		err = walk(ctx, func(m *pack.Member) error {
			if !yield(m) {
				return context.Canceled
			}
			return nil
		})
	})
	return func() (*pack.Member, error) {
		m, _ := pulled()
		return m, err
	}, stop
}

func isPair(a, b *pack.Member) bool { return a != nil && b != nil && a.Name == b.Name }

// at says where an error was found, unless that is nil.
func (j *judge) at(m *pack.Member, err error) error { return within(j.place, m.Name, err) }

func within(place, name string, err error) error {
	for _, part := range []string{name, place} {
		if err != nil && part != "" {
			err = fmt.Errorf("%s: %w", phrase.Name(part), err)
		}
	}
	return err
}

// mayAdd reports whether thinning may add a member: one that its format allows,
// or the whiteout that keeps a removed file from showing a lower layer's.
func (j *judge) mayAdd(m *pack.Member) bool {
	folder, base := path.Split(m.Name)
	hidden := folder + strings.TrimPrefix(base, pack.WhiteoutPrefix)
	if m.Kind != pack.Whiteout || !j.tree.Get(hidden).isRemoved() {
		return m.Added
	}
	if j.covering[hidden] {
		delete(j.covering, hidden)
	}
	return true
}

// excuse returns an error unless a may be missing. instead is what stands in its place, if anything.
func (j *judge) excuse(ctx context.Context, a, instead *pack.Member) error {
	excused := a.Optional || a.Kind == pack.HardLink && j.tree.Get(a.Link).isRemoved()
	f := j.decidedFile(a.Decision)
	if !excused && a.Kind == pack.File {
		excused = j.isNeedless(ctx, a, f)
	}
	switch {
	case !excused && instead != nil:
		return fmt.Errorf("it is missing, or %s was added before it", phrase.Name(instead.Name))
	case !excused:
		return errors.New("it is missing")
	}
	// No whiteout can hide a file of the same layer.
	if exists, isLower := j.tree.Covered(a.Name); exists && !j.tree.Get(a.Name).isRemoved() {
		j.covering[a.Name] = isLower
	}
	f.change = &records.Change{Removed: true}
	j.tree.Add(a, f)
	return nil
}

func (j *judge) comparePair(ctx context.Context, a, b *pack.Member) (err error) {
	switch a.Kind {
	case pack.System:
		err = j.endSystem()
		j.claims = [2]*pack.Claim{a.Claim, b.Claim}
	case pack.Layer:
		err = j.endLayer()
		j.place = a.Name
	}
	if err = cmp.Or(err, j.at(a, j.compareHeaders(a, b))); err != nil {
		return err
	}
	if a.Kind != pack.File && a.Kind != pack.Trailer {
		j.tree.Add(a, nil)
		return nil
	}
	if a.IsRecord() {
		return j.at(a, j.addRecord(a, b))
	}

	// Any file may change in a finished package, and any may lie under one that is removed.
	var f *file
	if j.mayRemove || a.Decision != nil {
		f = j.decidedFile(a.Decision)
	}
	j.tree.Add(a, f)
	if !a.Lasting || !b.Lasting || a.CRC != nil {
		return j.at(a, j.compareContents(ctx, a, b, f))
	}
	return j.inParallel(func() error { return within("", a.Name, j.compareContents(ctx, a, b, f)) })
}

func (j *judge) compareHeaders(a, b *pack.Member) error {
	changed := func(was, is string) error {
		return fmt.Errorf("it was %s, and is %s", phrase.Name(was), phrase.Name(is))
	}
	switch {
	case a.Kind != pack.Other && cmp.Or(a.Err, b.Err) != nil:
		return cmp.Or(a.Err, b.Err)
	case a.Kind == pack.Other && a.About != b.About:
		return errors.New("it changed")
	case a.Kind != b.Kind || a.About != b.About:
		return changed(a.About, b.About)
	case a.Kind != pack.File && a.Link != b.Link:
		return changed("a link to "+a.Link, "one to "+b.Link)
	case b.Owner != "" && a.Owner != b.Owner:
		return fmt.Errorf("its owner changed, to %s", b.Owner)
	case a.Kind == pack.HardLink && j.tree.Get(a.Link).isRemoved():
		return fmt.Errorf("it is a link to %s, which is missing", phrase.Name(a.Link))
	case a.Form != b.Form && j.lesser == nil:
		j.lesser = j.at(a, changed(a.Form, b.Form))
	}
	if a.Stored != nil && a.Form != "" {
		j.positions = append(j.positions, [2]int64{a.At, b.At})
	}
	return nil
}

// inParallel starts a comparison. It returns an error once any has failed.
func (j *judge) inParallel(compare func() error) error {
	j.started++
	order := j.started
	j.workers.Go(func() error {
		err := compare()
		j.mu.Lock()
		defer j.mu.Unlock()
		if err != nil && (j.problem == nil || order < j.problemOrder) {
			j.problem = err
			j.problemOrder = order
		}
		return nil
	})
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.problem
}

// wait returns the error of the earliest comparison that failed, so that it does not depend on timing.
func (j *judge) wait() error {
	j.workers.Wait()
	return j.problem
}

// endLayer requires that no older file shows where one was removed, and holds the layer's records to its files.
func (j *judge) endLayer() error {
	for name := range j.covering {
		return within(j.place, name, errors.New("it is missing, and an older file of that name shows in its place"))
	}
	return j.judgeRecords(func(r *record) bool { return r.place == j.place })
}

// endSystem holds the records that are left to the whole file system. One that is hidden keeps its verdict.
func (j *judge) endSystem() error {
	err := cmp.Or(j.endLayer(), j.judgeRecords(func(r *record) bool { return r.place != j.place && j.tree.Get(r.name) == r.file }))
	for _, r := range j.records {
		err = cmp.Or(err, within(r.place, r.name, r.fault))
	}
	j.records = nil
	j.place = ""
	if err != nil {
		return err
	}
	return j.judgeClaim()
}

func (j *judge) checkOrder() error {
	slices.SortFunc(j.positions, func(a, b [2]int64) int { return cmp.Compare(a[0], b[0]) })
	if !slices.IsSortedFunc(j.positions, func(a, b [2]int64) int { return cmp.Compare(a[1], b[1]) }) {
		return errors.New("its members are in another order")
	}
	return nil
}

package bundle

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/pack/dir"
	"github.com/cuthin/cuthin/internal/pack/installed"
	"github.com/cuthin/cuthin/internal/safefile"
	"github.com/cuthin/cuthin/thin"
)

// A folderJob thins a folder, where it lies or into copies.
type folderJob struct {
	*job
	tree   *dir.Tree
	copies []*dir.Copy // for each output, while they are being written
}

func thinFolder(ctx context.Context, base *job) (*Result, error) {
	if base.ImportLibrary != "" {
		return nil, usagef("an import library goes with one DLL, not with a folder; the import libraries in a folder stay valid as they are")
	}
	j := &folderJob{job: base}
	j.Thin.AllowUnserved = true // one member may be meant for other GPUs
	if err := j.chooseFolders(); err != nil {
		return nil, err
	}
	if err := j.walk(ctx); err != nil {
		return nil, err
	}
	if err := j.checkStampsFirst(ctx); err != nil {
		return nil, err
	}
	if err := j.checkServedFirst(ctx); err != nil {
		return nil, err
	}
	if j.DryRun || j.MaxSize > 0 {
		planned, err := j.planAll(ctx, "planning", nil)
		if err == nil {
			err = j.checkTotals(planned)
		}
		if err != nil {
			return nil, err
		}
		if j.DryRun {
			return j.result(planned), nil
		}
	}
	if j.InPlace {
		return j.replaceAll(ctx)
	}
	return j.copyAll(ctx)
}

func (j *folderJob) chooseFolders() error {
	switch {
	case j.Each:
		abs, err := filepath.Abs(j.path)
		if err != nil {
			return err
		}
		j.outputs = eachGPU(j.Thin.Targets, j.Output, filepath.Base(abs))
	case j.Output == "":
		j.outputs = []output{{path: j.path, targets: j.Thin.Targets}}
	default:
		j.outputs = []output{{path: filepath.Clean(j.Output), targets: j.Thin.Targets}}
	}
	if j.Output == "" {
		return nil
	}
	for i, o := range j.outputs {
		if safefile.SamePlace(o.path, j.path) || safefile.SamePlace(j.Output, j.path) {
			return outputIsInput(j.Output)
		}
		if safefile.SamePlace(o.path, ".") {
			return usagef("the working folder cannot be replaced; name a new folder in it, such as thinned")
		}
		if info, err := os.Lstat(o.path); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			if target, err := filepath.EvalSymlinks(o.path); err == nil {
				j.outputs[i].path = target
			}
		}
		if err := safefile.Vacant(j.outputs[i].path); err != nil {
			return err
		}
	}
	return nil
}

func (j *folderJob) walk(ctx context.Context) error {
	// An output inside the input is not part of it.
	output, err := os.Stat(j.Output)
	if err == nil && safefile.Within(j.Output, j.path) {
		j.Observer.say(j.Output, "left out of the copy, since it is the output")
	}
	j.tree, err = dir.WalkChosen(ctx, j.path, func(path string, info fs.FileInfo, entries []fs.DirEntry) dir.Choice {
		if os.SameFile(info, output) {
			return dir.Omit
		}
		return j.spareCache(path, entries)
	})
	if err == nil && j.InPlace && !j.DryRun {
		j.tree, err = j.tree.Recover(ctx)
	}
	if err != nil {
		return err
	}
	j.members = j.tree.Members()
	for i, f := range j.tree.Files {
		j.members[i].Spared = j.exclusions.Match(f.Links...) || f.Preserved
	}
	return nil
}

// checkServedFirst is checkServed before anything is written. It reads no further than it must.
func (j *folderJob) checkServedFirst(ctx context.Context) error {
	var mu sync.Mutex
	unserved, allServed := j.Thin.Targets.GPUs(), errors.New("every GPU is served")
	outcomes, err := j.scanAll(ctx, "", func(_ context.Context, it *item) error {
		mu.Lock()
		defer mu.Unlock()
		unserved = slices.DeleteFunc(unserved, func(gpu fatbin.Arch) bool { return slices.Contains(it.served, gpu) })
		if len(unserved) == 0 {
			return allServed
		}
		return nil
	})
	if err == allServed {
		return nil
	}
	hasCode, unservedErr := j.checkServed(outcomes)
	switch {
	case err != nil:
		return err
	case unservedErr != nil:
		j.tellFaults(outcomes)
	case !hasCode && !j.Thin.Strip:
		j.Observer.say(j.path, "no device code was found here%s, so nothing changes", j.besideUnread(outcomes))
	}
	return unservedErr
}

// tellFaults passes on the members' faults, for a job that will have no result to list them in.
func (j *job) tellFaults(outcomes []outcome) {
	for _, o := range outcomes {
		if o.err != nil {
			j.Observer.notify(thin.Notice{Kind: thin.NoticeFailure, Text: o.err.Error()})
		}
	}
}

func (j *folderJob) checkTotals(outcomes []outcome) error {
	for i, total := range j.totals(outcomes) {
		err := j.checkBudget(total.Output, total.Size, func() (parts []part) {
			for k, m := range j.members {
				parts = append(parts, part{m.Name, outcomes[k].sizeIn(i, m)})
			}
			return parts
		})
		if err != nil {
			j.tellFaults(outcomes)
			return err
		}
	}
	return nil
}

// result passes on the notices, and gathers what was done.
func (j *folderJob) result(outcomes []outcome) *Result {
	j.tell(outcomes)
	result := j.newResult()
	for _, err := range j.tree.Unreadable {
		if e, ok := errors.AsType[*dir.ReadError](err); ok {
			result.fail(e.Path, err)
		}
	}
	for k, m := range j.members {
		for _, f := range outcomes[k].files {
			f.Output = filepath.Join(f.Output, m.Name)
			if j.InPlace {
				f.Output = m.Path
			}
			result.Files = append(result.Files, f)
		}
		result.fail(m.Path, outcomes[k].err)
	}
	result.Folders = j.totals(outcomes)
	return result
}

// replaceAll thins the folder where it lies, one whole file at a time.
func (j *folderJob) replaceAll(ctx context.Context) (*Result, error) {
	reached := make([]bool, len(j.members))
	outcomes, err := j.planAll(ctx, "thinning", func(ctx context.Context, it *item) error {
		if fault := it.replace(ctx, it.Path, j.tree.Paths(j.tree.Files[it.index])[1:]...); fault != nil {
			*it.outcome = outcome{err: fault}
		}
		reached[it.index] = true
		return nil
	})
	for i := range outcomes {
		if !reached[i] {
			outcomes[i] = outcome{}
		}
	}
	result := j.result(outcomes)

	// Even after Ctrl-C, the records must catch up with the files that were replaced.
	mending, done := j.withRecordGrace(ctx)
	defer done()
	files := j.statRewritten(mending, outcomes, 0, j.tree.Path)
	j.mendRecords(mending, result, files, j.tree.Path, j.path, func(f dir.File, m installed.Mended) error {
		paths := j.tree.Paths(f)
		return safefile.Replace(mending, paths[0], m.Old, m.Data, paths[1:]...)
	})
	j.mendOuterRecords(mending, result, j.tree.Root, files)
	return result, cmp.Or(err, ctx.Err())
}

package bundle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/device/verify"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/installed"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/safefile"
	"github.com/cuthin/cuthin/thin"
)

// thinFile thins a single binary, of which any fault is the job's.
func thinFile(ctx context.Context, j *job) (*Result, error) {
	it, err := openBinary(j.path)
	if err != nil {
		return nil, err
	}
	defer it.file().Close()
	j.members = []pack.Member{it.Member}
	if err := j.chooseFiles(); err != nil {
		return nil, err
	}
	implibs, err := j.importLibraries()
	if err != nil {
		return nil, err
	}
	if j.exclusions.Match(j.path) {
		j.Thin = thin.Options{Keep: keepAll}
	}
	j.plan(ctx, it)
	if err := cmp.Or(it.err, j.judgePlans(it)); err != nil {
		return nil, err
	}
	j.tell([]outcome{*it.outcome})

	result := j.newResult()
	result.Files = it.files
	switch {
	case j.DryRun:
	case j.InPlace:
		err = j.replaceFile(ctx, it, result)
	default:
		err = writeFiles(ctx, it)
	}
	for _, lib := range implibs {
		result.ImportLibraries = append(result.ImportLibraries, lib.path)
		if err == nil && !j.DryRun {
			err = lib.write(ctx)
		}
	}
	return result, err
}

func keepAll(entries []fatbin.Entry, _ bool) (positions []int) {
	for i := range entries {
		positions = append(positions, i)
	}
	return positions
}

// openBinary refuses a file that is no binary at all, which is more likely a slip than a wish to copy it.
func openBinary(path string) (*item, error) {
	file, info, err := safefile.Open(path)
	if err != nil {
		return nil, err
	}
	input, err := thin.Open(file, info.Size())
	head := safefile.Head(path, scan.HeadSize)
	switch {
	case err != nil:
		err = fmt.Errorf("%s: %w", path, err)
	case thin.Sniff(head) || input.HasDeviceCode():
		return &item{Member: pack.Member{Path: path, Size: info.Size(), Info: info}, contents: file, input: input, outcome: &outcome{}}, nil
	default:
		err = fmt.Errorf("%s is not an ELF or PE binary, an object, an archive or a fatbin; name one of those, or a folder", path)
	}
	file.Close()
	return nil, err
}

// chooseFiles names what is written for a single file.
func (j *job) chooseFiles() (err error) {
	name, path := filepath.Base(j.path), j.Output
	switch {
	case j.Each:
		j.outputs = eachGPU(j.Thin.Targets, j.Output, name)
		return nil
	case j.InPlace:
		// Through a link such as libfoo.so, it is the library that is replaced.
		path, err = filepath.EvalSymlinks(j.path)
	case path == "" || os.IsPathSeparator(path[len(path)-1]) || safefile.IsFolder(path):
		path = filepath.Join(path, name)
	}
	j.outputs = []output{{path: path, targets: j.Thin.Targets}}
	return err
}

// judgePlans holds each variant to the budget, and to the caller's own check.
func (j *job) judgePlans(it *item) error {
	for i, plan := range it.plans {
		err := j.checkBudget(it.files[i].Output, plan.Size(), func() []part { return partsOf(plan) })
		if err == nil && j.Planned != nil {
			err = j.Planned(it.files[i], plan)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// partsOf says what takes the room in a variant.
func partsOf(plan *thin.Plan) []part {
	parts := []part{{"host code and data", plan.Size()}}
	if found, err := scan.Open(plan, plan.Size()); err == nil {
		for _, code := range scan.Inventory(found) {
			parts = append(parts, part{code.String(), code.Size})
			parts[0].size -= code.Size
		}
	}
	return parts
}

// writeFiles creates the variants, in parallel, with the input's mode.
func writeFiles(ctx context.Context, it *item) error {
	for _, f := range it.files {
		if safefile.SamePlace(f.Output, it.Path) {
			return outputIsInput(f.Output)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, f := range it.files {
		dst := safefile.File{Path: f.Output, Mode: it.Info.Mode()}
		if dst.Mode&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
			dst.Owner = it.Info
		}
		group.Go(func() error { return dst.Write(ctx, func(tmp *os.File) error { return it.write(ctx, i, tmp) }) })
	}
	return group.Wait()
}

func (j *job) replaceFile(ctx context.Context, it *item, result *Result) error {
	path := j.outputs[0].path
	if err := it.replace(ctx, path); err != nil || !it.changed() && !it.input.HasDeviceCode() && !it.input.Emptied() {
		return err
	}
	mending, done := j.withRecordGrace(ctx)
	defer done()
	j.mendOuterRecords(mending, result, path, installed.Stat(mending, path))
	return ctx.Err()
}

// file returns the contents of a member that lies on disk.
func (it *item) file() *os.File { return it.contents.(*os.File) }

// write fills an empty file with the verified variant at position i of a member that lies on disk.
func (it *item) write(ctx context.Context, i int, dst *os.File) error {
	err := it.plans[i].WriteVerified(ctx, dst)
	if errors.Is(err, verify.ErrFailed) {
		err = fmt.Errorf("%s: %w", phrase.Name(it.Path), err)
	}
	return cmp.Or(safefile.Unwritten(it.file(), it.Info), err)
}

// replace puts the member's only variant at its own path, and closes it. Other
// hard links to it keep the old contents, unless they are among aliases.
func (it *item) replace(ctx context.Context, path string, aliases ...string) error {
	if !it.changed() {
		return nil
	}
	if it.files[0].Removed {
		return it.remove(append(aliases, path))
	}
	dst := safefile.File{Path: path, Aliases: aliases, Replaces: it.Info, Mode: it.Info.Mode(), Owner: it.Info, Attributes: it.Path, Sync: true}
	return dst.Write(ctx, func(tmp *os.File) error {
		defer it.file().Close() // Windows will not replace an open file
		return it.write(ctx, 0, tmp)
	})
}

// remove deletes the member under each of its names, if they still name what was read.
func (it *item) remove(paths []string) error {
	it.file().Close()
	for _, path := range paths {
		if err := safefile.Unchanged(path, it.Info); err != nil {
			return err
		}
	}
	for _, path := range paths {
		if err := os.Remove(path); err != nil {
			return safefile.Explain(path, err)
		}
	}
	return nil
}

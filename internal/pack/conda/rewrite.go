package conda

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/records"
	"github.com/cuthin/cuthin/internal/pack/stack"
	"github.com/cuthin/cuthin/internal/pack/tar"
	"github.com/cuthin/cuthin/internal/pack/zip"
	"github.com/cuthin/cuthin/internal/splice"
)

// Rewrite implements [pack.Package]. The destination is a channel, unless it is named as a package is.
func (p *condaPackage) Rewrite(ctx context.Context, job *pack.Job) ([]*pack.Draft, error) {
	namesFile := strings.HasSuffix(job.Destination, ending) && !pack.NamesFolder(job.Destination) && job.Outputs[0].GPU == ""
	if job.InPlace || namesFile {
		return p.rewriteAsFile(ctx, job)
	}
	result, indexes, err := p.thin(ctx, job, false)
	if err != nil {
		return nil, err
	}
	c := channel{folder: job.Destination, subdir: p.index.Subdir}
	// A solver looks no further than the first channel that has the name, so it must find the fat package there.
	var fat []*release
	if !p.index.isThinned() && indexes[0].isThinned() {
		d := &pack.Draft{Path: c.pathOf(p.index)}
		job.Fill(p.src, d, nil)
		r, err := c.newRelease(ctx, p.index, splice.Of(p.src.File, 0, d.Size), d.Commit)
		if err != nil {
			return nil, err
		}
		fat = append(fat, r)
	}
	var drafts []*pack.Draft
	for i, o := range job.Outputs {
		d := &pack.Draft{Output: o, Path: c.pathOf(indexes[i])}
		contents, err := p.fill(ctx, job, result, i, d, indexes[i])
		if err != nil {
			return nil, err
		}
		r, err := c.newRelease(ctx, indexes[i], contents, d.Commit)
		if err != nil {
			return nil, err
		}
		d.Commit = func(ctx context.Context) error { return c.publish(ctx, d, append(slices.Clip(fat), r)) }
		drafts = append(drafts, d)
	}
	if fat != nil {
		drafts[0].Say(c.pathOf(p.index), "the fat package goes in the channel too, and stays the default; ask for a thinned one as in '%s=*=*%s'",
			p.index.Name, markOf(job.Outputs[0].Targets))
		drafts[0].Say("", "note: a package that pins the build %s of %s cannot be installed beside a thinned build", p.index.Build, p.index.Name)
	}
	return drafts, nil
}

// rewriteAsFile makes the one package of a job that names a file. Under the package's old name, it keeps its old build string.
func (p *condaPackage) rewriteAsFile(ctx context.Context, job *pack.Job) ([]*pack.Draft, error) {
	drafts, err := job.FileDrafts(p.src)
	if err != nil {
		return nil, err
	}
	d := drafts[0]
	exists := func(path string) bool {
		_, err := os.Stat(path)
		return err == nil
	}
	if exists(d.Path) && exists(filepath.Join(filepath.Dir(d.Path), repodataFile)) {
		return nil, fmt.Errorf("%s is published in a channel, so it is not replaced; name the channel's folder as the output", d.Path)
	}
	name := filepath.Base(d.Path)
	keepsBuild := name == p.index.stem()+ending
	result, indexes, err := p.thin(ctx, job, keepsBuild)
	if err == nil {
		_, err = p.fill(ctx, job, result, 0, d, indexes[0])
	}
	switch {
	case err != nil:
		return nil, err
	case keepsBuild && d.Changed:
		d.Say(d.Path, "it keeps the original's name and build string; to publish it beside the original, name a folder as the output")
	case name != indexes[0].stem()+ending:
		d.Say(d.Path, "conda installs it only under the name %s", indexes[0].stem()+ending)
	}
	return drafts, nil
}

// thin rewrites the parts, and returns the index of each output too.
func (p *condaPackage) thin(ctx context.Context, job *pack.Job, keepsBuild bool) (*stack.Result, []index, error) {
	installed := *job // a recipe's or a test's files are not installed, and stay as they are
	installed.Wants = func(m *pack.Member, head []byte) bool {
		return !strings.HasPrefix(m.Name, "info/") && job.Wants(m, head)
	}
	installed.Decide = func(ctx context.Context, m *pack.Member, contents io.ReaderAt) *pack.Decision {
		d := job.Decide(ctx, m, contents)
		if err := checkInstalled(ctx, d, contents, p.placeholders[m.Name]); err != nil {
			return pack.Failed(m, err)
		}
		return d
	}
	w, err := stack.NewRewriter(p.src, &installed, p.archives[0].Size+p.archives[1].Size, make([]tar.Compression, len(job.Outputs)))
	if err != nil {
		return nil, nil, err
	}
	defer w.Finish()

	indexes := slices.Repeat([]index{p.index}, len(job.Outputs))
	reword := func(i int, _ string, _ []byte, files []pack.DraftFile) ([]byte, error) {
		if !slices.ContainsFunc(files, func(f pack.DraftFile) bool { return f.Decision.HasCode || f.Decision.Changes() }) {
			return nil, nil
		}
		x := p.index.thinned(job.Outputs[i].Targets, (&pack.Draft{Files: files}).Reach())
		if keepsBuild {
			x.Build = p.index.Build
		} else if len(x.Build) > maxBuild {
			return nil, pack.Usagef("the build string %s would be longer than conda's limit of %d; name fewer GPUs, or make a package for each", x.Build, maxBuild)
		}
		if reflect.DeepEqual(x.all(), p.index.all()) {
			return nil, nil
		}
		x.fields = x.all()
		indexes[i] = x
		return encode(x.fields)
	}
	result, err := w.Rewrite(ctx, stack.Stack{Archives: p.archives, Reword: reword})
	return result, indexes, err
}

// fill completes the draft at position i, whose index is x, and returns its bytes.
func (p *condaPackage) fill(ctx context.Context, job *pack.Job, result *stack.Result, i int, d *pack.Draft, x index) (*splice.Plan, error) {
	result.Report(i, d, p.src.Path, d.Path)
	d.Parts = d.FileParts
	if !slices.ContainsFunc(result.Layers, func(l *stack.Layer) bool { return l.Packed[i] != nil }) {
		job.Fill(p.src, d, nil)
		return splice.Of(p.src.File, 0, d.Size), nil
	}
	scratch, err := p.src.NewSpool()
	if err != nil {
		return nil, err
	}
	envelope := *p.envelope
	envelope.Entries = slices.Clone(envelope.Entries)
	for k, at := range p.entries {
		e := &envelope.Entries[at]
		e.Name = partName(parts[k], x.stem())
		if packed := result.Layers[k].Packed[i]; packed != nil {
			if e.Content, err = zip.NewContent(ctx, scratch, e.Method, pack.Stream(ctx, packed.Stored, packed.Stored.Size())); err != nil {
				return nil, err
			}
		}
	}
	plan := envelope.Plan()
	job.Fill(p.src, d, plan)
	d.Before = func(ctx context.Context, visit func(*pack.Member) error) error {
		return p.walk(ctx, visit, func(k int) pack.Walk { return result.Layers[k].Before })
	}
	d.After = func(ctx context.Context, visit func(*pack.Member) error) error {
		written, err := read(ctx, &pack.Source{Path: d.Path}, plan, plan.Size())
		for k := 0; k < len(parts) && err == nil; k++ {
			listed := p.part(k)
			if packed := result.Layers[k].Packed[i]; packed != nil {
				listed = io.NopCloser(pack.Stream(ctx, packed.Stored, packed.Stored.Size()))
			}
			err = sameBytes(written.part(k), listed)
		}
		if err != nil {
			return err
		}
		return written.walk(ctx, visit, func(k int) pack.Walk { return result.Layers[k].After(i) })
	}
	return plan, nil
}

func (p *condaPackage) part(k int) io.ReadCloser { return p.envelope.Entries[p.entries[k]].Open() }

// sameBytes requires a part, as it is stored, to be the archive that was read back and listed.
func sameBytes(stored, listed io.ReadCloser) error {
	defer stored.Close()
	defer listed.Close()
	got, err1 := records.SumsOf(stored)
	want, err2 := records.SumsOf(listed)
	if err1 == nil && err2 == nil && (got.Size != want.Size || got.CRC != want.CRC) {
		return errors.New("one of its tar archives is not what was read back")
	}
	return errors.Join(err1, err2)
}

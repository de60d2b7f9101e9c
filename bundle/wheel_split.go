package bundle

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/judge"
	"github.com/cuthin/cuthin/internal/pack/wheel"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/safefile"
	"github.com/cuthin/cuthin/thin"
)

// A split is one fat wheel, and a draft of the wheel for each GPU.
type split struct {
	*run
	fat    *wheel.Split
	family *family
	// wholeWheel is the fat wheel under its new name, and whole its draft. They are nil if it is not published.
	wholeWheel *wheel.Wheel
	whole      *pack.Draft
}

// split does all but commit. The caller must close the run's input.
func (w *wheeler) split(ctx context.Context, path string) (s split, err error) {
	opts := Options{Thin: w.Thin, Output: w.Output, MaxSize: w.MaxSize, Exclude: w.Exclude, Loose: w.Loose, Observer: w.Observer}
	s.run, err = prepare(ctx, opts, func() (*pack.Opened, *pack.Job, error) {
		in, err := openWheel(path)
		if err != nil {
			return nil, nil, err
		}
		fat := in.Package.(*wheel.Package)
		s.fat = &wheel.Split{Package: fat, Archives: map[*pack.Draft]*wheel.Archive{}}
		s.fat.Mark = func(drafts []*pack.Draft, wheels []*wheel.Wheel) ([]*wheel.Wheel, error) {
			return w.mark(&s, drafts, wheels)
		}
		in.Package = s.fat
		in.Format.TellsGPUs = true
		job, err := newJob(in, opts, wheelOutputs(fat.Wheel, w.style, w.Thin.Targets))
		if err != nil {
			in.Close()
			return nil, nil, err
		}
		addRemarks(job, fat.Name)
		noteReach(job)
		return in, job, nil
	})
	if err != nil {
		return s, err
	}
	if !s.hasCode() {
		err = fmt.Errorf("%s: no binary in it%s holds device code, so there is nothing to thin; ship it as it is", path, s.besideUnread())
	} else if s.wholeWheel != nil {
		s.whole = new(pack.Draft)
		s.fat.Fill(s.job, s.whole, s.wholeWheel)
		err = judge.Draft(ctx, s.job, 0, s.whole)
	}
	if err != nil {
		s.in.Close()
		return s, err
	}
	w.tellUnguarded(s)
	return s, nil
}

func openWheel(path string) (*pack.Opened, error) {
	src := &pack.Source{Path: path}
	if src.Open(); src.File == nil {
		if safefile.IsFolder(path) {
			return nil, fmt.Errorf("%s: not a file; name one .whl file", path)
		}
		_, _, err := safefile.Open(path)
		return nil, err
	}
	fat, err := wheel.OpenPackage(src)
	if err != nil {
		src.Close()
		return nil, err
	}
	return &pack.Opened{Format: wheel.Format, Package: fat, Source: src}, nil
}

// mark gives the thinned wheels the caller's replacements, their guards, and the names of their GPUs.
func (w *wheeler) mark(s *split, drafts []*pack.Draft, wheels []*wheel.Wheel) (_ []*wheel.Wheel, err error) {
	for i := 0; i < len(drafts) && w.Replace != nil; i++ {
		texts, err := w.Replace(gpuOf(drafts[i]), targetsByName(drafts[i]))
		if err != nil {
			return nil, err
		}
		wheels[i] = wheels[i].Replace(texts)
	}
	if s.family, err = w.familyOf(s.fat.Wheel, drafts); err != nil {
		return nil, err
	}
	// The guards must know whether there is a fat wheel to advise.
	whole, remark, err := w.layOutFat(s.family)
	if err != nil {
		return nil, err
	}
	s.wholeWheel = whole
	if remark != "" {
		drafts[0].Say(s.fat.Name.String(), "%s", remark)
	}
	for i, d := range drafts {
		if wheels[i], err = w.finish(s.family, gpuOf(d), wheels[i]); err != nil {
			return nil, err
		}
	}
	return wheels, nil
}

func targetsByName(d *pack.Draft) map[string]fatbin.List {
	targets := map[string]fatbin.List{}
	for _, f := range d.Files {
		if f.Decision.Versions != nil {
			targets[f.Decision.Name] = f.Targets
		}
	}
	return targets
}

func gpuOf(d *pack.Draft) fatbin.Arch { return d.Targets[0].Arch.GPU() }

// addRemarks has a job also point out what, in a wheel of that name, will not work as its maker expects.
func addRemarks(job *pack.Job, name wheel.Name) {
	decide := job.Decide
	job.Decide = func(ctx context.Context, m *pack.Member, contents io.ReaderAt) *pack.Decision {
		d := decide(ctx, m, contents)
		if text := mistagged(name, contents); text != "" {
			d = cmp.Or(d, &pack.Decision{Member: m})
			d.Notices = append(d.Notices, thin.Notice{Text: text})
		}
		return d
	}
}

// mistagged points out an extension module in a wheel that claims to suit any Python.
func mistagged(name wheel.Name, contents io.ReaderAt) string {
	if name.ABI != "none" || !strings.HasPrefix(name.Python, "py") {
		return ""
	}
	needs, err := wheel.ReadNeeds(contents)
	if err != nil || needs.Init == "" {
		return ""
	}
	return fmt.Sprintf("exports %s, yet the input is tagged %s-none, so it installs on Pythons that may fail to import it; correct the input with `wheel tags`",
		phrase.Name(needs.Init), name.Python)
}

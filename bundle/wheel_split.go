package bundle

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/wheel"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/safefile"
	"github.com/cuthin/cuthin/thin"
)

// A split is one fat wheel, and a draft of the wheel for each GPU.
type split struct {
	*run
	fat *wheel.Split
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
		s.fat = &wheel.Split{Package: fat, Mark: w.mark}
		in.Package = s.fat
		in.Format.TellsGPUs = w.wantsPlain(fat.Name) && w.Serves == nil
		job, err := newJob(in, opts, wheelOutputs(fat.Wheel, w.style, w.Thin.Targets))
		if err != nil {
			in.Close()
			return nil, nil, err
		}
		w.addRemarks(job, fat.Name)
		return in, job, nil
	})
	if err == nil && !s.hasCode() {
		s.in.Close()
		err = fmt.Errorf("%s: no binary in it%s holds device code, so there is nothing to thin; ship it as it is", path, s.besideUnread())
	}
	return s, err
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

// mark gives a thinned wheel the caller's replacements, and the name of its GPU.
func (w *wheeler) mark(d *pack.Draft, thinned *wheel.Wheel) (*wheel.Wheel, error) {
	gpu := gpuOf(d)
	if w.Replace != nil {
		targets := map[string]fatbin.List{}
		for _, f := range d.Files {
			if f.Decision.Versions != nil {
				targets[f.Decision.Name] = f.Targets
			}
		}
		texts, err := w.Replace(gpu, targets)
		if err != nil {
			return nil, err
		}
		thinned = thinned.Replace(texts)
	}
	return thinned.Dated(w.date).Marked(w.style, wheelMark(gpu), wheelProperty(gpu))
}

func gpuOf(d *pack.Draft) fatbin.Arch { return d.Targets[0].Arch.GPU() }

// NoticeOldName says that code in a wheel asks for a project name that the "name" style changes.
const NoticeOldName thin.NoticeKind = "old-name"

// addRemarks has a job also point out what, in a wheel of that name, will not work as its maker expects.
func (w *wheeler) addRemarks(job *pack.Job, name wheel.Name) {
	const largestSource = 2 << 20
	isRenamedSource := func(m *pack.Member) bool {
		return w.style == wheel.StyleName && strings.HasSuffix(m.Name, ".py") && m.Size <= largestSource
	}
	lookup := metadataLookup(name.Project)
	decide := job.Decide
	job.Wants = func(m *pack.Member, head []byte) bool { return pack.MayHoldCode(m, head) || isRenamedSource(m) }
	job.Decide = func(ctx context.Context, m *pack.Member, contents io.ReaderAt) (d *pack.Decision) {
		var notice thin.Notice
		if !isRenamedSource(m) {
			d = decide(ctx, m, contents)
			notice.Text = mistagged(name, contents)
		} else if looksItselfUp(io.NewSectionReader(contents, 0, m.Size), lookup) {
			notice.Kind = NoticeOldName
			notice.Text = "seems to look the project up by its old name, which answers only if the wheel of that name is installed too; tell users to install an extra of that one"
		}
		if notice.Text != "" {
			d = cmp.Or(d, &pack.Decision{Member: m})
			d.Notices = append(d.Notices, notice)
		}
		return d
	}
}

// metadataLookup matches Python code that asks for the metadata of project, or of its own package.
func metadataLookup(project string) *regexp.Regexp {
	name := strings.ReplaceAll(project, "-", "[-_.]")
	return regexp.MustCompile(`\b(version|metadata|distribution|get_distribution)\(\s*(__name__|__package__|["'](?i:` + name + `)["'])`)
}

func looksItselfUp(r io.Reader, lookup *regexp.Regexp) bool {
	source, _ := io.ReadAll(r) // it lies in memory
	return (bytes.Contains(source, []byte("importlib")) || bytes.Contains(source, []byte("pkg_resources"))) && lookup.Match(source)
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

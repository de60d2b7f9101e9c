package dir

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/safefile"
)

// Format is that of a folder.
var Format = pack.Format{Noun: "a folder", Lenient: true, Open: func(_ context.Context, src *pack.Source) (pack.Package, error) {
	if !safefile.IsFolder(src.Path) {
		return nil, nil
	}
	return folder{src}, nil
}}

type folder struct{ src *pack.Source }

func (f folder) Walk(ctx context.Context, visit func(*pack.Member) error) error {
	besides, _ := os.Stat(f.src.Besides)
	w := &walker{root: f.src.Path}
	w.choose = func(m *pack.Member, _ []fs.DirEntry) choice {
		if os.SameFile(m.Info, besides) {
			return omit
		}
		return include
	}
	w.visit = func(m *pack.Member) error {
		if f.src.Thorough && m.Info != nil && m.Name != "" {
			m.About = m.Info.Mode().String()
		}
		// A copy's symbolic links are its maker's.
		if f.src.Thorough && m.Name != "" && (m.Kind == pack.File || m.Kind == pack.Folder) {
			m.Owner = safefile.DescribeOwner(m.Info)
			m.About += safefile.DescribeAttributes(m.Path)
		}
		return visit(m)
	}
	return w.walk(ctx)
}

// A holding is what a folder held when it was walked, and then what was decided about that.
type holding struct {
	walker
	members []*pack.Member
	// files has each file once, under the first of its names. links holds the others, by the first.
	files []*pack.Member
	links map[string][]*pack.Member
	// decisions holds those of files by their names.
	decisions map[string]*pack.Decision
	// notices are for each draft.
	notices pack.Draft
}

func (f folder) Rewrite(ctx context.Context, job *pack.Job) ([]*pack.Draft, error) {
	drafts, err := f.newDrafts(job)
	if err != nil {
		return nil, err
	}
	h := &holding{walker: walker{root: f.src.Path}}
	if err := h.list(ctx, job); err != nil {
		return nil, err
	}
	if job.InPlace && !job.DryRun {
		if err := h.recover(ctx, job); err != nil {
			return nil, err
		}
	}
	drafts[0].Notices = h.notices.Notices
	if job.InPlace {
		return drafts, h.prepareInPlace(ctx, job, drafts[0], nil)
	}
	return drafts, h.prepareCopies(ctx, f.src, job, drafts)
}

func (f folder) newDrafts(job *pack.Job) (drafts []*pack.Draft, _ error) {
	input := f.src.Path
	for _, o := range job.Outputs {
		d := &pack.Draft{Output: o, Path: filepath.Clean(job.Destination), Failed: map[string]error{}}
		drafts = append(drafts, d)
		switch {
		case o.GPU != "":
			abs, err := filepath.Abs(input)
			if err != nil {
				return nil, err
			}
			d.Path = filepath.Join(job.Destination, o.GPU, filepath.Base(abs))
		case job.Destination == "":
			d.Path = input
		}
		switch {
		case job.Destination == "":
			continue
		case safefile.SamePlace(d.Path, input) || safefile.SamePlace(job.Destination, input):
			return nil, pack.OutputIsInput(job.Destination)
		case safefile.SamePlace(d.Path, "."):
			return nil, pack.Usagef("the working folder cannot be replaced; name a new folder in it, such as thinned")
		}
		if _, err := os.Readlink(d.Path); err == nil && safefile.IsFolder(d.Path) {
			d.Path, _ = filepath.EvalSymlinks(d.Path) // it was followed just now
		}
		if err := safefile.Vacant(d.Path); err != nil {
			return nil, err
		}
	}
	return drafts, nil
}

// list walks the folder. It keeps package managers' caches from being thinned, since later installs are made from them.
func (h *holding) list(ctx context.Context, job *pack.Job) error {
	*h = holding{walker: walker{root: h.root, visit: h.add}, links: map[string][]*pack.Member{}}
	output, _ := os.Stat(job.Destination)
	h.choose = func(m *pack.Member, entries []fs.DirEntry) choice {
		kind := cacheKind(m.Path, entries)
		switch {
		case os.SameFile(m.Info, output):
			h.notices.Say(job.Destination, "left out of the copy, since it is the output")
			return omit
		case kind == "":
			return include
		case job.Destination == "":
			h.notices.Say(m.Path, "left alone, since it is %s", kind)
			return omit
		}
		h.notices.Say(m.Path, "copied as it is, since it is %s", kind)
		return spare
	}
	err := h.walk(ctx)
	for _, m := range h.files {
		for _, name := range h.names(m) {
			m.Spared = job.Exclusions.Match(name.Name) || m.Spared
		}
	}
	return err
}

func (h *holding) add(m *pack.Member) error {
	h.members = append(h.members, m)
	switch {
	case m.Kind != pack.File:
	case m.Link == "":
		h.files = append(h.files, m)
	default:
		h.links[m.Link] = append(h.links[m.Link], m)
	}
	return nil
}

// names returns a file under each of its names.
func (h *holding) names(first *pack.Member) []*pack.Member {
	return append([]*pack.Member{first}, h.links[first.Name]...)
}

// decide decides about each file, and gives it to put while it is open.
func (h *holding) decide(ctx context.Context, job *pack.Job, stage string, listed bool, put func(context.Context, *pack.Member, *pack.Decision) error) error {
	decisions, err := job.DecideAll(ctx, stage, h.files, listed, func(ctx context.Context, i int, d *pack.Decision) error { return put(ctx, h.files[i], d) })
	h.decisions = map[string]*pack.Decision{}
	for i, d := range decisions {
		if d != nil {
			h.decisions[h.files[i].Name] = d
		}
	}
	return err
}

// decisionOf returns the decision about a member, which may be a later name of its file.
func (h *holding) decisionOf(m *pack.Member) *pack.Decision {
	if m.Kind == pack.File && m.Link != "" {
		return h.decisions[m.Link]
	}
	return h.decisions[m.Name]
}

// fileSystem unpacks the members.
func (h *holding) fileSystem() *pack.FileSystem {
	files := new(pack.FileSystem)
	for _, m := range h.members {
		files.Add(m, h.decisionOf(m))
	}
	return files
}

// before is a [pack.Walk] of what was decided. It describes only the members' permissions, unless those cannot be kept.
func (h *holding) before(withModes bool) pack.Walk {
	return func(_ context.Context, visit func(*pack.Member) error) error {
		for _, m := range h.members {
			seen := *m
			seen.Decision = h.decisionOf(m)
			seen.Err = nil // the draft reports it
			if err := visit(describeMode(&seen, withModes)); err != nil {
				return err
			}
		}
		return nil
	}
}

func describeMode(m *pack.Member, withModes bool) *pack.Member {
	if withModes && m.Kind == pack.File {
		m.About = m.Info.Mode().Perm().String()
	}
	return m
}

// report gives the draft at position i its files and its sizes.
func (h *holding) report(files *pack.FileSystem, i int, d *pack.Draft) {
	d.Files = files.Files(i, "", "")
	for k, f := range d.Files {
		d.Files[k].Input = f.Decision.Path
		d.Files[k].Output = filepath.Join(d.Path, f.Output)
	}
	for _, m := range h.members {
		if m.Err != nil {
			d.Failed[m.Path] = m.Err
		}
	}
	h.measure(i, d)
}

// measure sums the files of the draft at position i, counting each once.
func (h *holding) measure(i int, d *pack.Draft) {
	var parts []pack.Part
	d.InputSize, d.Size, d.Changed = 0, 0, false
	for _, m := range h.files {
		size := m.Size
		if v := h.decisions[m.Name].In(i); v.Changed {
			size = v.Size
			d.Changed = true
		}
		d.InputSize += m.Size
		d.Size += size
		parts = append(parts, pack.Part{Name: m.Name, Size: size})
	}
	d.Parts = func() []pack.Part { return parts }
}

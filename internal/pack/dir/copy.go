package dir

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/safefile"
	"github.com/cuthin/cuthin/internal/splice"
)

// A replica is a second folder in the making, which appears whole or not at all.
type replica struct {
	from *holding
	path string
	*safefile.Folder
	// keepsModes is false on a file system that has none.
	keepsModes bool
}

// prepareCopies writes a thinned copy for each draft, unless the job is a dry run.
func (h *holding) prepareCopies(ctx context.Context, src *pack.Source, job *pack.Job, drafts []*pack.Draft) error {
	var copies []*replica
	for i := 0; i < len(drafts) && !job.DryRun; i++ {
		c, err := h.newCopy(ctx, src, drafts[i].Path)
		if err != nil {
			return err
		}
		copies = append(copies, c)
	}
	listed := slices.ContainsFunc(h.files, (*pack.Member).IsRecord)
	err := h.decide(ctx, job, "thinning", listed, func(ctx context.Context, m *pack.Member, d *pack.Decision) (err error) {
		for i := 0; i < len(copies) && err == nil && !m.IsRecord(); i++ {
			err = copies[i].putVersion(ctx, m, d.In(i))
		}
		return err
	})
	if err != nil {
		return err
	}

	files := h.fileSystem()
	for i, d := range drafts {
		h.report(files, i, d)
		mendings, err := files.Mend(ctx, job, files.Records, pack.ChangesIn(i))
		for _, m := range mendings {
			d.Note(m, m.Record.Path, filepath.Join(d.Path, m.Record.Name))
			if err == nil && !job.DryRun {
				err = copies[i].putRecord(ctx, m)
			}
		}
		if err != nil {
			return err
		}
		if !job.DryRun {
			d.Before, d.After, d.Commit = h.before(copies[i].keepsModes), copies[i].after, copies[i].publish
		}
	}
	h.noteUncopied(drafts[0])
	return nil
}

// newCopy starts a copy with the folders and the symbolic links.
func (h *holding) newCopy(ctx context.Context, src *pack.Source, path string) (*replica, error) {
	if i := slices.IndexFunc(h.members, func(m *pack.Member) bool { return m.Err != nil }); i >= 0 {
		return nil, h.members[i].Err
	}
	folder, err := safefile.NewFolder(path)
	if err != nil {
		return nil, err
	}
	src.Defer(folder.Close)
	info, err := os.Stat(folder.Temp)
	c := &replica{from: h, path: path, Folder: folder, keepsModes: err == nil && info.Mode().Perm() == 0o700}
	for _, m := range h.members[1:] {
		switch m.Kind {
		case pack.Folder:
			err = os.Mkdir(c.place(m), 0o700)
		case pack.Symlink:
			err = os.Symlink(filepath.FromSlash(m.Link), c.place(m))
		}
		if err = cmp.Or(ctx.Err(), c.explain(m, err)); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// place returns where a member lies until the copy is published.
func (c *replica) place(m *pack.Member) string { return filepath.Join(c.Temp, m.Name) }

func (c *replica) explain(m *pack.Member, err error) error {
	return safefile.Explain(filepath.Join(c.path, m.Name), err)
}

func (c *replica) putRecord(ctx context.Context, m pack.Mending) error {
	if m.Text == nil {
		return c.putVersion(ctx, m.Record.Member, pack.Version{})
	}
	return c.put(m.Record.Member, func(dst *os.File) error { return splice.OfBytes(m.Text).Store(ctx, dst) })
}

// putVersion supplies a file. One that does not change keeps its time, on which Python's cached bytecode depends.
func (c *replica) putVersion(ctx context.Context, m *pack.Member, v pack.Version) error {
	switch {
	case v.Removed:
		return nil
	case v.Changed:
		return c.put(m, func(dst *os.File) error {
			return cmp.Or(splice.Of(v.Plan, 0, v.Size).Store(ctx, dst), safefile.Unchanged(m.Path, m.Info))
		})
	}
	src, err := open(m)
	if err != nil {
		return err
	}
	defer src.Close()
	err = c.put(m, func(dst *os.File) (err error) {
		whole := splice.Of(src, 0, m.Size)
		if splice.HasHoles(src, m.Size) {
			err = whole.Store(ctx, dst)
		} else {
			_, err = whole.Stream(ctx, dst)
		}
		if !errors.As(err, new(*fs.PathError)) {
			err = m.Explain(err)
		}
		return err
	})
	if err != nil {
		return err
	}
	return c.explain(m, os.Chtimes(c.place(m), time.Time{}, m.Info.ModTime()))
}

// put supplies, under all of a file's names, what write puts in it.
func (c *replica) put(m *pack.Member, write func(*os.File) error) error {
	dst, err := os.OpenFile(c.place(m), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return c.explain(m, err)
	}
	if err = write(dst); err == nil {
		err = dress(dst, m)
	}
	err = cmp.Or(err, dst.Close())
	if e, ok := errors.AsType[*fs.PathError](err); ok && e.Path == dst.Name() {
		return c.explain(m, err)
	}
	for _, link := range c.from.links[m.Name] {
		if err == nil {
			err = c.explain(link, os.Link(dst.Name(), c.place(link)))
		}
	}
	return err
}

// dress gives dst the owner, mode and attributes of m.
func dress(dst *os.File, m *pack.Member) error {
	err := safefile.SetOwnerAndMode(dst, m.Info, m.Info.Mode())
	safefile.CopyAttributes(dst, m.Path)
	return err
}

// after is a [pack.Walk] of the copy.
func (c *replica) after(ctx context.Context, visit func(*pack.Member) error) error {
	w := &walker{root: c.Temp, visit: func(m *pack.Member) error { return visit(describeMode(m, c.keepsModes)) }}
	return w.walk(ctx)
}

// publish gives the folders their modes and times, and the copy its name.
func (c *replica) publish(ctx context.Context) error {
	for _, m := range slices.Backward(c.from.members) {
		if m.Kind != pack.Folder {
			continue
		}
		if err := cmp.Or(ctx.Err(), c.explain(m, c.finish(m))); err != nil {
			return err
		}
	}
	return c.Publish()
}

func (c *replica) finish(m *pack.Member) error {
	if err := os.Chtimes(c.place(m), time.Time{}, m.Info.ModTime()); err != nil || runtime.GOOS == "windows" {
		return err // a folder there has no mode
	}
	dir, err := os.Open(c.place(m))
	if err != nil {
		return err
	}
	defer dir.Close()
	return dress(dir, m)
}

// noteUncopied tells of what in a copy does not stand for what it did in the folder.
func (h *holding) noteUncopied(d *pack.Draft) {
	if d.Path == h.root {
		return
	}
	abs, _ := filepath.Abs(h.root) // if that fails, it is found nowhere
	spellings := [][]byte{[]byte(abs + string(filepath.Separator)), []byte(safefile.RealPath(h.root) + string(filepath.Separator))}
	var links, scripts []string
	for _, m := range h.members {
		switch folder := path.Base(path.Dir(m.Name)); {
		case m.Kind == pack.Special:
			d.Say(m.Path, "not copied, since it is a pipe, socket or device")
		case m.Kind == pack.Symlink && path.IsAbs(m.Link) && safefile.Within(m.Link, h.root):
			links = append(links, m.Name)
		case m.Kind == pack.File && (folder == "bin" || folder == "Scripts"):
			head := safefile.Head(m.Path, 512)
			if bytes.HasPrefix(head, []byte("#!")) && slices.ContainsFunc(spellings, func(root []byte) bool { return bytes.Contains(head, root) }) {
				scripts = append(scripts, m.Name)
			}
		}
	}
	if links != nil {
		d.Say("", "note: the copy has %s back into %s, such as %s; make them relative to reach the thinned files",
			phrase.Count(len(links), "symbolic link"), h.root, phrase.Name(links[0]))
	}
	if scripts != nil {
		d.Say("", "warning: the copy has %s, such as %s, that would start the interpreter in %s and so run the original code; put the copy at that path, or thin in place",
			phrase.Count(len(scripts), "script"), phrase.Name(scripts[0]), h.root)
	}
}

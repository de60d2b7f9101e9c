package formats

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/tar"
	"github.com/cuthin/cuthin/internal/safefile"
)

// MayHoldCode reports whether a member that starts with head is worth scanning.
func MayHoldCode(m pack.Member, head []byte) bool { return scan.MayHoldCode(m.Name, head) }

// An unpacking lists a stream's files. A stream can be read only from its start,
// so those that [MayHoldCode] are copied into one scratch file as they pass.
type unpacking struct {
	file  *safefile.Scratch
	end   int64
	meter *pack.Meter
}

// list returns the files that unpacking the stream would leave, each under one of its names.
func (s *Stream) list(ctx context.Context, progress func(done, total int64)) (*Package, error) {
	file, err := safefile.NewScratch()
	if err != nil {
		return nil, err
	}
	u := &unpacking{file: file, meter: pack.NewMeter(progress, s.StoredSize())}
	defer u.meter.Finish()
	p := &Package{file: file}
	for _, stack := range s.Stacks {
		members, err := u.stack(ctx, stack)
		if err != nil {
			file.Close()
			return nil, err
		}
		if label := stack.Label(); label.GPUs != nil {
			p.labelled = append(p.labelled, &Labelled{label, len(p.Members), len(p.Members) + len(members)})
		}
		p.Members = append(p.Members, members...)
	}
	for _, sentence := range s.Unread() {
		p.Unreadable = append(p.Unreadable, errors.New(sentence))
	}
	return p, nil
}

// A name is one of a file's names, of which a later layer may hide any.
type name struct {
	text string
	file *pack.Member
}

func (u *unpacking) stack(ctx context.Context, stack Stack) (members []pack.Member, _ error) {
	tree := &tar.Tree[name]{Layered: stack.Image != nil}
	var names []*name
	for i, layer := range stack.Layers {
		tree.Layer = i
		err := layer.Each(ctx, u.meter, func(e *tar.Entry, r *tar.Reader) (err error) {
			n := &name{text: tar.Clean(e.Name)}
			switch {
			case tree.IsWhiteout(e):
			case e.IsHardLink() && tree.Get(e.Linkname) != nil:
				n.file = tree.Get(e.Linkname).file
			case e.IsFile():
				n.file, err = u.member(e, r)
			}
			if n.file == nil {
				n = nil
			} else {
				names = append(names, n)
			}
			tree.Add(e, n)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	visible, listed := tree.Visible(), map[*pack.Member]bool{}
	for _, n := range names {
		if visible[n] && !listed[n.file] {
			listed[n.file] = true
			members = append(members, pack.Member{Name: n.text, Path: stack.Path + "/" + n.text, Size: n.file.Size, Open: n.file.Open})
		}
	}
	return members, nil
}

var errNotKept = errors.New("only its start was kept, since it is no binary")

func (u *unpacking) member(e *tar.Entry, r *tar.Reader) (*pack.Member, error) {
	m, head := &pack.Member{Name: e.Name, Size: e.Size}, r.Head()
	if !MayHoldCode(*m, head) {
		m.Open = func() (io.ReadCloser, error) {
			if m.Size == int64(len(head)) {
				return io.NopCloser(bytes.NewReader(head)), nil
			}
			return io.NopCloser(io.MultiReader(bytes.NewReader(head), failing{})), nil
		}
		return m, nil
	}
	if err := r.CheckSize(); err != nil {
		return nil, err
	}
	start := u.end
	size, err := io.Copy(io.NewOffsetWriter(u.file, start), r.Contents())
	u.end += size
	m.Open = func() (io.ReadCloser, error) { return section{io.NewSectionReader(u.file, start, size)}, nil }
	return m, err
}

type failing struct{}

func (failing) Read([]byte) (int, error) { return 0, errNotKept }

type section struct{ *io.SectionReader }

func (section) Close() error { return nil }

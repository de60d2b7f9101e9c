package zip

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/records"
)

// Format is that of a ZIP archive which is nothing more, such as a jar or a NuGet package.
var Format = pack.Format{Noun: "a ZIP archive", Open: func(_ context.Context, src *pack.Source) (pack.Package, error) {
	// A program that has an archive appended is a binary first.
	if src.File == nil || scan.Sniff(src.Head) || pack.Unopened(src.Path, src.Head) != "" {
		return nil, nil
	}
	p, err := Open(src)
	if errors.Is(err, ErrNotZIP) && !Is(src.Head) {
		return nil, nil
	}
	return p, err
}}

// A Package is an archive as a [pack.Package].
type Package struct {
	*Archive
	Source *pack.Source
}

// Open reads the headers of the archive that is a source's file.
func Open(src *pack.Source) (*Package, error) {
	a, err := Read(src.File, src.Info.Size())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", src.Path, err)
	}
	return &Package{a, src}, nil
}

// Walk implements [pack.Package].
func (p *Package) Walk(ctx context.Context, visit func(*pack.Member) error) error {
	return p.Archive.walk(ctx, p.Source, nil, visit)
}

// walk visits what lies outside the entries, and then those by their names, with any decisions about them.
func (a *Archive) walk(ctx context.Context, src *pack.Source, decisions map[int]*pack.Decision, visit func(*pack.Member) error) error {
	prefix, err := records.SumsOf(pack.Stream(ctx, a.prefix, a.prefix.Size()), "sha256")
	outside := func(name, about string, optional bool) {
		if err == nil {
			err = visit(&pack.Member{Kind: pack.Other, Name: name, Lasting: true, Evidence: pack.Evidence{About: about, Optional: optional}})
		}
	}
	outside("what comes before the archive", string(prefix.Digests["sha256"]), false)
	outside("the archive's comment", a.comment, false)
	if a.hasSigningBlock {
		outside("the archive's signing block", "", true)
	}
	names := func(i int) string { return a.Entries[i].Name }
	for _, i := range Sorted(len(a.Entries), names) {
		if err != nil {
			break
		}
		m := a.Entries[i].Member(src.Path, i)
		m.Decision = decisions[i]
		if src.Thorough {
			a.Entries[i].describeForm(m)
		}
		err = visit(m)
	}
	return err
}

// Sorted returns the numbers up to count, in the order of their names.
func Sorted(count int, name func(int) string) []int {
	order := make([]int, count)
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, k int) int { return cmp.Or(strings.Compare(name(i), name(k)), i-k) })
	return order
}

// Member returns the entry at a position of the archive that lies at a path.
func (e *Entry) Member(archive string, position int) *pack.Member {
	m := &pack.Member{
		Name: path.Clean("/" + e.Name)[1:], Path: archive + string(filepath.Separator) + filepath.FromSlash(e.Name),
		Size: e.Size, At: int64(position), Hash: e.Hash, Lasting: true,
		Open: func() (io.ReadCloser, error) { return e.Open(), nil },
	}
	m.Stored = e.Stored()
	m.StoredAs = [2]uint32{uint32(e.Method), e.crc}
	m.About = e.permissions().String()
	m.Optional = IsSignature(e.Name)
	if strings.EqualFold(e.Name, jarManifest) {
		m.Reworded = judgeManifest
	}
	switch {
	case e.IsDir():
		m.Kind = pack.Folder
	case e.isSymlink() && e.Size < page:
		var target []byte
		target, m.Err = m.Text()
		m.Err = m.Explain(m.Err)
		m.Kind = pack.Symlink
		m.Link = string(target)
	}
	if special := e.unixMode() & 0o7000; special != 0 {
		m.About += fmt.Sprintf(" with the bits %#o", special)
	}
	if m.Name != strings.TrimSuffix(e.Name, "/") {
		m.About += fmt.Sprintf(", spelled %q", e.Name)
	}
	return m
}

// describeForm adds what only the entry's own archive can say of it.
func (e *Entry) describeForm(m *pack.Member) {
	extra, _ := takeFields(e.extra, 0, androidPadding, torchPadding)
	method := e.Method
	if e.IsDir() {
		method = Store // there is nothing to compress
	}
	m.Form = fmt.Sprintf("of method %d, time %04x%04x, attributes %x, extra %x, comment %q",
		method, e.Modified.date, e.Modified.clock, e.attributes, extra, e.comment)
}

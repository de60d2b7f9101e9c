// Package conda is the format of .conda packages.
//
// A package is a ZIP archive of three stored entries, as conda's CEP 34 and CEP 35 describe:
//
//	metadata.json                    the version of the format
//	pkg-NAME-VERSION-BUILD.tar.zst   the files to install
//	info-NAME-VERSION-BUILD.tar.zst  info/index.json, which names the package, and info/paths.json, which lists the files
//
// The two tar archives unpack into one folder, so they are a stack.
package conda

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/records"
	"github.com/cuthin/cuthin/internal/pack/tar"
	"github.com/cuthin/cuthin/internal/pack/zip"
)

const (
	ending    = ".conda"
	indexFile = "info/index.json"
)

// parts are the tar archives. The files come before the record that lists them.
var parts = []string{"pkg", "info"}

func partName(part, stem string) string { return part + "-" + stem + ".tar.zst" }

// Format is that of a file that is named as a conda package is.
var Format = pack.Format{Noun: "a conda package", TellsGPUs: true, Open: func(ctx context.Context, src *pack.Source) (pack.Package, error) {
	if src.File == nil || !strings.HasSuffix(strings.ToLower(src.Path), ending) {
		return nil, nil
	}
	p, err := read(ctx, src, src.File, src.Info.Size())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", src.Path, err)
	}
	return p, nil
}}

type condaPackage struct {
	src      *pack.Source
	envelope *zip.Archive
	// entries has the position in the envelope of each of the parts, and archives has each as a tar archive.
	entries  []int
	archives []tar.Archive
	index    index
	// placeholders holds them by the names of the files.
	placeholders map[string]string
}

// read reads a package's envelope and its index.
func read(ctx context.Context, src *pack.Source, r io.ReaderAt, size int64) (p *condaPackage, err error) {
	p = &condaPackage{src: src}
	if p.envelope, err = zip.Read(r, size); err != nil {
		return nil, err
	}
	find := func(start string) int {
		return slices.IndexFunc(p.envelope.Entries, func(e zip.Entry) bool { return strings.HasPrefix(e.Name, start) })
	}
	if len(p.envelope.Entries) != 3 || min(find("metadata.json"), find("pkg-"), find("info-")) < 0 {
		return nil, errors.New("a conda package holds just metadata.json, pkg-*.tar.zst and info-*.tar.zst, and this does not; " +
			"if it is another kind of archive, rename it")
	}
	for _, part := range parts {
		at := find(part + "-")
		e := p.envelope.Entries[at]
		// The reader is not closed for reuse, since the tar reader may still be reading ahead.
		stored := func(context.Context) (io.ReadCloser, error) { return io.NopCloser(e.Open()), nil }
		p.entries = append(p.entries, at)
		p.archives = append(p.archives, tar.Archive{Name: src.Path + "/" + e.Name, Path: src.Path, Size: e.Size, Stored: stored})
	}
	info := &p.archives[1]
	info.Texts = []string{indexFile}
	if err := p.readInfo(ctx, *info); err != nil {
		return nil, err
	}
	for k, part := range parts {
		if want := partName(part, p.index.stem()); p.envelope.Entries[p.entries[k]].Name != want {
			return nil, fmt.Errorf("by its %s it must hold %s, and it does not; download or build it again", indexFile, want)
		}
	}
	return p, nil
}

func (p *condaPackage) readInfo(ctx context.Context, info tar.Archive) error {
	var text []byte
	err := info.Walk(ctx, nil, func(m *pack.Member) (err error) {
		switch {
		case !info.IsText(m):
		case m.Name == indexFile:
			text, err = m.Text()
		case m.Name == "info/paths.json":
			var paths []byte
			paths, err = m.Text()
			p.placeholders = placeholdersIn(paths)
		}
		return err
	})
	if err != nil {
		return err
	}
	if p.index, err = parseIndex(text); err != nil {
		return fmt.Errorf("%s is missing or damaged: %w; download or build the package again", indexFile, err)
	}
	return nil
}

// Walk implements [pack.Package].
func (p *condaPackage) Walk(ctx context.Context, visit func(*pack.Member) error) error {
	meter := pack.NewMeter(p.src.Progress, p.archives[0].Size+p.archives[1].Size)
	defer meter.Finish()
	return p.walk(ctx, visit, func(k int) pack.Walk {
		return func(ctx context.Context, visit func(*pack.Member) error) error {
			return p.archives[k].Walk(ctx, meter, visit)
		}
	})
}

// walk visits the envelope, and then what walkOf gives for each of the parts.
func (p *condaPackage) walk(ctx context.Context, visit func(*pack.Member) error, walkOf func(k int) pack.Walk) error {
	err := p.walkEnvelope(ctx, visit)
	for k := 0; k < len(parts) && err == nil; k++ {
		if err := visit(&pack.Member{Kind: pack.Layer}); err != nil {
			return err
		}
		err = walkOf(k)(ctx, func(m *pack.Member) error {
			if m.Name == indexFile {
				m.Reworded = judgeIndex
			}
			return visit(m)
		})
	}
	return err
}

// walkEnvelope visits what must stay of the ZIP archive, which is all but the names and the contents of the parts.
func (p *condaPackage) walkEnvelope(ctx context.Context, visit func(*pack.Member) error) error {
	hollow := *p.envelope
	hollow.Entries = slices.Clone(hollow.Entries)
	for k, at := range p.entries {
		hollow.Entries[at].Name = partName(parts[k], "*")
		hollow.Entries[at].Content = zip.ContentOf(hollow.Entries[at].Method, nil)
	}
	outer := zip.Package{Archive: &hollow, Source: &pack.Source{Path: p.src.Path, Thorough: true}}
	return outer.Walk(ctx, func(m *pack.Member) error {
		if m.Kind == pack.File {
			contents, err := m.Start(ctx)
			if err != nil {
				return m.Explain(err)
			}
			defer contents.Close()
			sums, err := records.SumsOf(contents, "sha256")
			if err != nil {
				return m.Explain(err)
			}
			m.About += string(sums.Digests["sha256"])
		}
		m.Kind = pack.Other
		return visit(m)
	})
}

// Package formats opens a path as whatever kind of package it is.
package formats

import (
	"context"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/dir"
	"github.com/cuthin/cuthin/internal/pack/wheel"
	"github.com/cuthin/cuthin/internal/pack/zip"
	"github.com/cuthin/cuthin/internal/safefile"
)

// A Package is the files that a path stands for.
type Package struct {
	Members []pack.Member
	// Single is set if the path is no package, but itself the only member.
	Single bool
	// Unreadable has an error for each place that could not be listed.
	Unreadable []error

	file     io.Closer
	labelled []*Labelled
}

// Open lists the members of a folder, a wheel, an archive or an image. Any other file is its own only member.
// Of a [Stream] it lists what unpacking would leave, and only the members that [MayHoldCode] can be read past their starts.
func Open(ctx context.Context, path string) (*Package, error) { return OpenReporting(ctx, path, nil) }

// OpenReporting is [Open] with a report of its progress, if there is much to read.
func OpenReporting(ctx context.Context, path string, progress func(done, total int64)) (*Package, error) {
	stream, err := OpenStream(ctx, path)
	if err != nil {
		return nil, err
	}
	if stream != nil {
		defer stream.Close()
		return stream.list(ctx, progress)
	}
	if safefile.IsFolder(path) {
		folder, err := dir.Walk(ctx, path)
		if err != nil {
			return nil, err
		}
		return &Package{Members: folder.Members(), Unreadable: folder.Unreadable}, nil
	}
	if strings.EqualFold(filepath.Ext(path), ".whl") && !scan.Sniff(safefile.Head(path, scan.HeadSize)) {
		w, file, err := wheel.OpenFile(path)
		if err != nil {
			return nil, err
		}
		isFolder := func(m pack.Member) bool { return strings.HasSuffix(m.Name, "/") }
		return &Package{Members: slices.DeleteFunc(w.Members(path), isFolder), file: file}, nil
	}
	if head := safefile.Head(path, scan.HeadSize); zip.Is(head) && pack.Unopened(path, head) == "" {
		return openZIP(path)
	}
	member, err := pack.File(path)
	return &Package{Members: []pack.Member{member}, Single: true}, err
}

// Close releases the package. Its members can no longer be opened.
func (p *Package) Close() {
	if p.file != nil {
		p.file.Close()
	}
}

package oci

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/cuthin/cuthin/internal/safefile"
)

// A staging is a hidden folder, on the output's disk, where blobs wait.
type staging struct {
	*safefile.Folder
	output string
	staged map[v1.Hash]bool
	// old is the file that the output replaces, if any. New files get its owner.
	old fs.FileInfo
	// These open nothing to those who cannot read the source.
	fileMode, folderMode fs.FileMode
}

func newStaging(source *Source, folder, output, replaced string) (s staging, err error) {
	s = staging{output: output, staged: map[v1.Hash]bool{}, fileMode: 0o644}
	if s.old, err = os.Stat(replaced); err == nil {
		s.fileMode = s.old.Mode().Perm() | 0o400
	}
	allowed := safefile.Audience(s.old, source.paths()...)
	s.fileMode, s.folderMode = s.fileMode&allowed, 0o755&allowed
	s.Folder, err = safefile.NewFolder(folder)
	return s, err
}

// paths returns the files and folders that one must be able to read to have the images.
func (s *Source) paths() []string {
	paths := []string{s.Ref.Path}
	if s.Ref.Form == Layout {
		paths = append(paths, filepath.Join(s.Ref.Path, layoutIndex), filepath.Join(s.Ref.Path, "blobs"))
		for _, digest := range digests(s.Roots...) {
			path := blobPath(s.Ref.Path, digest)
			paths = append(paths, path, filepath.Dir(path))
		}
	}
	return paths
}

func blobPath(folder string, h v1.Hash) string { return filepath.Join(folder, blobName(h)) }

func (s staging) close() { s.Close() }

func (s staging) put(ctx context.Context, b blob) error {
	if s.staged[b.Digest] {
		return nil
	}
	if err := s.stage(ctx, b); err != nil {
		return err // it may yet come from elsewhere
	}
	s.staged[b.Digest] = true
	return nil
}

func (s staging) stage(ctx context.Context, b blob) error {
	path := blobPath(s.Temp, b.Digest)
	if err := os.MkdirAll(filepath.Dir(path), s.folderMode); err != nil {
		return safefile.Explain(s.output, err)
	}
	// A link to what the output has already takes no room, and outlasts another run's pruning.
	if os.Link(blobPath(s.output, b.Digest), path) == nil && s.check(ctx, b) == nil {
		return nil
	}
	contents, err := b.open(ctx)
	if err != nil {
		return err
	}
	defer contents.Close()
	err = safefile.File{Path: path, Mode: s.fileMode, Owner: s.old}.Write(ctx, func(file *os.File) error {
		_, err := io.CopyBuffer(struct{ io.Writer }{file}, contents, make([]byte, 256<<10))
		return err
	})
	if e, ok := errors.AsType[*safefile.WriteError](err); ok {
		e.Path = s.output
	}
	if err != nil {
		return err
	}
	return s.check(ctx, b)
}

// check reads a staged blob back, and compares it with its digest.
func (s staging) check(ctx context.Context, b blob) error {
	file, _, err := safefile.Open(blobPath(s.Temp, b.Digest))
	if err != nil {
		return err
	}
	defer file.Close()
	defer context.AfterFunc(ctx, func() { file.Close() })()
	_, err = io.Copy(io.Discard, checked(file, s.output+": the blob just written", b.Digest, b.Size))
	return cmp.Or(ctx.Err(), err)
}

// putRoots stages the roots' own manifests, and returns every blob that they need.
func (s staging) putRoots(ctx context.Context, roots []tagged) ([]v1.Hash, error) {
	var nodes []*Node
	for _, root := range roots {
		if err := s.put(ctx, root.blob()); err != nil {
			return nil, err
		}
		nodes = append(nodes, root.Node)
	}
	return digests(nodes...), nil
}

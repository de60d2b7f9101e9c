package oci

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/cuthin/cuthin/internal/safefile"
)

const layoutVersion = `{"imageLayoutVersion":"1.0.0"}`

// An indexFile is a layout's index, with the fields that we do not know.
type indexFile struct {
	fields map[string]json.RawMessage
	lines  []json.RawMessage
}

// readIndex takes a missing index for an empty one.
func (l *local) readIndex() (f indexFile, err error) {
	if _, err = l.index(); errors.Is(err, fs.ErrNotExist) {
		return f, nil
	}
	raw, readErr := l.read(layoutIndex)
	if err = cmp.Or(err, readErr); err == nil {
		err = json.Unmarshal([]byte(safefile.Text(raw)), &f.fields)
	}
	json.Unmarshal(f.fields["manifests"], &f.lines) // there may be none
	return f, err
}

// with returns the index with the roots added to it. They take their tags from the images that had them.
// An image with no tag gives way only to what was made from it.
func (f indexFile) with(roots []tagged) []byte {
	var added []v1.Descriptor
	var superseded []v1.Hash
	for _, root := range roots {
		superseded = append(superseded, digests(root.Node, root.original)...)
		for _, d := range root.listed() {
			if !slices.ContainsFunc(added, func(other v1.Descriptor) bool { return reflect.DeepEqual(d, other) }) {
				added = append(added, d)
			}
		}
	}
	lines := slices.DeleteFunc(f.lines, func(line json.RawMessage) bool {
		var old v1.Descriptor
		json.Unmarshal(line, &old) // it was read once
		if old.Annotations[tagKey] == "" && !slices.Contains(superseded, old.Digest) {
			return false
		}
		return slices.ContainsFunc(added, func(d v1.Descriptor) bool { return takesName(d, old) })
	})
	for _, d := range added {
		lines = append(lines, encode(d))
	}
	if f.fields == nil {
		f.fields = map[string]json.RawMessage{"schemaVersion": encode(2), "mediaType": encode(types.OCIImageIndex)}
	}
	f.fields["manifests"] = encode(lines)
	return encode(f.fields)
}

// takesName reports whether one line of an index replaces another. Docker has many images with one tag, under different names.
func takesName(d, old v1.Descriptor) bool {
	name, oldName := d.Annotations[nameKey], old.Annotations[nameKey]
	return d.Annotations[tagKey] == old.Annotations[tagKey] && (sameName(name, oldName) || name == "" || oldName == "")
}

// A layoutSink makes a layout, or adds to one.
type layoutSink struct{ staging }

func newLayoutSink(source *Source, ref Ref) (layoutSink, error) {
	// Several runs may write to one layout at once, and each finds what a killed run for its tag left.
	folder, name := ref.Store(), "tag-"+url.QueryEscape(ref.Tag)
	hidden := folder + "." + name
	if safefile.IsFolder(folder) {
		folder = safefile.RealPath(folder)
		hidden = filepath.Join(folder, name)
	}
	if err := safefile.Vacant(folder); err != nil && !IsLayout(folder) {
		return layoutSink{}, err
	}
	s, err := newStaging(source, hidden, folder, filepath.Join(folder, layoutIndex))
	return layoutSink{s}, err
}

func (s layoutSink) commit(ctx context.Context, roots []tagged) error {
	needed, err := s.putRoots(ctx, roots)
	if err != nil {
		return err
	}
	for digest := range s.staged {
		if !slices.Contains(needed, digest) {
			err = errors.Join(err, os.Remove(blobPath(s.Temp, digest)))
		}
	}
	if err == nil && !safefile.IsFolder(s.output) {
		// Another run may yet make it first.
		if err = s.create(roots); err == nil || !IsLayout(s.output) {
			return err
		}
	} else if err != nil {
		return err
	}
	return s.add(ctx, roots, needed)
}

func (s layoutSink) create(roots []tagged) error {
	index := indexFile{}.with(roots)
	err := errors.Join(s.putMarker(s.Temp), safefile.WriteFile(filepath.Join(s.Temp, layoutIndex), index, s.fileMode))
	if err = cmp.Or(err, os.Chmod(s.Temp, s.folderMode)); err != nil {
		return err
	}
	return safefile.Explain(s.output, os.Rename(s.Temp, s.output))
}

// putMarker makes a folder a layout. It never replaces the file, which is also the lock.
func (s layoutSink) putMarker(folder string) error {
	path := filepath.Join(folder, layoutMarker)
	if len(safefile.Head(path, 1)) > 0 {
		return nil
	}
	return cmp.Or(os.WriteFile(path, []byte(layoutVersion), s.fileMode), os.Chmod(path, s.fileMode), safefile.Flush(path))
}

// lockLayout keeps other runs from changing a layout's index until the lock is closed.
func lockLayout(ctx context.Context, folder string) (*flock.Flock, error) {
	lock := flock.New(filepath.Join(folder, layoutMarker))
	_, err := lock.TryLockContext(ctx, 20*time.Millisecond)
	return lock, err
}

// add has the blobs on the disk before the index names them, and the index there before anything is pruned.
func (s layoutSink) add(ctx context.Context, roots []tagged, needed []v1.Hash) error {
	for _, digest := range needed {
		if err := cmp.Or(ctx.Err(), safefile.Flush(blobPath(s.Temp, digest))); err != nil {
			return err
		}
	}
	if err := s.putMarker(s.output); err != nil {
		return err
	}
	lock, err := lockLayout(ctx, s.output)
	if err != nil {
		return err
	}
	defer lock.Close()
	index, err := folderStore(s.output).readIndex()
	if err != nil {
		return err
	}
	folders := []string{s.output, filepath.Join(s.output, "blobs")}
	for _, digest := range needed {
		path := blobPath(s.output, digest)
		folders = append(folders, filepath.Dir(path))
		if err := cmp.Or(os.MkdirAll(filepath.Dir(path), s.folderMode), os.Rename(blobPath(s.Temp, digest), path)); err != nil {
			return err
		}
	}
	for _, folder := range slices.Compact(folders) {
		if err := safefile.Flush(folder); err != nil {
			return err
		}
	}
	dst := safefile.File{Path: filepath.Join(s.output, layoutIndex), Mode: s.fileMode, Sync: true}
	if old, err := os.Stat(dst.Path); err == nil {
		dst.Mode, dst.Owner, dst.Attributes = old.Mode(), old, dst.Path
	}
	if err := dst.WriteFrom(ctx, bytes.NewReader(index.with(roots))); err != nil {
		return err
	}
	return safefile.Flush(s.output)
}

// Prune removes, from the layout that a source was read from, those of its blobs that no image there needs any more.
func (s *Source) Prune(ctx context.Context) error {
	lock, err := lockLayout(ctx, s.Ref.Path)
	if err != nil {
		return err
	}
	defer lock.Close()
	files := folderStore(s.Ref.Path)
	needed := map[v1.Hash]bool{}
	if err := files.mark(layoutIndex, needed); err != nil {
		return err
	}
	for _, digest := range digests(s.Roots...) {
		if !needed[digest] && files.has(blobName(digest)) {
			err = errors.Join(err, os.Remove(blobPath(s.Ref.Path, digest)))
		}
	}
	return err
}

// mark adds to needed all that lies below an index or a manifest.
func (l *local) mark(name string, needed map[v1.Hash]bool) error {
	var document struct {
		Config            v1.Descriptor
		Layers, Manifests []v1.Descriptor
	}
	raw, err := l.read(name)
	if err == nil {
		err = json.Unmarshal([]byte(safefile.Text(raw)), &document)
	}
	for _, d := range append(document.Layers, document.Config) {
		needed[d.Digest] = true
	}
	for _, d := range document.Manifests {
		unread := !needed[d.Digest] && l.has(blobName(d.Digest))
		needed[d.Digest] = true
		if unread && (d.MediaType == "" || strings.Contains(string(d.MediaType), "json")) {
			err = errors.Join(err, l.mark(blobName(d.Digest), needed))
		}
	}
	return err
}

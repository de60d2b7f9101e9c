package oci

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/cuthin/cuthin/internal/pack/tar"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/safefile"
)

// The files of a layout. One from docker save has savedList too, or in old versions that alone.
const (
	layoutMarker = "oci-layout"
	layoutIndex  = "index.json"
	savedList    = "manifest.json"
)

// The annotations that name an image in a layout's index.
const (
	tagKey  = "org.opencontainers.image.ref.name"
	nameKey = "io.containerd.image.name"
)

func blobName(h v1.Hash) string { return path.Join("blobs", h.Algorithm, h.Hex) }

// local is the [store] of a folder or a file.
type local struct {
	// file opens one of its files, and returns its size too.
	file func(name string) (io.ReadCloser, int64, error)
	// names holds the blobs that do not lie under their digests.
	names   map[v1.Hash]string
	release func()
	// members names all that an archive holds, or the top of a folder. links says where an archive's links lead.
	members []string
	links   map[string]string
	// archive describes the file as it was before it was read.
	archive fs.FileInfo
}

func (l *local) close() { l.release() }

type missingError struct{ name string }

func (e missingError) Error() string {
	return phrase.Name(e.name) + " is missing from it; pull or build the image again"
}
func (e missingError) Unwrap() error { return fs.ErrNotExist }

func (l *local) open(_ context.Context, d v1.Descriptor) (io.ReadCloser, error) {
	name := l.names[d.Digest]
	if name == "" {
		name = blobName(d.Digest)
	}
	file, size, err := l.file(name)
	if err != nil || size == d.Size {
		return file, err
	}
	file.Close()
	fault := "is cut short"
	if size > d.Size {
		fault = "is too long"
	}
	return nil, fmt.Errorf("blob %v %s, with %d bytes where its manifest says %d; pull or build the image again", d.Digest, fault, size, d.Size)
}

// read returns the contents of a small file.
func (l *local) read(name string) ([]byte, error) {
	file, size, err := l.file(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if size > maxDocument {
		return nil, fmt.Errorf("%s is %v, and the limit for it is %v", phrase.Name(name), phrase.Size(size), phrase.Size(maxDocument))
	}
	return io.ReadAll(file)
}

func (l *local) has(name string) bool {
	file, _, err := l.file(name)
	return err == nil && file.Close() == nil
}

func (l *local) index() (*v1.IndexManifest, error) {
	raw, err := l.read(layoutIndex)
	if err != nil {
		return nil, err
	}
	index := new(v1.IndexManifest)
	if err := json.Unmarshal([]byte(safefile.Text(raw)), index); err != nil {
		return nil, fmt.Errorf("its %s cannot be read: %w", layoutIndex, err)
	}
	return index, nil
}

func folderStore(folder string) *local {
	return &local{release: func() {}, file: func(name string) (io.ReadCloser, int64, error) {
		file, info, err := safefile.Open(filepath.Join(folder, filepath.FromSlash(name)))
		if errors.Is(err, fs.ErrNotExist) {
			return nil, 0, missingError{name}
		}
		if err != nil {
			return nil, 0, err
		}
		return file, info.Size(), nil
	}}
}

// IsLayout reports whether a folder is an OCI layout.
func IsLayout(folder string) bool {
	info, err := os.Stat(filepath.Join(folder, layoutMarker))
	return err == nil && info.Mode().IsRegular()
}

// openLocal leaves the store nil if a plain path holds no images.
func (s *Source) openLocal(ctx context.Context) error {
	spelled := s.Ref.Transport != ""
	var files *local
	if s.Ref.Form != Archive && IsLayout(s.Ref.Path) {
		s.Ref.Form, files = Layout, folderStore(s.Ref.Path)
		entries, _ := os.ReadDir(s.Ref.Path) // only a notice depends on it
		for _, entry := range entries {
			files.members = append(files.members, entry.Name())
		}
	} else if archive, ok := tar.File(s.Ref.Path); ok && s.Ref.Form != Layout {
		var err error
		s.Ref.Form = Archive
		if files, s.Ref.Compression, err = archiveStore(ctx, archive, spelled); err != nil {
			return err
		}
	}
	if files == nil && spelled {
		if _, err := os.Stat(s.Ref.Path); err != nil {
			return fmt.Errorf("%w; check the path", errors.Unwrap(err))
		}
		if s.Ref.Form == Layout {
			return errors.New("it is no OCI layout, which is a folder with a file called " + layoutMarker)
		}
		return errors.New("it is no file from docker save, which is a tar archive with a " + savedList)
	}
	if files == nil {
		return nil
	}
	s.store = files
	if err := s.loadLocal(ctx, files); err != nil {
		return err
	}
	// Artifacts have notices of their own, and other images were not asked for.
	if others := slices.DeleteFunc(s.others(), digestInName.MatchString); len(others) > 0 {
		s.Dropped = append(s.Dropped, "only its images are copied, which leaves out "+firstOf(others))
	}
	return nil
}

func (s *Source) loadLocal(ctx context.Context, files *local) error {
	var saved []savedImage
	if s.Ref.Form == Archive {
		saved = files.saved()
	}
	index, err := files.index()
	if saved != nil && (errors.Is(err, fs.ErrNotExist) || err == nil && len(index.Manifests) == 0) {
		return s.loadSaved(ctx, files, saved)
	}
	if err != nil {
		return err
	}
	listed, err := choose(index.Manifests, s.Ref.Tag, func(d v1.Descriptor) []string { return []string{d.Annotations[nameKey], d.Annotations[tagKey]} })
	if err != nil {
		return err
	}
	if s.Roots, err = s.loadAll(ctx, listed); err != nil {
		return err
	}
	for _, root := range s.Roots {
		root.Tag = root.Annotations[tagKey]
		if name := root.Annotations[nameKey]; name != "" {
			root.Names = []string{name}
		} else if strings.Contains(root.Tag, ":") {
			root.Names = []string{root.Tag}
		}
	}
	// Some tools make the layout's own index the list of platforms.
	if len(s.Roots) > 1 && !slices.ContainsFunc(s.Roots, func(n *Node) bool { return n.Platform == nil || n.Tag != "" || n.Names != nil }) {
		raw, _ := files.read(layoutIndex) // it was read just now
		raw = []byte(safefile.Text(raw))
		s.Roots = []*Node{{Descriptor: describe(types.OCIImageIndex, raw), Children: s.Roots, raw: raw}}
	}
	return nil
}

// choose returns those of a list that a tag names, or all if it is empty. @0 names the first.
func choose[T any](all []T, tag string, namesOf func(T) []string) (chosen []T, _ error) {
	if tag == "" {
		return all, nil
	}
	var known []string
	for i, one := range all {
		names := slices.DeleteFunc(slices.Clone(namesOf(one)), func(name string) bool { return name == "" })
		if tag == "@"+strconv.Itoa(i) || slices.ContainsFunc(names, func(name string) bool { return sameName(name, tag) }) {
			chosen = append(chosen, one)
		}
		for _, name := range names {
			known = append(known, strconv.Quote(name))
		}
	}
	if len(chosen) > 0 {
		return chosen, nil
	}
	if len(known) == 0 {
		return nil, fmt.Errorf("no image in it has a tag; leave out :%s", tag)
	}
	return nil, fmt.Errorf("no image in it has the tag %q; it has %s", tag, strings.Join(known[:min(len(known), 20)], ", "))
}

// sameName allows for the parts of a name that Docker lets one leave out.
func sameName(a, b string) bool { return a == b || fullName(a) == fullName(b) }

// fullName spells a name as containerd does.
func fullName(text string) string {
	tag, err := name.NewTag(text)
	if err != nil {
		return text
	}
	if rest, ok := strings.CutPrefix(tag.Name(), name.DefaultRegistry); ok {
		return strings.TrimPrefix(name.DefaultRegistry, "index.") + rest
	}
	return tag.Name()
}

// tagOf returns what follows the last colon of an image's name.
func tagOf(text string) string {
	tag, err := name.NewTag(text)
	if err != nil {
		return text
	}
	return tag.TagStr()
}

package oci

import (
	gotar "archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"regexp"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/tar"
	"github.com/cuthin/cuthin/internal/safefile"
)

// A savedImage is one element of a [savedList].
type savedImage struct {
	Config   string
	RepoTags []string
	Layers   []string
}

// saved returns the file's list of images, or nil if it has none.
func (l *local) saved() (images []savedImage) {
	raw, err := l.read(savedList)
	if err != nil || json.Unmarshal(raw, &images) != nil || len(images) == 0 || images[0].Config == "" {
		return nil
	}
	return images
}

// savedName matches the names that tools give the files of a saved image.
var savedName = regexp.MustCompile(`^(blobs/|(sha256:)?[0-9a-f]{64}|(oci-layout|index\.json|manifest\.json|repositories)$)`)

// maxSavedFiles is far more than the layers of any saved images.
const maxSavedFiles = 20_000

// archiveStore opens a tar archive of images. Unless it must be one, it returns nil for any other.
func archiveStore(ctx context.Context, archive tar.Archive, must bool) (*local, tar.Compression, error) {
	compression := tar.CompressionOf(safefile.Head(archive.Name, 4))
	if compression != tar.Plain && !must && !startsAsSaved(ctx, archive) {
		return nil, "", nil
	}
	info, err := os.Stat(archive.Name)
	if err != nil {
		return nil, "", err
	}
	whole, release, err := uncompressed(ctx, archive, compression)
	if err != nil {
		return nil, "", err
	}
	files := &local{release: release, names: map[v1.Hash]string{}, links: map[string]string{}, archive: info}
	resembles, err := files.list(whole)
	isImage := files.has(layoutMarker) || files.saved() != nil
	if err == nil && isImage {
		return files, compression, nil
	}
	release()
	if err != nil && (isImage || resembles || must) {
		return nil, "", fmt.Errorf("it is cut short or damaged (%w); save the image again", err)
	}
	return nil, "", nil
}

// startsAsSaved goes by the first file, which spares inflating all of an ordinary archive.
func startsAsSaved(ctx context.Context, archive tar.Archive) bool {
	r, err := archive.Open(ctx, nil)
	if err != nil {
		return false
	}
	defer r.Close()
	for {
		e, err := r.Next()
		if err != nil || e.IsFile() {
			return err == nil && savedName.MatchString(tar.Clean(e.Name))
		}
	}
}

// uncompressed returns the archive where it can be read in any order.
func uncompressed(ctx context.Context, archive tar.Archive, c tar.Compression) (_ *io.SectionReader, release func(), _ error) {
	if c == tar.Plain {
		file, err := os.Open(archive.Name)
		return io.NewSectionReader(pack.Interruptible(ctx, file), 0, archive.Size), func() { file.Close() }, err
	}
	archive.Name = "the file"
	r, err := archive.Open(ctx, nil)
	if err != nil {
		return nil, nil, err
	}
	defer r.Close()
	file, err := safefile.ScratchOf(r)
	return io.NewSectionReader(pack.Interruptible(ctx, file), 0, r.Offset()), func() { file.Close() }, err
}

// list finds the archive's files. It reports whether the first is named as a saved image's are.
func (l *local) list(whole *io.SectionReader) (resembles bool, _ error) {
	files, links := map[string]*io.SectionReader{}, l.links
	l.file = func(name string) (io.ReadCloser, int64, error) {
		// A layer that two images share is saved once, with a link.
		file := files[tar.Clean(name)]
		if file == nil {
			file = files[links[tar.Clean(name)]]
		}
		if file == nil {
			return nil, 0, missingError{name}
		}
		return io.NopCloser(io.NewSectionReader(file, 0, file.Size())), file.Size(), nil
	}
	r := gotar.NewReader(whole)
	for len(l.members) < maxSavedFiles {
		h, err := r.Next()
		if err == io.EOF {
			if rest, _ := io.ReadAll(io.LimitReader(whole, maxDocument)); len(bytes.Trim(rest, "\x00")) > 0 {
				l.members = append(l.members, "what follows the archive's end")
			}
			break
		}
		if err != nil && !errors.Is(err, gotar.ErrInsecurePath) {
			return resembles, err
		}
		name := tar.Clean(h.Name)
		l.members = append(l.members, name)
		switch h.Typeflag {
		case gotar.TypeReg:
			resembles = resembles || len(files) == 0 && savedName.MatchString(name)
			offset, _ := whole.Seek(0, io.SeekCurrent) // this cannot fail
			files[name] = io.NewSectionReader(whole, offset, h.Size)
		case gotar.TypeSymlink:
			links[name] = tar.Clean(path.Join(path.Dir(name), h.Linkname))
		case gotar.TypeLink:
			links[name] = tar.Clean(h.Linkname)
		}
	}
	return resembles, nil
}

// loadSaved reads a file from an old docker save, which has no manifests, and makes them up.
func (s *Source) loadSaved(ctx context.Context, files *local, all []savedImage) error {
	chosen, err := choose(all, s.Ref.Tag, func(image savedImage) []string { return image.RepoTags })
	if err != nil {
		return err
	}
	s.digestsMadeUp = true
	for _, image := range chosen {
		manifest, err := files.manifestOf(image)
		if err != nil {
			return err
		}
		raw := encode(manifest)
		root := &Node{Descriptor: describe(types.OCIManifestSchema1, raw), Names: image.RepoTags, raw: raw, id: manifest.Config.Digest}
		if len(image.RepoTags) > 0 {
			root.Tag = tagOf(image.RepoTags[0])
		}
		if root.Image, err = s.loadImage(ctx, manifest.Config, manifest.Layers); err != nil {
			return err
		}
		s.Roots = append(s.Roots, root)
	}
	return nil
}

var digestInName = regexp.MustCompile(`[0-9a-f]{64}`)

func (l *local) manifestOf(image savedImage) (*v1.Manifest, error) {
	raw, err := l.read(image.Config)
	if err != nil {
		return nil, err
	}
	manifest := &v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: describe(types.OCIConfigJSON, raw)}
	if named := digestInName.FindString(image.Config); named != "" {
		manifest.Config.Digest.Hex = named // reading it will check that
	}
	l.names[manifest.Config.Digest] = image.Config
	_, diffIDs, err := parseConfig(raw, len(image.Layers))
	if err != nil {
		return nil, err
	}
	for i, name := range image.Layers {
		layer, err := l.describeLayer(name, diffIDs[i])
		if err != nil {
			return nil, err
		}
		l.names[layer.Digest] = name
		manifest.Layers = append(manifest.Layers, layer)
	}
	return manifest, nil
}

func (l *local) describeLayer(name string, diffID v1.Hash) (v1.Descriptor, error) {
	file, size, err := l.file(name)
	if err != nil {
		return v1.Descriptor{}, err
	}
	head, err := io.ReadAll(io.LimitReader(file, 4))
	compression := tar.CompressionOf(head)
	layer := v1.Descriptor{MediaType: layerTypes[compression], Size: size, Digest: diffID}
	if err == nil && compression != tar.Plain {
		file, _, _ = l.file(name) // it was found just now
		layer.Digest, _, err = v1.SHA256(file)
	}
	return layer, err
}

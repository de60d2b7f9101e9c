package oci

import (
	gotar "archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/cuthin/cuthin/internal/pack/tar"
	"github.com/cuthin/cuthin/internal/safefile"
)

// An archiveSink writes what docker save does today: a layout in a tar archive,
// with the list that older versions of Docker load from.
type archiveSink struct {
	staging
	compression tar.Compression
	// These are set if the output takes the source's place.
	replaces fs.FileInfo
	index    indexFile
}

func newArchiveSink(source *Source, ref Ref) (s *archiveSink, err error) {
	path := ref.Store()
	if safefile.IsFolder(path) {
		return nil, &safefile.WriteError{Path: path, Err: errors.New("it is a folder")}
	}
	s = &archiveSink{compression: cmp.Or(ref.Compression, tar.Plain)}
	if files, ok := source.store.(*local); ok && source.IsReplacedBy(ref) {
		index, _ := files.readIndex() // it was read once
		s.replaces, s.index.fields = files.archive, index.fields
	}
	s.staging, err = newStaging(source, path+".blobs", path, path)
	return s, err
}

func (s *archiveSink) commit(ctx context.Context, roots []tagged) error {
	needed, err := s.putRoots(ctx, roots)
	if err != nil {
		return err
	}
	dst := safefile.File{Path: s.output, Mode: s.fileMode, Owner: s.old, Sync: s.old != nil, Replaces: s.replaces}
	if s.compression == tar.Plain {
		return dst.Write(ctx, func(file *os.File) error { return s.write(ctx, file, roots, needed) })
	}
	draft, err := tar.NewDraft(s.compression)
	if err != nil {
		return err
	}
	defer draft.Close()
	if err := s.write(ctx, draft, roots, needed); err != nil {
		return err
	}
	stored, err := draft.Finish(ctx)
	if err != nil {
		return err
	}
	return dst.WriteFrom(ctx, stored)
}

func (s *archiveSink) write(ctx context.Context, w io.Writer, roots []tagged, needed []v1.Hash) error {
	names := []string{layoutMarker, layoutIndex, savedList}
	for i, data := range [][]byte{[]byte(layoutVersion), s.index.with(roots), encode(savedImages(roots))} {
		if err := writeMember(w, names[i], bytes.NewReader(data), int64(len(data))); err != nil {
			return err
		}
	}
	if err := writeFolders(w, needed); err != nil {
		return err
	}
	for _, digest := range needed {
		if err := cmp.Or(ctx.Err(), s.moveBlob(w, digest)); err != nil {
			return err
		}
	}
	_, err := w.Write(make([]byte, 1024)) // the end of an archive
	return err
}

// writeFolders adds the folders that the blobs lie in. Apptainer does not make one that has no entry.
func writeFolders(w io.Writer, blobs []v1.Hash) error {
	folders := []string{"blobs/"}
	for _, digest := range blobs {
		folders = append(folders, "blobs/"+digest.Algorithm+"/")
	}
	for _, name := range slices.Compact(folders) {
		header, err := tar.Encode(&tar.Header{Typeflag: gotar.TypeDir, Name: name, Mode: 0o755, ModTime: time.Unix(0, 0)})
		if err == nil {
			_, err = w.Write(header)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// moveBlob frees each blob's room as it goes, so that the disk never holds the image twice.
func (s *archiveSink) moveBlob(w io.Writer, digest v1.Hash) error {
	file, info, err := safefile.Open(blobPath(s.Temp, digest))
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	defer file.Close()
	return writeMember(w, blobName(digest), file, info.Size())
}

func writeMember(w io.Writer, name string, contents io.Reader, size int64) error {
	header, err := tar.Encode(&tar.Header{Name: name, Size: size, Mode: 0o644, ModTime: time.Unix(0, 0)})
	if err == nil {
		_, err = io.Copy(w, io.MultiReader(bytes.NewReader(header), contents, bytes.NewReader(tar.Padding(size))))
	}
	return err
}

// evenCompression returns the compression that all layers must be given in an archive, or "" if they may keep
// their own. go-containerregistry, which crane and Apptainer read with, takes all to be plain if the first is.
func evenCompression(all []*Node) tar.Compression {
	isCompressed := func(l *Layer) bool { return layerType(l.MediaType, false) != layerTypes[tar.Plain] }
	for _, n := range all {
		layers := n.Image.readable()
		switch {
		case slices.IndexFunc(layers, isCompressed) < 1:
		case n.Image.hasZstd():
			return tar.Zstd
		default:
			return tar.Gzip
		}
	}
	return ""
}

// savedImages returns the old list of images.
func savedImages(roots []tagged) (saved []savedImage) {
	for _, root := range roots {
		_, names := root.names()
		for _, n := range manifests(root.Node) {
			one := savedImage{Config: blobName(n.Image.config.Digest), Layers: []string{}}
			for _, layer := range n.Image.Layers {
				one.Layers = append(one.Layers, blobName(layer.Digest))
			}
			i := slices.IndexFunc(saved, func(other savedImage) bool { return other.Config == one.Config })
			if i < 0 {
				i = len(saved)
				saved = append(saved, one)
			}
			for _, name := range names {
				saved[i].RepoTags = append(saved[i].RepoTags, root.nameInList(name, n))
			}
		}
	}
	return saved
}

var notInTag = regexp.MustCompile(`[^\w.]+`)

// nameInList returns what the old list calls one platform of a root. The list knows no platforms,
// so among several none gets the root's own name, which every host would then run.
func (n *Node) nameInList(name string, platform *Node) string {
	if len(manifests(n)) == 1 {
		return fullName(name)
	}
	return fullName(name) + "-" + notInTag.ReplaceAllString(strings.TrimPrefix(platform.Image.Platform, "linux/"), "-")
}

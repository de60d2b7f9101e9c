package oci

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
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
	for _, digest := range needed {
		if err := cmp.Or(ctx.Err(), s.moveBlob(w, digest)); err != nil {
			return err
		}
	}
	_, err := w.Write(make([]byte, 1024)) // the end of an archive
	return err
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

// savedImages lists one platform of each root, which is all that the old list has room for.
func savedImages(roots []tagged) (saved []savedImage) {
	for _, root := range roots {
		all := manifests(root.Node)
		image := all[max(0, slices.IndexFunc(all, func(n *Node) bool { return n.Image.Platform == "linux/amd64" }))].Image
		one := savedImage{Config: blobName(image.config.Digest), Layers: []string{}}
		for _, layer := range image.Layers {
			one.Layers = append(one.Layers, blobName(layer.Digest))
		}
		i := slices.IndexFunc(saved, func(other savedImage) bool { return other.Config == one.Config })
		if i < 0 {
			i, saved = len(saved), append(saved, one)
		}
		_, names := root.names()
		for _, name := range names {
			saved[i].RepoTags = append(saved[i].RepoTags, fullName(name))
		}
	}
	return saved
}

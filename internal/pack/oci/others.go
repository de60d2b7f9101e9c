package oci

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/pack/tar"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/safefile"
)

// These match what only lists or arranges the images: in any layout, and in what docker save writes.
var (
	layoutPart = regexp.MustCompile(`^(\.?|oci-layout|index\.json|blobs(/sha256|/sha512)?)$`)
	savedPart  = regexp.MustCompile(`^(manifest\.json|repositories|[0-9a-f]{64}(/VERSION|/json|/layer\.tar)?)$`)
)

// others names what a folder or a file holds beside the images that were read from it.
func (s *Source) others() (others []string) {
	files := s.store.(*local)
	used := map[string]bool{}
	for _, digest := range digests(s.Roots...) {
		for _, name := range []string{blobName(digest), tar.Clean(files.names[digest])} {
			used[name], used[files.links[name]] = true, true
		}
	}
	saved := files.saved()
	for _, name := range files.members {
		isDockers := saved != nil && (savedPart.MatchString(name) || !used[name] && files.isLayerNote(name))
		if !used[name] && !isDockers && !layoutPart.MatchString(name) && !safefile.IsTemporary(name) {
			others = append(others, phrase.Name(name))
		}
	}
	for _, image := range saved {
		for _, name := range image.RepoTags {
			hasName := func(n *Node) bool {
				return slices.ContainsFunc(n.Names, func(own string) bool {
					isPlatforms := func(platform *Node) bool { return n.nameInList(own, platform) == name }
					return sameName(own, name) || slices.ContainsFunc(manifests(n), isPlatforms)
				})
			}
			if s.Ref.Tag == "" && !slices.ContainsFunc(s.Roots, hasName) {
				others = append(others, "the name "+phrase.Name(name))
			}
		}
	}
	return others
}

// isLayerNote reports whether a file is one of the blobs that docker save writes for Docker 1.9, and that nothing names.
func (l *local) isLayerNote(name string) bool {
	if !digestInName.MatchString(name) {
		return false
	}
	raw, _ := l.read(name) // what cannot be read is no such note
	return bytes.HasPrefix(raw, []byte(`{"id":`))
}

func firstOf(names []string) string {
	if len(names) > 3 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:3], ", "), len(names)-3)
	}
	return strings.Join(names, ", ")
}

package oci

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"github.com/cuthin/cuthin/internal/pack/tar"
)

// A Form is a way to keep images.
type Form int

// The forms.
const (
	Layout   Form = iota + 1 // a folder
	Archive                  // what docker save writes
	Registry                 // a server
)

// A Ref is the place of an image.
type Ref struct {
	Form Form
	// Path is the folder or the file. Compression is that of a file as a whole.
	Path        string
	Compression tar.Compression
	// Tag, if set, is the image's name in a folder or a file.
	Tag string
	// Transport is the word before the first colon, or "" for a plain path.
	Transport string

	remote name.Reference
	// suffix is added to the names that the images have already, if Tag is not set.
	suffix string
}

// refName is the grammar of a name in a layout.
var refName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.:@+/-]*$`)

// Parse reads a place as skopeo spells it. It returns nil for a plain path.
func Parse(text string) (*Ref, error) {
	transport, rest, found := strings.Cut(text, ":")
	ref := &Ref{Transport: transport}
	switch {
	case !found:
		return nil, nil
	case transport == "docker":
		return parseRemote(text)
	case transport == "oci":
		ref.Form = Layout
	case transport == "docker-archive" || transport == "oci-archive":
		ref.Form = Archive
	case transport == "docker-daemon" || transport == "containers-storage":
		return nil, fmt.Errorf("%s: cuthin does not talk to Docker or Podman; use their save and load commands, and name the file", text)
	default:
		return nil, nil
	}
	drive := filepath.VolumeName(rest)
	ref.Path, ref.Tag, _ = strings.Cut(rest[len(drive):], ":")
	ref.Path = drive + ref.Path
	if ref.Path == "" || ref.Tag != "" && !refName.MatchString(strings.TrimPrefix(ref.Tag, "@")) {
		return nil, fmt.Errorf("%q is not the place of an image; write %s:PATH or %[2]s:PATH:TAG", text, transport)
	}
	return ref, nil
}

func parseRemote(text string) (*Ref, error) {
	rest, ok := strings.CutPrefix(text, "docker://")
	remote, err := name.ParseReference(rest)
	if !ok || err != nil {
		return nil, fmt.Errorf("%q is not the place of an image; write docker://REGISTRY/NAME:TAG, with the name in lower case", text)
	}
	return &Ref{Form: Registry, Transport: "docker", remote: remote}, nil
}

// String spells the place as [Parse] reads it.
func (r Ref) String() string {
	switch {
	case r.Form == Registry:
		return "docker://" + r.remote.Name()
	case r.Transport == "":
		return r.Path
	case r.Tag == "":
		return r.Transport + ":" + r.Path
	}
	return r.Transport + ":" + r.Path + ":" + r.Tag
}

// Store tells apart the folders, files and repositories that hold images.
func (r Ref) Store() string {
	if r.Form == Registry {
		return "docker://" + r.remote.Context().Name()
	}
	return filepath.Clean(r.Path)
}

// CheckWritable refuses a place that can name only an image which exists.
func (r Ref) CheckWritable() error {
	_, byDigest := r.remote.(name.Digest)
	if byDigest || strings.HasPrefix(r.Tag, "@") {
		return fmt.Errorf("cannot write %v, since a new image has a digest and a position of its own; end it with a tag", r)
	}
	if r.Tag != "" && r.Transport == "docker-archive" {
		if _, err := name.NewTag(r.Tag); err != nil {
			return fmt.Errorf("cannot write %v, since Docker takes no such name; write docker-archive:FILE:NAME:TAG, with the name in lower case", r)
		}
	}
	return nil
}

// WithSuffix returns the place whose tag is this one's, and then a hyphen and the suffix.
func (r Ref) WithSuffix(suffix string) Ref {
	switch {
	case r.Form == Registry:
		r.remote = r.remote.Context().Tag(r.remote.Identifier() + "-" + suffix)
	case r.Tag == "":
		r.Tag = suffix
	default:
		r.Tag += "-" + suffix
	}
	return r
}

// withTag returns an image's name with the tag that Docker lets one leave out.
func withTag(text string) string {
	if strings.Contains(text[strings.LastIndex(text, "/")+1:], ":") {
		return text
	}
	return text + ":" + name.DefaultTag
}

package manifest

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Headers are the files that others compile against.
type Headers struct {
	Folders []string // each is installed with its tree
	LeftOut []string // patterns
}

// LeavesOut reports whether a file or a folder is not installed. name leads from
// folder, one of the Folders. A pattern may lead from there, or from the manifest's.
func (h Headers) LeavesOut(folder, name string) bool {
	return slices.ContainsFunc(h.LeftOut, func(pattern string) bool {
		return doublestar.MatchUnvalidated(pattern, name) || doublestar.MatchUnvalidated(pattern, path.Join(folder, name))
	})
}

func (r *reader) headers(place string, v any) (h Headers) {
	if v == "" {
		return h
	}
	for _, written := range r.strings(place, v) {
		rest, exclude := strings.CutPrefix(written, "!")
		if !exclude {
			h.Folders = append(h.Folders, r.folders(place, written)...)
			continue
		}
		_, pattern := r.expand(place, rest)
		if !doublestar.ValidatePattern(pattern) {
			r.fail(place, fmt.Errorf("headers: %q: %w", written, doublestar.ErrBadPattern))
		}
		h.LeftOut = append(h.LeftOut, path.Clean(pattern))
	}
	if len(h.Folders) == 0 && len(h.LeftOut) > 0 {
		r.fail(place, errors.New(`headers names no folder; add one, as in ["include", "!**/*.txt"]`))
	}
	return h
}

// shareHeaders puts a library's headers on its own include path, and on that of whatever needs it.
func (m *Manifest) shareHeaders() {
	for _, user := range m.Built() {
		user.IncludeDirs = append(user.IncludeDirs, user.Headers.Folders...)
		for _, l := range needed(*user, m.Libraries) {
			user.IncludeDirs = append(user.IncludeDirs, l.Headers.Folders...)
		}
	}
}

var cmakeTarget = regexp.MustCompile(`^\w[\w.+-]*(::\w[\w.+-]*)*$`)

// CMakeTarget returns the name under which CMake projects link to the library.
func (l Library) CMakeTarget() string {
	if l.CMakeName != "" {
		return l.CMakeName
	}
	return l.Name + "::" + l.Name
}

func (r *reader) checkCMakeNames(libraries []Library) {
	for i, l := range libraries {
		if l.CMakeName != "" && !cmakeTarget.MatchString(l.CMakeName) {
			r.fail(l.table+".cmake_name", fmt.Errorf(`cmake_name: %q is not a target's name; write one such as "Blur::blur"`, l.CMakeName))
		}
		for _, other := range libraries[:i] {
			if other.CMakeTarget() == l.CMakeTarget() {
				r.fail(l.table+".cmake_name", fmt.Errorf("%s and %s would both be %s in CMake; change cmake_name", other.Name, l.Name, l.CMakeTarget()))
			}
		}
	}
}

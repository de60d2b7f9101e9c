package bundle

import (
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/cuthin/cuthin/internal/pack/dir"
	"github.com/cuthin/cuthin/internal/pack/installed"
	"github.com/cuthin/cuthin/internal/safefile"
)

// guardCache refuses to thin a path in place if it lies in a package manager's cache, or leads
// into any cache through a link, as uv and conda can install. Another cache, such as a build's, gets a warning.
func (j *job) guardCache() error {
	cache, kind := installed.CacheAround(safefile.RealPath(j.path))
	if cache == "" {
		return nil
	}
	named, _ := installed.CacheAround(safefile.RealPath(filepath.Dir(filepath.Clean(j.path))))
	switch {
	case named == "" && !safefile.SamePlace(j.path, cache):
		return fmt.Errorf("%s is a link into %s, which is %s, so a reinstall would give the thinned code; replace the link with a copy", j.path, cache, kind)
	case kind != installed.TaggedCache:
		return fmt.Errorf("%s is %s, so every later install would get the thinned code; thin the environment that the package is installed in, or write a copy", cache, kind)
	}
	j.Observer.say("", "warning: %s is %s, so whatever is made from it later gets the thinned code", cache, kind)
	return nil
}

// spareCache keeps a package manager's cache from being thinned, since later installs are made from it.
func (j *job) spareCache(path string, entries []fs.DirEntry) dir.Choice {
	kind := installed.Cache(path, entries)
	switch {
	case kind == "":
		return dir.Include
	case j.Output == "":
		j.Observer.say(path, "left alone, since it is %s", kind)
		return dir.Omit
	}
	j.Observer.say(path, "copied as it is, since it is %s", kind)
	return dir.Preserve
}

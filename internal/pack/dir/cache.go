package dir

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/safefile"
)

const condaFolder = "conda-meta"

// cacheSignature opens a CACHEDIR.TAG, by the Cache Directory Tagging Specification.
const cacheSignature = "Signature: 8a477f597d28d172789f06886806bc55"

// taggedCache is the kind of a folder that calls itself a cache and belongs to no package manager that we know.
const taggedCache = "a cache, by its CACHEDIR.TAG"

// cachesByPath holds the caches that are known by their own name and their parent's.
var cachesByPath = map[string]string{
	".cache/pip": "pip", "Caches/pip": "pip", "pip/Cache": "pip",
	".cache/uv": "uv", "Caches/uv": "uv",
	".cache/pdm": "PDM", "Caches/pdm": "PDM",
	".cache/rattler": "pixi", "Caches/rattler": "pixi",
	".cache/conda": "conda", "Caches/conda": "conda",
	".cache/yarn": "Yarn", "Caches/yarn": "Yarn", "Caches/Yarn": "Yarn",
	"pypoetry/artifacts": "Poetry", "pypoetry/cache": "Poetry",
	"pnpm/store":      "pnpm",
	".m2/repository":  "Maven",
	".gradle/caches":  "Gradle",
	".nuget/packages": "NuGet",
	".cargo/registry": "Cargo",
	".conan2/p":       "Conan",
}

// A listing is a folder with its entries, sorted by name.
type listing struct {
	dir     string
	entries []fs.DirEntry
}

func (l listing) has(name string) bool {
	_, found := slices.BinarySearchFunc(l.entries, name, func(e fs.DirEntry, name string) int { return strings.Compare(e.Name(), name) })
	return found
}

// isEnvironment reports whether packages are installed here. uv and pixi tag such folders as caches too.
func (l listing) isEnvironment() bool { return l.has("pyvenv.cfg") || l.has(condaFolder) }

func (l listing) exists(path string) bool {
	_, err := os.Lstat(filepath.Join(l.dir, path))
	return err == nil
}

func (l listing) isTagged() bool {
	return string(safefile.Head(filepath.Join(l.dir, "CACHEDIR.TAG"), len(cacheSignature))) == cacheSignature
}

// cacheKind says what kind of cache the folder dir is, as in "uv's cache", or returns
// "" if it is none. Package managers install from their caches without checking
// the files again. The entries are the folder's, as [os.ReadDir] returns them.
func cacheKind(dir string, entries []fs.DirEntry) string {
	l := listing{dir, entries}
	name := filepath.Base(dir)
	manager := cachesByPath[filepath.Base(filepath.Dir(dir))+"/"+name]
	switch {
	case l.isEnvironment():
		return ""
	case name == "pkgs" && (l.has("urls.txt") || l.has("urls") || l.exists("../"+condaFolder)), l.has("urls.txt") && l.has("urls"):
		return "conda's package cache"
	case l.has("info") && l.exists("info/repodata_record.json"):
		return "a package in conda's cache"
	case l.has("archive-v0"):
		return "uv's cache"
	case l.has("http-v2"):
		return "pip's cache"
	case manager != "":
		return manager + "'s cache"
	case name == "mod" && l.exists("cache/download"):
		return "Go's module cache"
	case name == "_cacache" || name == ".pnpm-store":
		return "a cache of npm packages"
	case l.has("CACHEDIR.TAG") && l.isTagged():
		return taggedCache
	}
	return ""
}

// cacheAround returns the cache that dir, an absolute path, is or lies in, and its
// kind. Both are "" if there is none, or if an environment lies nearer. A package manager's cache
// counts before a [taggedCache] within it.
func cacheAround(dir string) (cache, kind string) {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		entries, _ := os.ReadDir(dir)
		if (listing{dir, entries}).isEnvironment() {
			break
		}
		switch found := cacheKind(dir, entries); found {
		case "":
		case taggedCache:
			cache, kind = dir, found
		default:
			return dir, found
		}
	}
	return cache, kind
}

// GuardCache refuses to thin a path in place if it lies in a package manager's cache, or leads into
// any cache through a link, as uv and conda can install. Another cache, such as a build's, gets a warning.
func GuardCache(path string) (warning string, _ error) {
	cache, kind := cacheAround(safefile.RealPath(path))
	if cache == "" {
		return "", nil
	}
	named, _ := cacheAround(safefile.RealPath(filepath.Dir(filepath.Clean(path))))
	switch {
	case named == "" && !safefile.SamePlace(path, cache):
		return "", fmt.Errorf("%s is a link into %s, which is %s, so a reinstall would give the thinned code; replace the link with a copy", path, cache, kind)
	case kind != taggedCache:
		return "", fmt.Errorf("%s is %s, so every later install would get the thinned code; thin the environment that the package is installed in, or write a copy", cache, kind)
	}
	return fmt.Sprintf("warning: %s is %s, so whatever is made from it later gets the thinned code", cache, kind), nil
}

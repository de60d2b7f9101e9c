package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/safefile"
)

const ownModule = "github.com/cuthin/cuthin"

// Start writes a new project's files into dir, and returns their paths. It replaces
// nothing. module is what [CloneModule] or [VersionModule] returned, or nil if neither applies.
func Start(dir, name string, files, module map[string][]byte, notice func(string)) ([]string, error) {
	there := func(file string) bool {
		_, err := os.Lstat(filepath.Join(dir, file))
		return err == nil
	}
	for _, file := range slices.Sorted(maps.Keys(files)) {
		if there(file) {
			return nil, fmt.Errorf("%s exists already, so nothing was written; choose another folder", filepath.Join(dir, file))
		}
	}
	if !there(".gitignore") {
		files[".gitignore"] = []byte("/build/\n/dist/\n")
	}

	const byHand = "to use the magefile, run: go mod edit -replace " + ownModule + "=CLONE -tool github.com/magefile/mage && go mod tidy"
	switch {
	case there("go.mod") || there("go.sum"):
		notice("go.mod was left as it is; " + byHand)
	case module == nil:
		files["go.mod"] = []byte("module " + name + "\n")
		notice("no clone of cuthin was found; " + byHand)
	default:
		maps.Copy(files, module)
		if module["go.sum"] == nil {
			notice("to use the magefile, first run: go mod tidy")
		}
	}

	var written []string
	for _, file := range slices.Sorted(maps.Keys(files)) {
		path := filepath.Join(dir, file)
		if err := safefile.WriteFile(path, files[file], 0o644); err != nil {
			return nil, err
		}
		written = append(written, path)
	}
	return written, nil
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// LibraryName makes a C identifier of a folder's name.
func LibraryName(folder string) string {
	return cmp.Or(strings.TrimRight(strings.TrimLeft(notInName.ReplaceAllString(strings.ToLower(folder), "_"), "_0123456789"), "_"), "kernels")
}

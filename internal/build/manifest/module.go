package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/sumdb/dirhash"
)

// A new project's go.mod takes cuthin by its version, or from a clone by a relative path, so that
// it works on other machines too. It has cuthin's own requirements, so that no go mod tidy has to come first.

// CloneModule returns the go.mod and go.sum of a project in dir that takes cuthin from a clone.
func CloneModule(name, dir, clone string) (map[string][]byte, error) {
	own, err := readOwnModule(clone)
	if err != nil {
		return nil, err
	}
	way, err := wayTo(dir, clone)
	if err != nil {
		return nil, err
	}
	mod, err := own.requiredBy(name, "v0.0.0")
	if err = errors.Join(err, mod.AddReplace(ownModule, "", way, "")); err != nil {
		return nil, err
	}
	return map[string][]byte{"go.mod": modfile.Format(mod.Syntax), "go.sum": own.sums}, nil
}

// VersionModule returns the go.mod and go.sum of a project that takes a version of cuthin. sum is that version's
// checksum, and source its folder in Go's module cache. Without either, there is no go.sum.
func VersionModule(name, version, sum, source string) (map[string][]byte, error) {
	own, err := readOwnModule(source)
	whole := err == nil && sum != ""
	if !whole {
		own = ownFiles{parsed: new(modfile.File)}
	}
	mod, err := own.requiredBy(name, version)
	files := map[string][]byte{"go.mod": modfile.Format(mod.Syntax)}
	if err != nil || !whole {
		return files, err
	}
	open := func(string) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(own.text)), nil }
	modSum, err := dirhash.Hash1([]string{"go.mod"}, open)
	files["go.sum"] = fmt.Appendf(own.sums, "%[1]s %[2]s %[3]s\n%[1]s %[2]s/go.mod %[4]s\n", ownModule, version, sum, modSum)
	return files, err
}

// ownFiles are cuthin's go.mod and go.sum.
type ownFiles struct {
	parsed     *modfile.File
	text, sums []byte
}

func readOwnModule(dir string) (own ownFiles, err error) {
	if own.text, err = os.ReadFile(filepath.Join(dir, "go.mod")); err != nil {
		return own, err
	}
	if own.parsed, err = modfile.Parse("go.mod", own.text, nil); err != nil {
		return own, err
	}
	if own.parsed.Module == nil || own.parsed.Module.Mod.Path != ownModule || own.parsed.Go == nil {
		return own, errors.New("its go.mod is another module's")
	}
	own.sums, err = os.ReadFile(filepath.Join(dir, "go.sum"))
	return own, err
}

func (own ownFiles) requiredBy(name, version string) (*modfile.File, error) {
	mod := new(modfile.File)
	err := mod.AddModuleStmt("example.com/" + name)
	if own.parsed.Go != nil {
		err = errors.Join(err, mod.AddGoStmt(own.parsed.Go.Version))
	}
	err = errors.Join(err, mod.AddTool("github.com/magefile/mage"))
	mod.AddNewRequire(ownModule, version, false)
	for _, r := range own.parsed.Require {
		mod.AddNewRequire(r.Mod.Path, r.Mod.Version, true)
	}
	return mod, err
}

// wayTo returns the path from dir to clone, as go.mod must spell it.
func wayTo(dir, clone string) (string, error) {
	dir, dirErr := filepath.Abs(dir)
	clone, cloneErr := filepath.Abs(clone)
	if err := errors.Join(dirErr, cloneErr); err != nil {
		return "", err
	}
	way, err := filepath.Rel(dir, clone)
	if err != nil {
		return filepath.ToSlash(clone), nil // it is on another drive
	}
	way = filepath.ToSlash(way)
	if way != ".." && !strings.HasPrefix(way, "../") {
		way = "./" + way // else it would name a module
	}
	return way, nil
}

package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path/filepath"
	"runtime"
	"runtime/debug"

	"golang.org/x/mod/module"
	"golang.org/x/mod/semver"

	"github.com/cuthin/cuthin/internal/build/manifest"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/templates"
)

// Init is the command that starts a project.
type Init struct {
	Dir    string `arg:"" optional:"" default:"." help:"The folder to start it in."`
	Name   string `placeholder:"NAME" help:"The library's name. The default is the folder's."`
	Python bool   `help:"Start a Python package, with the CUDA code in an extension module."`
	Clone  string `placeholder:"DIR" help:"The clone of cuthin that the magefile takes its targets from. The default is this program's version if it was installed by version, or else the clone that it was built in."`
}

// Help is the long description.
func (*Init) Help() string {
	return `Writes a manifest, a small CUDA library, and a magefile with its go.mod. With --python there is a pyproject.toml too, so that pip can build the project. It replaces no file.

Examples:

    cuthin init kernels && cd kernels && cuthin release
    cuthin init --python blur && cd blur && cuthin release --wheels`
}

// Run writes the project.
func (i *Init) Run(_ context.Context, c *Console) error {
	dir, err := filepath.Abs(i.Dir)
	if err != nil {
		return err
	}
	name := cmp.Or(i.Name, manifest.LibraryName(filepath.Base(dir)))
	starter, commands := templates.Starter, "cuthin release, or go tool mage release:thin"
	if i.Python {
		starter, commands = templates.StarterPython, "cuthin release --wheels, or go tool mage release:wheels;\n"+
			"or install it with pip install --no-index --find-links FOLDER . where FOLDER has cuthin's wheel"
	}
	files, err := starter(name)
	if err != nil {
		return usagef("--name: %w", err)
	}
	goFiles, err := i.moduleFiles(name)
	if err != nil {
		return err
	}
	written, err := manifest.Start(i.Dir, name, files, goFiles, c.noticeOnce)
	if err != nil {
		return err
	}
	c.Notice("build it in %s with %s", i.Dir, commands)
	return c.Result(struct {
		Name  string   `json:"name"`
		Files []string `json:"files"`
	}{name, written}, func(w io.Writer) {
		for _, path := range written {
			fmt.Fprintln(w, phrase.Name(path))
		}
	})
}

// moduleFiles returns go.mod and go.sum, or nil if there is neither a clone nor a version to take cuthin from.
func (i *Init) moduleFiles(name string) (map[string][]byte, error) {
	if i.Clone != "" {
		files, err := manifest.CloneModule(name, i.Dir, i.Clone)
		if err != nil {
			return nil, fmt.Errorf("--clone %s is not a clone of cuthin: %w", i.Clone, err)
		}
		return files, nil
	}
	var own debug.Module
	if info, ok := debug.ReadBuildInfo(); ok {
		own = info.Main
	}
	// Only a module that Go downloaded has a checksum.
	if own.Sum == "" {
		if files, err := manifest.CloneModule(name, i.Dir, ownSource()); err == nil {
			return files, nil
		}
	}
	// A wheel or an archive of the program was built from a tag.
	tagged := semver.IsValid(own.Version) && semver.Build(own.Version) == "" && !module.IsPseudoVersion(own.Version)
	if own.Sum == "" && !tagged {
		return nil, nil
	}
	return manifest.VersionModule(name, own.Version, own.Sum, ownSource())
}

// ownSource returns the folder that this program was built in, which may be gone.
func ownSource() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(file, "..", "..", "..")
}

package cli

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/cuthin/cuthin/internal/build/toolkit"
	"github.com/cuthin/cuthin/release"
)

// backendCommand is what the hooks of cuthin's Python package run, in the project's folder.
// The two ship in one wheel, so its arguments may change.
type backendCommand struct {
	Kind     string   `arg:"" enum:"wheel,editable,sdist" help:"What to build."`
	Dir      string   `arg:"" help:"The folder to write it in."`
	Settings []string `arg:"" optional:"" sep:"none" help:"The installer's config settings, as KEY=VALUE."`
}

// Run prints the name of the file that it writes, as JSON.
func (b *backendCommand) Run(ctx context.Context, c *Console) error {
	c.Spelling = Spelling{File: "a cuthin.toml beside pyproject.toml", Arch: "the setting arch", ArchExample: "pip install -C arch=native ."}
	project, err := b.project(c)
	if err != nil {
		return err
	}
	var file string
	if b.Kind == "sdist" {
		file, err = release.BuildSdist(ctx, project, b.Dir)
	} else {
		file, err = release.BuildWheel(ctx, project, b.Dir, b.Kind == "editable")
	}
	if err != nil {
		return c.withOptionRemedy(err)
	}
	return c.printJSON(map[string]string{"file": filepath.Base(file)})
}

// project reads the settings as the flags of the same names.
func (b *backendCommand) project(c *Console) (release.Project, error) {
	var flags BuildFlags
	var arch []string
	for _, setting := range b.Settings {
		key, value, _ := strings.Cut(setting, "=")
		var err error
		switch strings.TrimLeft(key, "-") {
		case "arch":
			arch = append(arch, value)
		case "cuda":
			flags.CUDA = value
		case "jobs":
			flags.Jobs, err = strconv.Atoi(value)
		case "debug":
			flags.Debug, err = strconv.ParseBool(value)
		case "verbose":
			flags.Verbose, err = strconv.ParseBool(value)
		default:
			return release.Project{}, usagef("there is no setting %q; choose from arch, cuda, jobs, debug and verbose, as in -C arch=native", key)
		}
		if err != nil {
			return release.Project{}, usagef("the setting %s cannot be %q; write it like jobs=4 or debug=true", key, value)
		}
	}
	project, err := flags.project(c, arch)
	project.Python = os.Getenv(toolkit.PythonVariable)
	return project, err
}

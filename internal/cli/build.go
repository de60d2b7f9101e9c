package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/link"
	"github.com/cuthin/cuthin/release"
)

// ProjectFlags are what build and release share.
type ProjectFlags struct {
	Arch       []string `sep:"none" placeholder:"LIST" help:"The GPUs to build for, instead of the manifest's."`
	BuildFlags `embed:""`
}

// BuildFlags are what every command that builds takes.
type BuildFlags struct {
	File      string `short:"f" placeholder:"FILE" help:"The manifest, or its folder. The default is cuthin.toml."`
	CUDA      string `name:"cuda" placeholder:"RELEASE" help:"The toolkit's release, such as 13 or 12.9, instead of the manifest's. Wheels get its major in their names."`
	Jobs      int    `short:"j" placeholder:"N" help:"How many commands to run at a time. The default is one more than the cores."`
	Debug     bool   `help:"Compile with -g -G, into build/debug and dist/debug."`
	KeepGoing bool   `short:"k" help:"After a failure, go on, and report every source that fails."`
	DistDir   string `placeholder:"DIR" help:"The folder for the outputs, instead of the manifest's."`
	Verbose   bool   `short:"v" help:"Print each command that is run."`
}

// project returns the flags as options that report to c.
func (f BuildFlags) project(c *Console, arch []string) (release.Project, error) {
	if f.Jobs < 0 {
		return release.Project{}, usagef("--jobs cannot be %d; give 1 or more", f.Jobs)
	}
	c.verbose = f.Verbose
	ran := func(e link.Event) {
		switch {
		case f.Verbose:
			c.Notice("%v", e.Command)
		case len(e.Command.Args) > 0:
			c.Notice("%s", e.Command.Label)
		}
		if e.Output != "" {
			c.Notice("%s", e.Output)
		}
	}
	return release.Project{
		Manifest: f.File, Arch: arch, CUDA: f.CUDA, Jobs: f.Jobs, Debug: f.Debug, KeepGoing: f.KeepGoing, DistDir: expandHome(f.DistDir),
		Ran: ran, Observer: c.observer(),
	}, nil
}

func checkTarget(target string) error {
	if target != "" && !slices.Contains(link.Targets, target) {
		return usagef("--target cannot be %q; choose from %s", target, strings.Join(link.Targets, ", "))
	}
	return nil
}

// expandHome expands the ~ that a shell leaves alone, as in --prefix=~/.local.
func expandHome(path string) string {
	home, err := os.UserHomeDir()
	if err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		return home + path[1:]
	}
	return path
}

// Build is the command that builds a manifest's fat libraries.
type Build struct {
	ProjectFlags `embed:""`
	Python       string `placeholder:"PYTHON" help:"The interpreter to build extension modules for, instead of the manifest's: a version, a program or an environment's folder."`
	DryRun       bool   `short:"n" help:"Print every command of a clean build, and run none."`
	Target       string `placeholder:"SYSTEM" help:"What to build for: linux, linux-arm64 or windows. Linux can build for linux-arm64, into dist/linux-arm64. Any other system but this one needs --dry-run."`
}

// Help is the long description.
func (*Build) Help() string {
	return `Compiles what has changed, device-links and links each library of the manifest, and puts it in dist/fat. No GPU is needed. If there is no CUDA toolkit, one is installed into your cache.

Examples:

    cuthin build
    cuthin build -f kernels/cuthin.toml --arch "RTX 4090"
    cuthin build --target linux-arm64
    cuthin build --dry-run --target windows`
}

// Run builds.
func (b *Build) Run(ctx context.Context, c *Console) error {
	if err := checkTarget(b.Target); err != nil {
		return err
	}
	project, err := b.project(c, b.Arch)
	if err != nil {
		return err
	}
	project.Python = expandHome(b.Python)
	result, err := release.Build(ctx, release.BuildOptions{Project: project, DryRun: b.DryRun, Target: b.Target})
	if err != nil {
		return c.withOptionRemedy(err)
	}
	return c.Result(result, func(w io.Writer) {
		if b.DryRun {
			for _, command := range result.Commands {
				fmt.Fprintln(w, command)
			}
			return
		}
		var files []string
		for _, o := range slices.Concat(result.Libraries, result.Programs) {
			files = append(files, o.Path, o.ImportLibrary)
		}
		for _, file := range append(files, result.OpenCL...) {
			if info, err := os.Stat(file); err == nil {
				fmt.Fprintf(w, "%s\t%v\n", phrase.Name(file), phrase.Size(info.Size()))
			}
		}
	})
}

package toolkit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/build/steps"
)

const (
	cacheSource = "cuthin's cache"
	// A conda prefix cannot be made elsewhere and renamed, so a file with this
	// suffix stands beside one that is not whole yet.
	unfinished = ".unfinished"

	licenceNotice = "NVIDIA's licence applies to it: https://docs.nvidia.com/cuda/eula/"
)

var (
	packages = []string{"cuda-nvcc-impl", "cuda-nvcc-tools", "cuda-cudart-dev", "cuda-cudart-static", "cuda-cuobjdump", "cuda-nvprune"}
	release  = regexp.MustCompile(`^(\d+(?:\.\d+)?)(?:\.\d+)?$`)
)

// CheckVersion refuses text that is not a CUDA release.
func CheckVersion(version string) error {
	if !release.MatchString(version) {
		return fmt.Errorf("%q is not a CUDA release; write one such as %q", version, Pinned)
	}
	return nil
}

// releaseOf drops the patch level: 12.9 for 12.9.86. NVIDIA's installer and nvcc
// count that differently, so that CUDA 12.9.1 has nvcc 12.9.86.
func releaseOf(version string) string { return release.ReplaceAllString(version, "$1") }

// installedFor returns the release that is installed for a version, which may be a bare major.
func installedFor(version string) string {
	return cmp.Or(map[string]string{"": Pinned, "12": Pinned, "13": "13.1"}[version], releaseOf(version))
}

// Install returns the toolkit of a version ("" is [Pinned]) in the user's
// cache, first installing it from conda-forge if it is not there. notice may be nil.
func Install(ctx context.Context, version string, notice func(string)) (*Toolkit, error) {
	version = installedFor(version)
	prefix, err := cachePrefix(version)
	if err != nil {
		return nil, err
	}
	whole := func() bool { return exists(program(condaRoot(prefix), "nvcc")) && !exists(prefix+unfinished) }
	if !whole() {
		manager, err := Installer()
		if err != nil {
			return nil, err
		}
		unlock, err := steps.Lock(ctx, prefix+".lock", notice)
		if err != nil {
			return nil, err
		}
		defer unlock()
		if !whole() {
			if notice != nil {
				notice(fmt.Sprintf("installing CUDA %s into %s with %s (about 400 MB, once)", version, prefix, filepath.Base(manager)))
				notice(licenceNotice)
			}
			if err := create(ctx, manager, prefix, version); err != nil {
				return nil, err
			}
		}
	}
	return open(ctx, condaRoot(prefix), cacheSource)
}

// Installer returns the path of micromamba, mamba or conda.
func Installer() (string, error) {
	if runtime.GOOS == "darwin" {
		return "", errors.New("NVIDIA makes none for macOS; build on Linux or Windows")
	}
	// A shell function often hides the program, which these variables then name.
	for _, name := range []string{"micromamba", "mamba", os.Getenv("MAMBA_EXE"), "conda", os.Getenv("CONDA_EXE")} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("there is no micromamba, mamba or conda to install one with; install one of those, or install NVIDIA's toolkit and set CUDA_HOME to its folder")
}

func create(ctx context.Context, manager, prefix, version string) error {
	if err := errors.Join(os.WriteFile(prefix+unfinished, nil, 0o666), os.RemoveAll(prefix)); err != nil {
		return err
	}
	specs := append([]string{"cuda-version=" + version}, packages...)
	if runtime.GOOS == "linux" {
		specs = append(specs, "cuda-driver-dev")
	}
	if err := CreatePrefix(ctx, manager, prefix, version, specs...); err != nil {
		os.RemoveAll(prefix)
		if failure, ok := errors.AsType[*steps.Failure](err); ok {
			failure.Label = "installing CUDA " + version + " failed"
			failure.Cause = "check the network and the version, or install NVIDIA's toolkit and set CUDA_HOME to its folder"
		}
		return err
	}
	return os.Remove(prefix + unfinished)
}

// CreatePrefix installs packages from conda-forge into a new prefix, as if the
// driver were for the CUDA release given. The solver would otherwise refuse
// what is newer than this machine's driver, which building never loads.
func CreatePrefix(ctx context.Context, manager, prefix, cuda string, specs ...string) error {
	// With --quiet, micromamba does not say why it failed.
	cmd := steps.Command(ctx, manager, slices.Concat([]string{"create", "--yes", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}, specs)...)
	cmd.Env = append(cmd.Environ(), "CONDA_OVERRIDE_CUDA="+cuda)
	var reason strings.Builder
	cmd.Stderr = &reason
	if err := cmd.Run(); err != nil {
		return cmp.Or[error](ctx.Err(), &steps.Failure{
			Label: "installing " + prefix + " failed", Cause: "check the network",
			Command: cmd.Args, Output: cmp.Or(strings.TrimSpace(reason.String()), err.Error()),
		})
	}
	return nil
}

func cachePrefix(version string) (string, error) {
	version = installedFor(version)
	if err := CheckVersion(version); err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("there is no cache folder to install one into: %w", err)
	}
	return filepath.Join(cache, "cuthin", "toolkit-"+version), nil
}

func condaRoot(prefix string) string {
	if runtime.GOOS == "windows" {
		return filepath.Join(prefix, "Library")
	}
	return prefix
}

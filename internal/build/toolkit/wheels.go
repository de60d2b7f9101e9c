package toolkit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/cuthin/cuthin/internal/build/steps"
)

// NVIDIA publishes the toolkit's parts as Python wheels, and the project cuda-toolkit pins those of one
// release. From CUDA 13 on they include nvcc, and unpack into one folder that is laid out like a toolkit.

const (
	oldestWheelMajor = 13
	wheelParts       = "cuda-toolkit[nvcc,nvvm,crt,cudart,cccl]"

	// PythonVariable names the interpreter that the build backend runs in.
	PythonVariable = "CUTHIN_PYTHON"
)

// A wheelToolkit is the place in the cache for a release that comes from wheels.
type wheelToolkit struct {
	version, major string
	prefix         string
}

// wheelsFor fails if NVIDIA's wheels of that version have no compiler. "" stands for the oldest major that has one.
func wheelsFor(version string) (wheelToolkit, error) {
	version = installedFor(cmp.Or(version, strconv.Itoa(oldestWheelMajor)))
	major, _, _ := strings.Cut(version, ".")
	if n, _ := strconv.Atoi(major); n < oldestWheelMajor {
		return wheelToolkit{}, fmt.Errorf("NVIDIA's wheels have nvcc only from CUDA %d on", oldestWheelMajor)
	}
	prefix, err := cachePrefix(version)
	return wheelToolkit{version, major, prefix + "-wheels"}, err
}

func (w wheelToolkit) rootIn(prefix string) string {
	return filepath.Join(prefix, "nvidia", "cu"+w.major)
}

func findPython() (string, error) {
	for _, name := range []string{os.Getenv(PythonVariable), "python3", "python"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("no Python to take NVIDIA's wheels with")
}

// WouldInstall says what [Find] installs for a version that is missing, as in "CUDA 12.9 with micromamba".
func WouldInstall(version string) (string, error) {
	manager, noConda := Installer()
	if noConda == nil {
		return "CUDA " + installedFor(version) + " with " + manager, nil
	}
	w, _, err := insteadOfConda(version, noConda)
	return "CUDA " + w.version + " from NVIDIA's wheels", err
}

// insteadOfConda returns the toolkit to take from wheels, and the interpreter to take it with.
func insteadOfConda(version string, noConda error) (wheelToolkit, string, error) {
	if runtime.GOOS == "darwin" {
		return wheelToolkit{}, "", noConda
	}
	w, noWheels := wheelsFor(version)
	python, noPython := findPython()
	if lack := cmp.Or(noWheels, noPython); lack != nil {
		return w, "", fmt.Errorf("%w (%w)", noConda, lack)
	}
	return w, python, nil
}

// installSomehow takes a toolkit from conda-forge or, on a machine without conda, from NVIDIA's wheels.
func installSomehow(ctx context.Context, version string, notice func(string)) (*Toolkit, error) {
	_, noConda := Installer()
	if noConda == nil {
		return Install(ctx, version, notice)
	}
	w, python, err := insteadOfConda(version, noConda)
	if err != nil {
		return nil, err
	}
	unlock, err := steps.Lock(ctx, w.prefix+".lock", notice)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if !exists(program(w.rootIn(w.prefix), "nvcc")) {
		if notice != nil {
			notice(fmt.Sprintf("installing CUDA %s into %s from NVIDIA's wheels (about 300 MB, once)", w.version, w.prefix))
			notice(licenceNotice)
		}
		if err := w.create(ctx, python); err != nil {
			return nil, err
		}
	}
	return open(ctx, w.rootIn(w.prefix), cacheSource)
}

// create fills a folder beside the prefix, which gets its name when it is whole.
func (w wheelToolkit) create(ctx context.Context, python string) error {
	draft := w.prefix + unfinished
	defer os.RemoveAll(draft)
	if err := errors.Join(os.RemoveAll(draft), os.RemoveAll(w.prefix)); err != nil {
		return err
	}
	err := UnpackWheels(ctx, python, draft, wheelParts+"=="+w.version+".*")
	if failure, ok := errors.AsType[*steps.Failure](err); ok {
		failure.Label = "installing CUDA " + w.version + " failed"
		failure.Cause = "check the network, the version and pip's index, or install NVIDIA's toolkit and set CUDA_HOME to its folder"
	}
	if err != nil {
		return err
	}
	if !exists(program(w.rootIn(draft), "nvcc")) {
		return fmt.Errorf("NVIDIA's wheels of CUDA %s have no nvcc for this system; install a toolkit, and set CUDA_HOME to its folder", w.version)
	}
	// A wheel has no links, and the linker looks for the name without a number.
	if cudart := filepath.Join(w.rootIn(draft), "lib", "libcudart.so"); runtime.GOOS == "linux" && !exists(cudart) {
		if err := steps.LinkFile(cudart+"."+w.major, cudart); err != nil {
			return err
		}
	}
	return os.Rename(draft, w.prefix)
}

// UnpackWheels installs requirements into dir, from the index that the user's installer is set to.
func UnpackWheels(ctx context.Context, python, dir string, requirements ...string) error {
	scratch, err := os.MkdirTemp("", "cuthin-pip-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	installer, err := pipInstall(ctx, python, scratch)
	if err != nil {
		return err
	}
	return runPython(ctx, slices.Concat(installer, []string{"--quiet", "--only-binary=:all:", "--target", dir}, requirements)...)
}

// pipInstall returns the start of a command that installs wheels. An environment may well have no pip,
// and then a new one in scratch gets the copy that comes with Python.
func pipInstall(ctx context.Context, python, scratch string) ([]string, error) {
	// With -I, Python ignores the variables by which an isolated build hides pip.
	pip := func(python string) []string { return []string{python, "-I", "-m", "pip"} }
	uv, noUV := exec.LookPath(cmp.Or(os.Getenv("UV"), "uv")) // uv sets UV for what it runs
	switch {
	case (os.Getenv("UV") == "" || noUV != nil) && runPython(ctx, append(pip(python), "-V")...) == nil:
		return append(pip(python), "install"), nil
	case noUV == nil:
		return []string{uv, "pip", "install", "--python", python}, nil
	}
	fresh := filepath.Join(scratch, "bin", "python")
	if runtime.GOOS == "windows" {
		fresh = filepath.Join(scratch, "Scripts", "python.exe")
	}
	return append(pip(fresh), "install"), runPython(ctx, python, "-I", "-m", "venv", scratch)
}

func runPython(ctx context.Context, args ...string) error {
	command := steps.Command(ctx, args[0], args[1:]...)
	// These settings are about the user's environments, and the cache is none.
	command.Env = append(command.Environ(), "PIP_USER=0", "PIP_REQUIRE_VIRTUALENV=0", "PIP_REQUIRE_HASHES=0", "PIP_ROOT_USER_ACTION=ignore")
	out, err := command.CombinedOutput()
	if err != nil {
		return cmp.Or[error](ctx.Err(), &steps.Failure{
			Label: "installing wheels failed", Cause: "check the network",
			Command: args, Output: cmp.Or(strings.TrimSpace(string(out)), err.Error()),
		})
	}
	return nil
}

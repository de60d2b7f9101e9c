// Package python asks a Python interpreter what an extension module must be built with.
package python

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Packages are those whose headers an interpreter can be asked for. Torch comes
// first, since its operators must be compiled with its own copy of pybind11.
var Packages = []string{Torch, Pybind11, Nanobind, NumPy}

// The names of the packages, as they are imported.
const (
	Torch    = "torch"
	Pybind11 = "pybind11"
	Nanobind = "nanobind"
	NumPy    = "numpy"
)

// An Interpreter is what one CPython says of itself.
type Interpreter struct {
	Executable      string
	Implementation  string
	Major, Minor    int
	FreeThreaded    bool `json:"free_threaded"`
	Debug           bool
	Suffix          string   // of its extension modules: ".cpython-312-x86_64-linux-gnu.so"
	Includes        []string // where Python.h and pyconfig.h are
	ImportLibraries string   `json:"import_libraries"` // the folder of python312.lib, on Windows
	Packages        map[string]Package
}

// A Package is an installed package that has headers.
type Package struct {
	Error    string // why it could not be imported; then nothing else is set
	Version  string
	Includes []string
	Source   string // nanobind's library, which each module compiles for itself

	// Only PyTorch has the rest.
	NVIDIAIncludes []string `json:"nvidia_includes"` // of NVIDIA's wheels beside it
	LibDir         string   `json:"lib_dir"`
	Libs           []string
	Defines        []string
	Std            string
	CUDA           string // the release that it was built with, or ""
}

//go:embed probe.py
var probe string

// Ask runs an interpreter, and has it import the given packages. name is a program, a version
// such as "3.12", the folder of a virtual environment, or "" for the active interpreter.
func Ask(ctx context.Context, name string, packages []string) (*Interpreter, error) {
	program, err := find(name)
	if err != nil {
		return nil, err
	}
	// The script comes on standard input, which a .bat shim passes on whole.
	command := exec.CommandContext(ctx, program, append([]string{"-"}, packages...)...)
	var stderr bytes.Buffer
	command.Stdin, command.Stderr = strings.NewReader(probe), &stderr
	out, err := command.Output()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	// A package may print as it is imported, and when the interpreter ends.
	_, answer, _ := bytes.Cut(out, []byte("\ncuthin: "))
	var in Interpreter
	if err != nil || json.NewDecoder(bytes.NewReader(answer)).Decode(&in) != nil {
		message := fmt.Sprintf("%s does not answer as Python 3.8 or later would; set python to another interpreter\n%s", program, &stderr)
		return nil, errors.New(strings.TrimSpace(message))
	}
	return &in, in.check()
}

// inEnvironment returns where an environment's folder may have its interpreter.
func inEnvironment(dir string) []string {
	return []string{filepath.Join(dir, "bin", "python"), filepath.Join(dir, "Scripts", "python.exe"), filepath.Join(dir, "python.exe")}
}

// IsEnvironment reports whether dir is a virtual or a conda environment.
func IsEnvironment(dir string) bool { return slices.ContainsFunc(inEnvironment(dir), exists) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func find(name string) (string, error) {
	candidates := []string{"python3", "python"}
	if runtime.GOOS == "windows" {
		slices.Reverse(candidates) // there, python3 often only opens the store
	}
	environment := os.Getenv("VIRTUAL_ENV")
	if name != "" {
		candidates = append([]string{name}, inEnvironment(name)...)
		if strings.HasPrefix(name, "3.") {
			candidates = append(candidates, "python"+name)
		}
	} else if environment != "" {
		candidates = append(inEnvironment(environment), candidates...)
	}
	for _, candidate := range candidates {
		program, err := exec.LookPath(candidate)
		if err == nil {
			return program, nil
		}
	}
	if name != "" {
		return "", fmt.Errorf("there is no interpreter %s; install it, correct its name, or name none to use the active one", name)
	}
	return "", errors.New(`there is no python3 or python on PATH; activate an environment, or name an interpreter at the top of the manifest, as in python = ".venv/bin/python"`)
}

func (in *Interpreter) check() error {
	if in.Implementation != "cpython" {
		return fmt.Errorf("%s is %s, and only CPython's extensions can be built; set python to another interpreter", in.Executable, in.Implementation)
	}
	hasHeader := func(dir string) bool { return exists(filepath.Join(dir, "Python.h")) }
	if !slices.ContainsFunc(in.Includes, hasHeader) {
		return fmt.Errorf("%s has no Python.h in %s; install its headers (on Debian, python%d.%d-dev), or set python to another interpreter",
			in.Executable, strings.Join(in.Includes, " or "), in.Major, in.Minor)
	}
	return nil
}

// Tags returns the Python tag and the ABI tag of a wheel for this interpreter alone.
func (in *Interpreter) Tags() (python, abi string) {
	python = fmt.Sprintf("cp%d%d", in.Major, in.Minor)
	abi = python
	if in.FreeThreaded {
		abi += "t"
	}
	if in.Debug {
		abi += "d"
	}
	return python, abi
}

// ModuleSuffix returns how the file of an extension module ends on the target,
// "linux" or "windows". For another system than this one, it assumes x86-64.
func (in *Interpreter) ModuleSuffix(target string, abi3 bool) string {
	_, abi := in.Tags()
	switch windows := target == "windows"; {
	case abi3 && windows:
		return ".pyd"
	case abi3:
		return ".abi3.so"
	case target == runtime.GOOS:
		return in.Suffix
	case windows:
		return "." + abi + "-win_amd64.pyd"
	}
	return ".cpython-" + strings.TrimPrefix(abi, "cp") + "-x86_64-linux-gnu.so"
}

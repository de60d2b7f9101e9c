package release

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cuthin/cuthin/internal/build/manifest"
	"github.com/cuthin/cuthin/internal/build/python"
)

// preparePython completes the libraries that are built against Python, before their commands are planned.
func (p *project) preparePython(ctx context.Context) error {
	var packages []string
	for i := range p.Libraries {
		l := &p.Libraries[i]
		if err := p.checkPythonKeys(i); err != nil {
			return err
		}
		packages = append(packages, l.PythonHeaders...)
	}
	if !slices.ContainsFunc(p.Libraries, usesPython) {
		return nil
	}
	slices.Sort(packages)
	var err error
	p.python, err = python.Ask(ctx, p.interpreterName(), slices.Compact(packages))
	if err != nil && p.opts.Python != "" {
		return err
	} else if err != nil {
		return p.At("python", err)
	}
	if err := p.crossPython(); err != nil {
		return err
	}
	for i := range p.Libraries {
		l := &p.Libraries[i]
		if usesPython(*l) {
			if err := p.addPythonSettings(l); err != nil {
				return err
			}
		}
		if p.Wheel != nil && p.target != "windows" {
			l.RPath = append(l.RPath, p.installedRPath(*l)...)
		}
	}
	p.checkTorchCUDA()
	return nil
}

func usesPython(l manifest.Library) bool { return l.PythonModule != "" || len(l.PythonHeaders) > 0 }

// needsOnePython reports whether a library, once built, suits only one version of Python.
func needsOnePython(l manifest.Library) bool { return usesPython(l) && l.ABI3 == "" }

// interpreterName takes a bare name such as ".venv" for a folder of the project, if it has an interpreter.
func (p *project) interpreterName() string {
	if p.opts.Python != "" {
		return p.opts.Python
	}
	beside := filepath.Join(p.Dir, p.Python)
	if p.Python != "" && !filepath.IsAbs(p.Python) && python.IsEnvironment(beside) {
		return beside
	}
	return p.Python
}

// checkPythonKeys judges what needs no interpreter, and puts python_headers in order.
func (p *project) checkPythonKeys(i int) error {
	l := &p.Libraries[i]
	if l.PythonModule != "" && !manifest.IsImportName(l.PythonModule) {
		return l.At("python_module", fmt.Errorf(`%q is not a name that Python can import; write one such as "blur._core"`, l.PythonModule))
	}
	for _, other := range p.Libraries[:i] {
		if l.PythonModule != "" && strings.EqualFold(moduleName(other), moduleName(*l)) {
			return l.At("python_module", fmt.Errorf("the modules %s and %s would have the same file name; rename one", other.PythonModule, l.PythonModule))
		}
	}
	if l.PythonModule != "" && l.Soname != "" {
		return l.At("soname", errors.New("an extension module is found by its file's name; remove soname"))
	}
	written := strings.FieldsFunc(strings.ToLower(strings.Join(l.PythonHeaders, " ")), func(r rune) bool { return r == ' ' || r == ',' })
	for k, name := range written {
		if name == "pytorch" {
			written[k] = python.Torch
		} else if !slices.Contains(python.Packages, name) {
			return l.At("python_headers", fmt.Errorf("python_headers cannot have %q; choose from %s, and put other folders in include_dirs", name, strings.Join(python.Packages, ", ")))
		}
	}
	l.PythonHeaders = slices.DeleteFunc(slices.Clone(python.Packages), func(name string) bool { return !slices.Contains(written, name) })

	switch {
	case l.ABI3 == "":
	case !usesPython(*l):
		return l.At("abi3", errors.New(`abi3 is for an extension module; name it, as in python_module = "blur._core"`))
	case abi3Minor(*l) == 0:
		return l.At("abi3", fmt.Errorf(`%q is not a version of Python from 3.2 on; write the oldest that must import the module, as in "3.10"`, l.ABI3))
	case slices.Contains(l.PythonHeaders, python.Nanobind) && abi3Minor(*l) < 12:
		return l.At("abi3", errors.New(`nanobind has the stable ABI only from Python 3.12 on; write abi3 = "3.12", or remove the key`))
	case slices.Contains(l.PythonHeaders, python.Pybind11):
		return l.At("abi3", errors.New("pybind11 uses more than the stable ABI; remove abi3, and build once for each version of Python"))
	}
	return nil
}

// moduleName is the last part of python_module.
func moduleName(l manifest.Library) string {
	return l.PythonModule[strings.LastIndex(l.PythonModule, ".")+1:]
}

var abi3Version = regexp.MustCompile(`^(?:3\.|cp3)([2-9]|[1-9]\d)(?:\.0)?$`)

// abi3Minor returns 10 for "3.10" or "cp310", and 0 for what is no such version.
func abi3Minor(l manifest.Library) int {
	m := abi3Version.FindStringSubmatch(l.ABI3)
	if m == nil {
		return 0
	}
	minor, _ := strconv.Atoi(m[1])
	return minor
}

func (p *project) moduleSuffix(l manifest.Library) string {
	return p.python.ModuleSuffix(p.target, l.ABI3 != "")
}

func (p *project) addPythonSettings(l *manifest.Library) error {
	in := p.python
	for _, name := range l.PythonHeaders {
		found := in.Packages[name]
		if found.Error != "" {
			return l.At("python_headers", fmt.Errorf("%s cannot import %s (%s); install it there, or set python to another interpreter; "+
				"for a build by pip or uv, add it to requires in the [build-system] table", in.Executable, name, found.Error))
		}
		p.addIncludes(l, name, found.Includes)
	}
	// Some interpreters keep pyconfig.h in a second folder, and the commands must be alike for all.
	p.addIncludes(l, "python", []string{in.Includes[0], in.Includes[len(in.Includes)-1]})
	if slices.Contains(l.PythonHeaders, python.Nanobind) {
		p.addNanobind(l)
	}
	switch minor := abi3Minor(*l); {
	case minor > in.Minor:
		return l.At("abi3", fmt.Errorf("%s is Python 3.%d, and lacks the headers of 3.%d; lower abi3, or set python to a newer interpreter", in.Executable, in.Minor, minor))
	case minor > 0 && in.FreeThreaded:
		return l.At("abi3", fmt.Errorf("%s is free-threaded, and cannot import abi3 modules; remove abi3, or set python to another interpreter", in.Executable))
	case minor > 0:
		defineUnlessSet(l, fmt.Sprintf("Py_LIMITED_API=0x03%02X0000", minor))
	}
	if l.PythonModule != "" {
		l.FileName = moduleName(*l) + p.moduleSuffix(*l)
	}
	if slices.Contains(l.PythonHeaders, python.Torch) {
		p.addTorchSettings(l)
	}

	if p.target == "windows" {
		// Python.h names its own import library, and pyconfig.h is the same for both kinds of interpreter.
		l.LibDirs = append(l.LibDirs, in.ImportLibraries)
		if in.FreeThreaded {
			defineUnlessSet(l, "Py_GIL_DISABLED=1")
		}
		return nil
	}
	if !l.AllowUndefined {
		p.leftToPython = append(p.leftToPython, l.Name)
	}
	l.AllowUndefined = true // the interpreter defines Python's functions
	// pybind11's and nanobind's types are hidden, and gcc warns of each class that holds one and is not.
	hidesTypes := func(name string) bool { return name != python.NumPy }
	if slices.ContainsFunc(l.PythonHeaders, hidesTypes) {
		addHostFlag(l, "-Wno-attributes")
	}
	return nil
}

func (p *project) addIncludes(l *manifest.Library, owner string, folders []string) {
	for i, folder := range folders {
		l.IncludeDirs = append(l.IncludeDirs, p.steadyFolder(fmt.Sprint(owner, "-", i), folder))
	}
}

// addNanobind compiles nanobind's own library into l, as its sources ask.
func (p *project) addNanobind(l *manifest.Library) {
	source := p.python.Packages[python.Nanobind].Source
	l.Sources = append(l.Sources, filepath.Join(p.steadyFolder("nanobind-source", filepath.Dir(source)), filepath.Base(source)))
	l.Std = cmp.Or(l.Std, "c++17")
	if p.target != "windows" {
		l.CXXFlags = append(l.CXXFlags, "-fno-strict-aliasing")
	}
}

// defineUnlessSet leaves a macro that the manifest defines as it is.
func defineUnlessSet(l *manifest.Library, define string) {
	name, _, _ := strings.Cut(define, "=")
	if !slices.ContainsFunc(l.Defines, func(d string) bool { return d == name || strings.HasPrefix(d, name+"=") }) {
		l.Defines = append(l.Defines, define)
	}
}

// addHostFlag gives the C++ compiler a flag, also where nvcc runs it.
func addHostFlag(l *manifest.Library, flag string) {
	l.CXXFlags = append(l.CXXFlags, flag)
	l.NvccFlags = append(l.NvccFlags, "-Xcompiler", flag)
}

// installedRPath returns where a library, once pip has installed it, finds the
// libraries of other wheels and the rest of its own. Python opens an extension
// module itself, so no loader opens these for it.
func (p *project) installedRPath(l manifest.Library) (rpath []string) {
	home := p.PackageFolder()
	if l.PythonModule != "" {
		home = path.Dir(p.ModuleStem(l))
	}
	folders := nvidiaFolders(l, p.tools.CUDAVersion())
	if slices.Contains(l.PythonHeaders, python.Torch) {
		folders = append(folders, "torch/lib")
	}
	if slices.ContainsFunc(p.Libraries, func(sibling manifest.Library) bool { return slices.Contains(l.Libs, sibling.Name) }) {
		folders = append(folders, p.PackageFolder())
	}
	for _, folder := range folders {
		relative, _ := filepath.Rel(cmp.Or(home, "."), folder)
		entry := strings.TrimSuffix("$ORIGIN/"+filepath.ToSlash(relative), "/.")
		if !slices.Contains(l.RPath, entry) && !slices.Contains(rpath, entry) {
			rpath = append(rpath, entry)
		}
	}
	return rpath
}

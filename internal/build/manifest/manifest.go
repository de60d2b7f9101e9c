// Package manifest reads cuthin.toml into checked values.
//
// The format is stored in users' repositories: a key, once released, keeps its
// name and meaning. docs/manifest.md describes each.
package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/build/opencl"
	"github.com/cuthin/cuthin/internal/build/toolkit"
	"github.com/cuthin/cuthin/link"
)

// FileName is what a manifest is called, unless the user says otherwise.
const FileName = "cuthin.toml"

// A Manifest is a cuthin.toml as it applies to one target system. Its paths are
// absolute or relative to Dir, with every pattern expanded.
type Manifest struct {
	Path string // as it was given
	Dir  string // absolute

	Arch              []string // still to be parsed, since "all" depends on the toolkit
	CUDA              string
	HostCompiler      string
	Linker            string
	Launcher          []string
	Python            string // the interpreter: a path, a name to find on PATH, or "" for the active one
	BuildDir, DistDir string
	KeepPTX           bool
	Precompile        bool
	Deep              bool
	Strip             bool
	Compress, MaxSize string
	Libraries         []Library
	Programs          []Library
	Generators        []link.Generator
	GeneratedDir      string // "" if there are no generators
	OpenCL            []opencl.Program
	Wheel             *Wheel // nil if there is no such table, and no pyproject.toml in its place
	// Warnings are about values that are allowed, but seldom meant. Each shows its line.
	Warnings []string

	source *source
	// pyproject is nil unless it describes the wheels, and pyprojectErr says why one could not be read.
	pyproject    *pyproject
	pyprojectErr error
}

// The tables as they are written. A field of type any takes several forms,
// such as one string for a list of one.
type (
	fileTable struct {
		Arch         any             `toml:"arch"`
		CUDA         any             `toml:"cuda"`
		HostCompiler string          `toml:"host_compiler"`
		Linker       string          `toml:"linker"`
		Launcher     any             `toml:"launcher"`
		Python       string          `toml:"python"`
		BuildDir     string          `toml:"build_dir"`
		DistDir      string          `toml:"dist_dir"`
		KeepPTX      bool            `toml:"keep_ptx"`
		Precompile   bool            `toml:"precompile"`
		Deep         bool            `toml:"deep"`
		Strip        bool            `toml:"strip"`
		Compress     string          `toml:"compress"`
		MaxSize      any             `toml:"max_size"`
		Libraries    []libraryTable  `toml:"library"`
		Programs     []programTable  `toml:"program"`
		Generators   []generateTable `toml:"generate"`
		OpenCL       []openCLTable   `toml:"opencl"`
		Wheel        *Wheel          `toml:"wheel"`
	}
	libraryTable struct {
		Name string `toml:"name"`
		listsTable
		Std            any          `toml:"std"`
		Cudart         string       `toml:"cudart"`
		CRT            string       `toml:"crt"`
		LTO            bool         `toml:"lto"`
		Soname         string       `toml:"soname"`
		RPath          any          `toml:"rpath"`
		AllowUndefined bool         `toml:"allow_undefined"`
		Asserts        bool         `toml:"asserts"`
		Version        any          `toml:"version"`
		Headers        any          `toml:"headers"`
		CMakeName      string       `toml:"cmake_name"`
		VersionScript  string       `toml:"version_script"`
		PythonModule   string       `toml:"python_module"`
		ABI3           any          `toml:"abi3"`
		PythonHeaders  any          `toml:"python_headers"`
		RDC            *bool        `toml:"rdc"`
		Groups         []groupTable `toml:"group"`
		Linux          listsTable   `toml:"linux"`
		Windows        listsTable   `toml:"windows"`
	}
	// listsTable holds the keys that [library.linux] and [library.windows] add to.
	listsTable struct {
		filesTable
		Exports         any `toml:"exports"`
		Libs            any `toml:"libs"`
		LibDirs         any `toml:"lib_dirs"`
		PkgConfig       any `toml:"pkg_config"`
		DeviceLinkFlags any `toml:"device_link_flags"`
		LinkFlags       any `toml:"link_flags"`
	}
	// filesTable holds the lists that a group has too.
	filesTable struct {
		Sources     any `toml:"sources"`
		Objects     any `toml:"objects"`
		IncludeDirs any `toml:"include_dirs"`
		Defines     any `toml:"defines"`
		NvccFlags   any `toml:"nvcc_flags"`
		CXXFlags    any `toml:"cxx_flags"`
		CFlags      any `toml:"c_flags"`
	}
	groupTable struct {
		filesTable
		Arch     any        `toml:"arch"`
		RDC      *bool      `toml:"rdc"`
		Language string     `toml:"language"`
		Linux    filesTable `toml:"linux"`
		Windows  filesTable `toml:"windows"`
	}
	openCLTable struct {
		Name        string `toml:"name"`
		Sources     any    `toml:"sources"`
		IncludeDirs any    `toml:"include_dirs"`
		Defines     any    `toml:"defines"`
		Flags       any    `toml:"flags"`
		Format      string `toml:"format"`
	}
)

// A MissingError says that there is no manifest at Path.
type MissingError struct{ Path string }

func (e *MissingError) Error() string { return "there is no " + e.Path }
func (e *MissingError) Unwrap() error { return fs.ErrNotExist }

// Load reads the manifest at path, or in the folder path, for the target
// "linux" or "windows".
func Load(path, target string) (*Manifest, error) { return LoadInto(path, target, "") }

// LoadInto is [Load] for a build that keeps to a subfolder of the build folder, as a debug build does.
func LoadInto(path, target, subfolder string) (*Manifest, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, FileName)
	}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, &MissingError{path}
	} else if err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	var t fileTable
	src, err := decode(path, data, &t)
	if err != nil {
		return nil, err
	}
	r := &reader{source: src, dir: dir, subfolder: subfolder}
	m := r.manifest(t, target)
	if r.err != nil {
		return nil, r.err
	}
	if err := m.adoptPyproject(); err != nil {
		return nil, err
	}
	if m.Wheel != nil && m.pyproject == nil {
		if err := m.Wheel.check(); err != nil {
			return nil, m.At("wheel", err)
		}
	}
	m.Warnings = r.warnings
	return m, nil
}

// At places err at the line of a top-level key.
func (m *Manifest) At(key string, err error) error { return m.source.at(key, err) }

func (r *reader) manifest(t fileTable, target string) *Manifest {
	m := &Manifest{
		Path: r.path, Dir: r.dir, source: r.source,
		Arch:         r.scalars("arch", t.Arch),
		CUDA:         strings.TrimLeft(strings.TrimSpace(r.scalar("cuda", t.CUDA)), "vV"),
		HostCompiler: r.program("host_compiler", t.HostCompiler),
		Linker:       r.choice("linker", t.Linker, "bfd", "gold", "lld", "mold"),
		Launcher:     r.strings("launcher", t.Launcher),
		Python:       r.program("python", t.Python),
		BuildDir:     cmp.Or(slashed(t.BuildDir), "build"),
		DistDir:      cmp.Or(slashed(t.DistDir), "dist"),
		KeepPTX:      t.KeepPTX, Precompile: t.Precompile, Deep: t.Deep,
		Strip:    t.Strip,
		Compress: r.choice("compress", t.Compress, "zstd", "lz4"),
		MaxSize:  r.scalar("max_size", t.MaxSize),
		Wheel:    t.Wheel,
	}
	r.generated = []string{r.resolve(m.BuildDir), r.resolve(m.DistDir)}
	if m.CUDA != "" {
		r.fail("cuda", toolkit.CheckVersion(m.CUDA))
	}
	if t.Arch != nil && strings.TrimSpace(strings.Join(m.Arch, "")) == "" {
		r.fail("arch", errors.New(`arch is empty; name a GPU, as in ["sm_86"], or remove the key to read CUDAARCHS`))
	}
	m.Launcher = slices.DeleteFunc(m.Launcher, func(s string) bool { return s == "" })
	if len(m.Launcher) > 0 {
		m.Launcher[0] = r.program("launcher", m.Launcher[0])
	}
	if len(t.Generators) > 0 {
		m.GeneratedDir = path.Join(m.BuildDir, r.subfolder, generatedName)
		r.generatedDir = m.GeneratedDir
	}
	for i, g := range t.Generators {
		m.Generators = append(m.Generators, r.generator(fmt.Sprint("generate.", i), g))
	}
	names := map[string]bool{}
	unique := func(table, kind, name string) {
		if names[kind+strings.ToLower(name)] {
			r.fail(table+".name", fmt.Errorf("two [[%s]] tables are named %s; rename one", kind, name))
		}
		names[kind+strings.ToLower(name)] = true
	}
	for i, l := range t.Libraries {
		table := fmt.Sprint("library.", i)
		m.Libraries = append(m.Libraries, r.library(table, l, target))
		unique(table, "library", l.Name)
	}
	for i, p := range t.Programs {
		table := fmt.Sprint("program.", i)
		m.Programs = append(m.Programs, r.executable(table, p, target, m.Libraries))
		unique(table, "program", p.Name)
	}
	r.checkCMakeNames(m.Libraries)
	m.shareHeaders()
	if len(m.Generators) > 0 && len(m.Built()) == 0 {
		r.fail("generate.0", errors.New("[[generate]] serves a library or a program, and there is none; add one"))
	}
	for i, p := range t.OpenCL {
		table := fmt.Sprint("opencl.", i)
		m.OpenCL = append(m.OpenCL, r.openCL(table, p))
		unique(table, "opencl", p.Name)
	}
	if len(m.Built())+len(t.OpenCL) == 0 {
		r.fail("", errors.New("there is nothing to build; add a [[library]] table with name, sources and exports"))
	}
	return m
}

func (r *reader) openCL(table string, t openCLTable) opencl.Program {
	p := opencl.Program{
		Name:     t.Name,
		Sources:  r.sources(table+".sources", t.Sources, nil),
		Includes: r.folders(table+".include_dirs", t.IncludeDirs),
		Defines:  r.defines(table+".defines", t.Defines),
		Flags:    r.flags(table+".flags", t.Flags),
		Format:   opencl.Format(cmp.Or(r.choice(table+".format", t.Format, string(opencl.Cubin), string(opencl.PTX)), string(opencl.Cubin))),
	}
	if p.Name == "" || len(p.Sources) == 0 {
		r.fail(table, errors.New(`an OpenCL program needs a name and sources, as in name = "blur" and sources = ["blur.cl"]`))
	}
	return p
}

// HostTarget is what a build is for by default. Only a dry run gets far on macOS.
func HostTarget() string {
	if runtime.GOOS == "windows" {
		return "windows"
	}
	return "linux"
}

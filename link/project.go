// Package link turns CUDA, C++ and C sources into shared libraries that can be
// opened with dlopen or LoadLibrary.
//
// [FindToolchain] finds the compilers, [NewPlan] turns a [Project] into
// commands without running any, and [Plan.Run] runs those that are out of date.
// Each library takes three kinds of command: nvcc -dc for each source, one
// nvcc -dlink, and the host's linker. Sources with RDC off skip the second.
package link

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
)

// A Project is a set of libraries that are built together. Its paths are
// absolute, or relative to Dir. Only relative ones give the same bytes
// wherever the project lies.
type Project struct {
	Dir       string
	Arch      fatbin.List
	Libraries []Library // and programs
	// Generators run first, in this order. GeneratedDir, which is on every
	// include path, takes their outputs, and loses every other file.
	Generators   []Generator
	GeneratedDir string
	// Flags are the environment's, for every library.
	Flags Flags
	// ExtraPTX lists architectures of Arch whose PTX the sources get as well.
	// Unlike the PTX that Arch names, prebuilt objects may lack it.
	ExtraPTX []fatbin.Arch
	// Debug compiles with -g and -G, and with none of LTO, NDEBUG and the default -O3.
	Debug bool
	// Launcher, such as {"sccache"}, goes before each compile's command.
	Launcher []string
	// BuildDir takes the intermediate files. The default is "build".
	BuildDir string
	// OutDir takes the libraries. The default is "dist/fat".
	OutDir string
	// SymbolsDir, if set, takes the symbols of what is linked for Linux, which is then stripped.
	// A Debug build keeps them.
	SymbolsDir string
}

// A Library describes one shared library, or one program.
type Library struct {
	Name    string   // "blur" makes libblur.so, or blur.dll and blur.lib
	Sources []string // .cu, .cpp, .cc, .cxx and .c files
	Objects []string // prebuilt objects and archives, which may hold relocatable device code
	Groups  []Group  // more of both, with settings of their own

	// Program makes an executable, blur or blur.exe, which needs no exports.
	Program bool

	// Exports are the patterns of the symbols that stay visible; each must match
	// one. In a pattern, * is any text and ? any character. One that has :: in
	// it, or no wildcard, also matches C++ names, without their parameters.
	// Kernels are exported only with SharedCudart.
	Exports []string
	// VersionScript is the project's own version script, for Linux. It takes the
	// place of Exports, and may give symbols versions.
	VersionScript string

	// FileName replaces libNAME.so, or NAME.dll, as the name of the library's file.
	FileName string

	IncludeDirs []string
	Defines     []string // NAME or NAME=VALUE, passed on literally
	Std         string   // such as "c++20", for CUDA and C++ sources

	// Libs are linked by name: "cublas", "curand_static", or another library of the project.
	Libs    []string
	LibDirs []string
	// Packages holds, in CPP and LD, what pkg-config says of the library's dependencies.
	Packages Flags

	// Each tool's own flags, one argument to an element.
	NvccFlags, CXXFlags, CFlags, DeviceLinkFlags, LinkFlags []string

	Asserts      bool // leave NDEBUG undefined, so that assert works outside a debug build too
	SharedCudart bool // link the CUDA runtime as a shared library
	LTO          bool // optimise device code across sources
	// RDC says whether device code is relocatable, so that it can use other
	// sources'. If false, each source gets the machine code of plain nvcc -c.
	// nil is true, but [Plan.Run] then says if false would do.
	RDC *bool

	// These apply to Linux.
	Soname         string // the default is the file's name
	RPath          []string
	AllowUndefined bool // leave symbols for the loading program to define

	// StaticCRT links Windows' C runtime statically: /MT instead of /MD.
	StaticCRT bool
}

type language int

const (
	langCUDA language = iota + 1
	langCXX
	langC
)

func languageOf(source string) language {
	if path.Ext(source) == ".C" {
		return langCXX
	}
	return map[string]language{
		".cu": langCUDA, ".cpp": langCXX, ".cc": langCXX, ".cxx": langCXX, ".c++": langCXX, ".c": langC,
	}[strings.ToLower(path.Ext(source))]
}

var (
	fileName = regexp.MustCompile(`^[\pL\pN_][\pL\pN\pM_.+-]*$`)
	define   = regexp.MustCompile(`^[A-Za-z_]\w*(\([\w ,.]*\))?(=.*)?$`)
	standard = regexp.MustCompile(`^(c|gnu)\+\+\d\d$`)
)

// ownFlags are nvcc's options that a library's other fields decide.
var ownFlags = []struct {
	names  *regexp.Regexp
	remedy string
}{
	{nvccOption("arch|gpu-architecture|code|gpu-code|gencode|generate-code"), "put the architectures in arch, so that the device link gets them too"},
	{nvccOption("dlto|dlink-time-opt|lto"), "set lto = true"},
	{nvccOption("cudart"), "set cudart"},
	{nvccOption("ccbin|compiler-bindir"), "set host_compiler"},
	{nvccOption("rdc|relocatable-device-code|dc|device-c|dw|device-w"), "set rdc = true or false"},
	{nvccOption("ptx|cubin|fatbin|cuda|ltoir|optix-ir|E|preprocess|M|MM|generate-(nonsystem-)?dependencies|lib|link|run|dryrun"),
		`it makes nvcc write something other than the object that a library needs. Remove it; to put PTX in the library, write arch as "sm_90+PTX"`},
	{nvccOption("dlink|device-link|c|compile|shared|o|output-file"), "cuthin sets that itself; remove it"},
}

func nvccOption(names string) *regexp.Regexp {
	return regexp.MustCompile(`^--?(` + names + `)([= ]|$)`)
}

// Check reports the first mistake in the description. It reads no file. The
// error starts with the field's name as a manifest spells it, and a colon.
// A group's field is spelled as in "group.0.sources".
func (l Library) Check() error {
	sources, objects := l.files()
	switch {
	case !fileName.MatchString(l.Name):
		return fmt.Errorf("name: %q cannot be part of a file's name; use letters, digits, _, ., + and -, and no space", l.Name)
	case len(sources)+len(objects) == 0:
		return errors.New(`sources: there is nothing to build; set sources, as in ["src/*.cu"]`)
	case l.VersionScript != "" && len(l.Exports) > 0:
		return errors.New("version_script: it and exports both say what stays visible; remove one of them")
	case l.FileName != "" && !fileName.MatchString(l.FileName):
		return fmt.Errorf("name: %q is not a file's name", l.FileName)
	case !l.Program && l.VersionScript == "" && len(l.Exports) == 0 || slices.Contains(l.Exports, ""):
		return fmt.Errorf("exports: nothing could be called; set exports, as in [%q]", l.Name+"_*")
	case l.Soname != "" && !fileName.MatchString(l.Soname):
		return fmt.Errorf("soname: %q is not a file's name; write one such as lib%s.so.1", l.Soname, l.Name)
	case l.Std != "" && !standard.MatchString(l.Std):
		return fmt.Errorf(`std: %q is not a C++ standard; write one such as "c++17"`, l.Std)
	}
	for _, dir := range l.RPath {
		// The loader takes an empty one for the working folder, and the linker takes @ for a file of options.
		if dir == "" || dir[0] == '@' {
			return fmt.Errorf(`rpath: %q is not a folder to search; remove it, or write one such as "$ORIGIN/../lib"`, dir)
		}
	}
	for _, name := range l.Libs {
		if !fileName.MatchString(name) || slices.Contains([]string{".a", ".so", ".lib"}, path.Ext(name)) {
			return fmt.Errorf(`libs: %q is not a library's bare name, such as "cublas"; put folders in lib_dirs, and archives in objects`, name)
		}
		if name == "cudart" || name == "cudart_static" {
			return fmt.Errorf(`libs: %q is the runtime, which is always linked; remove it, and set cudart to "static" or "shared"`, name)
		}
	}
	if err := checkFlags("device_link_flags", l.DeviceLinkFlags); err != nil {
		return err
	}
	return l.checkGroups()
}

// checkFlags refuses, among nvcc's flags, those that other fields decide.
func checkFlags(key string, flags []string) error {
	for i, flag := range flags {
		if i > 0 && strings.HasPrefix(flags[i-1], "-X") && !strings.Contains(flags[i-1], "=") {
			continue // it is another tool's
		}
		for _, own := range ownFlags {
			if own.names.MatchString(flag) {
				return fmt.Errorf("%s: %q does not belong here; %s", key, flag, own.remedy)
			}
		}
	}
	return nil
}

func (p Project) library(name string) *Library {
	i := slices.IndexFunc(p.Libraries, func(l Library) bool { return l.Name == name && !l.Program })
	if i >= 0 {
		return &p.Libraries[i]
	}
	return nil
}

func (p Project) check() error {
	if len(p.Arch) == 0 {
		return errors.New("no architecture was named")
	}
	for i, l := range p.Libraries {
		if err := l.Check(); err != nil {
			return fmt.Errorf("%s %s: %w", l.kind(), l.Name, err)
		}
		sameName := func(k Library) bool { return k.Program == l.Program && strings.EqualFold(k.Name, l.Name) }
		if slices.ContainsFunc(p.Libraries[:i], sameName) {
			return fmt.Errorf("two libraries are named %s; rename one", l.Name)
		}
		if l.Program {
			continue // nothing can need it
		}
		circle := p.circle([]string{l.Name})
		if circle != nil {
			return fmt.Errorf("libraries need each other in a circle (%s); merge them, or move what they share into a third", strings.Join(circle, " needs "))
		}
	}
	return nil
}

// circle extends a chain of libraries, each needing the next, until one repeats.
func (p Project) circle(chain []string) []string {
	for _, name := range p.library(chain[len(chain)-1]).Libs {
		longer := append(slices.Clone(chain), name)
		if slices.Contains(chain, name) {
			return longer
		}
		if p.library(name) != nil {
			circle := p.circle(longer)
			if circle != nil {
				return circle
			}
		}
	}
	return nil
}

package manifest

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/link"
)

// A Library is a [[library]] or a [[program]] table: what to link, and how to ship it.
type Library struct {
	link.Library

	PkgConfig []string // packages, each perhaps with a version, whose flags are still to be asked for
	Test      bool     // the program is a test

	Version   string // for CMake and pkg-config
	Headers   Headers
	CMakeName string

	// PythonModule, such as "blur._core", makes the library a CPython extension.
	// Its PyInit_ function is among the Exports, unless there is a VersionScript.
	PythonModule  string
	ABI3          string   // the oldest Python that the stable ABI must serve
	PythonHeaders []string // packages whose headers the interpreter is asked for

	source *source
	table  string
}

// At places err at the line of one of the library's keys.
func (l Library) At(key string, err error) error { return l.source.at(l.table+"."+key, err) }

// Linked returns the libraries and the programs as the linker takes them.
func (m *Manifest) Linked() (all []link.Library) {
	for _, l := range m.Built() {
		all = append(all, l.Library)
	}
	return all
}

func (r *reader) library(table string, t libraryTable, target string) Library {
	kind, _, _ := strings.Cut(table, ".")
	l := link.Library{
		Name:           t.Name,
		Program:        kind == "program",
		Std:            standard(r.scalar(table+".std", t.Std)),
		RDC:            t.RDC,
		SharedCudart:   r.choice(table+".cudart", t.Cudart, "static", "shared") == "shared",
		StaticCRT:      r.choice(table+".crt", t.CRT, "static", "shared") == "static",
		Asserts:        t.Asserts,
		LTO:            t.LTO,
		Soname:         t.Soname,
		RPath:          r.strings(table+".rpath", t.RPath),
		AllowUndefined: t.AllowUndefined,
	}
	if t.Name == "" {
		r.fail(table, fmt.Errorf(`the %s has no name; add one, as in name = "blur"`, kind))
	}
	system, forSystem := table+".linux", t.Linux
	if target == "windows" {
		system, forSystem = table+".windows", t.Windows
	}
	r.addLists(&l, table, t.listsTable)
	r.addLists(&l, system, forSystem)
	for i, g := range t.Groups {
		l.Groups = append(l.Groups, r.group(fmt.Sprint(table, ".group.", i), g, target))
	}
	if strings.HasPrefix(t.Name, "lib") && t.PythonModule == "" && !l.Program && target != "windows" {
		r.warn(table+".name", fmt.Sprintf("the file will be lib%s.so, since cuthin adds the lib itself; for %[1]s.so, write name = %q", t.Name, t.Name[len("lib"):]))
	}
	if target != "windows" {
		l.VersionScript = r.file(table+".version_script", t.VersionScript)
	}
	if t.PythonModule != "" && l.VersionScript == "" {
		module := t.PythonModule[strings.LastIndex(t.PythonModule, ".")+1:]
		l.Exports = append(l.Exports, "PyInit_"+module)
	}
	if err := l.Check(); err != nil {
		key, reason, _ := strings.Cut(err.Error(), ":")
		err = errors.New(keyOf(key) + ":" + reason) // the line shows which group it is
		r.fail(table+"."+key, err)
	}
	return Library{
		Library: l, source: r.source, table: table,
		Version:       r.version(table+".version", t.Version),
		PythonModule:  t.PythonModule,
		ABI3:          r.version(table+".abi3", t.ABI3),
		PythonHeaders: r.strings(table+".python_headers", t.PythonHeaders),
		PkgConfig:     append(r.packages(table+".pkg_config", t.PkgConfig), r.packages(system+".pkg_config", forSystem.PkgConfig)...),
		Headers:       r.headers(table+".headers", t.Headers),
		CMakeName:     t.CMakeName,
	}
}

// packageList matches what pkg-config takes: "zlib", "zlib >= 1.2", or several of those.
var packageList = regexp.MustCompile(`^(?:[\w./][^\s,<>=!]*(?:\s*(?:[<>!]?=|[<>])\s*\w[^\s,]*)?(?:[\s,]+|$))+$`)

var comparison = regexp.MustCompile(`\s*([<>!]?=|[<>])\s*`)

// packages returns arguments for pkg-config, which needs spaces around a comparison.
func (r *reader) packages(place string, v any) (list []string) {
	for _, written := range r.strings(place, v) {
		written = strings.TrimSpace(written)
		if !packageList.MatchString(written) {
			r.fail(place, fmt.Errorf(`pkg_config: %q is not a package's name; write one such as "zlib" or "zlib >= 1.2"`, written))
		}
		list = append(list, comparison.ReplaceAllString(written, " $1 "))
	}
	return list
}

func (r *reader) addLists(l *link.Library, table string, t listsTable) {
	own := link.Group{Sources: l.Sources, Objects: l.Objects}
	r.addFiles(&own, table, t.filesTable)
	l.Sources, l.Objects = own.Sources, own.Objects
	l.IncludeDirs = append(l.IncludeDirs, own.IncludeDirs...)
	l.Defines = append(l.Defines, own.Defines...)
	l.NvccFlags = append(l.NvccFlags, own.NvccFlags...)
	l.CXXFlags = append(l.CXXFlags, own.CXXFlags...)
	l.CFlags = append(l.CFlags, own.CFlags...)

	l.Exports = append(l.Exports, r.strings(table+".exports", t.Exports)...)
	l.Libs = append(l.Libs, r.libs(table+".libs", t.Libs)...)
	l.LibDirs = append(l.LibDirs, r.folders(table+".lib_dirs", t.LibDirs)...)
	l.DeviceLinkFlags = append(l.DeviceLinkFlags, r.flags(table+".device_link_flags", t.DeviceLinkFlags)...)
	l.LinkFlags = append(l.LinkFlags, r.flags(table+".link_flags", t.LinkFlags)...)
}

func (r *reader) addFiles(g *link.Group, table string, t filesTable) {
	g.Sources = r.sources(table+".sources", t.Sources, g.Sources)
	g.Objects = r.files(table+".objects", t.Objects, g.Objects)
	g.IncludeDirs = append(g.IncludeDirs, r.folders(table+".include_dirs", t.IncludeDirs)...)
	g.Defines = append(g.Defines, r.defines(table+".defines", t.Defines)...)
	g.NvccFlags = append(g.NvccFlags, r.flags(table+".nvcc_flags", t.NvccFlags)...)
	g.CXXFlags = append(g.CXXFlags, r.flags(table+".cxx_flags", t.CXXFlags)...)
	g.CFlags = append(g.CFlags, r.flags(table+".c_flags", t.CFlags)...)
}

func (r *reader) group(table string, t groupTable, target string) link.Group {
	g := link.Group{RDC: t.RDC, Language: language(t.Language)}
	r.addFiles(&g, table, t.filesTable)
	if target == "windows" {
		r.addFiles(&g, table+".windows", t.Windows)
	} else {
		r.addFiles(&g, table+".linux", t.Linux)
	}
	if t.Arch != nil {
		var err error
		g.Arch, err = fatbin.Parser{}.Parse(strings.Join(r.scalars(table+".arch", t.Arch), ","))
		r.fail(table+".arch", err)
	}
	return g
}

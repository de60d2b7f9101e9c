package link

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
)

// A Group is some of a library's files, with settings of their own on top of the
// library's. A file that the library lists too belongs to the group.
type Group struct {
	Sources, Objects []string

	// Arch, if set, takes the place of the project's. Only those are built that a
	// GPU of the project can run or, if there are none, the first, so that the
	// host's functions exist. Such a group is device-linked apart from the rest.
	Arch fatbin.List
	// RDC, if set, takes the place of the library's.
	RDC *bool
	// Language is "cuda", "c++" or "c". The default follows each source's extension.
	Language string

	// These follow the library's. A define replaces the library's of the same name.
	IncludeDirs, Defines        []string
	NvccFlags, CXXFlags, CFlags []string
}

var languages = map[string]language{"cuda": langCUDA, "c++": langCXX, "c": langC}

func (g Group) languageOf(source string) language {
	return cmp.Or(languages[g.Language], languageOf(source))
}

func (g Group) check() error {
	if g.Language != "" && languages[g.Language] == 0 {
		return fmt.Errorf(`language: %q is not "cuda", "c++" or "c"`, g.Language)
	}
	for _, source := range g.Sources {
		if g.languageOf(source) == 0 {
			return fmt.Errorf("sources: %q is not a .cu, .cpp, .cc, .cxx or .c file; leave it out, put an object or archive in objects, or name its language in a group", source)
		}
	}
	for _, d := range g.Defines {
		if !define.MatchString(d) {
			return fmt.Errorf("defines: %q is not NAME or NAME=VALUE on one line", d)
		}
	}
	return checkFlags("nvcc_flags", g.NvccFlags)
}

func (l Library) checkGroups() error {
	groups := l.groups()
	if err := groups[0].check(); err != nil {
		return err
	}
	taken := map[string]bool{}
	for i, g := range l.Groups {
		if len(g.Sources)+len(g.Objects) == 0 {
			return fmt.Errorf(`group.%d.sources: the group has no files; set sources, as in ["src/hopper/*.cu"]`, i)
		}
		if err := g.check(); err != nil {
			return fmt.Errorf("group.%d.%w", i, err)
		}
		for _, file := range argPaths(slices.Concat(g.Sources, g.Objects)) {
			if taken[file] {
				return fmt.Errorf("group.%d.sources: %s is in two groups; take it out of one, as with %q", i, file, "!"+file)
			}
			taken[file] = true
		}
	}
	_, objects := l.files()
	if l.LTO && len(objects) == 0 && !slices.ContainsFunc(groups, Group.relocatable) {
		return errors.New("lto: it works in the device link, which rdc = false leaves out; remove one of the two")
	}
	return nil
}

func (g Group) relocatable() bool { return g.RDC == nil || *g.RDC }

// files returns the sources and objects of the library and all its groups.
func (l Library) files() (sources, objects []string) {
	for _, g := range l.groups() {
		sources, objects = append(sources, g.Sources...), append(objects, g.Objects...)
	}
	return sources, objects
}

// groups returns the library's own files as a group, then its groups, each with all its settings.
func (l Library) groups() []Group {
	grouped := map[string]bool{}
	for _, g := range l.Groups {
		for _, file := range argPaths(slices.Concat(g.Sources, g.Objects)) {
			grouped[file] = true
		}
	}
	isGrouped := func(file string) bool { return grouped[file] }
	own := Group{Sources: slices.DeleteFunc(argPaths(l.Sources), isGrouped), Objects: slices.DeleteFunc(argPaths(l.Objects), isGrouped)}

	groups := append([]Group{own}, l.Groups...)
	for i, g := range groups {
		replaced := func(define string) bool {
			return slices.ContainsFunc(g.Defines, func(d string) bool { return macroName(d) == macroName(define) })
		}
		groups[i] = Group{
			Sources: argPaths(g.Sources), Objects: argPaths(g.Objects), Arch: g.Arch, RDC: cmp.Or(g.RDC, l.RDC), Language: g.Language,
			IncludeDirs: argPaths(slices.Concat(l.IncludeDirs, g.IncludeDirs)),
			Defines:     append(slices.DeleteFunc(slices.Clone(l.Defines), replaced), g.Defines...),
			NvccFlags:   slices.Concat(l.NvccFlags, g.NvccFlags),
			CXXFlags:    slices.Concat(l.CXXFlags, g.CXXFlags),
			CFlags:      slices.Concat(l.CFlags, g.CFlags),
		}
	}
	return groups
}

func macroName(define string) string { return define[:strings.IndexAny(define+"=", "=(")] }

// archOf returns what a group's sources are built for, and what its prebuilt objects must hold.
func (p Project) archOf(g Group) (built, required fatbin.List) {
	all := slices.Clone(p.Arch)
	for i, t := range all {
		all[i].PTX = t.PTX || slices.Contains(p.ExtraPTX, t.Arch)
	}
	if len(g.Arch) == 0 {
		return all, p.Arch
	}
	for _, own := range g.Arch {
		// The project's PTX stands for the later GPUs that it reaches.
		wanted := func(t fatbin.Target) bool { return runsOn(own, t.Arch.GPU()) || t.PTX && runsOn(t, own.Arch.GPU()) }
		if slices.ContainsFunc(all, wanted) {
			built = append(built, own)
		}
	}
	if built == nil {
		built = g.Arch[:1]
	}
	return built, built
}

func runsOn(t fatbin.Target, gpu fatbin.Arch) bool {
	code := fatbin.Entry{Kind: fatbin.Cubin, Arch: t.Arch}
	if t.PTX {
		code.Kind = fatbin.PTX
	}
	return code.RunsOn(gpu)
}

// A part is one group of a library while its steps are planned. Its unit is a
// copy, which has the group's settings in place of the library's.
type part struct {
	unit
	group          Group
	arch, required fatbin.List
	device         []string // the objects of its sources that await a device link
	batch          *batch   // that of its sources, if any is CUDA
}

func (u *unit) parts() ([]*part, error) {
	var parts []*part
	for _, g := range u.groups() {
		p := &part{unit: *u, group: g}
		p.Sources, p.Objects, p.IncludeDirs, p.Defines = g.Sources, g.Objects, g.IncludeDirs, g.Defines
		p.NvccFlags, p.CXXFlags, p.CFlags = g.NvccFlags, g.CXXFlags, g.CFlags
		p.arch, p.required = u.project.archOf(g)
		if err := cmp.Or(u.tools.checkArchs(p.arch), p.checkPaths()); err != nil {
			return nil, err
		}
		parts = append(parts, p)
	}
	return parts, nil
}

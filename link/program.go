package link

import (
	"path"
	"path/filepath"
	"slices"

	"github.com/cuthin/cuthin/internal/build/steps"
)

// A program is compiled and device-linked as a library is. It differs in the
// host's link: it has no exports, and it takes every library of the project
// that it needs, also through others.

// Programs returns the programs that the plan builds, in the project's order.
func (p *Plan) Programs() []Output { return slices.Clone(p.programs) }

func (u *unit) addOutput(o Output) {
	if u.Program {
		u.programs = append(u.programs, o)
	} else {
		u.outputs = append(u.outputs, o)
	}
}

// kind is what messages call the description.
func (l Library) kind() string {
	if l.Program {
		return "program"
	}
	return "library"
}

// programDir is apart from the libraries', since a program may have the name of one.
func (p *Plan) programDir(name string) string {
	return argPath(path.Join(p.workDir("")+"-programs", name))
}

// withSiblings adds, to names of libraries, the project's own that those need.
func (p Project) withSiblings(names []string) []string {
	all := slices.Clone(names)
	for i := 0; i < len(all); i++ {
		l := p.library(all[i])
		if l == nil {
			continue
		}
		for _, name := range l.Libs {
			if p.library(name) != nil && !slices.Contains(all, name) {
				all = append(all, name)
			}
		}
	}
	return all
}

func (u *unit) needsSibling() bool {
	return slices.ContainsFunc(u.Libs, func(name string) bool { return u.project.library(name) != nil })
}

// programLinkFlags let a program find the project's libraries beside itself, as in
// the output folder, or in ../lib, as in a prefix. Their own links have seen to
// their needs, of which one may be a driver that this machine lacks.
func (u *unit) programLinkFlags() []string {
	if !u.needsSibling() {
		return nil
	}
	return toLinker("--allow-shlib-undefined", "-rpath", "$ORIGIN", "-rpath", "$ORIGIN/../lib")
}

// LoaderFolders returns the folders of this machine in which the links find shared
// libraries. No published file names them, so whoever runs one here may have to.
func (p *Plan) LoaderFolders() (folders []string) {
	for _, l := range p.project.Libraries {
		words, _ := steps.FlagWords(p.project.Dir, slices.Concat(l.Packages.LD, l.LinkFlags))
		folders = slices.Concat(folders, l.LibDirs, steps.OptionValues(words, "-L"))
	}
	folders = slices.Concat(folders, p.tools.libDirs, steps.OptionValues(p.project.Flags.LD, "-L"))
	if p.tools.windows {
		bin := filepath.Dir(p.tools.nvcc)
		folders = append(folders, bin, filepath.Join(bin, "x64"))
	}
	for i, folder := range folders {
		folders[i] = p.resolve(folder)
	}
	// A stub would take the place of the driver.
	return slices.DeleteFunc(argPaths(folders), func(folder string) bool { return path.Base(folder) == "stubs" })
}

package symbols

import (
	"maps"
	"path/filepath"
	"slices"
)

// versions is what a linked ELF file says of symbol versions.
type versions struct {
	needs   map[string][]string // by library
	defines []string
	// unloaded lists the libraries in needs that the file does not load itself.
	unloaded []string
}

// versionNeeds finds the symbol versions that the loader will not find.
func (a *auditor) versionNeeds() {
	byName := map[string][]*linkage{}
	for _, l := range a.files {
		name := filepath.Base(l.path)
		byName[name] = append(byName[name], l)
		if l.soname != "" && l.soname != name {
			byName[l.soname] = append(byName[l.soname], l)
		}
	}
	a.each(func(l *linkage) {
		a.report(VersionNeeds, l, l.unloadedLibraries(byName),
			"The file asks these libraries for symbol versions, but does not load them, as after a tool renamed or removed a dependency. "+
				"The loader aborts the process, unless something else has loaded them under these names.",
			"Link it again, or rename the dependency with a current patchelf --replace-needed, which renames it in the version needs too.")
		a.report(VersionNeeds, l, l.undefinedVersions(byName),
			"The file needs these symbol versions, and the library that was audited with it does not define them. Loading fails.",
			"Ship the version of that library which the file was linked against, or link it again.")
	})
}

// unloadedLibraries leaves out those that come in through the audited files that l needs.
func (l *linkage) unloadedLibraries(byName map[string][]*linkage) []string {
	if len(l.versions.unloaded) == 0 {
		return nil
	}
	loaded := map[string]bool{}
	for queue := slices.Clone(l.needed); len(queue) > 0; queue = queue[1:] {
		if loaded[queue[0]] {
			continue
		}
		loaded[queue[0]] = true
		for _, other := range byName[queue[0]] {
			queue = append(queue, other.needed...)
		}
	}
	return slices.DeleteFunc(slices.Clone(l.versions.unloaded), func(name string) bool { return loaded[name] })
}

// undefinedVersions returns, as in "V2 of libdep.so", what no audited library of that name offers.
// The loader takes a library that has no versions at all.
func (l *linkage) undefinedVersions(byName map[string][]*linkage) (missing []string) {
	for _, name := range slices.Sorted(maps.Keys(l.versions.needs)) {
		for _, version := range l.versions.needs[name] {
			offers := func(other *linkage) bool {
				return len(other.versions.defines) == 0 || slices.Contains(other.versions.defines, version)
			}
			if len(byName[name]) > 0 && !slices.ContainsFunc(byName[name], offers) {
				missing = append(missing, version+" of "+name)
			}
		}
	}
	return missing
}

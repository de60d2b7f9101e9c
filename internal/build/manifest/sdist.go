package manifest

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/cuthin/cuthin/internal/pack/wheel"
	"github.com/cuthin/cuthin/internal/safefile"
)

// The keys, in any table of either file, that name files and folders which a build reads.
var (
	fileKeys   = []string{"sources", "objects", "inputs", "template", "version_script", "readme", "file", "license_files", "license-files"}
	folderKeys = []string{"include_dirs", "headers", "package_dir"}
)

var sourceExtensions = []string{".cu", ".c", ".cc", ".cpp", ".cxx", ".c++", ".cl"}

// SourceFiles returns the files of the project's sdist, sorted, by their paths from Dir. They are those that
// the build reads, on any system, and those that git tracks. Nothing else is taken, so a stray secret stays behind.
func (m *Manifest) SourceFiles(packaging *Packaging) ([]string, error) {
	r := &reader{source: m.source, dir: m.Dir}
	r.generated = []string{r.resolve(m.BuildDir), r.resolve(m.DistDir)}
	files, err := r.filesAround()
	if err != nil {
		return nil, err
	}
	files = append(files, filepath.Base(m.Path), PyprojectName)

	var manifest map[string]any
	if err := toml.Unmarshal(m.source.text, &manifest); err != nil {
		return nil, err
	}
	files = append(files, r.namedFiles("", manifest)...)
	for _, g := range m.Generators {
		files = append(files, r.filesOf(g.Command)...)
	}
	if m.pyproject != nil {
		described := &reader{source: m.pyproject.source, dir: m.Dir, generated: r.generated}
		for _, key := range []string{"readme", "license", "license-files"} {
			files = append(files, described.namedFiles("project."+key, m.pyproject.table[key])...)
		}
		if described.err != nil {
			return nil, described.err
		}
	}
	for _, f := range packaging.Files {
		if file, err := filepath.Rel(m.Dir, f.Source); err == nil && filepath.IsLocal(file) {
			files = append(files, filepath.ToSlash(file))
		}
	}

	slices.Sort(files)
	files = r.files("wheel.sdist", m.Wheel.Sdist, slices.Compact(files))
	for _, file := range files {
		if info, err := os.Stat(r.resolve(file)); err != nil || !info.Mode().IsRegular() || !fs.ValidPath(file) {
			r.fail("wheel.sdist", fmt.Errorf("an sdist holds only files of the project's folder, and %s is none; leave it out with sdist = [%q]", file, "!"+file))
		}
	}
	slices.Sort(files)
	return slices.DeleteFunc(files, func(file string) bool { return file == wheel.SourceMetadataName }), r.err
}

// filesOf returns the project's files that are words of a command.
func (r *reader) filesOf(command []string) (files []string) {
	for _, word := range command {
		file, err := filepath.Rel(r.dir, r.resolve(word))
		isOutput := func(folder string) bool { return safefile.Within(r.resolve(word), folder) }
		isOwn := err == nil && filepath.IsLocal(file) && safefile.Within(r.resolve(word), r.dir) // a venv's python is a link
		if isOwn && r.isFile(file) && !slices.ContainsFunc(r.generated, isOutput) {
			files = append(files, filepath.ToSlash(file))
		}
	}
	return files
}

// filesAround returns what git tracks, and the code that it does not ignore, since a source may include any of it.
func (r *reader) filesAround() ([]string, error) {
	if checkTracked(r.dir) != nil {
		return r.codeIn(".", false), nil
	}
	tracked, err := git(r.dir, "ls-files", "-z", "--recurse-submodules")
	if err != nil {
		return nil, err
	}
	untracked, err := git(r.dir, "ls-files", "-z", "--others", "--exclude-standard")
	notIgnored := map[string]bool{}
	for file := range strings.SplitSeq(untracked, "\x00") {
		notIgnored[file] = true
	}
	files := slices.DeleteFunc(r.codeIn(".", false), func(file string) bool { return !notIgnored[file] })
	for file := range strings.SplitSeq(tracked, "\x00") {
		// A tracked file may have been deleted, or be a link to a folder or to another's file.
		info, err := os.Stat(r.resolve(file))
		if err == nil && info.Mode().IsRegular() && safefile.Within(safefile.RealPath(r.resolve(file)), safefile.RealPath(r.dir)) {
			files = append(files, file)
		}
	}
	return files, err
}

// codeIn returns the sources and headers in a folder. In a folder of headers, a file with no extension is one too.
func (r *reader) codeIn(folder string, ofHeaders bool) (files []string) {
	root := r.resolve(folder)
	// What cannot be read here cannot be read by the build either.
	fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return nil
		}
		hidden := strings.HasPrefix(entry.Name(), ".")
		if entry.IsDir() && (hidden || slices.Contains(r.generated, filepath.Join(root, name)) || isEnvironment(filepath.Join(root, name))) {
			return fs.SkipDir
		}
		extension := strings.ToLower(path.Ext(name))
		isCode := slices.Contains(headerExtensions, extension) || slices.Contains(sourceExtensions, extension) || ofHeaders && extension == ""
		if isCode && !hidden && !safefile.IsFolder(filepath.Join(root, name)) {
			files = append(files, path.Join(folder, name))
		}
		return nil
	})
	return files
}

func isEnvironment(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "pyvenv.cfg"))
	return err == nil || safefile.IsFolder(filepath.Join(dir, "conda-meta"))
}

// namedFiles returns the project's files that a value names. It reads the
// tables as they are written, so that those for other systems count too.
func (r *reader) namedFiles(place string, v any) (files []string) {
	if table, ok := v.(map[string]any); ok {
		for _, key := range slices.Sorted(maps.Keys(table)) {
			files = append(files, r.namedFiles(strings.TrimPrefix(place+"."+key, "."), table[key])...)
		}
		return files
	}
	isFiles, isFolders := slices.Contains(fileKeys, keyOf(place)), slices.Contains(folderKeys, keyOf(place))
	for i, item := range items(v) {
		written, _ := item.(string)
		written = path.Clean(slashed(written))
		switch _, isTable := item.(map[string]any); {
		case isTable:
			files = append(files, r.namedFiles(fmt.Sprint(place, ".", i), item)...)
		case keyOf(place) == "command": // a generator's script need not be among its inputs
			if info, err := os.Stat(r.resolve(written)); err == nil && info.Mode().IsRegular() && fs.ValidPath(written) {
				files = append(files, written)
			}
		case !isFiles && !isFolders:
		case written[0] == '!' || filepath.IsAbs(written) || variable.MatchString(written): // each machine has its own
		case !fs.ValidPath(written):
			r.fail(place, fmt.Errorf("%s is outside the project's folder, so an sdist could not be built; move it in, or make only a wheel", written))
		case isFolders:
			files = append(files, r.codeIn(written, written != "." && keyOf(place) != "package_dir")...)
		default:
			matches, err := r.glob(written, written)
			r.fail(place, err)
			files = append(files, matches...)
		}
	}
	return files
}

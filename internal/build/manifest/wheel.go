package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cuthin/cuthin/internal/pack/wheel"
	"github.com/cuthin/cuthin/internal/safefile"
)

// Wheel is the [wheel] table as it is written. [Manifest.Packaging] reads it.
// Where pyproject.toml has a key for the same thing, the name is taken from there.
type Wheel struct {
	Name           string            `toml:"name"`
	Version        string            `toml:"version"`
	Description    string            `toml:"description"`
	Author         string            `toml:"author"`
	Readme         string            `toml:"readme"`
	License        string            `toml:"license"`
	LicenseFiles   any               `toml:"license_files"`
	URLs           map[string]string `toml:"urls"`
	RequiresPython string            `toml:"requires_python"`
	Dependencies   any               `toml:"dependencies"`
	Extras         map[string]any    `toml:"extras"`
	Scripts        map[string]string `toml:"scripts"`

	Package    string `toml:"package"`
	PackageDir string `toml:"package_dir"`
	Exclude    any    `toml:"exclude"`
	Sdist      any    `toml:"sdist"`

	Style   string `toml:"style"`
	Index   string `toml:"index"`
	MaxSize any    `toml:"max_size"`
}

func (w *Wheel) check() error {
	if w.Name == "" || w.Version == "" {
		return errors.New(`a wheel needs a name and a version, as in name = "blur" and version = "1.0"; ` +
			"give them here, or in the [project] table of " + PyprojectName)
	}
	return nil
}

// Packaging is what [wheel] and pyproject.toml say, checked, with the files that they name found.
type Packaging struct {
	Project wheel.Project
	Package string // the import package's folder in the wheel: "acme/blur"
	Dir     string // package_dir, absolute; empty for none
	Files   []PackageFile
	Style   wheel.Style
	Index   string // a folder; empty for none
	MaxSize string
	// ListsAllRequirements is set if pyproject.toml tells installers that the build adds none.
	ListsAllRequirements bool
}

// A PackageFile is one of the user's own files.
type PackageFile struct {
	Path   string // in the package, with forward slashes
	Source string // absolute
}

// loaderPython is the oldest Python that the generated loader runs on.
const loaderPython = ">=3.9"

var importName = regexp.MustCompile(`^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*$`)

// Packaging reads the [wheel] table. Only a release of wheels needs its files to exist.
func (m *Manifest) Packaging() (*Packaging, error) {
	t := m.Wheel
	if t == nil {
		return nil, cmp.Or(m.pyprojectErr, m.At("", errors.New(`there is no [wheel] table; add one with a name and a version, `+
			`such as name = "my-kernels" and version = "1.0", or an empty one to take those from the [project] table of `+PyprojectName)))
	}
	if len(m.Libraries) == 0 {
		return nil, m.At("wheel", errors.New("a wheel holds libraries, and there is no [[library]] table"))
	}
	r := &reader{source: m.source, dir: m.Dir}
	r.generated = []string{r.resolve(m.BuildDir), r.resolve(m.DistDir)}
	p := &Packaging{
		Files:   r.packageFiles(t),
		Index:   slashed(t.Index),
		MaxSize: r.scalar("wheel.max_size", t.MaxSize),
	}
	if t.PackageDir != "" {
		p.Dir = r.resolve(r.folders("wheel.package_dir", t.PackageDir)[0])
	}
	var err error
	if m.pyproject == nil {
		p.Project = r.wheelProject(t)
	} else if p.Project, err = m.describedProject(r); err != nil {
		return nil, err
	}
	p.ListsAllRequirements = m.pyproject != nil && !m.pyproject.isDynamic("dependencies")
	p.Style, err = wheel.ParseStyle(strings.ToLower(cmp.Or(t.Style, string(wheel.StyleLocal))))
	r.fail("wheel.style", err)

	p.Package = m.PackageFolder()
	r.checkPackage(t, p)
	return p, r.err
}

// PackageFolder returns the import package's folder in a wheel. Its name is the
// table's; or else that of package_dir, if Python would take it for a package; or
// else that of the package which holds an extension module; or else the project's.
func (m *Manifest) PackageFolder() string {
	t := cmp.Or(m.Wheel, &Wheel{})
	name := strings.NewReplacer("-", "_", ".", "_").Replace(strings.ToLower(t.Name))
	for _, l := range slices.Backward(m.Libraries) {
		dot := strings.LastIndex(l.PythonModule, ".")
		if dot > 0 {
			name = l.PythonModule[:dot]
		}
	}
	dir := (&reader{dir: m.Dir}).resolve(cmp.Or(slashed(t.PackageDir), "."))
	if _, err := os.Stat(filepath.Join(dir, "__init__.py")); err == nil && t.PackageDir != "" {
		name = filepath.Base(dir)
	}
	return strings.ReplaceAll(cmp.Or(t.Package, name), ".", "/")
}

// ModuleStem returns the path in a wheel, without its suffix, of a library that is an
// extension module. One with the package's own name becomes its __init__, if there is more in it.
func (m *Manifest) ModuleStem(l Library) string {
	stem := strings.ReplaceAll(l.PythonModule, ".", "/")
	isPackage := m.Wheel != nil && (m.Wheel.PackageDir != "" || len(m.Libraries) > 1)
	if isPackage && stem == m.PackageFolder() {
		return stem + "/__init__"
	}
	return stem
}

// IsImportName reports whether name can follow Python's import keyword.
func IsImportName(name string) bool { return importName.MatchString(name) }

func (r *reader) checkPackage(t *Wheel, p *Packaging) {
	has := func(name string) bool {
		return slices.ContainsFunc(p.Files, func(f PackageFile) bool { return f.Path == name })
	}
	name := cmp.Or(t.Package, strings.ReplaceAll(p.Package, "/", "."))
	if !IsImportName(name) {
		r.fail("wheel.package", fmt.Errorf(`%q is not a name that Python can import; set package to a name such as "blur" or "acme.blur"`, name))
	}
	if !has("__init__.py") && has(p.Package+"/__init__.py") {
		r.fail("wheel.package_dir", fmt.Errorf("package_dir is the package's own folder; write %q", path.Join(slashed(t.PackageDir), p.Package)))
	}
}

// wheelProject fills in one key at a time, so that a mistake is shown at its own line.
func (r *reader) wheelProject(t *Wheel) wheel.Project {
	p := wheel.Project{Version: "0", Extras: map[string][]string{}, Scripts: map[string]string{}}
	for _, key := range []struct {
		name string
		set  func(place string)
	}{
		{"name", func(string) { p.Name = t.Name }},
		{"version", func(string) { p.Version = t.Version }},
		{"description", func(string) { p.Summary = t.Description }},
		{"author", func(string) { p.Author = t.Author }},
		{"license", func(string) { p.License = t.License }},
		{"urls", func(string) { p.URLs = t.URLs }},
		{"requires_python", func(string) { p.RequiresPython = cmp.Or(t.RequiresPython, loaderPython) }},
		{"dependencies", func(place string) { p.Requires = r.strings(place, t.Dependencies) }},
		{"extras", func(place string) {
			for _, extra := range slices.Sorted(maps.Keys(t.Extras)) {
				p.Extras[extra] = r.strings(place+"."+extra, t.Extras[extra])
				r.fail(place+"."+extra, p.Check())
			}
		}},
		{"scripts", func(place string) {
			for _, name := range slices.Sorted(maps.Keys(t.Scripts)) {
				p.Scripts[name] = t.Scripts[name]
				r.fail(place+"."+name, p.Check())
			}
		}},
		{"readme", func(place string) { p.Readme = r.document(place, slashed(t.Readme)) }},
		{"license_files", func(place string) {
			for _, file := range r.files(place, t.LicenseFiles, nil) {
				p.Licenses = append(p.Licenses, r.document(place, file))
			}
		}},
	} {
		place := "wheel." + key.name
		key.set(place)
		r.fail(place, p.Check())
	}
	return p
}

func (r *reader) document(place, file string) wheel.Document {
	if file == "" {
		return wheel.Document{}
	}
	data, err := os.ReadFile(r.resolve(file))
	if err != nil {
		r.fail(place, fmt.Errorf("%s: cannot read %s (paths start from the manifest's folder): %w", keyOf(place), file, errors.Unwrap(err)))
	}
	data = []byte(safefile.Text(data))
	if !utf8.Valid(data) {
		r.fail(place, fmt.Errorf("%s: %s is not UTF-8; save it in that encoding", keyOf(place), file))
	}
	if !fs.ValidPath(file) {
		file = path.Base(file) // from above the manifest
	}
	return wheel.Document{Path: file, Text: string(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")))}
}

// packageFiles lists package_dir, without hidden files, Python's caches and what exclude matches.
func (r *reader) packageFiles(t *Wheel) (files []PackageFile) {
	exclude := r.strings("wheel.exclude", t.Exclude)
	for i, pattern := range exclude {
		exclude[i] = path.Clean(slashed(pattern))
		if !doublestar.ValidatePattern(exclude[i]) {
			r.fail("wheel.exclude", fmt.Errorf(`exclude: %q is not a pattern; write one such as "tests" or "**/*.md"`, pattern))
		}
	}
	if t.PackageDir == "" {
		return nil
	}
	root := r.resolve(r.folders("wheel.package_dir", t.PackageDir)[0])
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		source := filepath.Join(root, name)
		skip := strings.HasPrefix(entry.Name(), ".") || entry.Name() == "__pycache__" || slices.Contains(r.generated, source) ||
			slices.ContainsFunc(exclude, func(pattern string) bool { return doublestar.MatchUnvalidated(pattern, name) })
		switch {
		case skip && entry.IsDir():
			return fs.SkipDir
		case skip || entry.IsDir():
			return nil
		}
		// A wheel has no links, so a link to a file stands for that file.
		if info, err := os.Stat(source); err != nil || !info.Mode().IsRegular() {
			return fmt.Errorf("%s is neither a file nor a link to one; add it to exclude", name)
		}
		files = append(files, PackageFile{name, source})
		return nil
	})
	if err != nil {
		r.fail("wheel.package_dir", fmt.Errorf("package_dir: %w", err))
	}
	return files
}

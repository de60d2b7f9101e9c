package manifest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cuthin/cuthin/internal/pack/wheel"
	"github.com/cuthin/cuthin/internal/testkit"
)

const (
	ownBackend   = "[build-system]\nbuild-backend = 'cuthin'\n"
	projectTable = ownBackend + "[project]\nname = 'blur'\nversion = '2.0'\n"
)

// writeProject returns a folder with a manifest of one library, and a pyproject.toml.
func writeProject(t *testing.T, manifest, pyproject string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range map[string]string{"a.cu": "", FileName: wheelLibrary + manifest, PyprojectName: pyproject} {
		testkit.WriteFile(t, filepath.Join(dir, name), text)
	}
	return dir
}

func packagingOf(dir string) (*Manifest, *Packaging, error) {
	m, err := Load(dir, "linux")
	if err != nil {
		return nil, nil, err
	}
	p, err := m.Packaging()
	return m, p, err
}

func TestWhichTableDescribesTheWheel(t *testing.T) {
	const foreign = "[build-system]\nbuild-backend = 'setuptools.build_meta'\n[project]\nname = 'other'\nversion = '3'\n"
	for _, c := range []struct{ manifest, pyproject, want string }{
		{"", projectTable, "blur 2.0"},
		{"[wheel]\nstyle = 'name'", projectTable, "blur 2.0"},
		{wheelTable, ownBackend, "My.Pkg 1.0"},
		{wheelTable, foreign, "My.Pkg 1.0"},
		{wheelTable, "not TOML", "My.Pkg 1.0"},
		{"[wheel]", foreign, "other 3"},
		{"[wheel]\nversion = '4'", ownBackend + "[project]\nname = 'blur'\ndynamic = ['version']", "blur 4"},
		{"", ownBackend + "[project]\nname = 'blur'\nversion = '1+own'\nclassifiers = ['Private :: Do Not Upload']", "blur 1+own"},
	} {
		_, p, err := packagingOf(writeProject(t, c.manifest, c.pyproject))
		if err != nil || p.Project.Name+" "+p.Project.Version != c.want {
			t.Errorf("%q with %q: got %+v, %v; want %s", c.manifest, c.pyproject, p, err, c.want)
		}
	}
}

func TestProjectTableMistakes(t *testing.T) {
	for keys, want := range map[string]string{
		"requires_python = '>=3'":                                      `:6: unknown key "requires_python"; write "requires-python"`,
		"requires-python = '~=3'":                                      ":6: ~=3 needs two numbers",
		"dynamic = ['version']":                                        ":6: version is both given and listed in dynamic",
		"dynamic = ['readme']":                                         `:6: cuthin cannot work out "readme"`,
		"description = 1":                                              ":6: description takes one string",
		"description = '" + strings.Repeat("é", 513) + "'":             ":6: the description has 513 characters",
		"readme = 'gone.md'":                                           ":6: readme: cannot read gone.md",
		"readme = { text = 'a' }":                                      ":6: a readme that is a table needs its type",
		"readme = { text = 'a', content-type = 'text/html' }":          `:6: "text/html" is no type for a readme`,
		"license = 'Apache 2'":                                         `:6: "Apache 2" is not an SPDX expression`,
		"license = { text = 'a', file = 'b' }":                         ":6: license takes either file or text",
		"license = 'MIT'\nclassifiers = ['License :: OSI Approved']":   ":7: the license expression takes the place of",
		"license-files = ['COPYING*']":                                 ":6: license-files: no file matches",
		"authors = ['The team']":                                       ":6: authors takes a table",
		"authors = [{ email = 'team' }]":                               `:6: "team" holds no valid email address`,
		`authors = [{ name = "a\nRequires-Dist: b" }]`:                 "must be one line",
		"classifiers = ['Topic::Utilities']":                           ":6: PyPI has no classifier",
		"classifiers = ['Development Status :: 4 - Alpha']":            "comes one of 1 - Planning",
		"dependencies = ['a @ https://example.com/a.zip']":             ":6: PyPI refuses a requirement with a URL",
		"dependencies = ['a>=1.*']":                                    "only == and != take",
		"dependencies = ['a; python < \"3\"']":                         "write its condition like",
		"urls.Home = 'example.com'":                                    `:6: PyPI refuses the URL "example.com"`,
		"urls." + strings.Repeat("a", 33) + " = 'https://example.com'": ":6: PyPI takes 32 characters",
		"scripts.blur = 'blur.py'":                                     `:6: "blur.py" is not a function`,
		"entry-points.console_scripts.a = 'a:b'":                       "write [project.scripts]",
		"[project.entry-points.a]\nb = 'c d'":                          `:7: "c d" is not a module or an object`,
		"import-names = ['a-b']":                                       `:6: "a-b" is not a name that Python can import`,
		"[project":                                                     PyprojectName + ":6:",
	} {
		if _, _, err := packagingOf(writeProject(t, "", projectTable+keys)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", keys, err, want)
		}
	}
	for keys, want := range map[string]string{
		"version = '2.0'":     FileName + ":6: version is given here, and as version in the [project] table",
		"extras = { a = [] }": FileName + ":6: the [project] table of pyproject.toml describes the wheel; move extras there, as optional-dependencies",
	} {
		if _, _, err := packagingOf(writeProject(t, "[wheel]\n"+keys, projectTable)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", keys, err, want)
		}
	}
}

func TestEveryRealClassifierIsTaken(t *testing.T) {
	listed := testkit.Run(t, testkit.PythonBuildTools(t), testkit.PyTool(t, "python"), "-Bc", `import trove_classifiers as t; print(*t.classifiers, sep="\n", end="")`)
	classifiers := strings.Split(listed, "\n")
	if err := (wheel.Project{Classifiers: classifiers}).CheckForPyPI(); err != nil || len(classifiers) < 800 {
		t.Errorf("of %d classifiers: %v", len(classifiers), err)
	}
}

func commit(t *testing.T, dir string) {
	t.Helper()
	testkit.Run(t, dir, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false", "commit", "--allow-empty", "-qam", "Add")
}

func TestDynamicVersion(t *testing.T) {
	dir := writeProject(t, "", ownBackend+"[project]\nname = 'blur'\ndynamic = ['version']\n")
	want := func(start string) {
		t.Helper()
		_, p, err := packagingOf(dir)
		if err == nil && !strings.HasPrefix(p.Project.Version+"$", start) || err != nil && !strings.Contains(err.Error(), start) {
			t.Errorf("got %+v, %v; want %s", p, err, start)
		}
	}
	want("build from a clone or an sdist")
	testkit.Run(t, dir, "git", "init", "-q")
	testkit.Run(t, dir, "git", "add", ".")
	commit(t, dir)
	want("no tag such as v1.0")
	testkit.Run(t, dir, "git", "tag", "v1.9")
	testkit.Run(t, dir, "git", "tag", "nightly")
	want("1.9$")
	testkit.WriteFile(t, filepath.Join(dir, "a.cu"), "// changed")
	want("1.10.dev0+g")
	commit(t, dir)
	want("1.10.dev1+g")
	testkit.WriteFile(t, filepath.Join(dir, "PKG-INFO"), "Name: other\nVersion: 7\n")
	want("1.10.dev1+g")
	testkit.WriteFile(t, filepath.Join(dir, "PKG-INFO"), "Name: Blur\nVersion: 7\n")
	want("7$")
}

func TestSourceFiles(t *testing.T) {
	dir := writeProject(t, "include_dirs = 'inc'\nwindows.objects = 'win/*.obj'\n[wheel]\nsdist = ['data/*', '!data/big']\n", projectTable+"readme = 'doc/README'")
	for _, name := range []string{
		"inc/Core", "win/a.obj", "common/b.h", "doc/README", "data/small", "data/big",
		".env", "token.txt", "NOTES", "build/made.h", "venv/pyvenv.cfg", "venv/Python.h", "private/c.h",
	} {
		testkit.WriteFile(t, filepath.Join(dir, name), "")
	}
	want := func(names string) {
		t.Helper()
		m, p, err := packagingOf(dir)
		if err != nil {
			t.Fatal(err)
		}
		got, err := m.SourceFiles(p)
		if diff := cmp.Diff(strings.Fields(names), got); diff != "" || err != nil {
			t.Errorf("%v (-want +got):\n%s", err, diff)
		}
	}
	want("a.cu common/b.h cuthin.toml data/small doc/README inc/Core private/c.h pyproject.toml win/a.obj")

	testkit.WriteFile(t, filepath.Join(dir, ".gitignore"), "private\n")
	if err := os.Symlink(testkit.WriteFile(t, filepath.Join(t.TempDir(), "key"), ""), filepath.Join(dir, "link")); err != nil {
		t.Fatal(err)
	}
	testkit.Run(t, dir, "git", "init", "-q")
	testkit.Run(t, dir, "git", "add", "NOTES", "link")
	want("NOTES a.cu common/b.h cuthin.toml data/small doc/README inc/Core pyproject.toml win/a.obj")

	m, p, err := packagingOf(writeProject(t, "include_dirs = '..'", projectTable))
	if err == nil {
		_, err = m.SourceFiles(p)
	}
	if err == nil || !strings.Contains(err.Error(), ":5: .. is outside the project's folder") {
		t.Errorf("a folder outside: %v", err)
	}
}

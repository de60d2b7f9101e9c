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
	wheelLibrary = "[[library]]\nname = 'a'\nsources = 'a.cu'\nexports = 'a*'\n"
	wheelTable   = "[wheel]\nname = 'My.Pkg'\nversion = '1.0'\n"
)

func readPackaging(t *testing.T, table string) (*Packaging, error) {
	t.Helper()
	dir := t.TempDir()
	for _, name := range []string{
		"a.cu", "LICENSE", "README.md", "loose/util.py", "py/own/__init__.py", "py/own/sub/data.json",
		"py/own/.swap", "py/own/__pycache__/x.pyc", "py/own/tests/test_a.py", "py/own/sub/notes.md", "linked/x.py",
	} {
		testkit.WriteFile(t, filepath.Join(dir, name), "\ufefftext\r\n")
	}
	if err := os.Symlink("..", filepath.Join(dir, "linked", "up")); err != nil {
		t.Fatal(err)
	}
	m, err := Load(testkit.WriteFile(t, filepath.Join(dir, FileName), wheelLibrary+table), "linux")
	if err != nil {
		return nil, err
	}
	return m.Packaging()
}

func TestWheelTable(t *testing.T) {
	got, err := readPackaging(t, wheelTable+`
readme = "README.md"
license_files = "LICEN?E"
dependencies = "numpy>=1.24"
extras = { test = "pytest" }
scripts = { own = "own:main" }
urls = { Source = "https://example.com" }
package_dir = 'py\own'
exclude = ["tests/", "**/*.md"]
style = "Name"
max_size = 4096
`)
	if err != nil {
		t.Fatal(err)
	}
	got.Dir = filepath.Base(got.Dir)
	for i := range got.Files {
		got.Files[i].Source = filepath.Base(got.Files[i].Source)
	}
	want := &Packaging{
		Project: wheel.Project{
			Name: "My.Pkg", Version: "1.0", RequiresPython: ">=3.9", Requires: []string{"numpy>=1.24"},
			Extras:   map[string][]string{"test": {"pytest"}},
			Scripts:  map[string]string{"own": "own:main"},
			URLs:     map[string]string{"Source": "https://example.com"},
			Readme:   wheel.Document{Path: "README.md", Text: "text\n"},
			Licenses: []wheel.Document{{Path: "LICENSE", Text: "text\n"}},
		},
		Package: "own", Dir: "own", Style: wheel.StyleName, MaxSize: "4096",
		Files: []PackageFile{{"__init__.py", "__init__.py"}, {"sub/data.json", "data.json"}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestWheelPackageName(t *testing.T) {
	for keys, want := range map[string]string{
		"":                      "my_pkg",
		"package_dir = 'loose'": "my_pkg",
		"package_dir = 'py/own'\npackage = 'acme.blur'": "acme/blur",
	} {
		if got, err := readPackaging(t, wheelTable+keys); err != nil || got.Package != want {
			t.Errorf("%q: got %+v, %v; want the package %s", keys, got, err, want)
		}
	}
}

func TestWheelTableMistakes(t *testing.T) {
	for table, want := range map[string]string{
		"":                                                 "there is no [wheel] table",
		"[wheel]\nname = 'a'":                              ":5: a wheel needs a name and a version",
		"[wheel]\nname = 'a b'\nversion = '1'":             `:6: "a b" is not a project name`,
		"[wheel]\nname = 'a'\nversion = 1.10":              ":7: this key takes one string, in quotes",
		"[wheel]\nname = 'a'\nversion = 'new'":             `:7: "new" is not a Python version`,
		wheelTable + "requires-python = '>=3'":             `:8: unknown key "requires-python"; write "requires_python"`,
		wheelTable + "requires_python = '3.9'":             `:8: "3.9" is not a range of Python versions`,
		wheelTable + "dependencies = ['a 1']":              `:8: "a 1" is not a requirement`,
		wheelTable + `description = "a\nb"`:                `:8: "a\nb" must be one line`,
		wheelTable + "readme = 'gone.md'":                  ":8: readme: cannot read gone.md",
		wheelTable + "style = 'suffix'":                    `:8: "suffix" is not a wheel style`,
		wheelTable + "package = 'a-b'":                     `:8: "a-b" is not a name that Python can import`,
		wheelTable + "package_dir = 'gone'":                ":8: package_dir: there is no folder gone",
		wheelTable + "package_dir = 'linked'":              ":8: package_dir: up is neither a file nor a link to one",
		wheelTable + "exclude = '['":                       `:8: exclude: "[" is not a pattern`,
		wheelTable + "package_dir = 'py'\npackage = 'own'": `:8: package_dir is the package's own folder; write "py/own"`,
	} {
		if _, err := readPackaging(t, table); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", table, err, want)
		}
	}
}

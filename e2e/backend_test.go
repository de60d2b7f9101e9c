package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/build/steps"
	"github.com/cuthin/cuthin/internal/pack/wheel"
	"github.com/cuthin/cuthin/internal/spool"
	"github.com/cuthin/cuthin/internal/testkit"
)

const backendTable = "[build-system]\nrequires = ['cuthin']\nbuild-backend = 'cuthin'\n"

// backendLinks returns a folder with a wheel of cuthin. To be quick to pack, its program only starts the one under test.
func backendLinks(t testing.TB) string {
	t.Helper()
	scratch, err := spool.New()
	if err != nil {
		t.Fatal(err)
	}
	defer scratch.Close()
	var sources []wheel.Source
	for path, text := range map[string]string{
		"cuthin/__init__.py":             string(testkit.ReadFile(t, testkit.Path(t, "templates", "backend", "cuthin", "__init__.py"))),
		"cuthin-0.1.data/scripts/cuthin": "#!/bin/sh\nexec " + steps.Quote(testkit.Cuthin(t)) + ` "$@"` + "\n",
	} {
		content, err := wheel.Deflate(t.Context(), scratch, strings.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		sources = append(sources, wheel.Source{Path: path, Content: content, Executable: true})
	}
	dir := t.TempDir()
	packed, err := wheel.Pack(wheel.Project{Name: "cuthin", Version: "0.1"}, wheel.AnyPython("any"), sources)
	if err == nil {
		err = packed.Archive().WriteFile(t.Context(), filepath.Join(dir, packed.Name.String()))
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// frontend runs pip, uv or Python in the project. No installer can ask an index, where cuthin would be a stranger's project.
func (p *buildProject) frontend(links, tool string, args ...string) testkit.Result {
	p.Helper()
	env := append(p.environ(),
		"PIP_CONFIG_FILE="+os.DevNull, "PIP_NO_INDEX=1", "PIP_FIND_LINKS="+links, "PIP_NO_CACHE_DIR=1", "PIP_DISABLE_PIP_VERSION_CHECK=1",
		"UV_OFFLINE=1", "UV_FIND_LINKS="+links, "UV_NO_CACHE=1", "UV_PYTHON="+testkit.PyTool(p, "python"),
	)
	return testkit.Try(p, p.dir, env, testkit.PyTool(p, tool), args...)
}

// succeeds returns all that a program printed.
func (p *buildProject) succeeds(r testkit.Result) string {
	p.Helper()
	if r.Code != 0 {
		p.Fatalf("exit %d\n%s%s", r.Code, r.Stdout, r.Stderr)
	}
	return r.Stdout + r.Stderr
}

// commitAll makes the project a repository, if it is none, and commits all that is not ignored.
func (p *buildProject) commitAll() {
	p.Helper()
	p.run("git", "init", "--quiet")
	p.run("git", "add", ".")
	p.run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false", "commit", "--quiet", "-m", "Add")
}

// The installers take turns with one project, so that they share its build folder.
func TestInstallersBuildAProject(t *testing.T) {
	t.Parallel()
	files := buildTiny("", "[[library]]\nname = 'raw'\nsources = 'bind/raw.c'\npython_module = 'kit.deep.raw'\nlibs = 'tiny'\n"+
		"[wheel]\npackage_dir = 'python/kit'\n")
	files["bind/raw.c"] = pythonCModule
	files["python/kit/__init__.py"] = "WORD = 'first'\ndef main(): print('ran')\n"
	files["python/kit/deep/__init__.py"] = "from .raw import run\n"
	files[".gitignore"] = "/build\n/dist\n/.venv\nuv.lock\n"
	files["pyproject.toml"] = backendTable + "[project]\nname = 'Kit'\ndynamic = ['version']\nrequires-python = '>=3.9'\nscripts = { kit = 'kit:main' }\n"
	p := newBuildProject(t, files)
	p.edit("cuthin.toml", "sm_80", "sm_90")
	p.commitAll()
	p.run("git", "tag", "v1.2")
	links := backendLinks(t)
	const report = `import importlib.metadata as m, kit.deep
print(m.version("kit"), kit.WORD, kit.deep.run(), kit.deep.raw.__file__.replace("deep/" + kit.deep.raw.__file__.split("/")[-1], "libtiny.so"))`
	check := func(e wheelEnv, want, gpu string) {
		t.Helper()
		got := e.run(report)
		wheelWant(t, "the package", got, want+" 5 "+e.dir)
		p.equal("its cubins", p.cubins(strings.Fields(got)[3]), []string{gpu})
	}

	e := newWheelEnv(t, "pip")
	p.succeeds(p.frontend(links, "pip", "--python", e.python(), "install", "-C", "arch=A100", "."))
	check(e, "1.2 first", "sm_80")
	p.equal("the script", p.run(filepath.Join(e.dir, "bin", "kit")), "ran\n")
	if _, err := os.Stat(p.path("dist")); err == nil {
		t.Error("installing wrote dist, which is the release's")
	}

	said := p.succeeds(p.frontend(links, "pip", "--python", e.python(), "install", "-v", "-C", "arch=A100", "-e", "."))
	wheelWant(t, "a second isolated build", said, "everything is up to date")
	p.edit("python/kit/__init__.py", "first", "edited")
	check(e, "1.2 edited", "sm_80")
	finder, _ := filepath.Glob(filepath.Join(e.dir, "lib", "*", "site-packages", "_kit_editable.py"))
	typed := append(finder, testkit.Path(t, "templates", "backend", "cuthin"))
	p.run(testkit.PyTool(t, "ruff"), append([]string{"check", "--no-cache"}, typed...)...)
	p.run(testkit.PyTool(t, "mypy"), append([]string{"--strict", "--cache-dir", os.DevNull}, typed...)...)
	e.pip("uninstall", "kit")
	p.equal("what uninstalling left", e.installed(), []string(nil))

	p.commitAll()
	p.succeeds(p.frontend(links, "uv", "sync", "--no-index", "-C", "arch=A100"))
	check(wheelEnv{t, p.path(".venv"), "uv"}, "1.3.dev1+g"+p.run("git", "rev-parse", "HEAD")[:12]+" edited", "sm_80")

	// The wheel is built from the sdist, where there is no git.
	p.run("git", "tag", "v2.0-rc1")
	p.write("token.txt", "secret")
	p.env = []string{"PYTHONPATH=" + testkit.PythonBuildTools(t)}
	p.succeeds(p.frontend(links, "python", "-m", "build"))
	p.equal("the sdist", strings.Fields(strings.ReplaceAll(p.run("tar", "tf", "dist/kit-2.0rc1.tar.gz"), "kit-2.0rc1/", "")), []string{
		"PKG-INFO", ".gitignore", "bind/raw.c", "cuthin.toml", "pyproject.toml", "python/kit/__init__.py", "python/kit/deep/__init__.py", "tiny.cu",
	})
	built, _ := fs.Glob(os.DirFS(p.dir), "dist/kit-2.0rc1-cp312-cp312-manylinux*.whl")
	e.pip("install", "--no-index", p.path(built[0]))
	check(e, "2.0rc1 edited", "sm_90")
}

func TestBackendMistakes(t *testing.T) {
	t.Parallel()
	files := buildTiny("", "")
	files["pyproject.toml"] = backendTable + "[project]\nname = 'tiny'\nversion = '1'\nclassifiers = ['Framework :: Nonesuch']\n"
	p := newPythonProject(t, files)
	p.env = append(p.env, "PYTHONPATH="+testkit.PythonBuildTools(t))
	wheelWant(t, "a classifier", p.try("backend", "sdist", "out").Stderr, `PyPI has no classifier "Framework :: Nonesuch"`)
	p.edit("pyproject.toml", "Nonesuch", "Jupyter")
	for setting, want := range map[string]string{
		"gpu=90": `there is no setting "gpu"`, "jobs=many": `jobs cannot be "many"`, "arch=sm_9000x": "sm_9000x", "cuda=new": "is not a CUDA release",
	} {
		wheelWant(t, setting, p.try("backend", "wheel", "out", setting).Stderr, want)
	}
}

// Python's own library reads back all that [project] can say.
func TestProjectTableBecomesMetadata(t *testing.T) {
	t.Parallel()
	p := newBuildProject(t, map[string]string{
		"a.c":         "int a(void) { return 1; }",
		"cuthin.toml": "arch = 80\n[[library]]\nname = 'a'\nsources = 'a.c'\nexports = 'a'\n[[program]]\nname = 'unbuilt'\nsources = 'bad.c'\n",
		"bad.c":       "#error a wheel needs no program",
		"README.md":   "# Blur\n",
		"LICENSE":     "Terms\n",
		"pyproject.toml": backendTable + `[project]
name = "Blur.Kit"
version = "1.0"
description = "Blurs"
readme = "README.md"
license = "MIT OR LicenseRef-Own"
license-files = ["LICEN[CS]E"]
authors = [{ name = "The team" }, { name = "Example, Inc.", email = "team@example.com" }]
maintainers = [{ email = "help@example.com" }]
keywords = ["gpu", "blur"]
classifiers = ["Typing :: Typed"]
dependencies = ["numpy>=1.24; python_version < '4' and (os_name == 'nt' or 'x' not in sys_platform)"]
optional-dependencies.test = ["pytest"]
urls.Source = "https://example.com/blur"
import-names = ["blur_kit"]
gui-scripts.view = "blur_kit:view"
[project.entry-points."blur.filters"]
box = "blur_kit.box"
`})
	p.cuthin("backend", "wheel", "out")
	built, _ := filepath.Glob(p.path("out/blur_kit-1.0-py3-none-*.whl"))
	info := filepath.Join(wheelUnpack(t, built[0]), "blur_kit-1.0.dist-info")
	got := p.run(testkit.PyTool(t, "python"), "-c", `import sys, importlib.metadata, packaging.metadata
d = importlib.metadata.Distribution.at(sys.argv[1])
m = packaging.metadata.Metadata.from_email(d.read_text("METADATA"))
for key in "name summary description_content_type license_expression license_files author author_email maintainer_email keywords classifiers provides_extra project_urls import_names".split():
    print(getattr(m, key))
print(m.description.strip(), [r.name for r in m.requires_dist], d.read_text("licenses/LICENSE").strip())
print([(e.group, e.name, e.value) for e in d.entry_points])`, info)
	p.equal("the metadata", slices.Collect(strings.SplitSeq(strings.TrimSpace(got), "\n")), []string{
		"Blur.Kit", "Blurs", "text/markdown", "MIT OR LicenseRef-Own", "['LICENSE']", "The team", `"Example, Inc." <team@example.com>`,
		"help@example.com", "['gpu', 'blur']", "['Typing :: Typed']", "['test']", "{'Source': 'https://example.com/blur'}", "['blur_kit']",
		"# Blur ['numpy', 'pytest'] Terms", "[('blur.filters', 'box', 'blur_kit.box'), ('gui_scripts', 'view', 'blur_kit:view')]",
	})
}

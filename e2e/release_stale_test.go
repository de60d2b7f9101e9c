package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

func (p *buildProject) glob(pattern string) []string {
	files, _ := fs.Glob(os.DirFS(p.dir), pattern)
	return files
}

func TestWheelsGoWithTheCodeThatTheyHold(t *testing.T) {
	t.Parallel()
	files := buildTiny("", "rdc = false\n[wheel]\nname = 'tiny'\nversion = '1'\npackage_dir = 'own'")
	files["host.c"] = "int tiny_n(void) { return 1; }"
	files["own/__init__.py"] = "N = 1"
	files["dist/wheels/other-1-py3-none-any.whl"] = ""
	p := newBuildProject(t, files)
	ours := func() int { return len(p.glob("dist/wheels/tiny*")) + len(p.glob("dist/wheels/fat/*")) }

	wheelRelease(p)
	p.cuthin("release")
	p.equal("the wheels after a release of the same code", ours(), 2)
	p.edit("own/__init__.py", "1", "2")
	wheelWant(t, "the notices", p.try("release").Stderr, "removed 2 files of an earlier build from dist/wheels")
	p.equal("the wheels after a change to the package", ours(), 0)

	wheelRelease(p)
	os.Remove(p.path("build/wheels.json"))
	p.edit("host.c", "1", "2")
	p.cuthin("install", "--arch", "80", "--prefix", "prefix")
	p.equal("the wheels of unknown origin", ours(), 0)
	p.read("dist/wheels/other-1-py3-none-any.whl")
}

func TestWheelsForAnotherPythonGoWithTheirCode(t *testing.T) {
	t.Parallel()
	files := buildTiny("", "rdc = false\npython_module = 'raw'\n[wheel]\nname = 'raw'\nversion = '1'")
	files["raw.c"] = "#include \"n.h\"\nvoid *PyInit_raw(void) { return (void *)N; }"
	files["n.h"] = "#define N 1"
	// This makes the interpreter pass for a debug build, which has a tag of its own.
	files["other/sitecustomize.py"] = "import sysconfig\nsysconfig.get_config_vars()['Py_DEBUG'] = 1"
	p := newPythonProject(t, files)
	usual := p.env
	p.env = append(p.env, "PYTHONPATH="+p.path("other"))
	wheelRelease(p)
	p.env = usual
	wheelRelease(p)
	p.equal("the wheels for two Pythons", len(p.glob("dist/wheels/*.whl")), 2)

	p.edit("n.h", "1", "2")
	result := wheelRelease(p)
	wheelWant(t, "the notices", result.notices, "of an earlier build")
	p.equal("the wheels after a fix", p.glob("dist/wheels/*.whl"), []string{"dist/wheels/" + filepath.Base(result.Wheels[0].Output)})
}

func TestBuildWarnsOfOldVariantsOnlyWhileTheyAre(t *testing.T) {
	t.Parallel()
	p := newBuildProject(t, map[string]string{
		"cuthin.toml": "arch = 80\n[[library]]\nname = 'a'\nsources = 'a.c'\nexports = '*'\nsoname = 'liba.so.1'",
		"a.c":         "int a(void) { return 1; }",
	})
	warns := func() bool { return strings.Contains(p.try("build").Stderr, "from an earlier build") }
	p.cuthin("release")
	os.RemoveAll(p.path("build"))
	p.equal("after building the same code again", warns(), false)
	p.edit("a.c", "1", "2")
	p.equal("after a change", warns(), true)
	p.equal("with nothing left to build", warns(), true)
	p.edit("a.c", "2", "1")
	p.equal("after undoing it", warns(), false)

	// mage runs a new file of the same program each time.
	p.run("cp", testkit.Cuthin(t), "again")
	wheelWant(t, "a copy of cuthin", testkit.Try(t, p.dir, p.environ(), p.path("again"), "build").Stderr, "everything is up to date")
}

func TestAnIndexTakesAllOfARunOrNone(t *testing.T) {
	t.Parallel()
	p := &buildProject{TB: t, dir: t.TempDir()}
	args := []string{"wheel", wheelDemo(t), "--index", "site"}
	p.cuthin(append(args, "--arch", "90", "-o", "first")...)
	p.cuthin(append(args, "--arch", "90", "-o", "again")...)
	published := p.glob("site/sm_90/demo/*.whl")[0]
	before := p.read(published)

	r := testkit.Try(t, p.dir, []string{"SOURCE_DATE_EPOCH=1000000000"}, testkit.Cuthin(t), append(args, "--arch", "80,90", "-o", "second")...)
	p.equal("the exit code", r.Code, 1)
	wheelWant(t, "the error", r.Stderr, published, "raise the version")
	p.equal("the published wheel is as it was", p.read(published) == before, true)
	p.equal("what was written", append(p.glob("second/*"), p.glob("site/sm_80")...), []string(nil))
}

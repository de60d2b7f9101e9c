package templates_test

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/testkit"
	"github.com/cuthin/cuthin/templates"
)

// loaderContents gives the entries in each variant of the library under test.
var loaderContents = map[string][]fatbin.Entry{
	"sm_75":  loaderEntries("sm_75", "compute_75"),
	"sm_80":  loaderEntries("sm_80"),
	"sm_86":  loaderEntries("sm_86"),
	"sm_90":  loaderEntries("sm_90a"),
	"sm_100": loaderEntries("sm_100f"),
	"sm_120": loaderEntries("sm_120"),
	"fat":    loaderEntries("sm_70", "sm_75", "compute_75", "sm_80", "sm_86", "sm_90a", "sm_100f", "sm_120"),
}

func loaderEntries(names ...string) (entries []fatbin.Entry) {
	for _, name := range names {
		entry := fatbin.Entry{Kind: fatbin.Cubin}
		name, ptx := strings.CutPrefix(name, "compute_")
		if ptx {
			entry.Kind = fatbin.PTX
		}
		if err := entry.Arch.UnmarshalText([]byte(name)); err != nil {
			panic(err)
		}
		entries = append(entries, entry)
	}
	return entries
}

func loaderForBlur() templates.Loader {
	l := templates.Loader{Name: "blur"}
	for name, entries := range loaderContents {
		v := templates.LoaderVariant{
			Path:   name + "/libblur.so",
			Serves: func(gpu fatbin.Arch) bool { return len(fatbin.Loads(entries, gpu)) > 0 },
		}
		if name != "fat" {
			v.Arch = entries[0].Arch.GPU()
		}
		l.Variants = append(l.Variants, v)
	}
	return l
}

// A loaderRig is a folder with both loaders, a program for each, and a
// stand-in driver.
type loaderRig struct{ dir, cc, python string }

func loaderSource(t *testing.T, name string) string {
	return testkit.Path(t, "templates", "testdata", "loader", name)
}

// renderLoaders writes both loaders into a new folder.
func renderLoaders(t *testing.T, l templates.Loader) string {
	t.Helper()
	dir := t.TempDir()
	for name, render := range map[string]func(templates.Loader) ([]byte, error){
		"blur_loader.h": templates.LoaderHeader, "blur_loader.py": templates.LoaderPython,
	} {
		text, err := render(l)
		if err != nil {
			t.Fatal(err)
		}
		testkit.WriteFile(t, filepath.Join(dir, name), text)
	}
	return dir
}

func newLoaderRig(t *testing.T, l templates.Loader) loaderRig {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("the stand-in driver is found through LD_LIBRARY_PATH")
	}
	r := loaderRig{renderLoaders(t, l), testkit.Tool(t, "gcc"), testkit.PyTool(t, "python")}
	testkit.Run(t, r.dir, r.cc, "-I.", loaderSource(t, "host.c"), "-o", "host", "-ldl")
	testkit.Run(t, r.dir, r.cc, "-shared", "-fPIC", loaderSource(t, "driver.c"), "-o", "libcuda.so.1")
	testkit.WriteFile(t, filepath.Join(r.dir, "libnvidia-ml.so.1"), "") // it cannot be loaded, and hides any real one
	return r
}

// compile builds a shared library from C text.
func (r loaderRig) compile(t *testing.T, path, text string, flags ...string) string {
	t.Helper()
	source := testkit.WriteFile(t, path+".c", text)
	testkit.Run(t, r.dir, r.cc, append([]string{"-shared", "-fPIC", source, "-o", path}, flags...)...)
	return path
}

// variant builds a library that answers with its name.
func (r loaderRig) variant(t *testing.T, path, name string) string {
	t.Helper()
	return r.compile(t, path, `const char *variant(void) { return "`+name+`"; }`)
}

func (r loaderRig) env(env []string) []string {
	return slices.Concat([]string{"CUTHIN_ARCH=", "LD_LIBRARY_PATH=" + r.dir, "PYTHONPATH=" + r.dir, "PYTHONUTF8=1"}, env)
}

// run runs both loaders, which must behave alike down to their messages.
func (r loaderRig) run(t *testing.T, env []string, args ...string) testkit.Result {
	t.Helper()
	c := testkit.Try(t, r.dir, r.env(env), filepath.Join(r.dir, "host"), args...)
	python := testkit.Try(t, r.dir, r.env(env), r.python, slices.Concat([]string{"-S", loaderSource(t, "host.py")}, args)...)
	if c != python {
		t.Errorf("the loaders disagree\nC:      %+v\nPython: %+v", c, python)
	}
	return c
}

// installVariants links the named variants of built into a new folder.
func installVariants(t *testing.T, built string, names ...string) string {
	t.Helper()
	dir := t.TempDir()
	for _, name := range names {
		if err := os.Symlink(filepath.Join(built, name), filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

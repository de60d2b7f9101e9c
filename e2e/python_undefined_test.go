package e2e

import (
	"os"
	"strings"
	"testing"
)

// moduleCalling is a module that needs a function, and one of Python's.
func moduleCalling(declaration, name string) string {
	return "void *PyLong_FromLong(long);\n" + declaration + " int " + name + "(void);\n" +
		"void *PyInit_m(void) { return PyLong_FromLong(" + name + "()); }\n"
}

func TestAModuleMayLeaveOnlyWhatWillBeDefined(t *testing.T) {
	t.Parallel()
	const manifest = "arch = 80\n[[library]]\nname = 'm'\nsources = 'm.c'\npython_module = 'm'\n"
	p := newPythonProject(t, map[string]string{
		"lib/inner.c": "int inner(void) { return 1; }",
		"lib/outer.c": "int inner(void); int outer(void) { return inner(); }",
	})
	p.run("gcc", "-shared", "-fPIC", "lib/inner.c", "-o", "lib/libinner.so")
	p.run("gcc", "-shared", "-fPIC", "lib/outer.c", "-o", "lib/libouter.so", "-Llib", "-linner")
	const linked = "libs = 'outer'\nlib_dirs = 'lib'\nlink_flags = '-Wl,--no-as-needed,-louter'"
	for _, c := range []struct{ declaration, symbol, keys, refusal string }{
		{"", "forgotten", "", "nothing defines forgotten, so Python could not load"},
		{"", "_Z6helperi", linked, "nothing defines helper(int)"},
		{"", "PyBlur_Helper", "", "nothing defines PyBlur_Helper"},
		{"", "cuInit", "", "nothing defines cuInit"},
		{"", "cuInit", "libs = 'cuda'", ""},
		{"", "outer", linked, ""},
		{"", "inner", linked, ""},
		{"", "forgotten", "allow_undefined = true", ""},
		{"__attribute__((weak))", "optional", "", ""},
	} {
		p.write("m.c", moduleCalling(c.declaration, c.symbol))
		p.write("cuthin.toml", manifest+c.keys)
		if c.refusal == "" {
			if r := p.try("build"); r.Code != 0 || strings.Contains(r.Stderr, "not checked") {
				t.Errorf("%s with %q: exit %d\n%s", c.symbol, c.keys, r.Code, r.Stderr)
			}
			continue
		}
		p.refuses(c.refusal, "build")
		p.refuses(c.refusal, "release") // although nothing is left to build
		if _, err := os.Stat(p.path("dist/sm_80")); err == nil {
			t.Fatalf("a module that lacks %s was released", c.symbol)
		}
	}
}

// The package here has the layout of PyTorch's wheel.
func TestAnOperatorMayUseWhatPyTorchLoads(t *testing.T) {
	t.Parallel()
	p := newPythonProject(t, map[string]string{
		"cuthin.toml": "arch = 80\n[[library]]\nname = 'op'\nsources = 'm.c'\nexports = '*'\npython_headers = 'torch'",
		"m.c":         moduleCalling("", "blas"),
		"blas.c":      "int blas(void) { return 1; }",
		"deps.c":      "int blas(void); int deps(void) { return blas(); }",
		"site/torch/__init__.py": "__version__ = '2.6.1'\nclass version: cuda = '12.6'\nclass _C: pass\n" +
			"def compiled_with_cxx11_abi(): return True",
		"site/torch/utils/cpp_extension.py": "",
		"site/torch/lib/.keep":              "",
		"site/nvidia/.keep":                 "",
	})
	p.env = append(p.env, "PYTHONPATH="+p.path("site"))
	p.refuses("nothing defines blas", "build")
	p.run("gcc", "-shared", "-fPIC", "blas.c", "-o", "site/nvidia/libblas.so")
	p.run("gcc", "-shared", "-fPIC", "deps.c", "-o", "site/torch/lib/libtorch_global_deps.so",
		"-Lsite/nvidia", "-lblas", "-Wl,-rpath,$ORIGIN/../../nvidia")
	p.build()
}

package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// newPythonProject is a project that is built with the tests' Python active.
func newPythonProject(t testing.TB, files map[string]string) *buildProject {
	t.Helper()
	p := newBuildProject(t, files)
	p.env = []string{"VIRTUAL_ENV=" + filepath.Dir(filepath.Dir(testkit.PyTool(t, "python")))}
	return p
}

func TestPythonStarter(t *testing.T) {
	t.Parallel()
	p := newPythonProject(t, nil)
	p.cuthin("init", "--python", "--name", "squares")
	w := wheelRelease(p).Wheels[1]
	p.equal("the wheel", filepath.Base(w.Output), "squares_gpu-0.1.0.80-cp39-abi3-"+wheelAudit(t, w.Output)+".whl")
	p.equal("the exports", p.exports("dist/sm_80/_core.abi3.so"), []string{"PyInit__core"})
	wheelWant(t, "the commands", p.read("build/compile_commands.json"), "Py_LIMITED_API=0x03090000")

	e := newWheelEnv(t, "pip")
	e.pip("install", "--no-index", "--find-links", p.path("dist/wheels"), "squares[sm80]")
	got := e.run(`import importlib.metadata, squares
print(importlib.metadata.version("squares"), squares.square([]), squares._core.__file__)
try: squares.square([2])
except RuntimeError as error: print(error)`, "CUDA_VISIBLE_DEVICES=")
	wheelWant(t, "the module", got, "0.1.0 [] ", "/squares/_core.abi3.so", "CUDA error")
	p.equal("its cubins", p.cubins(strings.Fields(got)[2]), []string{"sm_80"})
	testkit.Run(t, p.path("python"), testkit.PyTool(t, "mypy"), "--strict", "--cache-dir", os.DevNull, "squares")

	wheelWant(t, "a keyword for a name", p.try("init", "--python", "lambda").Stderr, "cannot name a Python project")
}

const pythonCModule = `#include <Python.h>
int tiny_run(void);
static PyObject *run(PyObject *self, PyObject *args) { return PyLong_FromLong(tiny_run()); }
static PyMethodDef methods[] = {{"run", run, METH_NOARGS}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "raw", 0, 0, methods};
PyMODINIT_FUNC PyInit_raw(void) { return PyModuleDef_Init(&definition); }
`

func TestPythonModulesInstallThroughAnExtra(t *testing.T) {
	t.Parallel()
	files := buildTiny("", "")
	files["raw.c"] = pythonCModule
	files["bound.cpp"] = `#include <pybind11/pybind11.h>
#include <numpy/numpyconfig.h>
PYBIND11_MODULE(_bound, m) { m.def("main", [] { pybind11::print("NumPy ABI", NPY_ABI_VERSION >> 24); }); }
`
	files["cuthin.toml"] = `arch = "sm_80"
[[library]]
name = "tiny"
sources = "tiny.cu"
exports = "tiny_*"
cudart = "shared"
[[library]]
name = "bound"
sources = "bound.cpp"
python_module = "kit._bound"
python_headers = ["pybind11", "NumPy"]
cxx_flags = "-O0"
[[library]]
name = "raw"
sources = "raw.c"
python_module = "kit.deep.raw"
libs = "tiny"
[wheel]
name = "Kit-GPU"
version = "2.0"
style = "name"
scripts = { kit-tool = "kit._bound:main" }
extras = { Plot_Tools = ["plotter; python_version > '3'", "absent; os_name == 'nt' or os_name == 'java'"], all = "kit-gpu[plot-tools]" }
`
	p := newPythonProject(t, files)
	older := "dist/wheels/kit_gpu_gpu-2.0.80-cp311-cp311-manylinux_2_17_x86_64.whl"
	p.write(older, "for another Python")
	p.write("dist/wheels/kit_gpu_sm80-2.0-cp39-abi3-manylinux_2_17_x86_64.whl", "of other settings")
	w := wheelRelease(p).Wheels[0]
	wheelWant(t, "the name", w.Output, "kit_gpu_gpu-2.0.80-cp312-cp312-manylinux_2_")
	left, _ := fs.Glob(os.DirFS(p.dir), "dist/wheels/*.whl")
	made := "dist/wheels/" + filepath.Base(w.Output)
	p.equal("the wheels", left, []string{"dist/wheels/kit_gpu-2.0-py3-none-any.whl", older, made, strings.Replace(made, "2.0.80", "2.0.999", 1)})

	const cudart = "nvidia/cuda_runtime/lib/libcudart.so.12"
	install := []string{"--no-index", "--find-links", p.path("dist/wheels"), "kit-gpu[sm80,all]"}
	for stem, files := range map[string]map[string][]byte{
		"nvidia_cuda_runtime_cu12-12.9.79": {cudart: testkit.ReadFile(t, filepath.Join(p.cuda, "lib", "libcudart.so.12"))},
		"numpy-2.0":                        nil,
		"plotter-1.0":                      nil,
	} {
		install = append(install, "--find-links", filepath.Dir(wheelPack(t, stem, "any", files)))
	}
	e := newWheelEnv(t, "pip")
	e.pip("install", install...)
	got := e.run(`import kit.deep.raw as raw, importlib.metadata as m
print(raw.run(), raw.__file__, sorted(d.name for d in m.distributions()), open("/proc/self/maps").read())`, "LD_LIBRARY_PATH=")
	wheelWant(t, "the C module", got, "5 /", "/kit/deep/raw.cpython-312-", "site-packages/"+cudart,
		"['Kit-GPU', 'Kit-GPU-gpu', 'numpy', 'nvidia_cuda_runtime_cu12', 'plotter']")
	p.equal("the script", p.run(filepath.Join(e.dir, "bin", "kit-tool")), "NumPy ABI 2\n")
}

func TestAWheelForAnyPythonHoldsNoExtensionModule(t *testing.T) {
	t.Parallel()
	files := buildTiny("", "[wheel]\nname = 'raw'\nversion = '1'\n")
	files["raw.c"] = "void *PyInit_raw(void) { return 0; }"
	p := newPythonProject(t, files)
	p.edit("cuthin.toml", "'tiny_*'", "['PyInit_raw', 'tiny_*']")
	refused := func(want string) {
		t.Helper()
		wheelWant(t, "the error", p.try("release", "--wheels").Stderr, want)
		written, _ := fs.Glob(os.DirFS(p.dir), "dist/wheels/*.whl")
		p.equal("the wheels", len(written), 0)
	}
	refused(`library tiny exports PyInit_raw, so only some Pythons can import it; give it python_module = "raw.raw"`)

	module := p.read("dist/fat/libtiny.so")
	input := wheelPack(t, "raw-1", "linux_x86_64", map[string][]byte{"raw.so": []byte(module)})
	wheelWant(t, "the notices of cuthin wheel", wheelThin(t, nil, input, "--arch", "80").notices, "exports PyInit_raw, yet the input is tagged py3-none")

	p.write("own/plain.so", module)
	p.edit("cuthin.toml", "'PyInit_raw', ", "")
	p.edit("cuthin.toml", "[wheel]", "[wheel]\npackage_dir = 'own'")
	refused("plain.so is an extension module")

	// A module with the package's own name is the package.
	os.Remove(p.path("own/plain.so"))
	p.write("own/helper.py", "ANSWER = 6")
	p.write("raw.c", pythonCModule)
	p.edit("cuthin.toml", "[wheel]", "python_module = 'raw'\n[wheel]")
	tree := wheelUnpack(t, wheelRelease(p).Wheels[0].Output)
	p.equal("the answers", testkit.Run(t, tree, testkit.PyTool(t, "python"), "-c", "import raw.helper; print(raw.run(), raw.helper.ANSWER)"), "5 6\n")
	p.write("own/__init__.py", "")
	p.edit("cuthin.toml", "[wheel]", "[wheel]\npackage = 'raw'")
	wheelWant(t, "the error", p.try("release", "--wheels").Stderr, "have the same import name")
}

func TestPythonMistakes(t *testing.T) {
	t.Parallel()
	const module = "python_module = 'a.b'\n"
	for _, c := range []struct{ top, library, want string }{
		{"", "python_module = 'my-pkg.core'", `"my-pkg.core" is not a name that Python can import`},
		{"", "abi3 = '3.10'", "abi3 is for an extension module"},
		{"", module + "abi3 = '2.7'", "not a version of Python from 3.2 on"},
		{"", module + "abi3 = '3.40'", "is Python 3.12, and lacks the headers of 3.40"},
		{"", module + "abi3 = '3.10'\npython_headers = 'pybind11'", "pybind11 uses more than the stable ABI"},
		{"", module + "python_headers = 'jax'", `python_headers cannot have "jax"; choose from torch, pybind11, nanobind, numpy`},
		{"", module + "python_headers = 'torch'", "cannot import torch (ModuleNotFoundError"},
		{"", module + "soname = 'b.so.1'", "remove soname"},
		{"python = 'python2.1'", module, "there is no interpreter python2.1"},
		{"python = 'true'", module, "does not answer as Python"},
		{"", "[wheel]\nname = 'a'\nversion = '1'\nscripts.go = 'a.main'", `write it like "blur.cli:main"`},
		{"", "[wheel]\nname = 'a'\nversion = '1'\n[wheel.extras]\n'a b' = []", `"a b" cannot name an extra`},
		{"", "[wheel]\nname = 'a'\nversion = '1'\nextras.x = 'numpy 2'", `"numpy 2" is not a requirement`},
	} {
		r := newPythonProject(t, buildTiny(c.top, c.library)).try("release", "--wheels")
		wheelWant(t, c.top+c.library, r.Stderr, c.want, "cuthin.toml:", " | ")
	}
}

func TestPythonModuleNeedsItsFunction(t *testing.T) {
	t.Parallel()
	p := newPythonProject(t, map[string]string{
		"cuthin.toml": "arch = 80\n[[library]]\nname = 'b'\nsources = 'b.c'\npython_module = 'a._b'\n#KEYS",
		"b.c":         "void *PyInit_b(void) { return 0; }",
		"b.map":       "{ global: PyInit_*; local: *; };",
	})
	p.refuses("export no PyInit__b, which Python calls to import the module; they define PyInit_b,", "build")
	p.edit("cuthin.toml", "#KEYS", "version_script = 'b.map'")
	p.refuses("does not export PyInit__b", "build")
}

func TestPythonKeyTakesAVariableOrAVersion(t *testing.T) {
	t.Parallel()
	bin := filepath.Dir(testkit.PyTool(t, "python"))
	for name, env := range map[string]string{"${TOOLS}/python": "TOOLS=" + bin, "3.12": "PATH=" + bin + ":" + os.Getenv("PATH")} {
		p := newBuildProject(t, buildTiny("python = '"+name+"'", "python_module = 'a.b'"))
		p.env = []string{env}
		wheelWant(t, name, p.cuthin("build", "-n"), "b.cpython-312-")
	}
}

func TestPythonModuleForWindows(t *testing.T) {
	t.Parallel()
	p := newPythonProject(t, buildTiny("python = '.venv'", "python_module = 'a._b'"))
	p.run(testkit.PyTool(t, "python"), "-m", "venv", "--without-pip", ".venv")
	wheelWant(t, "the commands", p.cuthin("build", "--dry-run", "--target", "windows"), "_b.cp312-win_amd64.pyd", "include/python3.12", "/libs")
}

// The package here has the layout of PyTorch's wheel, and one function in place of its libraries.
func TestPyTorchsSettingsComeFromTheInterpreter(t *testing.T) {
	t.Parallel()
	files := buildTiny("", "cudart = 'shared'\npython_module = 'op._core'\npython_headers = 'torch'\n[wheel]\nname = 'op'\nversion = '1'\n")
	files["tiny.cu"] = "#include <cublas_stand_in.h>\n" + files["tiny.cu"]
	files["bind.cpp"] = `#include <torch/all.h>
static_assert(__cplusplus == 202002L && _GLIBCXX_USE_CXX11_ABI == 0);
#define INIT(name) JOIN(PyInit_, name)
#define JOIN(a, b) a##b
extern "C" void *INIT(TORCH_EXTENSION_NAME)() { return c10_answer(); }
`
	files["site/torch/__init__.py"] = `print("hello")
__version__ = "2.6.1+cu126"
class version: cuda = "12.6"
class _C: pass
def compiled_with_cxx11_abi(): return False`
	files["site/torch/utils/cpp_extension.py"] = "flags = ['-std=c++20']"
	files["site/torch/include/ATen/ATen.h"] = `extern "C" void *c10_answer();`
	files["site/torch/include/torch/csrc/api/include/torch/all.h"] = "#include <ATen/ATen.h>"
	files["site/torch/lib/c10.c"] = "void *c10_answer(void) { return 0; }"
	files["site/nvidia/cublas/include/cublas_stand_in.h"] = ""
	p := newPythonProject(t, files)
	p.env = append(p.env, "PYTHONPATH="+p.path("site"))
	p.run(testkit.Tool(t, "gcc"), "-shared", "-fPIC", "site/torch/lib/c10.c", "-o", "site/torch/lib/libc10.so")

	w := wheelRelease(p).Wheels[0]
	wheelWant(t, "the name", w.Output, "-cp312-cp312-manylinux_2_")
	wheelWant(t, "METADATA", wheelMember(t, w.Output, "op-1+sm80.dist-info/METADATA"), "torch==2.6.*\n", "nvidia-cuda-runtime-cu12>=12.0,<13\n")
	wheelWant(t, "__init__.py", wheelMember(t, w.Output, "op/__init__.py"), "\nimport torch", "from . import _core")
	modules, _ := filepath.Glob(filepath.Join(wheelUnpack(t, w.Output), "op", "*.so"))
	wheelWant(t, "the module", p.run(testkit.Tool(t, "readelf"), "-d", modules[0]), "[libc10.so]", "$ORIGIN/../nvidia/cuda_runtime/lib:$ORIGIN/../torch/lib")

	p.edit("site/torch/__init__.py", `"12.6"`, `"11.8"`)
	wheelWant(t, "the notices", p.try("build", "--dry-run").Stderr, "was built with CUDA 11.8, and this toolkit is 12.9")
}

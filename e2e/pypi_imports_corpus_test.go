//go:build corpus

package e2e

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// Each check here loads as much of a wheel from PyPI as can be loaded with no GPU and no PyTorch.

// A thinnedWheel is a wheel, unpacked before and after thinning.
type thinnedWheel struct {
	fat, thin string
	binaries  []string // those that lost code, relative to either folder
}

// printsAsBefore requires run to give the same text, which must match want, for both folders.
func (w thinnedWheel) printsAsBefore(t *testing.T, want string, run func(root string) string) {
	t.Helper()
	before, after := run(w.fat), run(w.thin)
	if before != after || !regexp.MustCompile(want).MatchString(after) {
		t.Errorf("before thinning:\n%s\nafter:\n%s\nwant the same, and a match for %s", before, after, want)
	}
}

// pythonPrints runs a script in an unpacked wheel, which it can import.
func pythonPrints(t *testing.T, root string, env []string, script string, args ...string) string {
	t.Helper()
	env = append(env, "PYTHONPATH="+testkit.CorpusImports(t), "PYTHONDONTWRITEBYTECODE=1")
	r := testkit.Try(t, root, env, testkit.PyTool(t, "python"), append([]string{"-c", script}, args...)...)
	if r.Code != 0 {
		t.Fatalf("python in %s: exit %d\n%s%s", root, r.Code, r.Stdout, r.Stderr)
	}
	return r.Stdout
}

func trainsXGBoost(t *testing.T, w thinnedWheel) {
	w.printsAsBefore(t, `True \[0\.`, func(root string) string {
		return pythonPrints(t, root, nil, `
import numpy, xgboost
rows = xgboost.DMatrix(numpy.arange(20).reshape(10, 2), label=[0] * 5 + [1] * 5)
print(xgboost.build_info()["USE_CUDA"], xgboost.train({}, rows, 3).predict(rows))`)
	})
}

func importsCupy(t *testing.T, w thinnedWheel) {
	w.printsAsBefore(t, `^14\.`, func(root string) string {
		return pythonPrints(t, root, nil, `
import cupy, cupy.cuda.cub, cupy.cuda.thrust, cupy.random._generator_api
print(cupy.__version__, cupy.cuda.cub.get_build_version(), cupy.cuda.thrust.get_build_version())`)
	})
}

// runsONNXModel asks for CUDA, which loads that provider. It finds no driver, and the model runs on the processor.
func runsONNXModel(t *testing.T, w thinnedWheel) {
	env := w.standIns(t)
	w.printsAsBefore(t, `(?s)\[1\.0, 2\.0\].*registered [1-9]`, func(root string) string {
		printed := pythonPrints(t, root, env, `
import numpy, onnxruntime, onnxruntime.datasets
model = onnxruntime.datasets.get_example("mul_1.onnx")
session = onnxruntime.InferenceSession(model, providers=["CUDAExecutionProvider", "CPUExecutionProvider"])
print("result", session.run(None, {"X": numpy.ones((3, 2), "float32")})[0].tolist(), flush=True)`)
		_, result, _ := strings.Cut(printed, "\nresult")
		return result
	})
}

// registersAsBefore loads each library by itself, with all its symbols bound and its constructors run.
func registersAsBefore(t *testing.T, w thinnedWheel) {
	env := w.standIns(t)
	for _, name := range w.binaries {
		w.printsAsBefore(t, `registered [1-9]`, func(root string) string {
			return pythonPrints(t, root, env, "import ctypes, sys; ctypes.CDLL(sys.argv[1])", filepath.Join(root, name))
		})
	}
}

// standInRuntime ends the program unless each wrapper that is registered leads to a fatbin.
const standInRuntime = `#include <stdio.h>
#include <stdlib.h>
static int fatbins, kernels;
void *__cudaRegisterFatBinary(void *first) {
	struct { unsigned magic, version; const unsigned *fatbin; } *wrapper = first;
	if (wrapper->magic != 0x466243B1 || *wrapper->fatbin != 0xBA55ED50) exit(97);
	fatbins++;
	return first;
}
void __cudaRegisterFunction(void) { kernels++; }
const char *cudaGetErrorString(void) { return "no driver"; }
const char *cudaGetErrorName(void) { return "no driver"; }
__attribute__((destructor)) static void report(void) {
	if (fatbins) printf("registered %d fatbins, with %d kernels\n", fatbins, kernels);
}
`

var (
	absentLibrary = regexp.MustCompile(`^lib(cu|torch)`)
	runtimeCall   = regexp.MustCompile(`^cuda[A-Z]`)
)

// standIns builds stand-ins for the libraries of CUDA and PyTorch, and returns the environment that loads them.
// CUDA's runtime reports that there is no driver, and the other functions return 0.
func (w thinnedWheel) standIns(t *testing.T) []string {
	dir, gcc := t.TempDir(), testkit.Tool(t, "gcc")
	source := standInRuntime
	for _, name := range w.binaries {
		f, err := elf.Open(filepath.Join(w.fat, name))
		if err != nil {
			t.Fatal(err)
		}
		defer f.Close()
		libraries, _ := f.ImportedLibraries() // the load fails if either list is short
		symbols, _ := f.ImportedSymbols()
		for _, library := range libraries {
			if absentLibrary.MatchString(library) {
				testkit.Run(t, dir, gcc, "-shared", "-xc", "/dev/null", "-o", library)
			}
		}
		for _, s := range symbols {
			absent := absentLibrary.MatchString(s.Library) || s.Library == "" && !strings.HasPrefix(s.Name, "Provider_")
			if !absent || strings.Contains(source, s.Name+"(") {
				continue
			}
			result := 0
			if runtimeCall.MatchString(s.Name) {
				result = 35 // cudaErrorInsufficientDriver
			}
			source += fmt.Sprintf("long %s(void) { return %d; }\n", s.Name, result)
		}
	}
	testkit.WriteFile(t, filepath.Join(dir, "all.c"), source)
	testkit.Run(t, dir, gcc, "-shared", "-fPIC", "all.c", "-o", "all.so")
	return []string{"LD_LIBRARY_PATH=" + dir, "LD_PRELOAD=" + filepath.Join(dir, "all.so")}
}

func loadsUnderWine(t *testing.T, w thinnedWheel) {
	wine := testkit.StartWine(t)
	for _, name := range w.binaries {
		// The stand-ins go beside a DLL, and each DLL imports other functions.
		dll := filepath.Join(t.TempDir(), filepath.Base(name))
		testkit.WriteFile(t, dll, testkit.ReadFile(t, filepath.Join(w.thin, name)))
		wine.StandIns(t, dll)
		runPE(t, wine, dll)
	}
}

const trainInC = `#include <stdio.h>
int XGDMatrixSetFloatInfo(), XGBoosterCreate(), XGBoosterUpdateOneIter(), XGBoosterEvalOneIter();
int XGDMatrixCreateFromMat(const float *, unsigned long, unsigned long, float, void **);
int main(void) {
	float x[] = {1, 2, 3, 4}, y[] = {0, 0, 1, 1};
	void *rows, *booster;
	const char *name = "rows", *score;
	return XGDMatrixCreateFromMat(x, 4, 1, -1, &rows) || XGDMatrixSetFloatInfo(rows, "label", y, 4L) ||
		XGBoosterCreate(&rows, 1L, &booster) || XGBoosterUpdateOneIter(booster, 0, rows) ||
		XGBoosterEvalOneIter(booster, 0, &rows, &name, 1L, &score) || puts(score) < 0;
}
`

// trainsUnderQemu calls the library from C, since there is no Python for arm64 here.
func trainsUnderQemu(t *testing.T, w thinnedWheel) {
	dir := t.TempDir()
	testkit.WriteFile(t, filepath.Join(dir, "train.c"), trainInC)
	w.printsAsBefore(t, `rows-rmse:0\.\d+`, func(root string) string {
		library := filepath.Join(root, w.binaries[0])
		// The program asks for the library by its soname, which no file of the wheel has.
		if err := os.Symlink(library, library+".3"); err != nil {
			t.Fatal(err)
		}
		testkit.Run(t, dir, testkit.Tool(t, "aarch64-linux-gnu-gcc"), "train.c", library,
			"-Wl,--allow-shlib-undefined,-rpath,"+filepath.Dir(library), "-o", "train")
		return testkit.Run(t, dir, testkit.Tool(t, "qemu-aarch64"), "-L", "/usr/aarch64-linux-gnu", "./train")
	})
}

//go:build gpu

package e2e

import (
	"debug/elf"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cuthin/cuthin/internal/testkit"
)

// These tests use the toolkit on PATH with its cuRAND, and the PyTorch of python3.

func gpuSource(t *testing.T, name string) string { return testkit.Path(t, "testdata", "gpu", name) }

func thinNative(t *testing.T, dir string, args ...string) {
	t.Helper()
	t.Log(mustCuthin(t, dir, append([]string{"thin", "--arch", "native"}, args...)...))
}

// gpuCaller builds testdata/gpu/call.c and returns a function that runs it.
func gpuCaller(t *testing.T, dir string) func(library, function string, env ...string) testkit.Result {
	testkit.Run(t, dir, testkit.Tool(t, "gcc"), gpuSource(t, "call.c"), "-o", "call", "-ldl")
	return func(library, function string, env ...string) testkit.Result {
		return testkit.Try(t, dir, env, "./call", "./"+library, function)
	}
}

// installedLibrary finds a library in the toolkit, or else among PyTorch's packages.
func installedLibrary(t *testing.T, name string) string {
	nvcc, err := filepath.EvalSymlinks(testkit.Tool(t, "nvcc"))
	if err != nil {
		t.Fatal(err)
	}
	root := filepath.Dir(filepath.Dir(nvcc))
	for _, pattern := range []string{root + "/lib64/", root + "/targets/*/lib/", sitePackages(t) + "/nvidia/*/lib/"} {
		if found, _ := filepath.Glob(pattern + name); len(found) > 0 {
			return found[0]
		}
	}
	testkit.Missing(t, "%s", name)
	return ""
}

func sitePackages(t *testing.T) string {
	r := testkit.Try(t, "", nil, testkit.Tool(t, "python3"), "-c", "import importlib.util as u; print(u.find_spec('torch').origin, end='')")
	if r.Code != 0 {
		testkit.Missing(t, "PyTorch")
	}
	return filepath.Dir(filepath.Dir(r.Stdout))
}

// curandNumbers links testdata/gpu/curand.c with one build of cuRAND, and runs it.
func curandNumbers(t *testing.T, library string, more ...string) string {
	dir := t.TempDir()
	include := filepath.Join(filepath.Dir(filepath.Dir(installedLibrary(t, "libcurand.so.10"))), "include")
	testkit.Run(t, dir, testkit.Tool(t, "nvcc"), append([]string{gpuSource(t, "curand.c"), "-I", include, "-o", "numbers",
		"-L", filepath.Dir(library), "-l:" + filepath.Base(library)}, more...)...)
	env := []string{"LD_LIBRARY_PATH=" + filepath.Dir(library) + ":" + os.Getenv("LD_LIBRARY_PATH"), "CUDA_DISABLE_PTX_JIT=1"}
	if used := testkit.Try(t, dir, env, "ldd", "numbers").Stdout; strings.Contains(used, "libcurand") && !strings.Contains(used, library) {
		t.Fatalf("another cuRAND than %s is used:\n%s", library, used)
	}
	r := testkit.Try(t, dir, env, "./numbers")
	if r.Code != 0 || strings.Count(r.Stdout, "\n") != 18 {
		t.Fatalf("%s: %+v", library, r)
	}
	return r.Stdout
}

func TestThinCuRANDOnGPU(t *testing.T) {
	t.Parallel()
	dir, original := t.TempDir(), installedLibrary(t, "libcurand.so.10")
	want := curandNumbers(t, original)
	device := map[string]int64{}
	for name, flags := range map[string][]string{"plain": nil, "zstd": {"--compress", "zstd"}, "lz4": {"--compress", "lz4"}} {
		out := filepath.Join(dir, name, "libcurand.so.10")
		thinNative(t, dir, append(flags, original, "-o", out)...)
		if diff := cmp.Diff(want, curandNumbers(t, out)); diff != "" {
			t.Errorf("%s (-original +thinned):\n%s", name, diff)
		}
		device[name] = deviceBytes(t, out)
	}
	if t.Log("device code:", device); device["zstd"]*2 >= device["plain"] {
		t.Error("zstd does not halve the device code")
	}
}

func TestThinStaticCuRANDOnGPU(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	thinNative(t, dir, installedLibrary(t, "libcurand_static.a"), "-o", "libcurand_static.a")
	want := curandNumbers(t, installedLibrary(t, "libcurand.so.10"))
	if diff := cmp.Diff(want, curandNumbers(t, filepath.Join(dir, "libcurand_static.a"), "-lculibos")); diff != "" {
		t.Errorf("-original +thinned:\n%s", diff)
	}
}

// Each way of building gives the driver another path to the code.
func TestThinBuildsOnGPU(t *testing.T) {
	t.Parallel()
	const right = "error 0, result 765\n"
	sources := []string{fixtureSrc(t, "scale.cu"), fixtureSrc(t, "shift.cu"), fixtureSrc(t, "sample.cu")}
	for name, c := range map[string]struct{ build, thin string }{
		"cubins":                  {build: "-arch=all-major"},
		"PTX":                     {build: "-arch=sm_75"},
		"device link":             {build: "-rdc=true -arch=all-major"},
		"device link at load":     {build: "-rdc=true -gencode=arch=compute_75,code=sm_75 -gencode=arch=compute_75,code=compute_75"},
		"precompiled":             {build: "-arch=sm_75 -lineinfo", thin: "--precompile --compress=zstd"},
		"relocatable, left as is": {build: "-rdc=true -arch=sm_75", thin: "--precompile"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			call := gpuCaller(t, dir)
			testkit.Run(t, dir, testkit.Tool(t, "nvcc"), slices.Concat(strings.Fields(c.build), sources, []string{"-shared", "-Xcompiler", "-fPIC", "-o", "fat.so"})...)
			thinNative(t, dir, append(strings.Fields(c.thin), "fat.so", "-o", "thin.so")...)
			testkit.Run(t, dir, "strip", "thin.so", "-o", "stripped.so")
			for _, library := range []string{"fat.so", "thin.so", "stripped.so"} {
				if r := call(library, "sample_run"); r.Stdout != right {
					t.Errorf("%s: %+v", library, r)
				}
			}
		})
	}
}

func TestPrecompileOnGPU(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	call := gpuCaller(t, dir)
	testkit.Run(t, dir, testkit.Tool(t, "nvcc"), gpuSource(t, "heavy.cu"), "-gencode=arch=compute_75,code=compute_75", "-shared", "-Xcompiler", "-fPIC", "-o", "ptx.so")
	thinNative(t, dir, "ptx.so", "--precompile", "-o", "cubin.so")

	const noCache, noJIT = "CUDA_CACHE_DISABLE=1", "CUDA_DISABLE_PTX_JIT=1"
	if r := call("ptx.so", "heavy_run", noCache, noJIT); strings.Contains(r.Stdout, "error 0") {
		t.Fatal("the original runs without the JIT, so this test shows nothing")
	}
	before, after := call("ptx.so", "heavy_run", noCache), call("cubin.so", "heavy_run", noCache, noJIT)
	if !strings.Contains(before.Stdout, "error 0") || after.Stdout != before.Stdout {
		t.Fatalf("from PTX: %+v\nprecompiled: %+v", before, after)
	}
	slow, _ := strconv.ParseFloat(strings.TrimSpace(before.Stderr), 64)
	fast, _ := strconv.ParseFloat(strings.TrimSpace(after.Stderr), 64)
	t.Logf("first call: %.3f s from PTX, %.4f s precompiled, %.0f times faster", slow, fast, slow/fast)
}

func TestThinPyTorchOnGPU(t *testing.T) {
	t.Parallel()
	site := sitePackages(t)
	for name, c := range map[string]struct {
		flags []string
		least float64
	}{
		"plain":        {nil, 31},
		"deep":         {[]string{"--deep"}, 36},
		"compressed":   {[]string{"--deep", "--compress=zstd"}, 36},
		"every option": {[]string{"--deep", "--compress=zstd", "--precompile"}, 36},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			testkit.Run(t, site, "cp", "-a", "torch", "nvidia", dir)
			run := func() string {
				env := []string{"PYTHONPATH=" + dir, "PYTHONDONTWRITEBYTECODE=1", "CUBLAS_WORKSPACE_CONFIG=:4096:8", "LD_LIBRARY_PATH=" + withoutToolkit()}
				r := testkit.Try(t, dir, env, "python3", gpuSource(t, "workloads.py"))
				if n := strings.Count(r.Stdout, "library "+dir); r.Code != 0 || n < 6 || n != strings.Count(r.Stdout, "library ") {
					t.Errorf("the workloads failed, or used libraries outside the copy:\n%s%s", r.Stdout, r.Stderr)
				}
				return r.Stdout
			}
			want, before := run(), treeBytes(t, dir)
			thinNative(t, dir, append(c.flags, dir, "--in-place")...)
			after := treeBytes(t, dir)
			if diff := cmp.Diff(want, run()); diff != "" {
				t.Errorf("-stock +thinned:\n%s", diff)
			}
			saved := 100 * float64(before-after) / float64(before)
			t.Logf("%d workloads; %d MiB -> %d MiB, %.1f%% smaller", strings.Count(want, "\n")-strings.Count(want, "library "), before>>20, after>>20, saved)
			if saved < c.least {
				t.Errorf("want at least %v%%", c.least)
			}
		})
	}
}

// withoutToolkit returns LD_LIBRARY_PATH less the folders whose libraries would win over the copy's.
func withoutToolkit() string {
	return strings.Join(slices.DeleteFunc(filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")), func(dir string) bool {
		found, _ := filepath.Glob(filepath.Join(dir, "libcublas*"))
		return len(found) > 0
	}), ":")
}

func treeBytes(t *testing.T, dir string) (total int64) {
	err := filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.Type().IsRegular() {
			total += fileSize(t, path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return total
}

// deviceBytes returns the size of a library's device code section.
func deviceBytes(t *testing.T, path string) int64 {
	f, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	return int64(f.Section(".nv_fatbin").Size)
}

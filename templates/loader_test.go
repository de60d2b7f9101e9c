package templates_test

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/testkit"
	"github.com/cuthin/cuthin/templates"
)

func TestLoadersChoose(t *testing.T) {
	t.Parallel()
	rig, built := newLoaderRig(t, loaderForBlur()), t.TempDir()
	all := slices.Sorted(maps.Keys(loaderContents))
	for _, name := range all {
		rig.variant(t, filepath.Join(built, name, "libblur.so"), name)
	}
	// A file that cannot be loaded hides any real driver on this machine.
	noDriver := "LD_LIBRARY_PATH=" + filepath.Dir(testkit.WriteFile(t, filepath.Join(t.TempDir(), "libcuda.so.1"), ""))

	for _, c := range []struct {
		name, gpus, env, present string // all variants are present unless some are named
		want, wantError          string
	}{
		{name: "exact", gpus: "86", want: "sm_86"},
		{name: "nearest", gpus: "89", want: "sm_86"},
		{name: "next nearest", gpus: "86", present: "sm_80 fat", want: "sm_80"},
		{name: "many alike", gpus: strings.Repeat(" 90", 100), want: "sm_90"},
		{name: "one variant serves both", gpus: "86 80", want: "sm_80"},
		{name: "only fat serves both", gpus: "86 90", want: "fat"},
		{name: "variant missing", gpus: "90", present: "sm_80 fat", want: "fat"},
		{name: "fat before PTX", gpus: "90", present: "sm_75 fat", want: "fat"},
		{name: "PTX before nothing", gpus: "90", present: "sm_75 sm_80", want: "sm_75"},
		{name: "fat before a desktop cubin on Tegra", gpus: "87", want: "fat"},
		{name: "future minor", gpus: "125", want: "sm_120"},
		{name: "future major", gpus: "150", want: "fat"},
		{name: "future minor and specific code", gpus: "91", present: "sm_90", wantError: "no variant here serves sm_91"},
		{name: "too old even for fat", gpus: "61", wantError: "no variant here serves sm_61 (from the NVIDIA driver)"},
		{name: "none serves both", gpus: "86 90 86", present: "sm_86 sm_90", wantError: "serves sm_86 and sm_90 (from"},
		{name: "no GPU", want: "fat"},
		{name: "no GPU or fat", present: "sm_80", wantError: "the NVIDIA driver sees no GPU"},
		{name: "all GPUs hidden", env: "STANDIN_STATUS=100", present: "sm_80", wantError: "the NVIDIA driver sees no GPU"},
		{name: "broken driver", env: "STANDIN_STATUS=803", present: "sm_80", wantError: "failed with error 803"},
		{name: "broken second GPU", gpus: "80 0", present: "sm_80", wantError: "failed with error 101"},
		{name: "no driver", env: noDriver, want: "fat"},
		{name: "no driver or fat", env: noDriver, present: "sm_80", wantError: "no NVIDIA driver was found"},
		{name: "override", gpus: "90", env: "CUTHIN_ARCH=8.6", want: "sm_86"},
		{name: "override with a list", gpus: "90", env: "CUTHIN_ARCH= sm_86; SM80, ", want: "sm_80"},
		{name: "override with fat", gpus: "90", env: "CUTHIN_ARCH=Fat", want: "fat"},
		{name: "override with native", gpus: "90", env: "CUTHIN_ARCH=native", want: "sm_90"},
		{name: "override with missing fat", gpus: "90", env: "CUTHIN_ARCH=fat", present: "sm_90", wantError: "no fat library here"},
		{name: "override not served", gpus: "90", env: "CUTHIN_ARCH=80", present: "sm_90", wantError: "sm_80 (from CUTHIN_ARCH)"},
		{name: "override not understood", gpus: "90", env: "CUTHIN_ARCH=%s%n", wantError: "CUTHIN_ARCH=%s%n is not understood"},
	} {
		t.Run(c.name, func(t *testing.T) {
			present, env := all, []string{"STANDIN_GPUS=" + c.gpus}
			if c.present != "" {
				present = strings.Fields(c.present)
			}
			if c.env != "" {
				env = append(env, c.env)
			}
			got := rig.run(t, env, installVariants(t, built, present...))
			if c.want != "" && got != (testkit.Result{Stdout: c.want + "\n"}) {
				t.Errorf("got %+v, want %s", got, c.want)
			}
			if c.want == "" && (got.Code != 1 || !strings.Contains(got.Stdout, c.wantError)) {
				t.Errorf("got %+v, want an error with %q", got, c.wantError)
			}
		})
	}

	t.Run("the error lists the variants", func(t *testing.T) {
		dir := installVariants(t, built, "sm_86", "sm_100")
		want := "blur: no variant here serves sm_80 (from the NVIDIA driver). Variants in " + dir + `:
  sm_120/libblur.so (missing) serves sm_120, sm_121
  sm_100/libblur.so (present) serves sm_100, sm_103, sm_107
  sm_90/libblur.so (missing) serves sm_90
  sm_86/libblur.so (present) serves sm_86, sm_89
  sm_80/libblur.so (missing) serves sm_80, sm_86, sm_89
  sm_75/libblur.so (missing) serves sm_75 and newer
  fat/libblur.so (missing) serves sm_70, sm_75 and newer
Install one that serves this GPU.
`
		if diff := cmp.Diff(want, rig.run(t, []string{"STANDIN_GPUS=80"}, dir).Stdout); diff != "" {
			t.Errorf("message (-want +got):\n%s", diff)
		}
	})

	t.Run("a damaged variant is reported", func(t *testing.T) {
		dir := installVariants(t, built, "fat")
		path := testkit.WriteFile(t, filepath.Join(dir, "sm_90", "libblur.so"), "cut short")
		if got := rig.run(t, []string{"STANDIN_GPUS=90"}, dir); !strings.HasPrefix(got.Stdout, "blur: cannot load "+path+": ") {
			t.Errorf("got %+v", got)
		}
	})

	t.Run("the driver is loaded late or never", func(t *testing.T) {
		for override, want := range map[string]string{"": "started\ndriver\n", "86": "started\n", "fat": "started\n"} {
			if got := rig.run(t, []string{"STANDIN_ANNOUNCE=1", "CUTHIN_ARCH=" + override}, built); got.Stderr != want {
				t.Errorf("CUTHIN_ARCH=%s: events are %q, want %q", override, got.Stderr, want)
			}
		}
	})

	t.Run("each variant serves what fatbin says", func(t *testing.T) {
		var gpus []string
		for n := 20; n <= 999; n++ {
			gpus = append(gpus, fatbin.Arch{Number: n}.String())
		}
		for name, entries := range loaderContents {
			got := strings.Fields(rig.run(t, nil, append([]string{installVariants(t, built, name)}, gpus...)...).Stdout)
			if len(got) != len(gpus) {
				t.Fatalf("%d answers for %d GPUs", len(got), len(gpus))
			}
			for i, answer := range got {
				runs := len(fatbin.Loads(entries, fatbin.Arch{Number: 20 + i})) > 0
				if runs != (answer == name+"/libblur.so") {
					t.Errorf("%s on %s: the loaders answer %s, but fatbin says %v", name, gpus[i], answer, runs)
				}
			}
		}
	})

	t.Run("CUTHIN_ARCH is read as fatbin reads it", func(t *testing.T) {
		spellings := []string{"sm_86", "SM86", "86", "8.6", "8", "12", "12.0", "sm_90a", "9.0a", "100f", "10.3", "sm_7.5", "sm_999",
			"sm", "sm_", "sm__86", "086", "8.", ".6", "8.66", "86x", "90aa", "1000", "100.0", "-86", "８６", "fat,86", "86,native",
			strings.Repeat("9", 40)}
		got := strings.Fields(rig.run(t, nil, append([]string{built}, spellings...)...).Stdout)
		for i, spelling := range spellings {
			want := "invalid"
			if arch := new(fatbin.Arch); arch.UnmarshalText([]byte(spelling)) == nil {
				canonical := testkit.Try(t, rig.dir, nil, filepath.Join(rig.dir, "host"), built, arch.GPU().String())
				want = strings.TrimSpace(canonical.Stdout)
			}
			if got[i] != want {
				t.Errorf("CUTHIN_ARCH=%s gives %s, want %s", spelling, got[i], want)
			}
		}
	})

	t.Run("no buffer is overrun", func(t *testing.T) {
		testkit.Run(t, rig.dir, rig.cc, "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-I.", loaderSource(t, "buffers.c"), "-o", "buffers", "-ldl")
		env := rig.env([]string{"STANDIN_GPUS=80 90", "ASAN_OPTIONS=detect_leaks=0"})
		if got := testkit.Try(t, rig.dir, env, filepath.Join(rig.dir, "buffers"), built); got.Code != 0 {
			t.Errorf("%+v", got)
		}
	})
}

func TestLoadersKeepOddNamesAsText(t *testing.T) {
	t.Parallel()
	const odd = "a b\"c'??/ é😀1 %s%n {x} */ #[*]\n"
	l := templates.Loader{Name: "*/ blur%\"\n", Variants: []templates.LoaderVariant{
		{Path: odd + "/lib.so", Arch: fatbin.Arch{Number: 80}, Serves: loaderEntries("sm_80")[0].RunsOn},
	}}
	rig, dir := newLoaderRig(t, l), filepath.Join(t.TempDir(), odd)
	testkit.Run(t, rig.dir, rig.cc, "-std=c99", "-Wall", "-Werror", "-I.", loaderSource(t, "host.c"), "-o", "host", "-ldl")
	rig.variant(t, filepath.Join(dir, odd, "lib.so"), "odd")
	if got := rig.run(t, []string{"STANDIN_GPUS=86"}, dir); got.Stdout != "odd\n" {
		t.Errorf("got %+v", got)
	}
	got := rig.run(t, []string{"STANDIN_GPUS=90"}, dir).Stdout
	if !strings.HasPrefix(got, l.Name+": ") || !strings.Contains(got, odd+"/lib.so (present)") {
		t.Errorf("the message garbles the names: %q", got)
	}
}

// A per-GPU wheel holds one variant beside the module, and NVIDIA's runtime
// wheel may lie in another folder of sys.path.
func TestLoaderPythonFindsTheRuntimeWheel(t *testing.T) {
	t.Parallel()
	rig := newLoaderRig(t, templates.Loader{
		Name:  "blur",
		Needs: []string{"libstandinblas.so.12", "libstandinrt.so.12", "libc.so.6"},
		Variants: []templates.LoaderVariant{
			{Path: "libblur.so", Arch: fatbin.Arch{Number: 80}, Serves: loaderEntries("sm_80")[0].RunsOn},
		},
	})
	runtime := func(name string) string {
		return rig.compile(t, filepath.Join(t.TempDir(), "rt"), `const char *runtime(void) { return "`+name+`"; }`, "-Wl,-soname,libstandinrt.so.12")
	}
	inWheel, other := runtime("wheel"), runtime("other")
	blas := rig.compile(t, filepath.Join(t.TempDir(), "blas"), `const char *runtime(void); const char *blas(void) { return runtime(); }`,
		inWheel, "-Wl,-soname,libstandinblas.so.12")
	rig.compile(t, filepath.Join(rig.dir, "libblur.so"), `const char *blas(void); const char *variant(void) { return blas(); }`, blas)

	const script = "import blur_loader, ctypes; f = blur_loader.load().variant; f.restype = ctypes.c_char_p; print(f().decode())"
	for _, c := range []struct{ name, runtimeIn, blasIn, preload, want string }{
		{"CUDA 12", "cuda_runtime", "cublas", "", "wheel\n"},
		{"CUDA 13", "cu13", "cu13", "", "wheel\n"},
		{"a runtime that is already loaded stays the only one", "cu13", "cu13", other, "other\n"},
		{"no wheel", "elsewhere/deeper", "cublas", "", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			site := filepath.Join(t.TempDir(), "site [é]")
			testkit.WriteFile(t, filepath.Join(site, "nvidia", c.runtimeIn, "lib", "libstandinrt.so.12"), testkit.ReadFile(t, inWheel))
			testkit.WriteFile(t, filepath.Join(site, "nvidia", c.blasIn, "lib", "libstandinblas.so.12"), testkit.ReadFile(t, blas))
			env := rig.env([]string{"STANDIN_GPUS=86", "LD_PRELOAD=" + c.preload, "PYTHONPATH=" + rig.dir + string(os.PathListSeparator) + site})
			maps := "; assert ('lib/libstandinrt' in open('/proc/self/maps').read()) == (f() == b'wheel')"
			got := testkit.Try(t, t.TempDir(), env, rig.python, "-S", "-c", script+maps)
			if got.Stdout != c.want || (got.Code == 0) != (c.want != "") {
				t.Errorf("got %+v, want %q", got, c.want)
			}
			if c.want == "" && !strings.Contains(got.Stderr, "LoadError: blur: cannot load") {
				t.Errorf("got %+v, want a LoadError", got)
			}
		})
	}
}

// Windows' own functions are replaced, and say which folders are searched as the variant is opened.
func TestLoaderPythonAddsTheRuntimesFolderOnWindows(t *testing.T) {
	t.Parallel()
	l := loaderForBlur()
	l.Needs = []string{"cudart64_13.dll", "cublas64_13.dll", "cufft64_12.dll", "absent64_1.dll"}
	dir := renderLoaders(t, l)
	for _, file := range []string{
		"fat/libblur.so", "toolkit/bin/x64/cudart64_13.dll", "toolkit/bin/x64/cublas64_13.dll",
		"nvidia/cu13/bin/x86_64/cublas64_13.dll", "on path/cufft64_12.dll", "on path/cudart64_13.dll", "absent64_1.dll",
	} {
		testkit.WriteFile(t, filepath.Join(dir, file), "")
	}
	const script = `import blur_loader, contextlib, ctypes, os, sys
searched = []
@contextlib.contextmanager
def add(folder):
    assert os.path.isabs(folder)
    searched.append(os.path.relpath(folder))
    yield
    searched.pop()
sys.platform, os.add_dll_directory, ctypes.CDLL = "win32", add, lambda path: list(searched)
blur_loader._is_loaded = lambda name: False
print(blur_loader.load(), searched)`
	env := []string{"CUTHIN_ARCH=fat", "CUDA_PATH=" + filepath.Join(dir, "toolkit"), "PATH=.:" + filepath.Join(dir, "on path")}
	got := testkit.Try(t, dir, env, testkit.PyTool(t, "python"), "-c", script)
	if want := "['toolkit/bin/x64', 'nvidia/cu13/bin/x86_64', 'on path'] []\n"; got.Stdout != want {
		t.Errorf("got %+v, want %s", got, want)
	}
}

func TestLoaderPythonPassesRuffAndMypy(t *testing.T) {
	t.Parallel()
	l := loaderForBlur()
	l.Needs = []string{"libcudart.so.12"}
	dir := renderLoaders(t, l)
	ruff, mypy := testkit.PyTool(t, "ruff"), testkit.PyTool(t, "mypy")
	testkit.Run(t, dir, ruff, "check", "--isolated", "--no-cache", "--target-version=py39", "--extend-select=E,W,B,I,UP,SIM,RUF", "blur_loader.py")
	testkit.Run(t, dir, ruff, "format", "--isolated", "--no-cache", "--diff", "blur_loader.py")
	for _, platform := range []string{"linux", "win32"} {
		testkit.Run(t, dir, mypy, "--strict", "--cache-dir="+os.DevNull, "--platform="+platform, "blur_loader.py")
	}
}

func TestLoaderHeaderCompilesCleanly(t *testing.T) {
	t.Parallel()
	dir := renderLoaders(t, loaderForBlur())
	// Two loaders share a file, nothing is called, and no feature macro is set.
	other := loaderForBlur()
	other.Name = "3d-blur.v2"
	unused := testkit.WriteFile(t, filepath.Join(dir, "unused.c"), `#include "blur_loader.h"
#include "`+filepath.Join(renderLoaders(t, other), "blur_loader.h")+`"
lib3d_blur_v2_loader_fn unused;
`)
	for _, c := range []struct{ compiler, language, standard string }{
		{"gcc", "c", "c99"}, {"g++", "c++", "c++11"},
		{"clang-19", "c", "c99"}, {"clang-19", "c++", "c++20"},
		{"x86_64-w64-mingw32-gcc", "c", "c99"}, {"x86_64-w64-mingw32-g++", "c++", "c++17"},
	} {
		t.Run(c.compiler+" "+c.standard, func(t *testing.T) {
			testkit.Run(t, t.TempDir(), testkit.Tool(t, c.compiler), "-x", c.language, "-std="+c.standard, "-O2", "-I", dir,
				"-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror", "-c", loaderSource(t, "host.c"), unused)
		})
	}
}

func TestLoadersDoNotDependOnVariantOrder(t *testing.T) {
	l := loaderForBlur()
	for _, render := range []func(templates.Loader) ([]byte, error){templates.LoaderHeader, templates.LoaderPython} {
		first, err := render(l)
		slices.Reverse(l.Variants)
		second, _ := render(l)
		if err != nil || !bytes.Equal(first, second) {
			t.Errorf("the text changed with the order (error: %v)", err)
		}
	}
}

func TestLoadersRefuseBadDescriptions(t *testing.T) {
	for want, spoil := range map[string]func(*templates.Loader){
		"name must be":          func(l *templates.Loader) { l.Name = "" },
		"no variants":           func(l *templates.Loader) { l.Variants = nil },
		`"../x.so" is not`:      func(l *templates.Loader) { l.Variants[0].Path = "../x.so" },
		`"/x.so" is not`:        func(l *templates.Loader) { l.Variants[0].Path = "/x.so" },
		`"fat\\x.dll" is not`:   func(l *templates.Loader) { l.Variants[0].Path = `fat\x.dll` },
		`"\xff" is not`:         func(l *templates.Loader) { l.Variants[0].Path = "\xff" },
		"Serves is not set":     func(l *templates.Loader) { l.Variants[0].Serves = nil },
		"listed twice":          func(l *templates.Loader) { l.Variants[0].Arch = l.Variants[1].Arch },
		"not a plain file name": func(l *templates.Loader) { l.Needs = []string{"lib/x.so"} },
	} {
		l := loaderForBlur()
		spoil(&l)
		if _, err := templates.LoaderHeader(l); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want one with %q", err, want)
		}
	}
}

func TestLoaderHeaderUnderWine(t *testing.T) {
	t.Parallel()
	l := loaderForBlur()
	for i, v := range l.Variants {
		l.Variants[i].Path = strings.Replace(v.Path, "libblur.so", "blur.dll", 1)
	}
	wine, cc, dir := testkit.StartWine(t), testkit.Tool(t, "x86_64-w64-mingw32-gcc"), renderLoaders(t, l)
	dist := filepath.Join(dir, "my files", "é中")
	// Each variant needs a DLL that lies beside it, as the shared runtime may.
	for _, name := range []string{"sm_80", "fat"} {
		folder := filepath.Dir(testkit.WriteFile(t, filepath.Join(dist, name, "runtime.c"), `const char *runtime(void) { return "`+name+`"; }`))
		testkit.WriteFile(t, filepath.Join(folder, "blur.c"), `const char *runtime(void); const char *variant(void) { return runtime(); }`)
		testkit.Run(t, folder, cc, "-shared", "runtime.c", "-o", "runtime.dll")
		testkit.Run(t, folder, cc, "-shared", "blur.c", "runtime.dll", "-o", "blur.dll")
	}
	testkit.WriteFile(t, filepath.Join(dist, "sm_120", "blur.dll"), "cut short")
	testkit.Run(t, dir, cc, "-shared", loaderSource(t, "driver.c"), "-o", "nvcuda.dll")
	testkit.Run(t, dir, cc, "-I.", loaderSource(t, "windows.c"), "-o", "host.exe")

	want := "sm_80\nfat\nblur: no variant here serves sm_61 \nblur: cannot load my files/é中/sm_120/blur\n"
	if diff := cmp.Diff(want, wine.Run(t, dir, filepath.Join(dir, "host.exe"))); diff != "" {
		t.Errorf("output (-want +got):\n%s", diff)
	}
}

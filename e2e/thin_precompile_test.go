package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// precompile runs cuthin thin --precompile with a toolkit, and a cache in dir.
func precompile(t *testing.T, dir, version string, args ...string) testkit.Result {
	env := []string{"CUDA_HOME=" + testkit.CUDA(t, version), "XDG_CACHE_HOME=" + filepath.Join(dir, "cache")}
	return testkit.Try(t, dir, env, testkit.Cuthin(t), append([]string{"thin", "--precompile"}, args...)...)
}

// onlyPTX returns the objects with nothing left but PTX, which is smaller than its cubin.
func onlyPTX(t *testing.T, dir string, objects ...string) (thinned []string) {
	for _, object := range objects {
		thinned = append(thinned, filepath.Join(dir, "ptx", object))
		mustCuthin(t, dir, "thin", "--arch", "110", fixtureBin(t, object), "-o", thinned[len(thinned)-1])
	}
	return thinned
}

var twoNewCubins = regexp.MustCompile(`^0 2 120 \d+\n1 2 120 \d+\n\n$`)

func TestPrecompileGrowsELF(t *testing.T) {
	t.Parallel()
	testkit.CUDA(t, "13.1") // or the subtests skip, and leave no cache to count
	dir := t.TempDir()
	x86, arm := onlyPTX(t, dir, "scale.o", "shift.o"), onlyPTX(t, dir, "scale-arm64.o", "shift-arm64.o")
	for _, name := range []string{"bfd library", "bfd non-PIE", "bfd static", "gold PIE", "lld library RELR"} {
		t.Run(name, func(t *testing.T) {
			p := elfLayouts[name].link(t, x86...)
			out := filepath.Join(p.dir, "thin", "libprobe.so")
			if r := precompile(t, dir, "13.1", p.path, "--arch", "120", "-o", out); r.Code != 0 {
				t.Fatal(r.Stderr)
			}
			report := p.run(t, out)
			if !twoNewCubins.MatchString(report) || fileSize(t, out) <= fileSize(t, p.path) {
				t.Fatalf("%d bytes became %d, and report\n%s", fileSize(t, p.path), fileSize(t, out), report)
			}
			p.survivesTools(t, out, report)
			if got := listedEntries(t, out); !slices.Equal(got, []string{"sm_120.cubin", "sm_120.cubin"}) {
				t.Errorf("cuobjdump lists %v", got)
			}
			if said := mustCuthin(t, dir, "verify", p.path, out, "--arch", "120"); !strings.Contains(said, "2 precompiled") {
				t.Errorf("verify says %s", said)
			}
		})
	}
	t.Run("arm64", func(t *testing.T) {
		p := elfLayouts["arm64 bfd library"].link(t, arm...)
		out := filepath.Join(p.dir, "thin", "libprobe.so")
		if r := precompile(t, dir, "13.1", p.path, "--arch", "120", "-o", out); r.Code != 0 || !twoNewCubins.MatchString(p.run(t, out)) {
			t.Fatal(r.Stderr, p.run(t, out))
		}
	})
	if cached, _ := os.ReadDir(filepath.Join(dir, "cache", "cuthin", "precompiled")); len(cached) < 2 || len(cached) > 4 {
		t.Errorf("the cache has %d entries, for 12 fatbins of at most 4 contents", len(cached))
	}
}

func TestPrecompileGrowsPE(t *testing.T) {
	t.Parallel()
	dir, wine := t.TempDir(), testkit.StartWine(t)
	objects := onlyPTX(t, dir, "scale.obj", "shift.obj")
	for _, flags := range []string{"/dll /noentry /release", "-shared"} {
		fat, out := linkPE(t, dir, "fat.dll", flags, objects...), filepath.Join(dir, "thin.dll")
		if r := precompile(t, dir, "13.1", fat, "--arch", "120", "-o", out); r.Code != 0 {
			t.Fatal(r.Stderr)
		}
		if report := runPE(t, wine, out); !twoNewCubins.MatchString(report) || fileSize(t, out) <= fileSize(t, fat) {
			t.Errorf("%s: %d bytes became %d, and report\n%s", flags, fileSize(t, fat), fileSize(t, out), report)
		}
	}
}

// The cubin must be the one that nvcc itself makes with the same options.
func TestPrecompileHonoursOptions(t *testing.T) {
	t.Parallel()
	dir, nvcc := t.TempDir(), testkit.CUDATool(t, "nvcc")
	testkit.WriteFile(t, filepath.Join(dir, "k.cu"), "__global__ void k(float *x) { x[0] = x[1] * x[2] + x[3]; }\n")
	var cubins [][]byte
	for _, options := range [][]string{nil, {"--fmad=false", "-Xptxas", "-O1,-dlcm=cg"}} {
		testkit.Run(t, dir, nvcc, append(options, "-fatbin", "k.cu", "-gencode=arch=compute_80,code=compute_80")...)
		testkit.Run(t, dir, nvcc, append(options, "-cubin", "k.cu", "-gencode=arch=compute_80,code=sm_90")...)
		if r := precompile(t, dir, "12.9", "k.fatbin", "--arch", "90", "-o", "out.fatbin"); r.Code != 0 {
			t.Fatal(r.Stderr)
		}
		into := t.TempDir()
		testkit.Run(t, into, testkit.CUDATool(t, "cuobjdump"), "-xelf", "all", filepath.Join(dir, "out.fatbin"))
		extracted, _ := filepath.Glob(filepath.Join(into, "*"))
		if len(extracted) != 1 || !bytes.Equal(testkit.ReadFile(t, extracted[0]), testkit.ReadFile(t, filepath.Join(dir, "k.cubin"))) {
			t.Fatalf("with %q, %v is not nvcc's cubin", options, extracted)
		}
		cubins = append(cubins, testkit.ReadFile(t, extracted[0]))
	}
	if bytes.Equal(cubins[0], cubins[1]) {
		t.Error("the options made no difference, so this test shows nothing")
	}

	damaged := testkit.ReadFile(t, filepath.Join(dir, "out.fatbin"))
	damaged[len(damaged)-40] ^= 1
	r := testkit.Try(t, dir, nil, testkit.Cuthin(t), "verify", "k.fatbin", testkit.WriteFile(t, filepath.Join(dir, "bad"), damaged), "--arch", "90")
	if r.Code != 1 {
		t.Errorf("verify accepts a damaged precompiled cubin: %s", r.Stdout)
	}
}

func TestPrecompileLeavesOrRefuses(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.Run(t, dir, testkit.CUDATool(t, "nvcc"), "-dc", fixtureSrc(t, "scale.cu"), "-gencode=arch=compute_80,code=compute_80")
	r := precompile(t, dir, "12.9", "scale.o", "--arch", "90", "-o", "out.o")
	if r.Code != 0 || !strings.Contains(r.Stderr, "not precompiled: it is relocatable") || !strings.Contains(r.Stdout, "unchanged") {
		t.Errorf("relocatable PTX: %+v", r)
	}

	r = precompile(t, dir, "12.9", fixtureBin(t, "shift.fatbin"), "--arch", "87", "-o", "newer.fatbin")
	if !strings.Contains(r.Stderr, "more than one entry") {
		t.Errorf("a doubtful cubin beside PTX: %+v", r)
	}

	mustCuthin(t, dir, "thin", "--arch", "110", fixtureBin(t, "shift.fatbin"), "-o", "ptx.fatbin")
	r = precompile(t, dir, "12.9", "ptx.fatbin", "--arch", "90", "-o", "refused.fatbin")
	if _, err := os.Stat(filepath.Join(dir, "refused.fatbin")); r.Code != 1 || err == nil || !strings.Contains(r.Stderr, "PTX is version 9.1, but") {
		t.Errorf("PTX newer than ptxas: %+v", r)
	}
}

// The host may hand such fatbins to a linker, which takes nothing from a finished cubin.
func TestPrecompileLeavesDataSections(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.Run(t, dir, testkit.CUDATool(t, "nvcc"), "-fatbin", fixtureSrc(t, "scale.cu"), "-gencode=arch=compute_80,code=compute_80", "-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_86,code=sm_86")
	link := func(fatbin, library string) {
		testkit.WriteFile(t, filepath.Join(dir, "data.s"), ".section .rodata; .balign 8; 0: .incbin \""+fatbin+"\"; .org 0b+65536\n.section .note.GNU-stack,\"\"\n")
		testkit.Run(t, dir, testkit.Tool(t, "gcc"), "-shared", "-Wl,--build-id=none", "data.s", "-o", library)
	}
	link("scale.fatbin", "data.so")
	r := precompile(t, dir, "12.9", "data.so", "--arch", "90", "--deep", "-o", "out.so")
	if r.Code != 0 || !strings.Contains(r.Stderr, "not precompiled: it lies in the host's data") {
		t.Errorf("%+v", r)
	}
	if said := mustCuthin(t, dir, "verify", "data.so", "out.so", "--arch", "90"); !strings.Contains(said, "1 identical, 0 recompressed, 0 precompiled") {
		t.Error(said)
	}

	if r := precompile(t, dir, "12.9", "scale.fatbin", "--arch", "90", "-o", "cubin.fatbin"); r.Code != 0 {
		t.Fatal(r.Stderr)
	}
	link("cubin.fatbin", "forced.so")
	if r := testkit.Try(t, dir, nil, testkit.Cuthin(t), "verify", "data.so", "forced.so", "--arch", "90"); r.Code != 1 || !strings.Contains(r.Stdout, "is not in the original") {
		t.Errorf("verify, on a cubin put there by other means: %+v", r)
	}
}

//go:build corpus

package e2e

import (
	"bytes"
	"debug/pe"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/testkit"
)

// thinCorpus thins a corpus file for sm_90, and holds it to a floor: its size,
// in MiB, with every entry that sm_90 cannot load taken out.
func thinCorpus(t *testing.T, name string, floor, margin float64, flags ...string) string {
	t.Helper()
	out := filepath.Join(t.TempDir(), name)
	mustCuthin(t, "", append([]string{"thin", testkit.Corpus(t, name), "--arch", "90", "-o", out}, flags...)...)
	size := float64(fileSize(t, out)) / (1 << 20)
	if t.Logf("%.2f MiB, against a floor of %.1f", size, floor); size > floor*(1+margin) {
		t.Errorf("that is more than %v%% over", 100*margin)
	}
	return out
}

func mustLoad(t *testing.T, library string) {
	t.Helper()
	testkit.Run(t, "", testkit.PyTool(t, "python"), "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", library)
}

func countEntries(t *testing.T, path string) map[string]int {
	count := map[string]int{}
	for _, name := range listedEntries(t, path) {
		count[name]++
	}
	return count
}

func TestThinCorpusLibraries(t *testing.T) {
	for name, floor := range map[string]float64{"libnvjpeg.so": 3.4, "libcurand.so": 47.6, "libxgboost.so": 56.8, "libcublasLt.so": 450 + 111.8} {
		t.Run(name, func(t *testing.T) {
			out := thinCorpus(t, name, floor, 0.03)
			before, after := countEntries(t, testkit.Corpus(t, name)), countEntries(t, out)
			t.Log(after)
			// Every sm_90 cubin stays. PTX stays only in a fatbin that has none.
			for entry, n := range before {
				if strings.HasPrefix(entry, "sm_90") && strings.HasSuffix(entry, "cubin") {
					if after[entry] != n {
						t.Errorf("%d of %d %s are left", after[entry], n, entry)
					}
					delete(after, entry)
				}
			}
			for entry := range after {
				if name != "libcublasLt.so" || !strings.HasSuffix(entry, "ptx") || strings.HasPrefix(entry, "sm_1") {
					t.Errorf("%s is left", entry)
				}
			}
			if name != "libxgboost.so" { // which needs NCCL
				mustLoad(t, out)
			}
		})
	}
}

func TestThinCorpusDeep(t *testing.T) {
	out := thinCorpus(t, "libcublasLt.so", 450, 0.01, "--deep")
	mustLoad(t, out)
	if r := testkit.Try(t, "", nil, "strip", out); r.Code != 0 || r.Stderr != "" {
		t.Errorf("strip: %+v", r)
	}
	mustLoad(t, out)
}

func TestThinCorpusArchive(t *testing.T) {
	const name = "libcurand_static.a"
	out, dir, cuda := thinCorpus(t, name, 47.9, 0.01), t.TempDir(), testkit.CUDA(t, "13.1")
	testkit.Run(t, dir, filepath.Join(cuda, "bin", "nvprune"), "-arch", "sm_90", testkit.Corpus(t, name), "-o", "pruned.a")
	if ours, theirs := fileSize(t, out), fileSize(t, filepath.Join(dir, "pruned.a")); ours > theirs {
		t.Errorf("%d bytes, where nvprune leaves %d", ours, theirs)
	}
	if diff := cmp.Diff(countEntries(t, filepath.Join(dir, "pruned.a")), countEntries(t, out)); diff != "" {
		t.Errorf("-nvprune +cuthin:\n%s", diff)
	}

	// cuRAND's host generator needs no GPU.
	testkit.WriteFile(t, filepath.Join(dir, "main.c"), `#include <stdio.h>
		int curandCreateGeneratorHost(void **, int), curandGenerate(void *, unsigned *, size_t);
		int main(void) { void *g; unsigned n; return curandCreateGeneratorHost(&g, 101) || curandGenerate(g, &n, 1) || !printf("%u", n); }`)
	var numbers []string
	for _, archive := range []string{testkit.Corpus(t, name), out} {
		testkit.Run(t, dir, filepath.Join(cuda, "bin", "nvcc"), "main.c", archive, filepath.Join(testkit.CUDA(t, "12.9"), "lib", "libculibos.a"), "-o", "main")
		numbers = append(numbers, testkit.Run(t, dir, "./main"))
	}
	if numbers[0] == "" || numbers[0] != numbers[1] {
		t.Errorf("the programs print %q", numbers)
	}
}

func TestThinCorpusDLL(t *testing.T) {
	out, wine := thinCorpus(t, "ggml-cuda.dll", 34.1, 0.01), testkit.StartWine(t)
	wine.StandIns(t, out)
	runPE(t, wine, out)
}

func TestPrecompileCorpusSample(t *testing.T) {
	f, err := pe.Open(testkit.Corpus(t, "ggml-cuda.dll"))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	data, err := f.Section(".nv_fatb").Data()
	if err != nil {
		t.Fatal(err)
	}
	// The first ten fatbins that are small enough to compile quickly.
	var sample []byte
	for at, taken := int64(0), 0; taken < 10; {
		c, err := fatbin.Read(bytes.NewReader(data), at, int64(len(data)))
		if err != nil {
			t.Fatal(err)
		}
		if c.Size > 20<<10 && c.Size < 300<<10 {
			sample, taken = append(sample, data[at:at+c.Size]...), taken+1
		}
		at = (at + c.Size + 15) &^ 15
	}
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "sample.fatbin"), sample, 0o666); err != nil {
		t.Fatal(err)
	}
	if r := precompile(t, dir, "13.1", "sample.fatbin", "--arch", "90", "-o", "out.fatbin"); r.Code != 0 {
		t.Fatal(r.Stderr)
	}
	if said := mustCuthin(t, dir, "verify", "sample.fatbin", "out.fatbin", "--arch", "90"); !strings.Contains(said, "0 identical, 0 recompressed, 10 precompiled") {
		t.Error(said)
	}
}

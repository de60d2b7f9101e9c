//go:build corpus

package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/cuthin/cuthin/internal/testkit"
)

func TestInspectCorpus(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"libxgboost.so", "libcublasLt.so", "libcurand_static.a", "ggml-cuda.dll", "site-packages"} {
		inspectAgreesWithThin(t, testkit.Corpus(t, name))
	}
	path := testkit.Corpus(t, "libnvjpeg.so")
	inspectAgreesWithCuobjdump(t, path, inspectAgreesWithThin(t, path))
}

func TestCheckCorpus(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ file, gpu, verdict string }{
		{"ggml-cuda.dll", "GTX 1060", "nothing"},
		{"ggml-cuda.dll", "RTX 4090", "native"},
		{"ggml-cuda.dll", "H100", "jit"},
		{"libcublasLt.so", "H100", "partial"},
		{"libxgboost.so", "H100", "native"},
	} {
		if found := checkOne(t, testkit.Corpus(t, c.file), c.gpu); found.Verdict != c.verdict || found.Precompile != (c.verdict == "jit") {
			t.Errorf("%v: %+v", c, found)
		}
	}
}

func TestPruneCorpus(t *testing.T) {
	t.Parallel()
	input, ours := testkit.Corpus(t, "libcurand_static.a"), pruneAlias(t)
	for _, flags := range []string{"-arch sm_90", "-ipc -gencode code=[sm_89,sm_121] -no-relocatable-elf"} {
		want := pruneWith(t, reportTool(t, "13.1", "nvprune"), input, flags)
		if diff := cmp.Diff(want, pruneWith(t, ours, input, flags)); diff != "" || len(want) == 0 {
			t.Errorf("%s: nvprune kept %d (-nvprune +cuthin):\n%s", flags, len(want), diff)
		}
	}
}

// BenchmarkInspect runs inspect and cuobjdump -lelf on libxgboost, in turn.
func BenchmarkInspect(b *testing.B) {
	input, cuthin, cuobjdump := testkit.Corpus(b, "libxgboost.so"), testkit.Cuthin(b), testkit.CUDATool(b, "cuobjdump")
	seconds := func(tool string, args ...string) float64 {
		start := time.Now()
		testkit.Run(b, "", tool, args...)
		return time.Since(start).Seconds()
	}
	seconds(cuobjdump, "-lelf", input) // both start with the file in the page cache
	var ours, ratios []float64
	for b.Loop() {
		s := seconds(cuthin, "inspect", input)
		ours, ratios = append(ours, s), append(ratios, s/seconds(cuobjdump, "-lelf", input))
	}
	slices.Sort(ours)
	slices.Sort(ratios)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours[len(ours)/2], "s")
	b.ReportMetric(ratios[len(ratios)/2], "ours/cuobjdump")
}

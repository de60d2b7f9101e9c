//go:build corpus

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

func TestBlameCorpus(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"libnvjpeg.so", "libcurand_static.a", "ggml-cuda.dll", "libxgboost.so"} {
		t.Run(name, func(t *testing.T) { blameAgreesWithReadelf(t, testkit.Corpus(t, name)) })
	}
	t.Run("cupy", func(t *testing.T) {
		// cuobjdump refuses a file that has Kepler's code, so that goes first.
		dir, module := t.TempDir(), filepath.Join(testkit.Corpus(t, "site-packages"), "cupy", "cuda", "cub.cpython-310-x86_64-linux-gnu.so")
		testkit.Run(t, dir, testkit.Cuthin(t), "thin", module, "--arch", "50,70,90", "-o", "cub.so")
		blameAgreesWithReadelf(t, filepath.Join(dir, "cub.so"))
	})
}

func TestBlameManualShowsRealOutput(t *testing.T) {
	t.Parallel()
	dir := filepath.Dir(testkit.Corpus(t, "libxgboost.so"))
	for _, tr := range transcripts(t, readPage(t, "docs/blame.md")) {
		if !strings.Contains(tr.command, "libxgboost.so") {
			continue
		}
		tr.command = "COLUMNS=120 " + tr.command
		if got := tr.run(t, dir); got != tr.output {
			t.Errorf("%s printed:\n%s\nThe page shows:\n%s", tr.command, got, tr.output)
		}
	}
}

func BenchmarkBlameAgainstCuobjdump(b *testing.B) {
	input := testkit.Corpus(b, "libxgboost.so")
	race(b, contender{{testkit.Cuthin(b), "blame", input}}, contender{{testkit.CUDATool(b, "cuobjdump"), "-res-usage", input}})
}

func TestTreemapSearchOfTheCorpusEqualsJSON(t *testing.T) {
	t.Parallel()
	for library, word := range map[string]string{"libxgboost.so": "GetGradOp", "libcublasLt.so": "gemv2N_kernel"} {
		r := newFolderRig(t)
		path := testkit.Corpus(t, library)
		r.cuthin(0, "blame "+path+" --html page.html")
		_, size := kernelsHolding(r, path, word)
		t.Log(word, size)
		r.says(useTreemap(t, r.dir, "#search="+word, `note("")`)[""].Total, size)
	}
}

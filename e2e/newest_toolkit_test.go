package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cuthin/cuthin/inspect"
	"github.com/cuthin/cuthin/internal/testkit"
)

// newestLibrary builds a shared library from a fixture with the newest nvcc, without NVIDIA's runtime.
func newestLibrary(t *testing.T, source, flags string) string {
	dir := t.TempDir()
	args := append(strings.Fields(flags), "-c", "-Xcompiler", "-fPIC", fixtureSrc(t, source), "-o", "k.o")
	testkit.Run(t, dir, testkit.NewestCUDATool(t, "nvcc"), args...)
	testkit.Run(t, dir, testkit.Tool(t, "gcc"), "-shared", "k.o", "-o", "libk.so")
	return filepath.Join(dir, "libk.so")
}

func TestTileIRIsNamedJudgedAndThinned(t *testing.T) {
	t.Parallel()
	library := newestLibrary(t, "tile.cu",
		"-enable-tile -std=c++20 -gencode=arch=compute_86,code=[sm_86,compute_86] -gencode=arch=compute_100,code=[sm_100,compute_100]")
	dir := filepath.Dir(library)

	wantText(t, mustCuthin(t, dir, "inspect", library, "--json"), `"tileir_86"`, `"tileir"`)
	if row := blameRow(t, blameOf(t, library, "--by", "section"), "Tile IR"); row.Size == 0 {
		t.Errorf("blame gives %+v", row)
	}
	report, _ := runJSON[struct{ Files []inspect.CheckedFile }](t, "check", library, "--arch", "80,89,90")
	var verdicts []inspect.Verdict
	for _, finding := range report.Files[0].GPUs {
		verdicts = append(verdicts, finding.Verdict)
	}
	if diff := cmp.Diff([]inspect.Verdict{inspect.Nothing, inspect.Native, inspect.JIT}, verdicts); diff != "" {
		t.Fatalf("verdicts (-want +got):\n%s", diff)
	}
	wantText(t, strings.Join(report.Files[0].GPUs[2].Reasons, "\n"), "compiles Tile IR (tileir_86)", "driver 620")

	for gpu, want := range map[string][][]string{
		"89":  {{"sm_86"}, {"sm_86", "tileir_86"}},
		"90":  {{"compute_86"}, {"tileir_86"}},
		"100": {{"sm_100"}, {"sm_100", "tileir_86", "tileir_100"}},
	} {
		out := filepath.Join(dir, gpu+".so")
		mustCuthin(t, dir, "thin", library, "--arch", gpu, "--compress", "zstd", "-o", out)
		mustCuthin(t, dir, "verify", library, out, "--arch", gpu)
		if diff := cmp.Diff(want, codeByFatbin(t, out)[".nv_fatbin"]); diff != "" {
			t.Errorf("for sm_%s (-want +got):\n%s", gpu, diff)
		}
		// Both fatbins must have moved together, or cuobjdump would stop at the gap.
		listed := testkit.Run(t, dir, testkit.NewestCUDATool(t, "cuobjdump"), out)
		if got := strings.Count(listed, "Fatbin tile ir code"); got != strings.Count(strings.Join(want[1], " "), "tileir") {
			t.Errorf("for sm_%s, cuobjdump lists %d entries of Tile IR", gpu, got)
		}
	}
	if r := testkit.Try(t, dir, nil, testkit.Cuthin(t), "verify", library, "89.so", "--arch", "100"); r.Code != 1 {
		t.Errorf("the variant for sm_89 verifies for sm_100: %+v", r)
	}

	tileOnly := newestLibrary(t, "tile.cu", "-enable-tile -tile-only -std=c++20 -gencode=arch=compute_86,code=compute_86")
	r := testkit.Try(t, dir, nil, testkit.Cuthin(t), "check", tileOnly, "--arch", "90", "--driver", "580")
	wantText(t, r.Stdout+r.Stderr, "Tile IR 13.5 needs driver 620")
	if r.Code != 1 {
		t.Errorf("check with an old driver exits %d", r.Code)
	}
}

// extractedCubins returns the contents of the cubins that the newest cuobjdump finds in a file, by architecture.
func extractedCubins(t *testing.T, path string) map[string][]byte {
	dir := t.TempDir()
	testkit.Run(t, dir, testkit.NewestCUDATool(t, "cuobjdump"), "-xelf", "all", path)
	files, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	cubins := map[string][]byte{}
	for _, f := range files {
		arch := filepath.Ext(strings.TrimSuffix(f.Name(), ".cubin"))[1:]
		cubins[arch] = testkit.ReadFile(t, filepath.Join(dir, f.Name()))
	}
	return cubins
}

func TestConcatenatedEntriesAreThinned(t *testing.T) {
	t.Parallel()
	// With -lineinfo, the members have names.
	library := newestLibrary(t, "answer.cu", "--concat -lineinfo -gencode=arch=compute_80,code=[sm_80,sm_86,sm_89,sm_90,compute_80]")
	dir, original := filepath.Dir(library), extractedCubins(t, library)

	report, _ := runJSON[struct{ Files []inspect.CheckedFile }](t, "check", library, "--arch", "86")
	if got := report.Files[0].GPUs[0]; got.Verdict != inspect.Native || got.MinDriver != 615 {
		t.Errorf("check finds %+v", got)
	}
	if row := blameRow(t, blameOf(t, library), "answer"); row.Code == 0 {
		t.Errorf("blame gives %+v", row)
	}

	for _, flags := range [][]string{nil, {"--compress", "lz4"}} {
		dir := t.TempDir()
		thin := append([]string{"thin", "--arch", "86,90"}, flags...)
		mustCuthin(t, dir, slices.Concat(thin, []string{library, "-o", "once.so"})...)
		mustCuthin(t, dir, slices.Concat(thin, []string{"once.so", "-o", "twice.so"})...)
		mustCuthin(t, dir, "verify", library, "once.so", "--arch", "86,90")
		want := map[string][]byte{"sm_86": original["sm_86"], "sm_90": original["sm_90"]}
		if got := extractedCubins(t, filepath.Join(dir, "once.so")); len(want["sm_86"]) == 0 || !cmp.Equal(want, got) {
			t.Errorf("with %q, cuobjdump extracts other cubins than the original's two", flags)
		}
		if !bytes.Equal(testkit.ReadFile(t, filepath.Join(dir, "once.so")), testkit.ReadFile(t, filepath.Join(dir, "twice.so"))) {
			t.Errorf("with %q, thinning twice differs from thinning once", flags)
		}
	}

	// A changed byte of a group's code must not pass, whichever member's share of the bytes it lies in.
	mustCuthin(t, dir, "thin", library, "--arch", "86", "-o", "thin.so")
	data := testkit.ReadFile(t, filepath.Join(dir, "thin.so"))
	data[bytes.LastIndex(data, []byte("\x28\xb5\x2f\xfd"))+100] ^= 1
	testkit.WriteFile(t, filepath.Join(dir, "damaged.so"), data)
	if r := testkit.Try(t, dir, nil, testkit.Cuthin(t), "verify", library, "damaged.so", "--arch", "86"); r.Code != 1 {
		t.Errorf("a damaged group verifies: %+v", r)
	}
}

//go:build corpus

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// wheelCupy packs the corpus's installed cupy into a wheel.
func wheelCupy(t testing.TB) string {
	t.Helper()
	tree := filepath.Join(t.TempDir(), "cupy")
	if err := os.CopyFS(tree, os.DirFS(testkit.Corpus(t, "site-packages"))); err != nil {
		t.Fatal(err)
	}
	// What an installer added is no part of a wheel.
	info := filepath.Join(tree, "cupy-12.3.0.dist-info")
	for _, name := range []string{"INSTALLER", "REQUESTED", "direct_url.json"} {
		os.Remove(filepath.Join(info, name))
	}
	return wheelPackTree(t, tree)
}

const wheelFourGPUs = "sm_75,sm_80,sm_86,sm_90"

func TestWheelOfCupy(t *testing.T) {
	t.Parallel()
	input := wheelCupy(t)
	const thrust = "cupy/cuda/thrust.cpython-310-x86_64-linux-gnu.so"

	result := wheelThin(t, nil, input, "--arch", wheelFourGPUs)
	for _, w := range result.Wheels {
		t.Logf("%s: %.1f%% of the fat wheel", w.GPU, 100*float64(w.Size)/float64(result.InputSize))
		if w.GPU == "sm_90" && w.Size > result.InputSize/5 {
			t.Errorf("the sm_90 wheel has %d bytes, over 20%% of %d", w.Size, result.InputSize)
		}
		if got := wheelCubins(t, filepath.Join(wheelUnpack(t, w.Output), thrust)); got != w.GPU {
			t.Errorf("the %s wheel has %s", w.GPU, got)
		}
	}

	variant := wheelThin(t, nil, input, "--arch", "90", "--style", "variant")
	wheelValidate(t, variant.VariantLists[0])
	wheelValidate(t, testkit.WriteFile(t, filepath.Join(t.TempDir(), "variant.json"), wheelMember(t, variant.Wheels[0].Output, "cupy-12.3.0.dist-info/variant.json")))

	t.Run("docs", func(t *testing.T) { wheelFollowsDocs(t, filepath.Dir(input)) })

	// cupy's modules are for another Python than the test's, which installs them and never imports them.
	anyPython := filepath.Join(t.TempDir(), "cupy-12.3.0-py3-none-linux_x86_64.whl")
	if err := os.Link(input, anyPython); err != nil {
		t.Fatal(err)
	}
	for _, style := range []string{"local", "name"} {
		t.Run(style, func(t *testing.T) {
			result := wheelThin(t, nil, anyPython, "--arch", "90", "--style", style, "--index", t.TempDir())
			wheelUnpack(t, result.Wheels[0].Output)
			result.Plain = nil // which --no-deps leaves out
			wheelInstallEveryWay(t, result, []string{"--no-deps"}, func(e wheelEnv) {
				installed := filepath.Join(e.site(), thrust)
				testkit.Run(e, "", testkit.Cuthin(e), "verify", filepath.Join(testkit.Corpus(e, "site-packages"), thrust), installed, "--arch", "90")
			})
		})
	}
}

var wheelDocsSize = regexp.MustCompile(` +[\d.]+ [KM]iB|\d+%`)

// wheelFollowsDocs runs the commands of docs/wheels.md. Sizes may differ, with the zlib that packed the input.
func wheelFollowsDocs(t *testing.T, dir string) {
	for _, tr := range transcripts(t, readPage(t, "docs/wheels.md")) {
		if got := tr.run(t, dir); wheelDocsSize.ReplaceAllString(got, "") != wheelDocsSize.ReplaceAllString(tr.output, "") {
			t.Errorf("%s printed:\n%s\nThe page shows:\n%s", tr.command, got, tr.output)
		}
	}
}

// BenchmarkWheel makes four variants of cupy, in turn with one `wheel unpack` and `wheel pack`.
func BenchmarkWheel(b *testing.B) {
	input, wheel := wheelCupy(b), testkit.PyTool(b, "wheel")
	race(b, contender{{testkit.Cuthin(b), "wheel", input, "--arch", wheelFourGPUs, "-o", "out"}},
		contender{{wheel, "unpack", input}, {wheel, "pack", "cupy-12.3.0"}})
}

//go:build corpus

package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// The DLL was built by nvcc and MSVC. With no driver it finds no device.
func TestSymbolsCallAThinnedMSVCDLL(t *testing.T) {
	t.Parallel()
	wine, fat := testkit.StartWine(t), testkit.Corpus(t, "ggml-cuda.dll")
	d := newSymbolsDir(t)
	if err := os.Symlink(filepath.Join(filepath.Dir(fat), "ggml-base.dll"), d.path("ggml-base.dll")); err != nil {
		t.Fatal(err)
	}
	d.run("cuthin thin --arch sm_86 -o ggml-cuda.dll", fat)
	d.run("cuthin symbols diff ggml-cuda.dll", fat)
	d.run("cuthin symbols implib -o ggml-cuda.lib", fat)
	wine.StandIns(t, d.path("ggml-cuda.dll"))
	for _, exe := range d.linkBoth(`
		void ExitProcess(int); int ggml_backend_cuda_get_device_count(void);
		void start(void) { ExitProcess(40 + ggml_backend_cuda_get_device_count()); }`, ".", "ggml-cuda.lib") {
		if r := wine.Try(t, d.dir, exe); r.Code != 40 {
			t.Errorf("%s: %+v", exe, r)
		}
	}
}

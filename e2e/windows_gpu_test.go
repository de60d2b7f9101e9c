//go:build gpu

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// TestWindowsDLLOnGPU gives Linux's driver the fatbins of DLLs that nvcc.exe built under wine.
// To build on one machine and run on another, set CUTHIN_WINDOWS_PREBUILT to a new folder,
// run TestWindowsDLLOnGPU/build, and take the folder along. The GPU must be Hopper.
func TestWindowsDLLOnGPU(t *testing.T) {
	dir := os.Getenv("CUTHIN_WINDOWS_PREBUILT")
	if dir == "" {
		dir = t.TempDir()
	}
	t.Run("build", func(t *testing.T) {
		if _, err := os.Stat(filepath.Join(dir, "release.json")); err == nil {
			return
		}
		p := newWindowsProject(t, windowsLibraries())
		p.cuthin("release")
		if err := os.CopyFS(dir, os.DirFS(p.path("dist"))); err != nil {
			t.Fatal(err)
		}
	})
	t.Run("run", func(t *testing.T) {
		if _, err := os.Stat(filepath.Join(dir, "release.json")); err != nil {
			testkit.Missing(t, "the DLLs: %v", err)
		}
		work := t.TempDir()
		testkit.Run(t, work, testkit.Tool(t, "nvcc"), gpuSource(t, "link_and_run.c"), "-o", "link_and_run", "-lcuda")
		for dll, answer := range map[string]string{"linked.dll": "905\n", "whole.dll": "900\n"} {
			for variant, want := range map[string]string{"fat": answer, "sm_90": answer, "sm_80": "error 209"} {
				file := registeredFatbin(t, filepath.Join(dir, variant, dll))
				r := testkit.Try(t, work, nil, "./link_and_run", "cubin", file)
				if !strings.Contains(r.Stdout+r.Stderr, want) {
					t.Errorf("%s/%s: want %q, got %+v", variant, dll, want, r)
				}
			}
		}
	})
}

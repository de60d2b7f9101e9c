//go:build gpu

package e2e

import (
	"path/filepath"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// This test needs a Hopper GPU, and CUDA 13 on PATH.
func TestThinnedFatbinLinksAtRunTimeOnGPU(t *testing.T) {
	t.Parallel()
	dir, nvcc := t.TempDir(), testkit.Tool(t, "nvcc")
	library := installedLibrary(t, "libnvJitLink.so.13")
	testkit.Run(t, dir, testkit.Tool(t, "gcc"), fixtureSrc(t, "jitlink.c"), "-o", "jitlink", "-ldl")
	testkit.Run(t, dir, nvcc, gpuSource(t, "link_and_run.c"), "-o", "link_and_run", "-lcuda")
	testkit.Run(t, dir, nvcc, "-fatbin", "-rdc=true", "-arch=sm_90a", "-gencode=arch=compute_80,code=[sm_80,compute_80]",
		fixtureSrc(t, "answer.cu"), "-o", "fat.fatbin")
	mustCuthin(t, dir, "thin", "fat.fatbin", "--arch", "90", "-o", "thin.fatbin")
	if fileSize(t, filepath.Join(dir, "thin.fatbin")) >= fileSize(t, filepath.Join(dir, "fat.fatbin")) {
		t.Fatal("nothing was dropped, so this test shows nothing")
	}

	for _, input := range []string{"fat.fatbin", "thin.fatbin"} {
		if r := testkit.Try(t, dir, nil, "./link_and_run", "fatbin", input); r.Stdout != "901\n" {
			t.Errorf("%s, linked by the driver: %+v", input, r)
		}
		for arch, want := range map[string]string{"sm_90": "900\n", "sm_90a": "901\n"} {
			cubin := input + "." + arch
			testkit.WriteFile(t, filepath.Join(dir, "jobs"), "-arch="+arch+",-no-cache "+input+" "+cubin)
			testkit.Run(t, dir, "./jitlink", library, "jobs")
			if r := testkit.Try(t, dir, nil, "./link_and_run", "cubin", cubin); r.Stdout != want {
				t.Errorf("%s, linked by nvJitLink for %s: %+v; want %q", input, arch, r, want)
			}
		}
	}
}

//go:build gpu

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/testkit"
)

// loadersFirstGPU asks nvidia-smi, as a second opinion.
func loadersFirstGPU(t *testing.T) (gpu fatbin.Arch) {
	t.Helper()
	capability := testkit.Run(t, "", testkit.Tool(t, "nvidia-smi"), "--id=0", "--query-gpu=compute_cap", "--format=csv,noheader")
	if err := gpu.UnmarshalText([]byte(strings.TrimSpace(capability))); err != nil {
		t.Fatal(err)
	}
	return gpu
}

func TestLoadersOnGPU(t *testing.T) {
	gpu, other := loadersFirstGPU(t).String(), "sm_75"
	if gpu == other {
		other = "sm_80"
	}
	nvcc, err := filepath.EvalSymlinks(testkit.Tool(t, "nvcc"))
	if err != nil {
		t.Fatal(err)
	}
	p := copyBuildProject(t, "small", "small", filepath.Dir(filepath.Dir(nvcc)))
	p.cuthin("release", "--arch", gpu+","+other)
	hosts := [][]string{
		{p.cc(testkit.Path(t, "testdata", "loaders", "spike.c"), "-Iinclude", "-Idist")},
		{testkit.Tool(t, "python3"), testkit.Path(t, "testdata", "loaders", "spike.py")},
	}
	expect := func(setting string, code int, want string) {
		t.Helper()
		env := []string{"PYTHONPATH=" + p.path("dist"), "CUDA_DEVICE_ORDER=PCI_BUS_ID", "CUDA_VISIBLE_DEVICES=0", "CUTHIN_ARCH=", setting}
		for _, host := range hosts {
			if r := testkit.Try(t, p.dir, env, host[0], host[1:]...); r.Code != code || !strings.Contains(r.Stdout, want) {
				t.Errorf("%s with %s: got %+v, want exit %d and %q", filepath.Base(host[0]), setting, r, code, want)
			}
		}
	}
	remove := func(variant string) {
		if err := os.RemoveAll(p.path("dist/" + variant)); err != nil {
			t.Fatal(err)
		}
	}

	const blurred = "/libblur.so\n1 2 1 2 4 2 1 2 1\n"
	expect("CUTHIN_ARCH=", 0, "dist/"+gpu+blurred)
	expect("CUTHIN_ARCH=fat", 0, "dist/fat"+blurred)
	expect("CUTHIN_ARCH="+other, 2, "dist/"+other+"/libblur.so\nCUDA error ") // so the choice does matter
	expect("CUDA_VISIBLE_DEVICES=", 2, "dist/fat/libblur.so\nCUDA error 100\n")
	remove(gpu)
	expect("CUTHIN_ARCH=", 0, "dist/fat"+blurred)
	remove("fat")
	expect("CUTHIN_ARCH=", 1, "no variant here serves "+gpu+" (from the NVIDIA driver)")
	expect("CUDA_VISIBLE_DEVICES=", 1, "the NVIDIA driver sees no GPU")
}

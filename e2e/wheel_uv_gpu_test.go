//go:build gpu

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// CUTHIN_UV names uv, on a machine without the tools of `mage tools`.
func TestUVPicksTheVariantOnGPU(t *testing.T) {
	gpu := loadersFirstGPU(t)
	python := testkit.Tool(t, "python3")
	nvcc, err := filepath.EvalSymlinks(testkit.Tool(t, "nvcc"))
	if err != nil {
		t.Fatal(err)
	}
	p := wheelExample(t, filepath.Dir(filepath.Dir(nvcc)))
	p.edit("cuthin.toml", "[wheel]\n", "[wheel]\nstyle = 'variant'\n")
	wheelRelease(p, "--arch", "sm_75,sm_80,native")
	url := wheelServe(t, p.path("dist/index/variants"))

	machine := []string{"PATH=" + os.Getenv("PATH"), "LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH")}
	for _, c := range []struct {
		env   []string
		label string
	}{
		{machine, "sm" + gpu.Short()},
		{uvMachine(t), ""}, // uv sees no GPU, and takes the fat wheel
	} {
		site := uvInstall(t, python, c.env, "--index-url", url, "blur")
		if got := uvLabel(t, site); got != c.label {
			t.Errorf("with %q, uv took the variant %q, want %q", c.env, got, c.label)
		}
		r := testkit.Try(t, site, []string{"PYTHONPATH=" + site, "CUDA_DISABLE_PTX_JIT=1"}, python, "-c", wheelBlurCheck)
		t.Log(r.Stdout, r.Stderr)
		if !strings.HasPrefix(r.Stdout, "right") {
			t.Errorf("the variant %q gives a wrong answer", c.label)
		}
	}
}

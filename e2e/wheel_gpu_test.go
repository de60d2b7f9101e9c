//go:build gpu

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// wheelBlurCheck compares the installed package's result with the same blur in plain Python.
const wheelBlurCheck = `
import math, random, blur
random.seed(1)
width, height, radius = 37, 21, 3
image = [[random.random() for _ in range(width)] for _ in range(height)]
weight = {i: math.comb(2 * radius, radius + i) / 4**radius for i in range(-radius, radius + 1)}
pixel = lambda x, y: image[min(max(y, 0), height - 1)][min(max(x, 0), width - 1)]
got = blur.blur(image, radius)
error = max(abs(got[y][x] - sum(weight[i] * weight[j] * pixel(x + i, y + j) for i in weight for j in weight))
            for y in range(height) for x in range(width))
print("right" if error < 1e-5 else "wrong", error, blur.blur_loader.choose())
print(*{line.split()[-1] for line in open("/proc/self/maps") if "libcudart" in line})
`

// The shared runtime comes from NVIDIA's wheel, which python3 must have already: no index is asked.
func TestWheelOnGPU(t *testing.T) {
	python := testkit.Tool(t, "python3")
	nvcc, err := filepath.EvalSymlinks(testkit.Tool(t, "nvcc"))
	if err != nil {
		t.Fatal(err)
	}
	for _, cudart := range []string{"static", "shared"} {
		t.Run(cudart, func(t *testing.T) {
			t.Parallel()
			p := wheelExample(t, filepath.Dir(filepath.Dir(nvcc)))
			p.edit("cuthin.toml", "[wheel]", "cudart = '"+cudart+"'\n[wheel]")
			result := wheelRelease(p, "--arch", "sm_75,native")
			w := result.Wheels[len(result.Wheels)-1]

			prefix := t.TempDir()
			t.Log(testkit.Run(t, "", python, "-m", "pip", "--isolated", "--disable-pip-version-check", "install", "--no-index", "--prefix", prefix, w.Output))
			site, _ := filepath.Glob(filepath.Join(prefix, "lib", "*", "site-packages"))
			debian, _ := filepath.Glob(filepath.Join(prefix, "local", "lib", "*", "dist-packages"))
			env := []string{"PYTHONPATH=" + strings.Join(append(site, debian...), string(os.PathListSeparator)), "CUDA_DISABLE_PTX_JIT=1"}
			r := testkit.Try(t, prefix, env, python, "-c", wheelBlurCheck)
			t.Log(r.Stdout, r.Stderr)
			if !strings.HasPrefix(r.Stdout, "right") || strings.Contains(r.Stdout, "site-packages/nvidia/") != (cudart == "shared") {
				t.Error("the answer is wrong, or the runtime came from the wrong place")
			}
		})
	}
}

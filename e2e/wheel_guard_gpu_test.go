//go:build gpu

package e2e

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// forkAfterImport leaves the rest of a script to a child, once the guard and the loader have both asked for the GPUs.
const forkAfterImport = `import os, sys, blur
blur.blur_loader.choose()
if child := os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
`

const timeTheGuard = `import time
start = time.perf_counter()
import _cuthin_guard_blur
print(1000 * (time.perf_counter() - start))`

func TestTheGuardOnGPU(t *testing.T) {
	nvcc, err := filepath.EvalSymlinks(testkit.Tool(t, "nvcc"))
	if err != nil {
		t.Fatal(err)
	}
	gpu := loadersFirstGPU(t).Short()
	if gpu[0] == '8' {
		testkit.Missing(t, "a GPU that does not run code for sm_80")
	}
	p := wheelExample(t, filepath.Dir(filepath.Dir(nvcc)))
	p.edit("cuthin.toml", "[wheel]", "[wheel]\nstyle = 'name'")
	wheelRelease(p, "--arch", "80,"+gpu)

	python := testkit.Tool(t, "python3")
	install := func(requirement string) (site string) {
		site = t.TempDir()
		p.run(python, "-m", "pip", "--isolated", "--disable-pip-version-check", "install", "--no-index", "--find-links", "dist/wheels", "--target", site, requirement)
		return site
	}
	run := func(site, code string, env ...string) testkit.Result {
		return testkit.Try(t, site, append([]string{"CUDA_DISABLE_PTX_JIT=1", "CUTHIN_ARCH="}, env...), python, "-W", "always", "-c", code)
	}

	wrong := install("blur[sm80]")
	advice := "blur[sm" + gpu + "]==1.0"
	uuid := strings.TrimSpace(testkit.Run(t, "", testkit.Tool(t, "nvidia-smi"), "--id=0", "--query-gpu=uuid", "--format=csv,noheader"))
	for setting, stops := range map[string]bool{
		"CUTHIN_ARCH=":                      true,
		"CUDA_VISIBLE_DEVICES=0":            true,
		"CUDA_VISIBLE_DEVICES=" + uuid[:12]: true,
		"CUDA_VISIBLE_DEVICES=":             false,
		"CUDA_VISIBLE_DEVICES=-1":           false,
	} {
		r := run(wrong, "import blur", setting)
		if (r.Code != 0) != stops || strings.Contains(r.Stderr, `Run: pip install "`+advice+`"`) != stops {
			t.Errorf("the wheel for sm_80 with %s: %+v", setting, r)
		}
	}

	right := install(advice)
	for where, code := range map[string]string{"the process": wheelBlurCheck, "a forked child": forkAfterImport + wheelBlurCheck} {
		if r := run(right, code); r.Code != 0 || !strings.HasPrefix(r.Stdout, "right") || strings.Contains(r.Stderr, "fork") {
			t.Errorf("in %s: %+v", where, r)
		}
	}

	for _, setting := range []string{"CUTHIN_ARCH=", "CUTHIN_ARCH=" + gpu} {
		var times []float64
		for range 11 {
			r := run(right, timeTheGuard, setting)
			took, err := strconv.ParseFloat(strings.TrimSpace(r.Stdout), 64)
			if err != nil {
				t.Fatalf("%+v", r)
			}
			times = append(times, took)
		}
		slices.Sort(times)
		t.Logf("with %s the guard takes %.1f ms (the median of 11 fresh processes, from %.1f to %.1f)", setting, times[5], times[0], times[10])
	}
}

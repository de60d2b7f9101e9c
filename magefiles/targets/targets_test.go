package targets

import (
	"context"
	"debug/elf"
	"os"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

func TestErrorsNameMagesOptions(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("CUDAARCHS", "")
	t.Setenv("TORCH_CUDA_ARCH_LIST", "")
	if err := Build(t.Context(), nil, nil, nil, nil, nil); err == nil || !strings.Contains(err.Error(), "with -file,") {
		t.Errorf("with no manifest: %v", err)
	}
	writeProject(t)
	if err := Build(t.Context(), nil, nil, nil, nil, nil); err == nil || !strings.Contains(err.Error(), "give -arch, as in -arch=sm_86") {
		t.Errorf("with no GPU: %v", err)
	}
}

func writeProject(t *testing.T) {
	testkit.WriteFile(t, "cuthin.toml", `
[[library]]
name = "a"
sources = "*.c*"
exports = "*"

[[program]]
name = "t"
sources = "test/t.c"
test = true

[wheel]
name = "a"
version = "1"
`)
	testkit.WriteFile(t, "a.c", "int a;")
	testkit.WriteFile(t, "test/t.c", "int main(void) {}")
	t.Setenv("CUDA_VISIBLE_DEVICES", "") // whichever GPU is here, the fat variant is tested
}

// A target is one of them, with its GPU and its manifest chosen.
type target func(ctx context.Context, debug, keepGoing *bool, distDir *string) error

var everyTarget = map[string]target{
	"build": func(ctx context.Context, debug, keepGoing *bool, distDir *string) error {
		return Build(ctx, new("sm_80"), nil, debug, keepGoing, distDir)
	},
	"release:thin": func(ctx context.Context, debug, keepGoing *bool, distDir *string) error {
		return Release{}.Thin(ctx, new("sm_80"), nil, debug, keepGoing, distDir)
	},
	"release:wheels": func(ctx context.Context, debug, keepGoing *bool, distDir *string) error {
		return Release{}.Wheels(ctx, new("sm_80"), nil, debug, keepGoing, distDir)
	},
	"release:test": func(ctx context.Context, debug, keepGoing *bool, distDir *string) error {
		return Release{}.Test(ctx, new("sm_80"), nil, debug, keepGoing, distDir)
	},
	"install": func(ctx context.Context, debug, keepGoing *bool, distDir *string) error {
		return Install(ctx, new("prefix"), new("sm_80"), nil, debug, keepGoing, distDir)
	},
}

func TestEveryTargetTakesDebugAndDistDir(t *testing.T) {
	t.Setenv("CUDA_HOME", testkit.CUDA(t, "12.9"))
	t.Chdir(t.TempDir())
	writeProject(t)
	testkit.WriteFile(t, "kernel.cu", "__global__ void k() {}") // a wheel needs device code
	for name, run := range everyTarget {
		t.Run(name, func(t *testing.T) {
			defer os.RemoveAll("out")
			if err := run(t.Context(), new(true), nil, new("out")); err != nil {
				t.Fatal(err)
			}
			library, err := elf.Open("out/fat/liba.so")
			if err != nil {
				t.Fatal(err)
			}
			defer library.Close()
			if library.Section(".debug_info") == nil {
				t.Error("the library has no debug information")
			}
		})
	}
}

func TestEveryTargetTakesKeepGoing(t *testing.T) {
	t.Setenv("CUDA_HOME", testkit.CUDA(t, "12.9"))
	t.Chdir(t.TempDir())
	writeProject(t)
	testkit.WriteFile(t, "first.c", "#error")
	testkit.WriteFile(t, "second.c", "#error")
	for name, run := range everyTarget {
		err := run(t.Context(), nil, new(true), nil)
		if err == nil || !strings.Contains(err.Error(), "first.c") || !strings.Contains(err.Error(), "second.c") {
			t.Errorf("%s does not report both sources: %v", name, err)
		}
	}
}

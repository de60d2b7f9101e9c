package toolkit

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/testkit"
)

// bare hides every toolkit and installer, and returns the empty cache's folder for toolkits.
func bare(t *testing.T) string {
	for _, name := range []string{"CUDA_HOME", "CUDA_PATH", "PATH", "CONDA_PREFIX", "MAMBA_EXE", "CONDA_EXE", PythonVariable} {
		t.Setenv(name, "")
	}
	cache, usual := t.TempDir(), usualFolders
	t.Setenv("XDG_CACHE_HOME", cache)
	usualFolders = nil
	t.Cleanup(func() { usualFolders = usual })
	return filepath.Join(cache, "cuthin")
}

func symlink(t *testing.T, target, link string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(link), 0o777), os.Symlink(target, link)); err != nil {
		t.Fatal(err)
	}
}

func TestFindLooksInOrder(t *testing.T) {
	old, new := testkit.CUDA(t, "12.9"), testkit.CUDA(t, "13.1")
	cache, usual, bin := bare(t), t.TempDir(), t.TempDir()
	symlink(t, old, filepath.Join(usual, "cuda-9.2"))
	symlink(t, new, filepath.Join(usual, "cuda-13.1"))
	symlink(t, filepath.Join(new, "bin", "nvcc"), filepath.Join(bin, "nvcc"))
	// Each place that is added goes before all earlier ones.
	for _, c := range []struct {
		source, version string
		add             func()
	}{
		{cacheSource, "12.9.", func() { symlink(t, old, filepath.Join(cache, "toolkit-12.9")) }},
		{"the usual folder", "13.1.", func() { usualFolders = []string{filepath.Join(usual, "cuda-*")} }},
		{"CONDA_PREFIX", "12.9.", func() { t.Setenv("CONDA_PREFIX", old) }},
		{"PATH", "13.1.", func() { t.Setenv("PATH", bin) }},
		{"CUDA_PATH", "12.9.", func() { t.Setenv("CUDA_PATH", old) }},
		{"CUDA_HOME", "13.1.", func() { t.Setenv("CUDA_HOME", new) }},
	} {
		c.add()
		if k, err := Find(t.Context(), Options{}); err != nil || k.Source != c.source || !strings.HasPrefix(k.Version, c.version) {
			t.Fatalf("with %s: %v", c.source, err)
		}
	}
	if k, err := Find(t.Context(), Options{Version: "12.9"}); err != nil || k.Source != "CUDA_PATH" {
		t.Errorf("asking for 12.9: %v", err)
	}
	if _, err := Find(t.Context(), Options{Version: "12.4"}); !errors.Is(err, ErrNone) || !strings.Contains(err.Error(), "only 13.1.") {
		t.Errorf("asking for 12.4: %v", err)
	}
}

func TestFindTakesCondasTargetFolderAndLooseVersions(t *testing.T) {
	root, _ := filepath.EvalSymlinks(testkit.CUDA(t, "12.9"))
	bare(t)
	targets, _ := filepath.Glob(filepath.Join(root, "targets", "*"))
	t.Setenv("CUDA_PATH", targets[0])
	for _, version := range []string{"", "12", "12.9.86", "12.9.1"} {
		if k, err := Find(t.Context(), Options{Version: version}); err != nil || k.Root != root {
			t.Errorf("asking for %q: %v", version, err)
		}
	}
	if _, err := Find(t.Context(), Options{Version: "13"}); !errors.Is(err, ErrNone) {
		t.Errorf("asking for 13: %v", err)
	}
}

func TestToolkitKnowsItself(t *testing.T) {
	for version, hasPascal := range map[string]bool{"12.9": true, "13.1": false} {
		k, err := open(t.Context(), testkit.CUDA(t, version), "")
		if err != nil {
			t.Fatal(err)
		}
		var gpus []string
		for _, gpu := range k.GPUs() {
			gpus = append(gpus, gpu.String())
		}
		listed := strings.Fields(testkit.Run(t, "", k.Tool("nvcc"), "--list-gpu-code"))
		if slices.Sort(gpus); !slices.Equal(gpus, slices.Sorted(slices.Values(listed))) {
			t.Errorf("%s builds for %q, but nvcc lists %q", version, gpus, listed)
		}
		if got := k.CheckArch(fatbin.Arch{Number: 61}) == nil; got != hasPascal || k.CheckArch(fatbin.Arch{Number: 100, Suffix: fatbin.Family}) != nil {
			t.Errorf("%s builds for %v", version, k.Archs)
		}
		if !k.RenamesSources() || !k.HasOption("--frandom-seed") || k.HasOption("--frandom") || len(k.LibDirs()) != 2 || len(k.IncludeDirs()) == 0 {
			t.Errorf("%s: options or folders are wrong: %q %q", version, k.LibDirs(), k.IncludeDirs())
		}
	}
}

func TestWithNothingToInstallWith(t *testing.T) {
	whole := testkit.CUDA(t, "12.9")
	cache := bare(t)
	// What an interrupted installation left must not be taken for a toolkit.
	symlink(t, whole, filepath.Join(cache, "toolkit-12.9"))
	testkit.WriteFile(t, filepath.Join(cache, "toolkit-12.9"+unfinished), "")
	_, err := Find(t.Context(), Options{Install: true})
	if !errors.Is(err, ErrNone) || !strings.Contains(err.Error(), "no micromamba, mamba or conda") || !strings.Contains(err.Error(), "CUDA_HOME") {
		t.Errorf("got %v", err)
	}
}

func TestWithoutCondaTheToolkitComesFromWheels(t *testing.T) {
	python := testkit.PyTool(t, "python")
	newest := filepath.Dir(filepath.Dir(testkit.NewestCUDATool(t, "nvcc")))
	cache := bare(t)
	t.Setenv(PythonVariable, python)
	if what, err := WouldInstall(""); what != "CUDA 13.1 from NVIDIA's wheels" || err != nil {
		t.Errorf("would install %q, %v", what, err)
	}
	if _, err := Find(t.Context(), Options{Version: "12.9", Install: true}); err == nil || !strings.Contains(err.Error(), "nvcc only from CUDA 13 on") {
		t.Errorf("CUDA 12: %v", err)
	}

	t.Setenv("PIP_NO_INDEX", "1")
	t.Setenv("PIP_FIND_LINKS", t.TempDir())
	t.Setenv("UV", "")
	_, err := Find(t.Context(), Options{Install: true})
	left, _ := filepath.Glob(filepath.Join(cache, "*", "*"))
	if err == nil || !strings.Contains(err.Error(), "check the network, the version and pip's index") || left != nil {
		t.Errorf("with no index: %v, leaving %q", err, left)
	}

	symlink(t, newest, filepath.Join(cache, "toolkit-13.1-wheels", "nvidia", "cu13"))
	if k, err := Find(t.Context(), Options{}); err != nil || k.Source != cacheSource || len(k.LibDirs()) == 0 {
		t.Errorf("once it is there: %+v, %v", k, err)
	}
}

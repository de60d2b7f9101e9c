//go:build mage

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/cuthin/cuthin/internal/build/toolkit"
)

func notice(line string) { fmt.Fprintln(os.Stderr, line) }

// newestToolkit comes from NVIDIA's wheels, since conda-forge is some releases behind. CUDA 12's nvJitLink comes with it.
var newestToolkit = []string{
	"nvidia-cuda-nvcc==13.5.37", "nvidia-nvvm==13.5.37", "nvidia-cuda-crt==13.5.37", "nvidia-cuda-runtime==13.5.37",
	"nvidia-cuda-tileiras==13.5.37", "nvidia-cuda-cuobjdump==13.5.37", "nvidia-nvjitlink==13.5.37",
	"nvidia-nvjitlink-cu12==12.9.86",
}

// pythonBuildTools run in the interpreter of pytools, which has the rest of what they need.
var pythonBuildTools = []string{"build==1.6.1", "pyproject-hooks==1.3.3", "nanobind==3.1.0", "trove-classifiers==2026.9.21.13"}

// Tools installs what the tests use into the user's cache: three CUDA toolkits, sccache, patchelf and Python's packaging tools.
func Tools(ctx context.Context) error {
	for _, version := range []string{"12.9", "13.1"} {
		if _, err := toolkit.Install(ctx, version, notice); err != nil {
			return err
		}
	}
	if err := installArm64Runtime(ctx); err != nil {
		return err
	}
	// Debian's sccache is built without Redis.
	if err := installConda(ctx, "sccache", "sccache=0.11"); err != nil {
		return err
	}
	if err := installConda(ctx, "pytools", "python=3.12", "pip", "uv", "wheel", "auditwheel=6.6", "ruff", "mypy", "jsonschema", "pybind11", "numpy", "scikit-build-core"); err != nil {
		return err
	}
	if err := installConda(ctx, "python-3.11", "python=3.11"); err != nil {
		return err
	}
	if err := installWheels(ctx, "toolkit-newest", newestToolkit...); err != nil {
		return err
	}
	if err := withPip(ctx, "pybuild", "install", "--target", pythonBuildTools...); err != nil {
		return err
	}
	// conda-forge's uv is too old to pick variant wheels.
	if err := withPip(ctx, "uv", "install", "--target", "uv==0.13.15"); err != nil {
		return err
	}
	// auditwheel takes patchelf from PyPI, and that lays a file out otherwise than Debian's does.
	return withPip(ctx, "patchelf", "install", "--target", "patchelf==0.19.3.0")
}

func installArm64Runtime(ctx context.Context) error {
	cuda, err := toolkit.Install(ctx, "12.9", notice)
	if err == nil {
		_, err = cuda.Arm64(ctx, toolkit.Options{Install: true, Notice: notice}, false)
	}
	return err
}

// Corpus installs the real binaries that the corpus tests and the benchmarks read, about 4 GB, into the user's cache.
func Corpus(ctx context.Context) error {
	notice("The corpus includes libraries under NVIDIA's licence, which installing them accepts.")
	if err := Tools(ctx); err != nil {
		return err
	}
	if err := downloadWheels(ctx); err != nil {
		return err
	}
	if err := installWindowsTools(ctx); err != nil {
		return err
	}
	for _, p := range [][2]string{
		{"libnvjpeg", "12.4.0.76"},
		{"libcurand", "10.3.10.19"},
		{"libxgboost", "3.2.0=cuda129*"},
		{"libcublas", "12.9.1.4"},
		{"libcurand-static", "10.4.1.81"},
		{"cupy", "12.3.0"},
	} {
		if err := installConda(ctx, "corpus/"+p[0], "--no-deps", p[0]+"="+p[1]); err != nil {
			return err
		}
	}
	if err := installConda(ctx, "corpus/conda", "conda"); err != nil {
		return err
	}
	if err := installConda(ctx, "corpus/python-arm64", "--platform", "linux-aarch64", "python=3.12", "pip"); err != nil {
		return err
	}
	if err := installConda(ctx, "corpus/apptainer", "apptainer=1.4.5"); err != nil {
		return err
	}
	const archive = "node-llama-cpp-win-x64-cuda-3.21.1.tgz"
	return install("corpus/llama", archive, func(dir string) error {
		err := os.MkdirAll(dir, 0o777)
		if err == nil {
			err = run(ctx, dir, nil, "npm", "pack", "--silent", "@node-llama-cpp/win-x64-cuda@3.21.1")
		}
		if err == nil {
			err = run(ctx, dir, nil, "tar", "xf", archive)
		}
		if err != nil {
			return err
		}
		return os.Remove(filepath.Join(dir, archive))
	})
}

// install fills a folder of the cache, unless an earlier run finished filling it with the same contents.
func install(name, contents string, fill func(dir string) error) error {
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	dir := filepath.Join(cache, "cuthin", name)
	stamp := filepath.Join(dir, ".installed")
	if old, err := os.ReadFile(stamp); err == nil && string(old) == contents {
		return nil
	}
	notice("installing " + dir)
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := fill(dir); err != nil {
		return err
	}
	return os.WriteFile(stamp, []byte(contents), 0o666)
}

// installWheels unpacks wheels as a build does that finds no toolkit and no conda.
func installWheels(ctx context.Context, name string, requirements ...string) error {
	return install(name, strings.Join(requirements, " "), func(dir string) error {
		return toolkit.UnpackWheels(ctx, filepath.Join(dir, "..", "pytools", "bin", "python"), dir, requirements...)
	})
}

func installConda(ctx context.Context, name string, specs ...string) error {
	return install(name, strings.Join(specs, " "), func(dir string) error {
		manager, err := toolkit.Installer()
		if err != nil {
			return err
		}
		return toolkit.CreatePrefix(ctx, manager, dir, "13.1", specs...)
	})
}

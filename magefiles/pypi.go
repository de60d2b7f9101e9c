//go:build mage

package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The platforms of the corpus's wheels, each as the tags that pip may choose from.
var (
	linuxX86   = manylinux("x86_64")
	linuxARM   = manylinux("aarch64")
	windowsX86 = []string{"win_amd64"}
)

// manylinux returns the tags that Debian 12 can load. Given one tag, pip does not try the older ones.
func manylinux(machine string) (tags []string) {
	for _, glibc := range []string{"2014", "_2_24", "_2_27", "_2_28", "_2_31", "_2_34", "_2_35"} {
		tags = append(tags, "manylinux"+glibc+"_"+machine)
	}
	return tags
}

// corpusWheels are kept as PyPI serves them, each in a folder of its own.
var corpusWheels = []struct {
	folder, requirement string
	platforms           []string
}{
	{"xgboost", "xgboost==3.5.0", linuxX86},
	{"cupy", "cupy-cuda12x==14.3.0", linuxX86},
	{"bitsandbytes", "bitsandbytes==0.51.0", linuxX86},
	{"onnxruntime", "onnxruntime-gpu==1.32.0", linuxX86},
	{"vllm", "vllm==0.36.0", linuxX86},
	{"windows", "bitsandbytes==0.51.0", windowsX86},
	{"aarch64", "xgboost==3.5.0", linuxARM},
}

func downloadWheels(ctx context.Context) error {
	for _, w := range corpusWheels {
		args := []string{w.requirement}
		for _, platform := range w.platforms {
			args = append(args, "--platform", platform)
		}
		if err := withPip(ctx, "corpus/wheels/"+w.folder, "download", "--dest", args...); err != nil {
			return err
		}
	}
	if err := installConda(ctx, "corpus/twine", "twine"); err != nil {
		return err
	}
	// What they import, apart from numpy, which Tools installs, and PyTorch, which takes several GB.
	imports := []string{"scipy==1.18.1", "cuda-pathfinder==1.10.2", "cuda-bindings==12.9.11"}
	return withPip(ctx, "corpus/imports", "install", "--target", imports...)
}

// withPip fills a folder of the cache with a command of the pip that Tools installs. folderFlag names the folder to pip.
func withPip(ctx context.Context, name, command, folderFlag string, args ...string) error {
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	python := filepath.Join(cache, "cuthin", "pytools", "bin", "python")
	pip := []string{python, "-m", "pip", command, "--quiet", "--no-deps", "--only-binary=:all:", "--no-cache-dir"}
	return install(name, strings.Join(args, " "), func(dir string) error {
		return run(ctx, "", []string{"PIP_ROOT_USER_ACTION=ignore"}, slices.Concat(pip, []string{folderFlag, dir}, args)...)
	})
}

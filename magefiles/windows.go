//go:build mage

package main

import "context"

// installWindowsTools installs what builds a DLL under wine: NVIDIA's compiler and
// runtime, and Zig, whose program holds a clang and an lld-link for Windows.
func installWindowsTools(ctx context.Context) error {
	return withPip(ctx, "corpus/windows-tools", "install", "--target", "--platform=win_amd64", "--no-compile",
		"nvidia-cuda-nvcc==13.0.88", "nvidia-nvvm==13.0.88", "nvidia-cuda-crt==13.0.88", "nvidia-cuda-runtime==13.0.96",
		"ziglang==0.14.1")
}

package testkit

import "testing"

// Arm64Runtime returns the static runtime of CUDA 12.9 for arm64, which a cross build would otherwise download.
func Arm64Runtime(t testing.TB) string {
	t.Helper()
	return cached(t, "tools", "runtime-12.9-arm64", "lib", "libcudart_static.a")
}

// Arm64Python returns conda-forge's CPython 3.12 for arm64, which runs under qemu.
func Arm64Python(t testing.TB) string {
	t.Helper()
	return cached(t, "corpus", "corpus", "python-arm64", "bin", "python3.12")
}

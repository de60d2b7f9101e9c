package testkit

import "testing"

// NewestCUDATool returns the path of a program, such as nvcc or tileiras, of the newest pinned toolkit.
func NewestCUDATool(t testing.TB, name string) string {
	t.Helper()
	return cached(t, "tools", "toolkit-newest", "nvidia", "cu13", "bin", name)
}

// JitLink returns the path of the library nvJitLink of CUDA "12" or "13".
func JitLink(t testing.TB, major string) string {
	t.Helper()
	return cached(t, "tools", "toolkit-newest", "nvidia", "*", "lib", "libnvJitLink.so."+major)
}

package testkit

import (
	"os"
	"testing"
)

// NewUV returns the path of a uv that can pick variant wheels. CUTHIN_UV, if set, names one.
func NewUV(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("CUTHIN_UV"); path != "" {
		return path
	}
	return cached(t, "tools", "uv", "bin", "uv")
}

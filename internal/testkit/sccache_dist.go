package testkit

import "testing"

// SccacheDist returns the path of sccache's program for the scheduler and the workers.
func SccacheDist(t testing.TB) string {
	t.Helper()
	return cached(t, "workers", "sccache-dist", "bin", "sccache-dist")
}

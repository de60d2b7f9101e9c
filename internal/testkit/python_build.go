package testkit

import "testing"

// PythonBuildTools returns a folder for PYTHONPATH, with the packages build, nanobind and trove-classifiers.
func PythonBuildTools(t testing.TB) string {
	t.Helper()
	return cached(t, "tools", "pybuild")
}

// OtherPython returns the path of a Python 3.11 with its headers. That of [PyTool] is 3.12.
func OtherPython(t testing.TB) string {
	t.Helper()
	return cached(t, "tools", "python-3.11", "bin", "python")
}

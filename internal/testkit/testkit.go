// Package testkit finds and runs the real tools that judge cuthin's output in tests.
package testkit

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// Missing skips the test and says what it lacks. Under CI=true it fails instead.
// Since go test hides skips, it also adds a line to the file that CUTHIN_SKIP_LOG names.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("missing: "+format, args...)
	}
	if log, err := os.OpenFile(os.Getenv("CUTHIN_SKIP_LOG"), os.O_WRONLY|os.O_APPEND, 0); err == nil {
		fmt.Fprintf(log, format+"\n", args...)
		log.Close()
	}
	t.Skipf("SKIPPED, missing: "+format, args...)
}

// Tool returns the path of the first of the named programs that is on PATH.
// One that is too old, or of another maker, counts as missing: see [requirements].
func Tool(t testing.TB, names ...string) string {
	t.Helper()
	path, lack := find(names...)
	if path == "" {
		Missing(t, "%s; .ci/run lists the packages that the tests use", lack)
	}
	return path
}

// Found at start, since tests may move HOME and the working folder.
var (
	userCache, _ = os.UserCacheDir()
	startDir, _  = os.Getwd()
	startEnv     = os.Environ()
)

func cached(t testing.TB, target string, rel ...string) string {
	t.Helper()
	pattern := filepath.Join(append([]string{userCache, "cuthin"}, rel...)...)
	matches, _ := filepath.Glob(pattern)
	if len(matches) == 0 {
		Missing(t, "%s; run go tool mage %s", pattern, target)
	}
	path, err := filepath.EvalSymlinks(matches[0])
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// CUDA returns the root of the pinned toolkit "12.9" or "13.1".
func CUDA(t testing.TB, version string) string {
	t.Helper()
	cached(t, "tools", "toolkit-"+version, "bin", "nvcc")
	Tool(t, "g++") // nvcc runs it
	return cached(t, "tools", "toolkit-"+version)
}

// CUDATool returns the path of a program, such as cuobjdump, of the 12.9 toolkit.
func CUDATool(t testing.TB, name string) string {
	t.Helper()
	cached(t, "tools", "toolkit-12.9", "bin", name)
	return filepath.Join(CUDA(t, "12.9"), "bin", name)
}

// PyTool returns the path of python, pip, uv, wheel, auditwheel, ruff or mypy.
func PyTool(t testing.TB, name string) string {
	t.Helper()
	return cached(t, "tools", "pytools", "bin", name)
}

// Sccache returns the path of an sccache that can use Redis, which Debian's cannot.
func Sccache(t testing.TB) string {
	t.Helper()
	return cached(t, "tools", "sccache", "bin", "sccache")
}

// NewPatchelf returns the path of PyPI's patchelf, which auditwheel uses. Debian's is much older.
func NewPatchelf(t testing.TB) string {
	t.Helper()
	return cached(t, "tools", "patchelf", "bin", "patchelf")
}

var corpus = map[string]string{
	"libnvjpeg.so":       "libnvjpeg/targets/*/lib/libnvjpeg.so.12",
	"libcurand.so":       "libcurand/targets/*/lib/libcurand.so.10",
	"libxgboost.so":      "libxgboost/lib/libxgboost.so",
	"libcublasLt.so":     "libcublas/targets/*/lib/libcublasLt.so.12",
	"libcurand_static.a": "libcurand-static/targets/*/lib/libcurand_static.a",
	"site-packages":      "cupy/lib/python3.*/site-packages",
	"conda":              "conda/bin/conda",
	"twine":              "twine/bin/twine",
	"apptainer":          "apptainer/bin/apptainer",
	"libnvjpeg.json":     "libnvjpeg/conda-meta/libnvjpeg-*.json",
	"cupy.json":          "cupy/conda-meta/cupy-*.json",
	"ggml-cuda.dll":      "llama/package/bins/*/ggml-cuda.dll",
	"llama-addon.lib":    "llama/package/bins/*/llama-addon.lib",
	"llama-addon.node":   "llama/package/bins/*/llama-addon.node",
}

// Corpus returns the path of a corpus file, such as "libxgboost.so", or of
// cupy's "site-packages".
func Corpus(t testing.TB, name string) string {
	t.Helper()
	rel, ok := corpus[name]
	if !ok {
		t.Fatalf("%s is not in the corpus", name)
	}
	return cached(t, "corpus", "corpus", rel)
}

// CorpusWheel returns the path of a wheel from PyPI: "xgboost", "cupy", "bitsandbytes", "onnxruntime" or "vllm"
// for x86-64 Linux, "windows", which is bitsandbytes, or "aarch64", which is xgboost.
func CorpusWheel(t testing.TB, name string) string {
	t.Helper()
	return cached(t, "corpus", "corpus", "wheels", name, "*.whl")
}

// CorpusImports returns a folder for PYTHONPATH, with the packages that the corpus's wheels import.
func CorpusImports(t testing.TB) string {
	t.Helper()
	return cached(t, "corpus", "corpus", "imports")
}

// Path returns the absolute path of a file of this repository.
func Path(t testing.TB, rel ...string) string {
	t.Helper()
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(append([]string{dir}, rel...)...)
		}
	}
	t.Fatal("the tests must run inside the repository")
	return ""
}

var builds struct {
	sync.Mutex
	dirs map[string]string // by flag
}

// Cuthin returns the path of the command under test: CUTHIN_BIN, or else a
// build of this checkout. A package that calls it runs its tests through [Main].
func Cuthin(t testing.TB) string { return build(t, "") }

// PlainCuthin is [Cuthin] without the race detector, even if GOFLAGS asks for it.
func PlainCuthin(t testing.TB) string {
	if !strings.Contains(os.Getenv("GOFLAGS"), "-race") {
		return Cuthin(t)
	}
	return build(t, "-race=false")
}

func build(t testing.TB, flag string) string {
	t.Helper()
	if path := os.Getenv("CUTHIN_BIN"); path != "" {
		return path
	}
	builds.Lock()
	defer builds.Unlock()
	if builds.dirs[flag] == "" {
		dir, err := os.MkdirTemp("", "cuthin-bin-")
		if err == nil {
			err = os.Chmod(dir, 0o755) // some tests run it as another user
		}
		if err != nil {
			t.Fatal(err)
		}
		if r := Try(t, Path(t), startEnv, "go", append(strings.Fields("build "+flag), "-o", dir, ".")...); r.Code != 0 {
			t.Fatalf("go build: %s", r.Stderr)
		}
		builds.dirs[flag] = dir
	}
	return filepath.Join(builds.dirs[flag], "cuthin")
}

// Main runs a package's tests, then removes what [Cuthin] built.
func Main(m *testing.M) {
	builds.dirs = map[string]string{}
	code := m.Run()
	for _, dir := range builds.dirs {
		os.RemoveAll(dir)
	}
	os.Exit(code)
}

// A Result is how a program ended.
type Result struct {
	Stdout, Stderr string
	Code           int // -1 if a signal ended it
}

// Try runs a program in dir, with env added to the environment. A bare name is found as by [Tool].
func Try(t testing.TB, dir string, env []string, tool string, args ...string) Result {
	t.Helper()
	if filepath.Base(tool) == tool {
		Tool(t, tool)
	}
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), tool, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &stdout, &stderr
	cmd.Env = append(cmd.Environ(), env...)
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatalf("%s: %v", tool, err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Run runs a program in dir and returns its standard output. It must succeed.
func Run(t testing.TB, dir, tool string, args ...string) string {
	t.Helper()
	r := Try(t, dir, nil, tool, args...)
	if r.Code != 0 {
		t.Fatalf("%s %q: exit %d\n%s%s", tool, args, r.Code, r.Stdout, r.Stderr)
	}
	return r.Stdout
}

// ReadFile returns a file's contents.
func ReadFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// WriteFile creates a file, and its folder, and returns its path.
func WriteFile[T string | []byte](t testing.TB, path string, data T) string {
	t.Helper()
	err := os.MkdirAll(filepath.Dir(path), 0o777)
	if err == nil {
		err = os.WriteFile(path, []byte(data), 0o666)
	}
	if err != nil {
		t.Fatal(err)
	}
	return path
}

//go:build corpus && linux

package e2e

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// This takes NVIDIA's compiler from the package index, so it sits with the tests that need downloads.
func TestPipBuildsTheStarterWithOnlyPythonAndGxx(t *testing.T) {
	for _, usual := range []string{"/usr/local/cuda*", "/opt/cuda", "/usr/bin/nvcc", "/usr/bin/*conda", "/usr/bin/*mamba"} {
		if found, _ := filepath.Glob(usual); found != nil {
			t.Skipf("%s cannot be hidden from the build", found[0])
		}
	}
	p := newBuildProject(t, nil)
	links, home := t.TempDir(), t.TempDir()
	p.succeeds(testkit.Try(t, testkit.Path(t), []string{"GOFLAGS="}, "go", "tool", "mage", "dist", "-only=linux-"+runtime.GOARCH, "-out="+links))
	p.cuthin("init", "--python", "--name", "squares")
	e := wheelEnv{t, t.TempDir(), "pip"}
	p.run(testkit.PyTool(t, "python"), "-m", "venv", e.dir)

	// Only the settings by which pip reaches its index stay.
	env := slices.DeleteFunc(os.Environ(), func(setting string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(setting), "=")
		return !strings.HasPrefix(name, "PIP_") && !strings.HasSuffix(name, "_PROXY") && !strings.Contains(name, "CERT")
	})
	env = slices.Concat([]string{"-i", "PATH=/usr/bin:/bin", "XDG_CACHE_HOME=" + home, "HOME=" + os.Getenv("HOME")}, env)
	// With --no-index, pip can take cuthin only from the folder.
	install := append(env, filepath.Join(e.dir, "bin", "pip"), "install", "-v", "--no-index", "--find-links", links, ".")
	wheelWant(t, "the build", p.succeeds(testkit.Try(t, p.dir, nil, "env", install...)), "from NVIDIA's wheels", "NVIDIA's licence")
	got := e.run("import squares; print(squares.square([]), squares._core.__file__)")
	wheelWant(t, "the module", got, "[] "+e.dir)
	cubins := p.run(testkit.NewestCUDATool(t, "cuobjdump"), "-lelf", strings.Fields(got)[1])
	wheelWant(t, "its cubins", cubins, "sm_75", "sm_80", "sm_90")

	// The next build finds that toolkit, which has CUB and the shared runtime too.
	p.write("src/version.cu", "#include <cub/version.cuh>\n")
	p.edit("cuthin.toml", "[wheel]", "cudart = 'shared'\n[wheel]")
	said := p.succeeds(testkit.Try(t, p.dir, nil, "env", append(install, "--no-deps", "-C", "arch=80")...))
	wheelWant(t, "the second build", said, "also requires nvidia-cuda-runtime>=13.1")
	if strings.Contains(said, "installing CUDA") {
		t.Errorf("the toolkit was installed twice:\n%s", said)
	}
}

// nanobind's own library takes many seconds to compile.
func TestNanobindModule(t *testing.T) {
	t.Parallel()
	files := buildTiny("", "python_module = 'tiny'\npython_headers = 'nanobind'\nabi3 = '3.12'\ncxx_flags = '-O0'\n[wheel]\nname = 'tiny'\nversion = '1'\n")
	files["bind.cpp"] = "#include <nanobind/nanobind.h>\nextern \"C\" int tiny_run();\nNB_MODULE(tiny, m) { m.def(\"run\", tiny_run); }\n"
	p := newPythonProject(t, files)
	p.env = append(p.env, "PYTHONPATH="+testkit.PythonBuildTools(t))
	w := wheelRelease(p).Wheels[0]
	wheelWant(t, "the name", w.Output, "-cp312-abi3-")
	e := newWheelEnv(t, "uv")
	e.pip("install", "--no-index", w.Output)
	p.equal("the result", e.run("import tiny; print(tiny.run())", "CUDA_VISIBLE_DEVICES="), "5")
}

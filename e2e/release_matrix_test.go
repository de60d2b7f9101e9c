package e2e

import (
	"io/fs"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// wheelStems returns the names of the wheels in dist, without their platforms.
func (p *buildProject) wheelStems() []string {
	files, _ := fs.Glob(os.DirFS(p.path("dist/wheels")), "*.whl")
	return strings.Fields(regexp.MustCompile(`-[^-]*\.whl`).ReplaceAllString(strings.Join(files, " "), ""))
}

func TestReleaseForTwoPythons(t *testing.T) {
	t.Parallel()
	other := testkit.OtherPython(t)
	files := buildTiny("", "python_module = 'raw'\n[wheel]\nname = 'raw'\nversion = '1'\n")
	files["raw.c"] = pythonCModule
	p := newPythonProject(t, files)
	both := other + "," + testkit.PyTool(t, "python")
	wheelWant(t, "several without wheels", p.try("release", "--python", both).Stderr, "only wheels can be made for several")
	missing := p.try("release", "--wheels", "--python", both+",3.99").Stderr
	if !strings.Contains(missing, "no interpreter 3.99") || strings.Contains(missing, "compile") {
		t.Errorf("a missing interpreter should stop all before it starts: %s", missing)
	}

	result := wheelRelease(p, "--python", both)
	p.equal("compiles of the kernel", strings.Count(result.notices, "compile tiny.cu"), 1)
	p.equal("compiles of the module", strings.Count(result.notices, "compile raw.c"), 2)
	p.equal("the wheels", p.wheelStems(), []string{"raw-1+sm80-cp311-cp311", "raw-1+sm80-cp312-cp312"})
	for i, python := range strings.Split(both, ",") {
		site := wheelUnpack(t, result.Wheels[i].Output)
		p.equal("the result", testkit.Run(t, site, python, "-c", "import raw; print(raw.run())"), "5\n")
	}
}

func TestWheelsForTwoCUDAMajors(t *testing.T) {
	t.Parallel()
	newer := testkit.CUDA(t, "13.1")
	p := newBuildProject(t, map[string]string{
		"a.cu":        `__global__ void k() {} extern "C" void a() { k<<<1, 1>>>(); }`,
		"cuthin.toml": "arch = 80\ncuda = 11\n[[library]]\nname = 'a'\nsources = 'a.cu'\nexports = 'a'\ncudart = 'shared'\n[wheel]\nname = 'a'\nversion = '1'\n",
	})
	older := wheelRelease(p, "--cuda", "12.9").Wheels[0]
	p.cuda = newer
	w := wheelRelease(p, "--cuda", "13", "--arch", "90").Wheels[0]
	p.equal("the wheels", p.wheelStems(), []string{"a-1+cu12.sm80-py3-none", "a-1+cu13.sm90-py3-none"})
	wheelWant(t, "CUDA 12's", wheelMember(t, older.Output, "a-1+cu12.sm80.dist-info/METADATA"), "nvidia-cuda-runtime-cu12>=12.9")
	wheelWant(t, "CUDA 13's", wheelMember(t, w.Output, "a-1+cu13.sm90.dist-info/METADATA"), "nvidia-cuda-runtime>=13.1")

	// After a change, the other major's wheel holds old code.
	p.edit("cuthin.toml", "[wheel]", "[wheel]\nstyle = 'name'")
	wheelRelease(p, "--cuda", "13", "--arch", "90")
	p.equal("the wheels", p.wheelStems(), []string{"a_cu13-1-py3-none", "a_cu13_gpu-1.90-py3-none", "a_cu13_gpu-1.999-py3-none"})
}

//go:build gpu

package e2e

import (
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// pythonOnGPU installs projects from dist/wheels into a new folder, without their
// requirements, which python3 must have already. It then runs the code.
func pythonOnGPU(p *buildProject, code string, projects ...string) testkit.Result {
	p.Helper()
	python, site := testkit.Tool(p, "python3"), p.TempDir()
	install := []string{"-m", "pip", "--isolated", "--disable-pip-version-check", "install", "--no-index", "--no-deps", "--find-links", "dist/wheels", "--target", site}
	p.run(python, append(install, projects...)...)
	return testkit.Try(p, site, []string{"CUDA_DISABLE_PTX_JIT=1", "CUTHIN_ARCH="}, python, "-c", code)
}

const torchOperatorCheck = `
import importlib.metadata, os, scale, torch
assert "torch==%s.%s.*" % tuple(torch.__version__.split(".")[:2]) in importlib.metadata.requires("scale-gpu")
assert scale._core.__file__.startswith(os.getcwd()), scale._core.__file__
for dtype in torch.float32, torch.float64, torch.float16:
    x = (torch.arange(100_003, device="cuda") % 251).to(dtype)
    want = x.cpu().float().mul(2).add(3).to(dtype)
    assert torch.equal(scale.axpb(x, 2, 3).cpu(), want), dtype
    assert torch.equal(torch.ops.scale.axpb(x, 2.0, 3.0).cpu(), want), dtype
    with torch.cuda.stream(torch.cuda.Stream()):
        assert torch.equal(scale.axpb(x + 1, 2, 1).cpu(), want), dtype
try:
    scale.axpb(torch.ones(1), 1, 1)
except RuntimeError as error:
    print(str(error).splitlines()[0])
print("right", importlib.metadata.version("scale"))
`

func TestPyTorchOperatorOnGPU(t *testing.T) {
	p, gpu, older := buildOnGPU(t, "torch")
	p.env = []string{"VIRTUAL_ENV="}
	result := wheelRelease(p, "--arch", gpu+","+older)
	t.Log(result.notices)
	wheelWant(t, "the platform", result.Wheels[0].Output, "-manylinux_2_")

	extra := strings.ReplaceAll(gpu, "_", "")
	wheelWant(t, "with no extra", pythonOnGPU(p, "import scale", "scale").Stderr, `(from the NVIDIA driver), run: pip install "scale[`+extra+`]==1.0"`)
	r := pythonOnGPU(p, torchOperatorCheck, "scale", "scale-gpu==1.0."+strings.TrimPrefix(gpu, "sm_"))
	wheelWant(t, "the operator", r.Stdout+r.Stderr, "axpb takes a CUDA tensor", "right 1.0")
	r = pythonOnGPU(p, "import scale, torch; print(scale.axpb(torch.ones(1, device='cuda'), 1, 1))", "scale-gpu==1.0."+strings.TrimPrefix(older, "sm_"))
	if t.Log(r.Stderr); r.Code == 0 || !strings.Contains(r.Stderr, "lacks kernels for "+gpu) {
		t.Errorf("the wheel for %s on %s: %+v", older, gpu, r)
	}
}

func TestPythonStarterOnGPU(t *testing.T) {
	p, gpu, _ := buildOnGPU(t, "wheel")
	p.dir, p.env = t.TempDir(), []string{"VIRTUAL_ENV="}
	p.cuthin("init", "--python", "--name", "squares")
	wheelRelease(p, "--arch", gpu)
	r := pythonOnGPU(p, "import squares; print(squares.square([1, -2, 1.5]))", "squares", "squares-gpu<0.1.0.999")
	p.equal("the squares", r, testkit.Result{Stdout: "[1.0, 4.0, 2.25]\n"})
}

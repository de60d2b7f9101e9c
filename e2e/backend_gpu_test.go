//go:build gpu

package e2e

import (
	"path/filepath"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

func TestPipBuildsForThisMachineOnGPU(t *testing.T) {
	p, gpu, _ := buildOnGPU(t, "wheel")
	p.dir = t.TempDir()
	p.cuthin("init", "--python", "--name", "squares")
	python, site := testkit.Tool(t, "python3"), t.TempDir()
	said := p.succeeds(testkit.Try(t, p.dir, p.environ(), python, "-m", "pip", "install", "-v",
		"--no-index", "--find-links", backendLinks(t), "--config-settings", "arch=native", "--target", site, "."))
	wheelWant(t, "the build", said, gpu)
	got := testkit.Run(t, site, python, "-c", "import squares; print(squares.square([1, -2, 1.5]))")
	p.equal("the squares", got, "[1.0, 4.0, 2.25]\n")
	lacks := p.try("check", filepath.Join(site, "squares", "_core.abi3.so"), "--arch", "sm_75")
	p.equal("check's exit code for a GPU that only the manifest names", lacks.Code, 1)
}

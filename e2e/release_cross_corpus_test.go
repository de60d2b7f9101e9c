//go:build corpus

package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// A real arm64 Python installs each kind of wheel with its own pip, and calls it as far as the missing driver.
func TestArm64WheelsInArm64Python(t *testing.T) {
	t.Parallel()
	needCrossTools(t)
	python := testkit.Arm64Python(t)
	check := func(p *buildProject, call string) {
		p.Helper()
		wheel := wheelRelease(p, "--target", "linux-arm64", "--arch", "8.7,9.0").Wheels[0].Output
		emulator := []string{"-L", "/usr/aarch64-linux-gnu", python, "-B"}
		qemu := testkit.Tool(p, "qemu-aarch64")
		p.run(qemu, append(emulator, "-m", "pip", "install", "--no-index", "--no-compile", "--target", "site", wheel)...)
		env := []string{"PYTHONPATH=" + p.path("site"), "CUTHIN_ARCH=sm_87"}
		r := testkit.Try(p, p.dir, env, qemu, append(emulator, "-c", call)...)
		if !strings.Contains(r.Stderr, "RuntimeError: ") || !strings.Contains(r.Stderr, "CUDA driver version is insufficient") {
			p.Errorf("%s: %+v", filepath.Base(wheel), r)
		}
	}

	t.Run("a library and its loader", func(t *testing.T) {
		check(wheelExample(t, testkit.CUDA(t, "12.9")), "import blur; blur.blur([[1.0]])")
	})
	t.Run("an extension module", func(t *testing.T) {
		p := newBuildProject(t, nil)
		p.cuthin("init", "--python", "--name", "squares")
		p.edit("cuthin.toml", "abi3 ", "# abi3 ")
		p.edit("cuthin.toml", "style ", "# style ")
		p.write("cuthin.toml", "python = '"+testkit.PyTool(t, "python")+"'\n"+p.read("cuthin.toml"))
		check(p, "import squares; squares.square([2.0])")
	})
}

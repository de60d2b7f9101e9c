package e2e

import (
	"debug/elf"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// needCrossTools returns the C compiler for arm64.
func needCrossTools(t *testing.T) string {
	t.Helper()
	if runtime.GOARCH == "arm64" {
		t.Skip("this machine builds for arm64 with its own tools")
	}
	testkit.Arm64Runtime(t)
	testkit.Tool(t, "aarch64-linux-gnu-g++")
	return testkit.Tool(t, "aarch64-linux-gnu-gcc")
}

// underQemu runs an arm64 program, with the pages of 64 KiB that Grace has.
func (p *buildProject) underQemu(program string, args ...string) string {
	p.Helper()
	emulator := []string{"-p", "65536", "-L", "/usr/aarch64-linux-gnu", program}
	return p.run(testkit.Tool(p, "qemu-aarch64"), append(emulator, args...)...)
}

func TestReleaseForArm64(t *testing.T) {
	t.Parallel()
	gcc := needCrossTools(t)
	files := buildTiny("strip = true", "[wheel]\nname = 'tiny'\nversion = '1.0'")
	files["table.cu"] = "__device__ int table[10000] = {1};\n__global__ void read(int *out) { *out = table[*out]; }"
	files["dist/fat/libtiny.so"] = "of the release for x86-64"
	p := newBuildProject(t, files)
	p.run(gcc, testkit.Path(t, "testdata", "features", "call.c"), "-o", "call")

	// Two GPUs free less than a page, and four free more.
	small := p.try("release", "--target", "linux-arm64", "--arch", "8.7,9.0")
	for _, want := range []string{"dist/linux-arm64/sm_87/libtiny.so: ", "dist/linux-arm64/sm_90/libtiny.so: ", "pages of 64.0 KiB"} {
		if small.Code != 0 || !strings.Contains(small.Stderr, want) || strings.Contains(small.Stderr, "fat/libtiny.so: ") {
			t.Errorf("the notices lack %q, or name the fat library: %+v", want, small)
		}
	}
	wheels := wheelRelease(p, "--target", "linux-arm64", "--arch", "7.5,8.0,8.7,9.0").Wheels
	p.equal("the other release", p.read("dist/fat/libtiny.so"), files["dist/fat/libtiny.so"])
	p.equal("the record's target", strings.Contains(p.read("dist/linux-arm64/release.json"), `"target": "linux-arm64"`), true)

	fat, variant := "dist/linux-arm64/fat/libtiny.so", "dist/linux-arm64/sm_87/libtiny.so"
	p.equal("the processor", p.elf(variant).Machine, elf.EM_AARCH64)
	p.equal("cubins", p.cubins(variant), []string{"sm_87"})
	p.equal("the variant is smaller", len(p.read(variant)) < len(p.read(fat)), true)
	wheel := wheels[len(wheels)-1].Output
	p.equal("the wheel's processor", strings.HasSuffix(wheelAudit(t, wheel), "_aarch64"), true)
	for _, library := range []string{p.path(fat), p.path(variant), filepath.Join(wheelUnpack(t, wheel), "tiny", "libtiny.so")} {
		p.equal(library, p.underQemu("./call", library, "tiny_run"), "5\n")
	}
}

func TestBuildGoesByTheCompilersProcessor(t *testing.T) {
	t.Parallel()
	needCrossTools(t)
	p := newBuildProject(t, buildTiny("host_compiler = 'aarch64-linux-gnu-g++'", "cudart = 'shared'"))
	p.build()
	needs, _ := p.elf("dist/fat/libtiny.so").ImportedLibraries()
	p.equal("the runtime", needs[0], "libcudart.so.12")
	p.equal("the processor", p.elf("dist/fat/libtiny.so").Machine, elf.EM_AARCH64)

	p.edit("cuthin.toml", "aarch64-linux-gnu-g++", "g++")
	plan := p.cuthin("build", "--target", "linux-arm64", "--dry-run")
	p.equal("the twin of this machine's compiler", strings.Contains(plan, "/aarch64-linux-gnu-g++ -shared"), true)

	p.edit("cuthin.toml", "'g++'", "'c++'")
	if r := p.try("build", "--target", "linux-arm64"); r.Code != 1 || !strings.Contains(r.Stderr, "no C++ compiler for arm64") {
		t.Errorf("with a compiler that has no twin: %+v", r)
	}
}

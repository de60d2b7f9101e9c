package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// adviceFor returns what the plain wheel of the project tiny tells the owner of a GPU.
func (p *buildProject) adviceFor(gpu string) string {
	p.Helper()
	env := []string{"PYTHONPATH=dist/wheels/tiny-1-py3-none-any.whl", "CUTHIN_ARCH=" + gpu}
	return testkit.Try(p, p.dir, env, testkit.PyTool(p, "python"), "-c", "import tiny").Stderr
}

const tinyWheel = "\n[wheel]\nname = 'tiny'\nversion = '1'\nstyle = 'name'\n"

func TestReleaseWithAllDeviceCodeInAGroup(t *testing.T) {
	t.Parallel()
	p := newBuildProject(t, buildTiny("", "soname = 'libtiny.so.1'\n[[library.group]]\nsources = 'tiny.cu'\narch = '90a'\nrdc = false"+tinyWheel))
	p.edit("cuthin.toml", "'sm_80'", "'80 90'")
	p.cuthin("release", "--wheels")
	p.equal("serves", p.served(), map[string]string{"fat": "sm_80 sm_86 sm_89 sm_90", "sm_80": "sm_80 sm_86 sm_89", "sm_90": "sm_90"})
	for gpu, advice := range map[string]string{"86": `run: pip install "tiny[sm80]==1"`, "90": `run: pip install "tiny[sm90]==1"`, "100": "no extra serves sm_100"} {
		wheelWant(t, "the advice for "+gpu, p.adviceFor(gpu), advice)
	}
	e := newWheelEnv(t, "uv")
	e.pip("install", "--no-index", "--find-links", p.path("dist/wheels"), "tiny[sm80]")
	p.equal("a call on sm_86", e.run("import tiny; print(tiny.load().tiny_run())", "CUTHIN_ARCH=86"), "5")
	p.equal("the variant to install", p.install("--prefix", "prefix", "--arch", "sm_86").Variant, "sm_80")

	for _, style := range []struct {
		old, new string
		wheels   int
	}{{"'name'", "'local'", 2}, {"'local'", "'variant'", 3}} { // variants have the fat wheel beside them
		p.edit("cuthin.toml", style.old, style.new)
		p.equal("the wheels in the style "+style.new, strings.Count(p.cuthin("release", "--wheels"), ".whl"), style.wheels)
	}
}

func TestReleaseOfAGroupThatOnlyPTXReaches(t *testing.T) {
	t.Parallel()
	const shared = "template <class T> __global__ void fill(T *p) { *p = 1; }\n"
	p := newBuildProject(t, buildTiny("", "rdc = false\n[[library.group]]\nsources = 'hopper.cu'\narch = '90a'"+tinyWheel))
	p.edit("cuthin.toml", "'sm_80'", "'80+PTX'")
	p.write("tiny.cu", shared+"extern \"C\" void tiny_run(int *p) { fill<<<1, 1>>>(p); }")
	p.write("hopper.cu", shared+"extern \"C\" void tiny_hopper(int *p) { fill<<<1, 1>>>(p); }")
	wheelWant(t, "the notices", p.said("release", "--wheels"), "only the fat variant of tiny has a group's code for sm_90;")
	wheelWant(t, "the advice for sm_90", p.adviceFor("90"), `run: pip install "tiny[fat]==1"`)
	wheelWant(t, "the advice for sm_86", p.adviceFor("86"), `run: pip install "tiny[sm80]==1"`)
}

func TestBuildExplainsTwoDeviceRuntimes(t *testing.T) {
	t.Parallel()
	const launches = "__global__ void child_NAME() {}\n__global__ void parent_NAME() { child_NAME<<<1, 1>>>(); }\nint tiny_NAME;"
	p := newBuildProject(t, buildTiny("", "[[library.group]]\nsources = 'hopper.cu'\narch = '90a'"))
	for _, name := range []string{"tiny", "hopper"} {
		p.write(name+".cu", strings.ReplaceAll(launches, "NAME", name))
	}
	p.refuses("can hold the device runtime only once", "build")
}

// A device link for PTX takes in the device runtime even if nothing uses it.
func TestGroupsWithDifferentPTXShareAKernel(t *testing.T) {
	t.Parallel()
	const launches = "__global__ void child() {}\n__global__ void parent() { child<<<1, 1>>>(); }\n"
	for name, c := range map[string]struct{ library, more string }{
		"plain":                     {"rdc = true", ""},
		"one side launches kernels": {"rdc = true", launches},
		"LTO":                       {"lto = true", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := copyBuildProject(t, "copies", "copies", testkit.CUDA(t, "13.1"))
			p.copiesWith(c.library, "arch = 'compute_86'")
			p.write("second.cu", p.read("second.cu")+c.more)
			p.build("--arch=compute_80", "--dist-dir=dist")
			const library = "dist/fat/libcopies.so"
			code := p.run(testkit.CUDATool(t, "cuobjdump"), "-all", "-ptx", library)
			for _, value := range []int{0x1111, 0x2222} {
				p.equal(fmt.Sprintf("PTX with %#x", value), strings.Contains(code, fmt.Sprint(value)), true)
			}
			modules := strings.Fields(p.call(library, "copies_modules_first", "copies_modules_second"))
			p.equal("the modules of each side's kernels", slices.Sorted(slices.Values(modules)), []string{"111", "222"})
			p.equal("the device runtime", strings.Contains(p.read(library), "cuda_device_runtime"), c.more != "")
			p.equal("a second build", p.build("--arch=compute_80", "--dist-dir=dist"), []string(nil))
		})
	}
}

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// copiesWith gives the project testdata/copies its last header, and more keys.
func (p *buildProject) copiesWith(library, group string) {
	p.write("run.cuh", string(testkit.ReadFile(p, testkit.Path(p, "testdata", "groups", "run.cuh"))))
	p.edit("cuthin.toml", "#LIBRARY", library)
	p.edit("cuthin.toml", "#GROUP", group)
}

func TestGroupsKeepTheirOwnKernels(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ cuda, library, group, flag string }{
		"rdc":                  {"12.9", "", "", "--arch=80"},
		"no rdc":               {"13.1", "rdc = false", "", "--arch=80"},
		"rdc on one side":      {"12.9", "", "rdc = false", "--debug"},
		"another architecture": {"13.1", "", "arch = 86", "--arch=80,86"},
		"PTX":                  {"13.1", "", "", "--arch=compute_80"},
		"LTO":                  {"12.9", "lto = true", "", "--arch=80"},
		"LTO and PTX":          {"13.1", "lto = true", "", "--arch=80+PTX"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := copyBuildProject(t, "copies", "copies", testkit.CUDA(t, c.cuda))
			p.copiesWith(c.library, c.group)
			p.build(c.flag, "--dist-dir=dist")
			const library = "dist/fat/libcopies.so"
			modules := strings.Fields(p.call(library, "copies_modules_first", "copies_modules_second"))
			p.equal("the modules of each side's kernels", slices.Sorted(slices.Values(modules)), []string{"111", "222"})
			code := p.run(testkit.CUDATool(t, "cuobjdump"), "-sass", library)
			for _, value := range []string{"1111", "1113", "2222", "2224"} {
				p.equal("machine code with 0x"+value, strings.Contains(code, "0x0000"+value), name != "PTX")
			}
			p.equal("a second build", p.build(c.flag, "--dist-dir=dist"), []string(nil))
		})
	}
}

func TestGroupsThatNeedEachOtherShareOnlyEqualCode(t *testing.T) {
	t.Parallel()
	p := newBuildProject(t, buildTiny("", "[[library.group]]\nsources = 'fast.cu'\nnvcc_flags = '--use_fast_math'"))
	p.edit("cuthin.toml", "sm_80", "80+PTX")
	p.write("k.cuh", "template <class T> __global__ void k(T *p) { *p = 1; }\n__device__ int helper();\n")
	p.write("tiny.cu", "#include \"k.cuh\"\n__device__ int helper() { return 1; }\nextern \"C\" void tiny_a(float *p) { k<<<1, 1>>>(p); }")
	p.write("fast.cu", "#include \"k.cuh\"\n__global__ void user(int *p) { *p = helper(); }\nextern \"C\" void tiny_b(float *p) { k<<<1, 1>>>(p); }")
	p.equal("the commands", p.build(), []string{"compile fast.cu", "compile tiny.cu", "device-link tiny", "link libtiny.so", "mark tiny"})

	p.edit("k.cuh", "*p = 1", "*p = sinf(*p)")
	p.refused("the kernel void k<float>(float*) differs between", "")
	p.refused("one takes helper() from the other", "")

	p.edit("fast.cu", "helper()", "2")
	p.build()
	p.equal("copies of the kernel", strings.Count(p.run(testkit.CUDATool(t, "cuobjdump"), "-sass", "dist/fat/libtiny.so"), "Function : _Z1kIf"), 2)
}

func TestGroupsThatShareALaunchersVariableAreRefused(t *testing.T) {
	t.Parallel()
	p := newBuildProject(t, buildTiny("", "rdc = false\n[[library.group]]\nsources = 'fast.cu'\nnvcc_flags = '--use_fast_math'"))
	p.write("k.cuh", `template <class T> __global__ void k(T *p) { *p = sinf(*p); }
template <class T> void launch(T *p) {
  static cudaError_t once = cudaFuncSetAttribute(k<T>, cudaFuncAttributeMaxDynamicSharedMemorySize, 65536);
  if (once == cudaSuccess) k<<<1, 1, 65536>>>(p);
}`)
	for _, name := range []string{"tiny", "fast"} {
		p.write(name+".cu", "#include \"k.cuh\"\nextern \"C\" void tiny_"+name+"(float *p) { launch(p); }")
	}
	p.refused("each needs its own void k<float>(float*), but they share the variable launch<float>(float*)::once", "")
	p.edit("k.cuh", "void launch", "static void launch")
	p.build()
}

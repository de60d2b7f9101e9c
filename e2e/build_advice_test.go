package e2e

import (
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

func TestRDCIsNotAdvisedAgainstWhereItIsNeeded(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ other, own, refusal string }{
		"a template of another source": {
			"template <class T> __global__ void one(T *p) { *p = 1; } template __global__ void one(float *);",
			`template <class T> __global__ void one(T *); extern "C" void tiny_run(float *p) { one<<<1, 1>>>(p); }`,
			"set rdc = true for both files",
		},
		"a variable that is only declared": {"", "extern __device__ int unused;\nint tiny_n;", "unused is not defined in this source"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newBuildProject(t, buildTiny("", "#KEYS"))
			p.cuda = testkit.CUDA(t, "13.1")
			p.write("tiny.cu", c.own)
			if c.other != "" {
				p.write("other.cu", c.other)
			}
			p.equal("the advice", strings.Contains(p.said("build"), "rdc = false"), false)
			p.edit("cuthin.toml", "#KEYS", "rdc = false")
			p.refuses(c.refusal, "build")
		})
	}
}

func TestHostLTOOfCUDASourcesIsExplained(t *testing.T) {
	t.Parallel()
	p := newBuildProject(t, buildTiny("", "rdc = false\nnvcc_flags = '-Xcompiler=-flto'\nlink_flags = '-flto'"))
	p.write("other.cu", "__global__ void other() {}")
	p.refuses("compile it without -flto\n", "build")
	p.edit("cuthin.toml", "=-flto", "=-flto,-ffat-lto-objects")
	p.refuses("take -flto out of nvcc_flags", "build")
}

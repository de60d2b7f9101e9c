package object

import (
	"path/filepath"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

func TestDefinitionsAreComparedByTheirCode(t *testing.T) {
	const source = `
#if N == 2
__global__ void shifts_the_numbering(float *p) { if (*p > 0) *p = sqrtf(*p); }
#endif
static __device__ __noinline__ int helper() { return N; }
template <class T> __global__ void equal(T *p) { for (int i = 0; i < p[0]; i++) p[i] /= p[1]; }
template <class T> __global__ void calls(T *p) { *p = helper(); }
template <class T> __global__ void __launch_bounds__(32 * N) bounded(T *p) { *p = 1; }
void use(float *p) { equal<<<1, 1>>>(p); calls<<<1, 1>>>(p); bounded<<<1, 1>>>(p); }`
	for name, flags := range map[string][]string{
		"relocatable":   {"-dc", "-code=sm_80"},
		"PTX":           {"-dc", "-code=compute_80"},
		"whole program": {"-c", "-code=sm_80"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			var code [2]DeviceCode
			for i, n := range []string{"1", "2"} {
				testkit.WriteFile(t, filepath.Join(dir, n+".cu"), source)
				testkit.Run(t, dir, testkit.CUDATool(t, "nvcc"), append(flags, "-arch=compute_80", "-DN="+n, n+".cu")...)
				if err := code[i].Add(filepath.Join(dir, n+".o"), n+".o", true); err != nil {
					t.Fatal(err)
				}
			}
			for kernel, same := range map[string]bool{"_Z5equalIfEvPT_": true, "_Z5callsIfEvPT_": false, "_Z7boundedIfEvPT_": false} {
				one, two := code[0].Defined[kernel], code[1].Defined[kernel]
				if one == nil || two == nil || !one.Kernel || one.Same(two) != same {
					t.Errorf("%s: got %+v and %+v; want kernels, the same: %t", kernel, one, two, same)
				}
			}
		})
	}
}

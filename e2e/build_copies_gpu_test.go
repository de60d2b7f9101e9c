//go:build gpu

package e2e

import (
	"fmt"
	"testing"
)

// thrustSum sums a denormal number, which fast math takes for zero. It returns 1 if the sum is not zero.
const thrustSum = `
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
extern "C" int NAME(copies_sum_, SIDE)() {
    thrust::device_vector<float> numbers(1000, 1e-40f);
    return thrust::reduce(numbers.begin(), numbers.end()) != 0;
}`

func TestGroupsKeepTheirOwnKernelsOnGPU(t *testing.T) {
	// nvcc's link-time optimisation keeps denormal numbers under fast math, also for one file alone.
	for library, fastSum := range map[string]int{"rdc = true": 0, "rdc = false": 0, "lto = true": 1} {
		t.Run(library, func(t *testing.T) {
			p, gpu, _ := buildOnGPU(t, "copies")
			p.copiesWith(library, "nvcc_flags = '--use_fast_math'")
			p.write("shared.cuh", p.read("shared.cuh")+thrustSum)
			p.cuthin("release", "--arch", gpu)
			for _, variant := range []string{"fat", gpu} {
				got := p.call("dist/"+variant+"/libcopies.so", "copies_run_first", "copies_run_second", "copies_sum_first", "copies_sum_second")
				p.equal(variant, got, fmt.Sprintf("%d\n%d\n1\n%d\n", 3*0x1111+3, 3*0x2222+3, fastSum))
			}
		})
	}
}

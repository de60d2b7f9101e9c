// Prints a hash of the numbers that each of cuRAND's generators makes on the GPU.
#include <cuda_runtime_api.h>
#include <curand.h>
#include <stdio.h>

enum { COUNT = 1 << 16 };
static unsigned char host[COUNT * sizeof(double)];

#define CHECK(call) if (call) return fprintf(stderr, "failed: %s\n", #call), 1

int main(void) {
  const curandRngType_t kinds[] = {CURAND_RNG_PSEUDO_XORWOW, CURAND_RNG_PSEUDO_MRG32K3A, CURAND_RNG_PSEUDO_MTGP32,
                                   CURAND_RNG_PSEUDO_MT19937, CURAND_RNG_PSEUDO_PHILOX4_32_10, CURAND_RNG_QUASI_SOBOL32};
  void *device;
  CHECK(cudaMalloc(&device, sizeof host));
  for (unsigned i = 0; i < sizeof kinds / sizeof *kinds; i++)
    for (int shape = 0; shape < 3; shape++) {
      curandGenerator_t g;
      CHECK(cudaMemset(device, 0, sizeof host));
      CHECK(curandCreateGenerator(&g, kinds[i]));
      CHECK(shape == 0 ? curandGenerateUniform(g, device, COUNT)
            : shape == 1 ? curandGenerateNormalDouble(g, device, COUNT, 0, 1)
                         : curandGeneratePoisson(g, device, COUNT, 7));
      CHECK(cudaMemcpy(host, device, sizeof host, cudaMemcpyDeviceToHost));
      CHECK(curandDestroyGenerator(g));
      unsigned hash = 2166136261;
      for (unsigned at = 0; at < sizeof host; at++) hash = (hash ^ host[at]) * 16777619;
      printf("%d %d %08x\n", kinds[i], shape, hash);
    }
  return 0;
}

// A kernel that takes the driver seconds to compile. heavy_run prints its
// result, and on standard error the seconds that its first call took.
#include <chrono>
#include <cstdio>

template <int N> __global__ void heavy(float *x) {
  float a = x[threadIdx.x], b = a + N;
#pragma unroll
  for (int i = 0; i < 80; i++) {
    a = sinf(a + b * (i + N)) + cosf(b);
    b = b / (2.5f + a * a) + i % 7;
  }
  x[threadIdx.x] = a + b;
}

extern "C" int heavy_run() {
  float host[32] = {}, *x;
  // The context is made here, so that it is not timed.
  if (cudaError_t e = cudaMalloc(&x, sizeof host)) return e;
  cudaMemcpy(x, host, sizeof host, cudaMemcpyHostToDevice);
  auto start = std::chrono::steady_clock::now();
  heavy<1><<<1, 32>>>(x);
  heavy<2><<<1, 32>>>(x);
  if (cudaError_t e = cudaGetLastError()) return e;
  if (cudaError_t e = cudaMemcpy(host, x, sizeof host, cudaMemcpyDeviceToHost)) return e;
  std::fprintf(stderr, "%f\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  std::printf("%a\n", host[0]);
  return 0;
}

#include "run.cuh"

static_assert(__cplusplus == 202002 && ONLY_CUDA == 1);

__device__ int add(int, int);  // in a prebuilt object
__device__ int triple(int);    // in a prebuilt archive

// nvlink warns of recursion, which must not fail the build.
__device__ __noinline__ int fibonacci(int n) { return n < 2 ? n : add(fibonacci(n - 1), fibonacci(n - 2)); }
__global__ void prebuilt(int *out) { *out = triple(fibonacci(*out + 7)); }

__global__ void child(int *out) { atomicAdd(out, threadIdx.x); }
__global__ void parent(int *out) { child<<<1, 100>>>(out); }

// It matches the pattern features_*, but no caller could launch it.
extern "C" __global__ void features_kernel(int *) {}

extern "C" int features_prebuilt() { return run(prebuilt); }
extern "C" int features_nested() { return run(parent); }
extern "C" const char *features_cuda_text() { return TEXT; }

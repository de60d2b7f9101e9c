#include "../include/run.cuh"

__device__ int add(int, int);

__global__ void across(int *out) { *out = add(*out + 40, 2); }

extern "C" int lto_run() { return run(across); }

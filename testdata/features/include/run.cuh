#pragma once

// Launches one thread with a zeroed int, and returns the int, or minus a CUDA error code.
static int run(void (*kernel)(int *)) {
  int *device = nullptr, result = 0;
  cudaError_t err = cudaMalloc(&device, sizeof result);
  if (err == cudaSuccess) err = cudaMemset(device, 0, sizeof result);
  if (err == cudaSuccess) {
    kernel<<<1, 1>>>(device);
    err = cudaGetLastError();
  }
  if (err == cudaSuccess) err = cudaMemcpy(&result, device, sizeof result, cudaMemcpyDeviceToHost);
  cudaFree(device);
  return err == cudaSuccess ? result : -err;
}

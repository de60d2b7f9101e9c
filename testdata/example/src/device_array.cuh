#pragma once

#include <cuda_runtime.h>

// Memory on the GPU that is freed when it goes out of scope.
template <typename T>
struct DeviceArray {
  T *data = nullptr;

  DeviceArray() = default;
  DeviceArray(const DeviceArray &) = delete;
  ~DeviceArray() { cudaFree(data); }

  cudaError_t allocate(size_t count) { return cudaMalloc(&data, count * sizeof(T)); }

  cudaError_t upload(const T *from, size_t count) {
    cudaError_t err = allocate(count);
    return err == cudaSuccess ? cudaMemcpy(data, from, count * sizeof(T), cudaMemcpyHostToDevice) : err;
  }

  cudaError_t download(T *to, size_t count) const {
    return cudaMemcpy(to, data, count * sizeof(T), cudaMemcpyDeviceToHost);
  }
};

// Runs one of CUB's algorithms, which are called twice: first to learn how much scratch memory they need.
template <typename Algorithm>
cudaError_t with_scratch(Algorithm algorithm) {
  DeviceArray<char> scratch;
  size_t bytes = 0;
  cudaError_t err = algorithm(nullptr, bytes);
  if (err == cudaSuccess) err = scratch.allocate(bytes);
  if (err == cudaSuccess) err = algorithm(scratch.data, bytes);
  return err;
}

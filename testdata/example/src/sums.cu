#include <cub/device/device_scan.cuh>

#include "blur.h"
#include "device_array.cuh"

extern "C" int blur_running_sums(const float *in, float *out, int count) {
  if (count < 1) return cudaErrorInvalidValue;
  DeviceArray<float> pixels;
  cudaError_t err = pixels.upload(in, count);
  if (err == cudaSuccess) {
    err = with_scratch([&](void *scratch, size_t &bytes) {
      return cub::DeviceScan::InclusiveSum(scratch, bytes, pixels.data, pixels.data, count);
    });
  }
  if (err == cudaSuccess) err = pixels.download(out, count);
  return err;
}

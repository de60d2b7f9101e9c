#include <cub/device/device_radix_sort.cuh>

#include "blur.h"
#include "device_array.cuh"

template <typename Pixel>
static int sort_pixels(const Pixel *in, Pixel *out, int count) {
  if (count < 1) return cudaErrorInvalidValue;
  DeviceArray<Pixel> pixels, sorted;
  cudaError_t err = pixels.upload(in, count);
  if (err == cudaSuccess) err = sorted.allocate(count);
  if (err == cudaSuccess) {
    err = with_scratch([&](void *scratch, size_t &bytes) {
      return cub::DeviceRadixSort::SortKeys(scratch, bytes, pixels.data, sorted.data, count);
    });
  }
  if (err == cudaSuccess) err = sorted.download(out, count);
  return err;
}

extern "C" int blur_sort(const float *in, float *out, int count) { return sort_pixels(in, out, count); }

extern "C" int blur_sort_16(const uint16_t *in, uint16_t *out, int count) { return sort_pixels(in, out, count); }

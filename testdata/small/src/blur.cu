#include "blur.h"
#include "filter.cuh"

// One pass along rows or columns. With the radius fixed the loop unrolls.
template <int Radius>
__global__ void blur_pass(const float *in, float *out, int width, int height, int dx, int dy) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  float sum = 0;
#pragma unroll
  for (int i = -Radius; i <= Radius; i++)
    sum += binomial_weight(Radius, i) * clamped_pixel(in, width, height, x + i * dx, y + i * dy);
  out[size_t(y) * width + x] = sum;
}

extern "C" int blur_image(const float *in, float *out, int width, int height, int radius) {
  if (width < 1 || height < 1 || radius < 1 || radius > BLUR_MAX_RADIUS) return cudaErrorInvalidValue;
  decltype(&blur_pass<1>) passes[BLUR_MAX_RADIUS] = {blur_pass<1>, blur_pass<2>, blur_pass<3>, blur_pass<4>,
                                                     blur_pass<5>, blur_pass<6>, blur_pass<7>, blur_pass<8>};
  size_t pixels = size_t(width) * height, bytes = pixels * sizeof(float);
  float *image = nullptr;
  cudaError_t err = cudaMalloc(&image, 2 * bytes);
  if (err == cudaSuccess) err = cudaMemcpy(image, in, bytes, cudaMemcpyHostToDevice);
  if (err == cudaSuccess) {
    dim3 block(16, 16), grid((width + 15) / 16, (height + 15) / 16);
    passes[radius - 1]<<<grid, block>>>(image, image + pixels, width, height, 1, 0);
    passes[radius - 1]<<<grid, block>>>(image + pixels, image, width, height, 0, 1);
    err = cudaGetLastError();
  }
  if (err == cudaSuccess) err = cudaMemcpy(out, image, bytes, cudaMemcpyDeviceToHost);
  cudaFree(image);
  return err;
}

#include "filter.cuh"

// Row 2 * radius of Pascal's triangle, scaled to sum to one.
__device__ float binomial_weight(int radius, int offset) {
  float weight = 1;
  for (int k = 0; k < radius + offset; k++) weight = weight * (2 * radius - k) / (k + 1);
  return ldexpf(weight, -2 * radius);
}

__device__ float clamped_pixel(const float *image, int width, int height, int x, int y) {
  return image[size_t(min(max(y, 0), height - 1)) * width + min(max(x, 0), width - 1)];
}

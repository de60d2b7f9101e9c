#pragma once

// Defined in filter.cu. Calling them from another file is what needs a device link.
__device__ float binomial_weight(int radius, int offset);
__device__ float clamped_pixel(const float *image, int width, int height, int x, int y);

/* A binomial blur of a grey image, and statistics of its pixels, on the GPU.
   All pointers are to host memory. Each int that is returned is 0 or a CUDA error code. */
#ifndef BLUR_H
#define BLUR_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define BLUR_MAX_RADIUS 8

/* Blurs width * height floats from in to out. Pixels past an edge repeat the edge. */
int blur_image(const float *in, float *out, int width, int height, int radius);

/* Sort pixels, the darkest first, which gives the median and every other percentile. */
int blur_sort(const float *in, float *out, int count);
int blur_sort_16(const uint16_t *in, uint16_t *out, int count);

/* Sets out[i] to in[0] + ... + in[i]. */
int blur_running_sums(const float *in, float *out, int count);

/* Describes an error code. */
const char *blur_error(int code);

#ifdef __cplusplus
}
#endif

#endif

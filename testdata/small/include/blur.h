/* A binomial blur of a grey image, on the GPU. */
#ifndef BLUR_H
#define BLUR_H

#ifdef __cplusplus
extern "C" {
#endif

#define BLUR_MAX_RADIUS 8

/* Blurs width * height floats from in to out, both in host memory. Pixels past
   an edge repeat the edge. Returns 0 or a CUDA error code. */
int blur_image(const float *in, float *out, int width, int height, int radius);

/* Describes a code that blur_image returned. */
const char *blur_error(int code);

#ifdef __cplusplus
}
#endif

#endif

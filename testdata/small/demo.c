/* Opens one variant of libblur, blurs an image on the GPU, and checks it on the CPU.

     cc demo.c -Iinclude -ldl -o demo && ./demo dist/sm_90/libblur.so

   Exits 0 if the answer is right, 1 if it is wrong, 2 if the library does not
   open, and 3 on a CUDA error. */
#include <dlfcn.h>
#include <stdio.h>

#include "blur.h"

enum { WIDTH = 67, HEIGHT = 45, RADIUS = 2 };
static float in[HEIGHT][WIDTH], out[HEIGHT][WIDTH];

static int clamp(int i, int size) { return i < 0 ? 0 : i >= size ? size - 1 : i; }

static float expected(int x, int y) {
  static const float weights[] = {1, 4, 6, 4, 1};
  float sum = 0;
  for (int j = -RADIUS; j <= RADIUS; j++)
    for (int i = -RADIUS; i <= RADIUS; i++)
      sum += weights[j + RADIUS] * weights[i + RADIUS] * in[clamp(y + j, HEIGHT)][clamp(x + i, WIDTH)];
  return sum / 256;
}

int main(int argc, char **argv) {
  void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
  if (!library) {
    fprintf(stderr, "%s\n", argc == 2 ? dlerror() : "usage: demo LIBRARY");
    return 2;
  }
  __typeof__(blur_image) *image = (__typeof__(blur_image) *)dlsym(library, "blur_image");
  __typeof__(blur_error) *error = (__typeof__(blur_error) *)dlsym(library, "blur_error");
  if (!image || !error) {
    fprintf(stderr, "%s is not libblur\n", argv[1]);
    return 2;
  }

  for (int y = 0; y < HEIGHT; y++)
    for (int x = 0; x < WIDTH; x++) in[y][x] = (x * 31 + y * 17) % 256;
  int code = image(&in[0][0], &out[0][0], WIDTH, HEIGHT, RADIUS);
  if (code != 0) {
    printf("CUDA error %d: %s\n", code, error(code));
    return 3;
  }
  /* Small whole numbers over powers of two: every sum is exact. */
  int wrong = 0;
  for (int y = 0; y < HEIGHT; y++)
    for (int x = 0; x < WIDTH; x++) wrong += out[y][x] != expected(x, y);
  printf("%d of %d pixels are right\n", WIDTH * HEIGHT - wrong, WIDTH * HEIGHT);
  return wrong != 0;
}

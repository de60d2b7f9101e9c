/* Opens one variant of libblur, runs each of its functions on the GPU, and checks them on the CPU.

     cc demo.c -Iinclude -ldl -o demo && ./demo dist/sm_90/libblur.so

   Exits 0 if the answers are right, 1 if one is wrong, 2 if the library does not
   open, and 3 on a CUDA error. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "blur.h"

/* The pixels are small whole numbers, so every sum is exact. There are enough of them for several blocks of threads. */
enum { WIDTH = 267, HEIGHT = 145, COUNT = WIDTH * HEIGHT, RADIUS = 2 };
static float in[COUNT], out[COUNT], want[COUNT];
static void *library;

static void *find(const char *name) {
  void *function = dlsym(library, name);
  if (!function) {
    fprintf(stderr, "%s\n", dlerror());
    exit(2);
  }
  return function;
}

#define LIBRARY(name) ((__typeof__(name) *)find(#name))

/* Compares out with want, and returns how many differ. */
static int check(const char *what, int code) {
  if (code != 0) {
    printf("CUDA error %d: %s\n", code, LIBRARY(blur_error)(code));
    exit(3);
  }
  int wrong = 0;
  for (int i = 0; i < COUNT; i++) wrong += out[i] != want[i];
  printf("%s: %d of %d pixels are right\n", what, COUNT - wrong, COUNT);
  return wrong;
}

static int clamp(int i, int size) { return i < 0 ? 0 : i >= size ? size - 1 : i; }

static float blurred(int x, int y) {
  static const float weights[] = {1, 4, 6, 4, 1};
  float sum = 0;
  for (int j = -RADIUS; j <= RADIUS; j++)
    for (int i = -RADIUS; i <= RADIUS; i++)
      sum += weights[j + RADIUS] * weights[i + RADIUS] * in[clamp(y + j, HEIGHT) * WIDTH + clamp(x + i, WIDTH)];
  return sum / 256;
}

static int darker(const void *a, const void *b) { return (int)(*(const float *)a - *(const float *)b); }

int main(int argc, char **argv) {
  library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
  if (!library) {
    fprintf(stderr, "%s\n", argc == 2 ? dlerror() : "usage: demo LIBRARY");
    return 2;
  }
  for (int i = 0; i < COUNT; i++) in[i] = (i % WIDTH * 31 + i / WIDTH * 17) % 256;

  for (int i = 0; i < COUNT; i++) want[i] = blurred(i % WIDTH, i / WIDTH);
  int wrong = check("blur", LIBRARY(blur_image)(in, out, WIDTH, HEIGHT, RADIUS));

  for (int i = 0; i < COUNT; i++) want[i] = in[i];
  qsort(want, COUNT, sizeof *want, darker);
  wrong += check("sort", LIBRARY(blur_sort)(in, out, COUNT));

  static uint16_t in_16[COUNT], out_16[COUNT];
  for (int i = 0; i < COUNT; i++) in_16[i] = in[i] * 257;
  int code = LIBRARY(blur_sort_16)(in_16, out_16, COUNT);
  for (int i = 0; i < COUNT; i++) out[i] = out_16[i] / 257.0f;
  wrong += check("sort_16", code);

  for (int i = 0; i < COUNT; i++) want[i] = in[i] + (i > 0 ? want[i - 1] : 0);
  wrong += check("sums", LIBRARY(blur_running_sums)(in, out, COUNT));
  return wrong != 0;
}

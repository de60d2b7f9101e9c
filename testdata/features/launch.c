/* launch LIBRARY: launches two kernels that libkernels exports, through the shared runtime. */
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
  void *library = dlopen(argv[argc - 1], RTLD_NOW);
  void *fill = library ? dlsym(library, "fill") : NULL;
  void *scale = fill ? dlsym(library, "_ZN3ops5scaleIiEEvPT_S1_") : NULL;
  if (!scale) return fprintf(stderr, "%s\n", dlerror()), 1;

  int *device, host[3], ten = 10;
  dim3 grid = {1, 1, 1}, block = {3, 1, 1};
  cudaError_t err = cudaMalloc((void **)&device, sizeof host);
  if (!err) err = cudaLaunchKernel(fill, grid, block, (void *[]){&device, &ten}, 0, 0);
  if (!err) err = cudaLaunchKernel(scale, grid, block, (void *[]){&device, &ten}, 0, 0);
  if (!err) err = cudaMemcpy(host, device, sizeof host, cudaMemcpyDeviceToHost);
  if (err) return printf("CUDA error %d\n", err), 3;
  printf("%d %d %d\n", host[0], host[1], host[2]);
  return 0;
}

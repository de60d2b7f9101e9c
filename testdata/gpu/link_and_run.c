// link_and_run cubin|fatbin FILE: runs the kernel "answer" of a finished cubin, or of
// a relocatable fatbin that the driver links first, and prints the number that it stores.
#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MUST(call) must(call, #call)

static void must(CUresult error, const char *call) {
  if (error != CUDA_SUCCESS) {
    fprintf(stderr, "%s: error %d\n", call, error);
    exit(1);
  }
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  CUdevice device;
  CUcontext context;
  MUST(cuInit(0));
  MUST(cuDeviceGet(&device, 0));
  MUST(cuDevicePrimaryCtxRetain(&context, device));
  MUST(cuCtxSetCurrent(context));

  CUmodule module;
  if (strcmp(argv[1], "cubin") == 0) {
    MUST(cuModuleLoad(&module, argv[2]));
  } else {
    CUlinkState link;
    void *cubin;
    size_t size;
    MUST(cuLinkCreate(0, NULL, NULL, &link));
    MUST(cuLinkAddFile(link, CU_JIT_INPUT_FATBINARY, argv[2], 0, NULL, NULL));
    MUST(cuLinkComplete(link, &cubin, &size));
    MUST(cuModuleLoadData(&module, cubin));
  }

  CUfunction kernel;
  CUdeviceptr out;
  void *arguments[] = {&out};
  int answer = 0;
  MUST(cuModuleGetFunction(&kernel, module, "answer"));
  MUST(cuMemAlloc(&out, sizeof answer));
  MUST(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, arguments, NULL));
  MUST(cuMemcpyDtoH(&answer, out, sizeof answer));
  printf("%d\n", answer);
  return 0;
}

#include <cuda_runtime_api.h>

#include "blur.h"

extern "C" const char *blur_error(int code) { return cudaGetErrorString(static_cast<cudaError_t>(code)); }

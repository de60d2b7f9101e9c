extern "C" __global__ void fill(int *out, int value) { out[threadIdx.x] = value + threadIdx.x; }

namespace ops {
template <class T>
__global__ void scale(T *values, T by) { values[threadIdx.x] *= by; }
template __global__ void scale<int>(int *, int);

__global__ void unexported() {}
}  // namespace ops

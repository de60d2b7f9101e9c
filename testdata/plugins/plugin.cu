template <class T>
__global__ void identify(T *out) { *out = ID; }

// Its static variable is what gcc makes GNU_UNIQUE.
template <class T>
__attribute__((noinline)) T &identity() {
  static T id = ID;
  return id;
}

extern "C" int plugin_host() { return identity<int>(); }

extern "C" int plugin_device() {
  int *device = nullptr, id = -1;
  if (cudaMalloc(&device, sizeof id) != cudaSuccess) return -1;
  identify<<<1, 1>>>(device);
  if (cudaGetLastError() == cudaSuccess) cudaMemcpy(&id, device, sizeof id, cudaMemcpyDeviceToHost);
  cudaFree(device);
  return id;
}

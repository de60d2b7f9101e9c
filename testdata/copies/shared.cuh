// Both sources include this, with another COPY_VALUE. All but the last two functions have the same names in both.
#include "run.cuh"

using Kernel = void (*)(int *);

template <class T> __global__ void templated(T *p) { *p = COPY_VALUE; }

static __global__ void unshared(int *p) { *p = COPY_VALUE + 1; }

inline __device__ __noinline__ int value() { return COPY_VALUE + 2; }
template <class T> __global__ void calling(T *p) { *p = value(); }

// The host's linker would merge these too.
struct Chooser {
    __attribute__((noinline)) Chooser() : kernels{templated<int>, unshared, calling<int>} {}
    Kernel kernels[3];
};
__attribute__((noinline)) inline Kernel choose(int i) { return Chooser().kernels[i]; }

extern "C" int module_of(Kernel);

#define JOIN(a, b) a##b
#define NAME(a, b) JOIN(a, b)

// Returns a digit for each kernel: the module with which it is registered.
extern "C" int NAME(copies_modules_, SIDE)() {
    return 100 * module_of(choose(0)) + 10 * module_of(choose(1)) + module_of(choose(2));
}

// Returns the sum of what the kernels store. It needs a GPU.
extern "C" int NAME(copies_run_, SIDE)() { return run(choose(0), 1) + run(choose(1), 1) + run(choose(2), 1); }

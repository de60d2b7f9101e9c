#include <squares/squares.h>
#include <stdio.h>

__device__ int product;
__global__ void multiply(int i) { product = i * i; }

int main() {
  int gpus = 0;
  if (cudaGetDeviceCount(&gpus) != cudaSuccess || gpus == 0) {
    puts("there is no GPU");
    return 77;
  }
  int sum = 0;
  for (int i = 0; i < SQUARES_COUNT; i++) {
    int want = -2;
    multiply<<<1, 1>>>(i);
    cudaMemcpyFromSymbol(&want, product, sizeof want);
    if (squares_of(i) != want) return 1;
    sum += want;
  }
  printf("the squares add up to %d\n", sum);
}

# Writes a source that has the GPU look up a table of squares.
set -e
table=$(for i in 0 1 2 3 4 5 6 7; do printf '%s, ' $((i * i)); done)
cat > "$1" <<END
#include <squares/squares.h>

__constant__ int table[SQUARES_COUNT] = {$table};
__device__ int found;
__global__ void look_up(int i) { found = table[i]; }

int squares_of(int i) {
  int square = -1;
  look_up<<<1, 1>>>(i);
  if (cudaGetLastError() == cudaSuccess) cudaMemcpyFromSymbol(&square, found, sizeof square);
  return square;
}
END

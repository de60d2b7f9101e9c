#include <cuda_runtime_api.h>

static_assert(__cplusplus == 202002 && ONLY_CXX == 2);

namespace shapes {
inline int &calls() {
  static int n;  // gcc would make this GNU_UNIQUE
  return n;
}
int area(int side) { return calls()++, side * side; }
}  // namespace shapes

extern "C" const char *features_cxx_text() { return TEXT; }
extern "C" int features_runtime() { return CUDART_VERSION; }
extern "C" int private_helper() { return 0; }

// call LIBRARY FUNCTION: passes 256 twos to the function, and prints the last one after.
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
  void *library = dlopen(argv[1], RTLD_NOW);
  int (*function)(int *) = library ? dlsym(library, argv[2]) : 0;
  if (!function) return fprintf(stderr, "%s\n", dlerror()), 1;
  int x[256];
  for (int i = 0; i < 256; i++) x[i] = 2;
  int error = function(x);
  printf("error %d, result %d\n", error, x[255]);
  return 0;
}

/* host FUNCTION ONE TWO: opens both plugins globally, calls each, and closes them. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
  void *plugins[2];
  for (int i = 0; i < 2; i++)
    if (argc != 4 || !(plugins[i] = dlopen(argv[2 + i], RTLD_NOW | RTLD_GLOBAL))) return puts(argc == 4 ? dlerror() : "usage"), 1;
  for (int i = 0; i < 2; i++) printf("%d ", ((int (*)(void))dlsym(plugins[i], argv[1]))());
  for (int i = 0; i < 2; i++) dlclose(plugins[i]);
  int loaded = 0;
  for (int i = 0; i < 2; i++) loaded += dlopen(argv[2 + i], RTLD_NOW | RTLD_NOLOAD) != NULL;
  printf("and %d still loaded\n", loaded);
  return 0;
}

/* call LIBRARY FUNCTION...: prints what each returns. A name with "text" in it returns a string. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
  void *library = dlopen(argv[1], RTLD_NOW);
  for (int i = 2; i < argc; i++) {
    void *f = library ? dlsym(library, argv[i]) : NULL;
    if (!f) return fprintf(stderr, "%s\n", dlerror()), 1;
    if (strstr(argv[i], "text"))
      puts(((const char *(*)(void))f)());
    else
      printf("%d\n", ((int (*)(void))f)());
  }
  return 0;
}

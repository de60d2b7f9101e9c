// call DLL FUNCTION...: prints what each function returns, a line each.
// That is a string if the function's name ends in _text, and otherwise an int.
#include <stdio.h>
#include <string.h>
#include <windows.h>

int main(int argc, char **argv) {
  HMODULE dll = LoadLibraryA(argv[1]);
  if (!dll) return fprintf(stderr, "%s: error %lu\n", argv[1], GetLastError()), 1;
  for (int i = 2; i < argc; i++) {
    void *function = GetProcAddress(dll, argv[i]);
    if (!function) return fprintf(stderr, "%s is not exported\n", argv[i]), 1;
    if (strstr(argv[i], "_text")) {
      puts(((const char *(*)(void))function)());
    } else {
      printf("%d\n", ((int (*)(void))function)());
    }
  }
  return !FreeLibrary(dll);
}

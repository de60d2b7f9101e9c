/* host FOLDER          opens the library, and prints which variant answered
 * host FOLDER ARCH...  prints what is chosen for each value of CUTHIN_ARCH */
#define _POSIX_C_SOURCE 200809L
#include "blur_loader.h"
#include "blur_loader.h"

#ifdef _WIN32
#define setenv(name, value, overwrite) _putenv_s(name, value)
#endif

int main(int argc, char **argv) {
    char error[4096], path[4096];
    const char *(*variant)(void);
    void *library;
    int i;

    if (getenv("STANDIN_ANNOUNCE")) fputs("started\n", stderr);
    for (i = 2; i < argc; i++) {
        setenv("CUTHIN_ARCH", argv[i], 1);
        if (blur_loader_choose(argv[1], path, sizeof path, error, sizeof error))
            puts(strstr(error, "not understood") ? "invalid" : "none");
        else
            puts(path + strlen(argv[1]) + 1);
    }
    if (argc > 2) return 0;

    library = blur_loader_open(argv[1], error, sizeof error);
    if (!library) {
        puts(error);
        return 1;
    }
    variant = (const char *(*)(void))blur_loader_function(library, "variant");
    puts(variant());
    blur_loader_close(library);
    return 0;
}

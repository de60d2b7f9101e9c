/* Passes every size of buffer, under AddressSanitizer. */
#include <assert.h>

#include "blur_loader.h"

int main(int argc, char **argv) {
    static char whole[4096], want[4096], long_folder[10000];
    size_t size;

    assert(argc == 2 && !blur_loader_open("absent", whole, sizeof whole));
    for (size = 1; size < strlen(whole) + 3; size++) {
        char *error = malloc(size);
        assert(!blur_loader_open("absent", error, size));
        assert(!strncmp(error, whole, size - 1) && strlen(error) < size);
        free(error);
    }

    assert(!blur_loader_choose(argv[1], want, sizeof want, NULL, 0));
    for (size = 1; size < strlen(want) + 3; size++) {
        char *path = malloc(size);
        int failed = blur_loader_choose(argv[1], path, size, whole, sizeof whole);
        assert(size > strlen(want) ? !failed && !strcmp(path, want) : failed && strstr(whole, "too small"));
        free(path);
    }

    memset(long_folder, 'x', sizeof long_folder - 1);
    assert(!blur_loader_open(long_folder, whole, sizeof whole));
    assert(!blur_loader_open(NULL, whole, sizeof whole) && strstr(whole, "no folder"));
    assert(!blur_loader_open("", NULL, 100));
    assert(!blur_loader_function(NULL, "puts"));
    blur_loader_close(NULL);
    return 0;
}

/* Opens the library with several sets of GPUs, from a folder named in UTF-8. */
#include "blur_loader.h"

int main(void) {
    const char *gpus[] = {"86", "80 90", "61", "120"};
    for (int i = 0; i < 4; i++) {
        char error[4096];
        _putenv_s("STANDIN_GPUS", gpus[i]);
        void *library = blur_loader_open("my files/\303\251\344\270\255", error, sizeof error);
        puts(library ? ((const char *(*)(void))blur_loader_function(library, "variant"))() : strtok(error, ".("));
        blur_loader_close(library);
    }
    return 0;
}

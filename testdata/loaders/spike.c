/* Blurs one bright pixel with the example, opened by its loader from ./dist.
 * Prints the file that was chosen, and the nine pixels around the spike. */
#include "blur.h"
#include "blur_loader.h"

int main(void) {
    char error[1024], path[1024];
    float in[5][5] = {[2][2] = 16}, out[5][5];
    void *library = blur_loader_open("dist", error, sizeof error);
    if (!library || blur_loader_choose("dist", path, sizeof path, error, sizeof error)) {
        puts(error);
        return 1;
    }
    printf("%s\n", path);
    __typeof__(blur_image) *blur = (__typeof__(blur_image) *)blur_loader_function(library, "blur_image");
    int status = blur(&in[0][0], &out[0][0], 5, 5, 1);
    if (status) {
        printf("CUDA error %d\n", status);
        return 2;
    }
    for (int i = 0; i < 9; i++) printf("%g%c", out[1 + i / 3][1 + i % 3], i < 8 ? ' ' : '\n');
    return 0;
}

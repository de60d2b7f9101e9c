#include <squares/config.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Returns the square of a number below SQUARES_COUNT, or -1 if the GPU fails. */
int squares_of(int i);
const char *squares_version(void);

#ifdef __cplusplus
}
#endif

#include <squares/squares.h>

const char *squares_version(void) { return SQUARES_VERSION; }

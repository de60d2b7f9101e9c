#include <squares/squares.h>
#include <stdio.h>

int main(void) { printf("%s %d\n", squares_version(), SQUARES_COUNT); }

"""Does what spike.c does, with dist on PYTHONPATH."""

import ctypes
import os
import sys

import blur_loader

try:
    library = blur_loader.load()
except blur_loader.LoadError as error:
    print(error)
    sys.exit(1)
print(os.path.relpath(blur_loader.choose()))
image, out = (ctypes.c_float * 25)(), (ctypes.c_float * 25)()
image[12] = 16
if status := library.blur_image(image, out, 5, 5, 1):
    print("CUDA error", status)
    sys.exit(2)
print(*(f"{out[5 * y + x]:g}" for y in (1, 2, 3) for x in (1, 2, 3)))

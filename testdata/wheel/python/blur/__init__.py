"""A binomial blur of a grey image, on the GPU."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence

from . import blur_loader  # written by cuthin, beside libblur.so

__all__ = ["blur"]


@functools.cache
def _library() -> ctypes.CDLL:
    library = blur_loader.load()
    library.blur_error.restype = ctypes.c_char_p
    return library


def blur(rows: Sequence[Sequence[float]], radius: int = 1) -> list[list[float]]:
    """Returns the image blurred. Pixels past an edge repeat the edge."""
    if not rows or any(len(row) != len(rows[0]) for row in rows):
        raise ValueError("the image must have rows, all of one length")
    width, height = len(rows[0]), len(rows)
    image = ctypes.c_float * (width * height)
    source, result = image(*(pixel for row in rows for pixel in row)), image()
    if code := _library().blur_image(source, result, width, height, radius):
        raise RuntimeError(_library().blur_error(code).decode())
    return [result[y * width : (y + 1) * width] for y in range(height)]

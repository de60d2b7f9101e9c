"""Does what host.c does, through the Python loader."""

import ctypes
import os
import sys

import blur_loader

if "STANDIN_ANNOUNCE" in os.environ:
    print("started", file=sys.stderr, flush=True)
folder, *overrides = sys.argv[1:]
for os.environ["CUTHIN_ARCH"] in overrides:
    try:
        print(blur_loader.choose(folder).relative_to(folder))
    except blur_loader.LoadError as error:
        print("invalid" if "not understood" in str(error) else "none")
if not overrides:
    try:
        variant = blur_loader.load(folder).variant
    except blur_loader.LoadError as error:
        print(error)
        sys.exit(1)
    variant.restype = ctypes.c_char_p
    print(variant().decode())

"""Prints, as one line of JSON, what a build needs to know of this interpreter.

The arguments are the packages whose headers are wanted.
"""

from __future__ import annotations

import sys

# The working folder's files must not pass for installed packages.
sys.path[:] = [entry for entry in sys.path if entry]

import importlib  # noqa: E402
import json  # noqa: E402
import os  # noqa: E402
import re  # noqa: E402
import sysconfig  # noqa: E402
from glob import escape, glob  # noqa: E402
from typing import Any  # noqa: E402


def describe_torch(torch: Any) -> dict[str, Any]:
    # torch.utils.cpp_extension knows the same, but needs setuptools and a toolkit.
    root = os.path.dirname(os.path.abspath(torch.__file__))
    include, lib = os.path.join(root, "include"), os.path.join(root, "lib")
    includes = [include]
    if not os.path.isdir(os.path.join(include, "ATen")):
        # Conda keeps these headers in the environment's own folder.
        prefix = os.path.join(sys.base_prefix, "Library" if os.name == "nt" else "")
        include = os.path.join(prefix, "include")
        includes.append(include)
    includes.append(os.path.join(include, "torch", "csrc", "api", "include"))
    names = ["c10", "c10_cuda", "torch", "torch_cpu", "torch_cuda", "torch_python"]
    file = "{}.lib" if os.name == "nt" else "lib{}.so"
    defines = []
    if os.name != "nt":
        defines.append(f"_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}")
        # Older releases fix the names by which pybind11 modules know each other.
        for name in ("COMPILER_TYPE", "STDLIB", "BUILD_ABI"):
            value = getattr(torch._C, "_PYBIND11_" + name, None)
            if value is not None:
                defines.append(f'PYBIND11_{name}="{value}"')
    with open(os.path.join(root, "utils", "cpp_extension.py"), encoding="utf-8") as f:
        standards = re.findall(r"-std=c\+\+(\d\d)\b", f.read())
    site = escape(os.path.dirname(root))
    return {
        "includes": includes,
        "nvidia_includes": sorted(glob(os.path.join(site, "nvidia", "*", "include"))),
        "lib_dir": lib,
        "libs": [n for n in names if os.path.exists(os.path.join(lib, file.format(n)))],
        "defines": defines,
        "std": "c++" + max(standards, key=standards.count, default="17"),
        "cuda": torch.version.cuda or "",
    }


def describe_nanobind(nanobind: Any) -> dict[str, Any]:
    root = os.path.dirname(nanobind.include_dir())
    hash_map = os.path.join(root, "ext", "robin_map", "include")
    return {
        "includes": [nanobind.include_dir(), hash_map],
        "source": os.path.join(root, "src", "nb_combined.cpp"),
    }


def describe(name: str) -> dict[str, Any]:
    try:
        package = importlib.import_module(name)
        if name == "torch":
            facts = describe_torch(package)
        elif name == "nanobind":
            facts = describe_nanobind(package)
        else:
            facts = {"includes": [package.get_include()]}
        return {"version": str(package.__version__), **facts}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


paths = sysconfig.get_paths()
answer = {
    "executable": sys.executable,
    "implementation": sys.implementation.name,
    "major": sys.version_info[0],
    "minor": sys.version_info[1],
    "free_threaded": bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
    "debug": bool(sysconfig.get_config_var("Py_DEBUG")),
    "suffix": sysconfig.get_config_var("EXT_SUFFIX"),
    "includes": list(dict.fromkeys([paths["include"], paths["platinclude"]])),
    "import_libraries": os.path.join(sys.base_exec_prefix, "libs"),
    "packages": {name: describe(name) for name in sys.argv[1:]},
}
print("\ncuthin: " + json.dumps(answer))

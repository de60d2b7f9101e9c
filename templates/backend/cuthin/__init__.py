"""The build backend of a cuthin project, as PEP 517 and PEP 660 define one.

Each hook runs the cuthin program, which does the work.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from importlib.metadata import files

__all__ = ["build_editable", "build_sdist", "build_wheel"]


def _program() -> str:
    """Returns the program that was installed with this module, whatever PATH has."""
    for file in files("cuthin") or []:
        if file.name in ("cuthin", "cuthin.exe"):
            return str(file.locate())
    sys.exit("cuthin's wheel was installed without its program; install it again")


def _build(
    kind: str, folder: str, settings: Mapping[str, str | Sequence[str]] | None
) -> str:
    """Returns the name of the file that the program writes into folder."""
    command = [_program(), "backend", "--", kind, os.path.abspath(folder)]
    for key, given in (settings or {}).items():
        values = [given] if isinstance(given, str) else given
        command += [f"{key}={value}" for value in values]
    environment = {**os.environ, "CUTHIN_PYTHON": sys.executable}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        sys.exit(done.returncode)  # the program has said why
    return str(json.loads(done.stdout)["file"])


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, str | Sequence[str]] | None = None,
    metadata_directory: str | None = None,
) -> str:
    """Builds one wheel, with the code of every GPU that the project names."""
    return _build("wheel", wheel_directory, config_settings)


def build_editable(
    wheel_directory: str,
    config_settings: Mapping[str, str | Sequence[str]] | None = None,
    metadata_directory: str | None = None,
) -> str:
    """Builds a wheel that takes its Python files from the project's folder."""
    return _build("editable", wheel_directory, config_settings)


def build_sdist(
    sdist_directory: str,
    config_settings: Mapping[str, str | Sequence[str]] | None = None,
) -> str:
    """Packs the sources, from which a wheel can be built."""
    return _build("sdist", sdist_directory, config_settings)

"""Finds the `cutrace` command that was installed with this package."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from ._errors import Error


def _candidates() -> Iterator[str]:
    packages = Path(__file__).parent.parent
    for distribution in metadata.distributions(name="cutrace", path=[str(packages)]):
        for file in distribution.files or ():
            if file.parts[-2:] == ("bin", "cutrace"):
                yield str(file.locate())
    # `pip install --target` puts it here, and records another place.
    yield str(packages / "bin" / "cutrace")
    yield "cutrace"


def find_command() -> str:
    """The one on PATH comes last, since it may be of another version."""
    for candidate in _candidates():
        if found := shutil.which(candidate):
            return os.path.abspath(found)
    raise Error("the `cutrace` command is neither beside this package nor on PATH; install the package again with pip")

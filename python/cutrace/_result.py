"""What `analyze`, `diff` and `info` return."""

from __future__ import annotations

from typing import Any


class Result(dict[str, Any]):
    """A dictionary with the fields of the command's `-f json`. It prints as the command's own text."""

    def __init__(self, fields: Any = (), text: str = "") -> None:
        super().__init__(fields)
        self._text = text.rstrip("\n")

    def __str__(self) -> str:
        return self._text

    def _repr_pretty_(self, printer: Any, _is_a_cycle: bool) -> None:
        printer.text(self._text)

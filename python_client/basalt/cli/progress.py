"""A long operation's progress, on one line of the terminal."""

import os
import sys
from typing import TYPE_CHECKING

from ..wording import size
from .display import printable

if TYPE_CHECKING:
    from ..types import LvolOperation

BAR = 20
USUAL_COLUMNS = 80


class ProgressLine:
    def __init__(self) -> None:
        self._width = 0  # of what is on the screen

    def __call__(self, operation: "LvolOperation | None") -> None:
        """None wipes it."""
        if operation:
            line = _line(operation)
            self._width = max(self._width, len(line))
            sys.stderr.write(f"\r{line:{self._width}}")
        elif self._width:
            sys.stderr.write(f"\r{'':{self._width}}\r")
            self._width = 0
        sys.stderr.flush()


def _line(operation: "LvolOperation") -> str:
    done, total = operation["done_bytes"], operation["total_bytes"]
    share = min(done / total, 1) if total else 0
    meter = f" [{'#' * int(share * BAR):{BAR}}] {int(share * 100):3}% of {size(total)}"
    # A line that wraps cannot be drawn over. In ASCII, each character takes one column.
    room = (os.get_terminal_size(sys.stderr.fileno()).columns or USUAL_COLUMNS) - 1
    name = printable(operation["name"]).encode("ascii", "backslashreplace").decode()
    return (f"{operation['activity']} {name}"[: max(room - len(meter), 0)] + meter)[:room]

"""What is wrong with a configuration, and where."""

import contextlib
import re
from collections.abc import Iterator

from ..errors import BasaltError
from ..keys import hide_secrets

CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class ConfigError(BasaltError):
    """A configuration that cannot be read, or does not suit the daemon."""

    def __init__(self, *lines: str) -> None:
        # They quote the file, whose text must not break a line or steer the terminal.
        shown = map(hide_secrets, lines)
        super().__init__(*(CONTROL.sub(lambda found: ascii(found[0])[1:-1], s) for s in shown))

    def __str__(self) -> str:
        return "\n  ".join(self.args)


class Unfinished(ConfigError):
    """A plan stopped at a call that failed."""

    def __init__(self, *lines: str, changed: bool = True) -> None:
        super().__init__(*lines)
        self.changed = changed  # whether the daemon may have been touched


@contextlib.contextmanager
def located(where: str) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{where}: {error}") from None

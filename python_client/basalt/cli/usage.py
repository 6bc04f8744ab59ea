"""Mistakes on a command line, and a parser that raises them instead of exiting."""

import argparse
from typing import NoReturn

from ..errors import BasaltError
from ..wording import hint

PROGRAM = "rpc.py"


class UsageError(BasaltError):
    def __init__(self, message: str, usage: str = "") -> None:
        super().__init__(message)
        self.usage = usage


class HelpShown(Exception):
    """The command line asked for help, and has had it."""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message, self.format_usage())

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        raise HelpShown

    def parse(
        self, words: list[str], inherited: argparse.Namespace | None = None
    ) -> argparse.Namespace:
        start = argparse.Namespace(**vars(inherited)) if inherited else None
        parsed, extra = self.parse_known_args(words, start)
        if extra:
            flags = (flag for action in self._actions for flag in action.option_strings)
            nearest = hint(extra[0].partition("=")[0], flags) if extra[0].startswith("--") else ""
            self.error(f"unrecognized arguments: {' '.join(extra)}{nearest}")
        return parsed


def subcommand_parser(name: str, description: str, example: str) -> Parser:
    return Parser(
        prog=f"{PROGRAM} [options] {name}",
        description=description,
        epilog=f"example: {PROGRAM} {example}",
    )

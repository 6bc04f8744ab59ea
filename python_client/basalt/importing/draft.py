"""The configuration that an import builds. It takes only calls that the daemon would."""

import itertools
import re
from collections.abc import Callable
from typing import Any

from ..declared.calls import Values, call, checked_values
from ..declared.errors import ConfigError
from ..declared.folding import Statement
from ..declared.kinds import KINDS, accel, controllers, options
from ..declared.kinds.target import DEFAULT_NAMESPACES, SET_ANA_STATE
from ..declared.signatures import METHODS
from ..declared.splitting import split

MOST_NAMESPACES = METHODS["nvmf_create_subsystem"]["max_namespaces"].range[1]
ALWAYS_THERE = (options.NVME.title, options.DISCOVERY.title)


class Draft:
    def __init__(self, finished: dict[str, Any] | None = None) -> None:
        self._finished = finished
        # By the names of their files, which the document holds in their place.
        self.secrets: dict[str, str] = {}
        self.notes: list[str] = []
        self._sections: dict[str, list[dict[str, Any]]] = {"keyring": [], "bdev": [], "nvmf": []}
        self._made: set[str] = set()
        self._claimed: dict[str, str] = {}

    def document(self) -> dict[str, Any]:
        if self._finished is not None:
            return self._finished
        sections = self._sections.items()
        return {"subsystems": [{"subsystem": name, "config": calls} for name, calls in sections]}

    def note(self, where: str, text: str) -> None:
        if (line := f"{where}: {text}") not in self.notes:
            self.notes.append(line)

    def leave_out(self, where: str, what: str, reason: object) -> None:
        self.note(where, f"left out {what}: {reason}")

    def add(self, where: str, what: str, method: str, values: Values) -> bool:
        """Takes flat values, as text if need be. If the daemon would refuse, it notes why."""
        try:
            checked = checked_values(method, call(method, values).params)
            self._reserve(split(Statement(where, method, checked)))
        except ConfigError as error:
            self.leave_out(where, what, str(error).removeprefix("params."))
            return False
        self._append(method, checked)
        return True

    def set_ana_state(self, listener: Values, group: int, state: str) -> None:
        self._append(SET_ANA_STATE, listener | {"anagrpid": group, "ana_state": state})

    def option(self, where: str, what: str, method: str, name: str, value: object) -> Values:
        """A value that only tunes, so that one out of range need not cost the whole call."""
        try:
            return {name: METHODS[method][name].convert("it", value)}
        except ConfigError as error:
            self.leave_out(where, what, error)
            return {}

    def has(self, phrase: str) -> bool:
        """Such as "bdev Disk0". Whether a controller has a namespace cannot be known here."""
        noun, _, name = phrase.partition(" ")
        controller = controllers.controller_of(name) if noun == "bdev" else None
        return phrase in self._made or f"controller {controller}" in self._made

    def _reserve(self, statements: list[Statement]) -> None:
        """All that one call makes, or none of it."""
        made: set[str] = set()
        claimed: dict[str, str] = {}
        for _, method, values in statements:
            kind = KINDS[method]
            kind.tidy(values)
            key, claims = kind.key(values), list(kind.claims(values))
            if key in self._made:
                raise ConfigError(f"there is a {key} already")
            for need in kind.needs(values):
                if need not in ALWAYS_THERE and need not in made and not self.has(need):
                    raise ConfigError(f"it needs {need}, which was not carried over")
            for claim in claims:
                if owner := self._claimed.get(claim):
                    raise ConfigError(f"{claim} can have only one user, and has {owner}")
            made.update([key, *kind.provides(values)])
            claimed.update(dict.fromkeys(claims, key))
        self._made |= made
        self._claimed |= claimed

    def _append(self, method: str, values: Values) -> None:
        name = "accel" if KINDS.get(method) in accel.KINDS else method.partition("_")[0]
        section = self._sections.setdefault(name, [])
        section.append(call(method, values)._asdict())


def free_name(stem: str, is_taken: Callable[[str], bool]) -> str:
    names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    return next(itertools.filterfalse(is_taken, names))


def file_stem(name: str) -> str:
    """Of the file for a host's or a user's secret."""
    return re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)[:200]


def room_for(numbers: list[int]) -> int:
    """The max_namespaces that allows these namespace and group IDs, as far as any does."""
    return max(number for number in [DEFAULT_NAMESPACES, *numbers] if number <= MOST_NAMESPACES)


def address(trtype: str, host: str, port: str) -> Values:
    family = "IPv6" if ":" in host else "IPv4"
    return {"trtype": trtype.upper(), "adrfam": family, "traddr": host, "trsvcid": port}

"""One thing that a daemon has or should have, and what is true of every thing of its kind."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from .calls import Call, Values, call, parameters_of

if TYPE_CHECKING:
    from ..types import Qpair


class Missing(NamedTuple):
    name: str  # as state_forget knows it
    reason: str


@dataclass(eq=False)
class Setting:
    kind: "Kind"
    values: Values
    where: str = ""  # its place in the file
    # It is never added or removed, but comes with the daemon or with another object.
    tacit: bool = False
    # The rest is known only of what the daemon has.
    missing: Missing | None = None
    # Values that followed from others. Sent back, they would be pinned as if someone chose them.
    implied: set[str] = field(default_factory=set)

    @cached_property
    def key(self) -> str:
        return self.kind.key(self.values)

    @property
    def own_values(self) -> Values:
        return {name: value for name, value in self.values.items() if name not in self.implied}

    def explain(self, problem: str) -> str:
        return ": ".join(filter(None, [self.where, self.key, problem]))


Settings = dict[str, Setting]  # by key


@dataclass(frozen=True, eq=False)
class Kind:
    """Settings refer to each other by phrases, such as "bdev Disk0", which messages use too."""

    method: str
    title: str  # formatted with a setting's values, it is the setting's key
    remover: str | None = None  # without one, it lasts as long as the daemon
    # What to call it, if its data goes with it. Such a thing is never pruned or replaced.
    precious: str | None = None
    # The values that say which data it serves. If they change, its identifiers must too.
    subject: tuple[str, ...] = ()
    chosen: tuple[str, ...] = ()  # given as 0, these are the daemon's to choose
    incidental: tuple[str, ...] = ()  # these matter only while it is being made
    guards: tuple[str, ...] = ()  # left out, these stay even if it comes to serve other data
    reference: str | None = None  # the value that holds a bdev's name or UUID
    repeatable: bool = False  # calling the method again changes it in place
    disruptive: bool = False  # what needs it must be remade when it changes, even in place
    keeps_place: bool = False  # while it is missing, the daemon refuses even its successor
    reservable: bool = False  # it is a disk, which hosts can reserve

    def tidy(self, values: Values) -> None:
        """Respell the values as the daemon would, or raise ConfigError."""
        for name in self.chosen:
            if not values.get(name):
                values.pop(name, None)

    def key(self, values: Values) -> str:
        return self.title.format_map(values)

    def defaults(self, values: Values) -> Values:
        """What pruning returns a left-out value to."""
        if self.precious or not self.remover:
            return {}
        return {
            name: parameter.default
            for name, parameter in parameters_of(self.method)
            if parameter.default is not None and name not in self.chosen
        }

    def safeguards(self) -> Values:
        """The defaults that hold even without pruning."""
        return {}

    def same(self, name: str, wanted: object, actual: object) -> bool:
        return wanted == actual

    def is_void(self, values: Values) -> bool:
        """Whether it declares that something is off. That is stopped if it runs, and never made."""
        return False

    def owner(self, values: Values) -> str | None:
        """The setting whose declaration lists all like it, so that one left out goes unasked."""
        return None

    def needs(self, values: Values) -> Iterable[str]:
        """It cannot exist without these."""
        return [f"bdev {values[self.reference]}"] if self.reference else []

    def follows(self, values: Values) -> Iterable[str]:
        """Where these exist, they are made first."""
        return []

    def provides(self, values: Values) -> Iterable[str]:
        """Besides its key."""
        return []

    def claims(self, values: Values) -> Iterable[str]:
        """Nothing else may have these."""
        return []

    def objection(self, values: Values, world: Mapping[str, Setting]) -> str | None:
        """Why it does not fit what it needs, if so."""
        return None

    def serves(self, values: Values, queue: "Qpair") -> bool:
        """Whether a host's queue, on the subsystem in values["nqn"], depends on it."""
        return True

    def create(self, values: Values) -> list[Call]:
        return [call(self.method, values)]

    def update(self, old: Values, new: Values, changed: set[str]) -> list[Call] | None:
        """None if it cannot be done in place."""
        return self.create(new) if self.repeatable else None

    def remove(self, values: Values) -> list[Call]:
        assert self.remover
        return [call(self.remover, values)]

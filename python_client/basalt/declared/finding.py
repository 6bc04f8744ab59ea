"""Keeps the stores and volumes that turn up on a device which a plan has opened."""

from collections import Counter
from typing import NamedTuple

from ..wording import counted
from .calls import Call, Daemon
from .changes import Action, Change
from .errors import ConfigError
from .holdings import Holdings
from .kinds import volumes
from .setting import Settings


class Outcome(NamedTuple):
    needless: list[Change]  # additions that were found on their device, as declared
    notes: list[str]


class Finder:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._there: Settings = {}
        self._found: list[Change] = []
        self._notes: list[str] = []
        self.needless: list[Change] = []

    def calls_for(self, change: Change) -> list[Call]:
        new = change.setting
        if change.action is not Action.ADD or not isinstance(new.kind, volumes.Stored):
            return change.calls
        if new.kind is volumes.STORE:
            self._there = Holdings(self._daemon).settings
        if not (old := self._there.get(new.key)):
            return change.calls
        refusal, note, growth = new.kind.judge(old.values, new.values)
        if refusal:
            raise ConfigError(f"it was found, and is left as it is: {refusal}")
        self._found.append(change)
        self._notes += [f"kept {new.key}: {note}"] if note else []
        if growth:
            self._notes.append(f"grew {new.key} from size {old.values['size']}")
            return [growth]
        self.needless.append(change)
        return []

    def outcome(self) -> Outcome:
        notes = []
        counts = Counter(change.setting.values["lvs_name"] for change in self._found)
        for name, count in counts.items():
            some = counted(count - 1, "declared volume")
            notes.append(f"found store {name} on its device, with {some}, and kept it")
        return Outcome(self.needless, notes + self._notes)

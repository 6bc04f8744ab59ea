"""A plan, and how it reads."""

import enum
import json
import re
from dataclasses import dataclass, field

from ..keys import CHAP_SECRETS
from .calls import Call, Values
from .kinds import bdevs, vhost, volumes
from .scope import Scope
from .setting import Setting


class Action(enum.Enum):
    ADD = "+"
    UPDATE = "~"
    REPLACE = "-+"
    REMOVE = "-"


@dataclass(eq=False)
class Change:
    action: Action
    old: Setting | None
    new: Setting | None
    differences: set[str] = field(default_factory=set)  # the names of values
    cause: str = ""  # the key of what takes it along
    calls: list[Call] = field(default_factory=list)  # those that make the new from nothing, or old
    undoing: list[Call] = field(default_factory=list)  # those that bring back what was replaced
    unseen: bool = False  # it may be found on its device, once that is open
    early: bool = False  # it is made before its base, and waits for that
    first: bool = False  # it is made before the removals
    last: bool = False  # it is removed, or else made, after the other additions
    renewed: bool = False  # what replaces it serves other data

    @property
    def setting(self) -> Setting:
        setting = self.new or self.old
        assert setting
        return setting

    @property
    def removes(self) -> bool:
        return self.action in (Action.REPLACE, Action.REMOVE)

    def details(self) -> str:
        if self.old is None:
            return ", ".join(shown_values(self.setting))
        before, after = _labelled(self.old), _labelled(self.setting)
        parts = [
            "another secret"
            if name in CHAP_SECRETS
            else f"{name} {_shown(before.get(name))} -> {_shown(after.get(name))}"
            for name in after
            if name in self.differences
        ]
        return ", ".join(parts) or (self.cause and f"with {self.cause}")

    def __str__(self) -> str:
        details = self.details()
        doubt = " (unless it is found on the device)" if self.unseen else ""
        return f"{self.action.value:2} {self.setting.key}{details and ': '}{details}{doubt}"


@dataclass
class Plan:
    # A replacement is in both. Each is in the order of its calls, and removals come first, but
    # for the changes that are marked first or last.
    removals: list[Change] = field(default_factory=list)
    additions: list[Change] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # With any of these it must not be carried out. Changes to other settings can clear an obstacle.
    refusals: list[str] = field(default_factory=list)
    obstacles: list[str] = field(default_factory=list)
    # Why each setting is made again: a change to it, or to something that it needs.
    motives: dict[Setting, Change] = field(default_factory=dict)

    @property
    def changes(self) -> list[Change]:
        changes = [change for change in self.removals if not change.new] + self.additions
        return sorted(changes, key=lambda change: change.last - change.first)

    @property
    def later_steps(self) -> list[Change]:
        """What is left once those marked first are made, and the usual removals."""
        return [each for each in self.changes if (each.new and not each.first) or each.last]

    def motive(self, old: Setting) -> str:
        """To follow the mention of its removal in a refusal, which comes without the plan."""
        if not (change := self.motives.get(old)):
            return ""
        whose = "" if change.old is old else f"{change.setting.key}: "
        return f" ({whose}{change.details()})"

    def disturb(self, scope: Scope, *, note: str, refusal: str) -> None:
        """For a change that takes from a host what it uses. The refusal ends with a cure."""
        if scope.disturbs:
            self.notes.append(note)
        else:
            self.refusals.append(f"{refusal}, or give {scope.consent}")


def shown_values(setting: Setting) -> list[str]:
    """The values that its key does not show."""
    named = {"name", "nqn", "host", "nsid", "trtype", "traddr", "trsvcid", "base", "impl_name"}
    named |= {"base_bdev", "lvs_name", "lvol_name", "reservations"}
    named |= {"tag", "user", "list", "member", "lun_id", "pg_tag", "ig_tag"}
    named |= {"ctrlr", "scsi_target_num"}
    if setting.kind is volumes.VOLUME:
        named |= volumes.OBSERVED
    return [
        f"{name} {'(hidden)' if name in CHAP_SECRETS else _shown(value)}"
        for name, value in _labelled(setting).items()
        if name not in named and value not in (None, {})
    ]


def _labelled(setting: Setting) -> Values:
    """With its kind, where several share one key."""
    if not isinstance(setting.kind, bdevs.Bdev | vhost.Controller):
        return setting.values
    return {"kind": setting.kind.method.split("_")[-2]} | setting.values


def _shown(value: object) -> str:
    if value in (None, {}):
        return "none"
    if isinstance(value, tuple):
        return ",".join(value)
    return value if isinstance(value, str) and re.fullmatch(r"[!-~]+", value) else json.dumps(value)

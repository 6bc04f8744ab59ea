"""Brings a daemon to a declared configuration, by making only the changes that it needs.

    text ─ documents ─ entries ─ declaration ─┐
                                              ├─ planning ─ execution
                          daemon ─ snapshot ──┘

All that is particular to one kind of object is in kinds/.

>>> plan = make_plan(Snapshot(client), read_entries("basalt.yaml", data), PRUNING)
>>> carry_out(client, plan)
"""

from .changes import Action, Change, Plan, shown_values
from .declaration import declared_settings
from .documents import read_file
from .entries import Entry, entries_of, read_entries
from .errors import ConfigError, Unfinished
from .execution import carry_out, insist_on_sound
from .planning import make_plan
from .scope import ADDING, PRUNING, Scope
from .setting import Setting
from .snapshot import Snapshot

__all__ = [
    "ADDING",
    "PRUNING",
    "Action",
    "Change",
    "ConfigError",
    "Entry",
    "Plan",
    "Scope",
    "Setting",
    "Snapshot",
    "Unfinished",
    "carry_out",
    "declared_settings",
    "entries_of",
    "insist_on_sound",
    "make_plan",
    "read_entries",
    "read_file",
    "shown_values",
]

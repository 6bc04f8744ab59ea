"""The module basalt.storage.iscsi_initiator_group."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..module_utils.converging import Declaration, Options, converge, whole_list
from ..module_utils.module import STATE, SWITCH, Module

if TYPE_CHECKING:
    from basalt.declared import Snapshot

DOCUMENTATION = r"""
module: iscsi_initiator_group
short_description: Manage a group of iSCSI initiators in the Basalt daemon
description:
  - An initiator belongs to the group if both its name and its address do.
  - A list that is given is the whole of it, unless I(append) is set. One that is left out stays
    as it is, and in a new group is empty.
extends_documentation_fragment: basalt.storage.connection
options:
  tag:
    description: The group's number.
    type: int
    required: true
  state:
    description: Whether it should exist.
    choices: [present, absent]
    default: present
  initiators:
    description: Names, or C(ANY). A C(!) before one keeps it out; put that in quotes.
    type: list
    elements: str
  netmasks:
    description: Addresses, networks such as C(192.0.2.0/24), or C(ANY).
    type: list
    elements: str
  append:
    description: Keep the names and networks that the lists leave out.
    type: bool
    default: false
  force:
    description: Go ahead even if sessions end, or targets lose their maps of it.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Admit one machine, from the storage network
  basalt.storage.iscsi_initiator_group:
    tag: 1
    initiators: ["iqn.2026-01.org.example:web1"]
    netmasks: [192.0.2.0/24]
"""

RETURN = r"""
changes:
  description: Each change, as C(rpc.py apply) prints it.
  returned: success
  type: list
  elements: str
notes:
  description: What was kept or skipped, and what the daemon is missing.
  returned: success
  type: list
  elements: str
"""

LISTS = {
    "initiators": {"type": "list", "elements": "str"},
    "netmasks": {"type": "list", "elements": "str"},
}
OPTIONS = {
    "tag": {"type": "int", "required": True},
    "state": STATE,
    **LISTS,
    "append": SWITCH,
    "force": SWITCH,
}


def declare(options: Options, actual: Snapshot) -> Declaration:
    key = f"initiator group {options['tag']}"
    if options["state"] == "absent":
        return Declaration([], {"deletes": lambda setting: setting.key == key})
    members = [each.values for each in actual.owned_by(key)]
    params = {"tag": options["tag"]}
    for name in LISTS:
        present = [each["member"] for each in members if each["list"] == name]
        params[name] = whole_list(options, name, present)
    return Declaration([("", "iscsi_create_initiator_group", params)], {})


if __name__ == "__main__":
    converge(Module(OPTIONS), declare)

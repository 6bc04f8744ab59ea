"""The module basalt.storage.iscsi_target."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..module_utils.converging import Call, Declaration, Options, converge, given, text, whole_list
from ..module_utils.module import CHAP, STATE, SWITCH, TEXT, Module

if TYPE_CHECKING:
    from basalt.declared import Setting, Snapshot

DOCUMENTATION = r"""
module: iscsi_target
short_description: Manage an iSCSI target of the Basalt daemon
description:
  - Creates, changes or deletes a target, with its LUNs and its maps. No bdev is ever deleted.
  - A list that is given is the whole of it, unless I(append) is set. An option that is left out
    stays as it is.
  - A target whose alias, queue depth or digests change is made again.
extends_documentation_fragment: [basalt.storage.connection, basalt.storage.chap]
options:
  name:
    description: The target's IQN, or a word to go after the daemon's C(node_base).
    type: raw
    required: true
  state:
    description: Whether it should exist.
    choices: [present, absent]
    default: present
  alias_name:
    description: A name for people to read. At first, none.
    type: raw
  queue_depth:
    description: The commands that a session may have under way. At first, 128.
    type: int
  header_digest:
    description: Admit no one without header digests. Otherwise the initiator chooses.
    type: bool
  data_digest:
    description: The same, for data digests.
    type: bool
  luns:
    description: The bdevs that it offers.
    type: list
    elements: dict
    suboptions:
      bdev_name:
        description: The bdev's name or UUID, or a volume's C(STORE/NAME).
        type: raw
        required: true
      lun_id:
        description: Left out, the number that the bdev has there, or else the lowest that is free.
        type: int
  pg_ig_maps:
    description: Which initiator groups may log in through which portal groups.
    type: list
    elements: dict
    suboptions:
      pg_tag:
        description: The tag of a M(basalt.storage.iscsi_portal_group).
        type: int
        required: true
      ig_tag:
        description: The tag of a M(basalt.storage.iscsi_initiator_group).
        type: int
        required: true
  append:
    description: Keep the LUNs and maps that the lists leave out.
    type: bool
    default: false
  force:
    description: Go ahead even if sessions end or lose a disk, or reservations are dropped.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Offer a disk to initiator group 1, with CHAP
  basalt.storage.iscsi_target:
    name: iqn.2026-01.org.example:disk0
    luns:
      - bdev_name: pool/db
    pg_ig_maps:
      - {pg_tag: 1, ig_tag: 1}
    require_chap: true
    chap_group: 1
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

PARAMETERS = {
    "alias_name": TEXT,
    "queue_depth": {"type": "int"},
    "header_digest": {"type": "bool"},
    "data_digest": {"type": "bool"},
    **CHAP,
}
LUN = {"bdev_name": {**TEXT, "required": True}, "lun_id": {"type": "int"}}
MAP = {"pg_tag": {"type": "int", "required": True}, "ig_tag": {"type": "int", "required": True}}
OPTIONS = {
    "name": {**TEXT, "required": True},
    "state": STATE,
    **PARAMETERS,
    "luns": {"type": "list", "elements": "dict", "options": LUN},
    "pg_ig_maps": {"type": "list", "elements": "dict", "options": MAP},
    "append": SWITCH,
    "force": SWITCH,
}
# The method requires these, and a task need not give them.
AT_FIRST = {"alias_name": "", "queue_depth": 128}


def declare(options: Options, actual: Snapshot) -> Declaration:
    from basalt.declared import iscsi_spelling
    from basalt.declared.kinds import iscsi

    node_base = actual.settings[iscsi.OPTIONS.title].values["node_base"]
    name = iscsi_spelling.full_name(text(options, "name"), node_base)
    key = iscsi.TARGET.key({"name": name})

    def is_lun(setting: Setting) -> bool:
        return setting.kind is iscsi.LUN and iscsi.TARGET.key(setting.values) == key

    if options["state"] == "absent":
        return Declaration([], {"deletes": lambda setting: setting.key == key or is_lun(setting)})

    old = actual.settings.get(key)
    maps = [given(each.values, *MAP) for each in actual.owned_by(key)]
    params = (given(old.values, *AT_FIRST) if old else AT_FIRST) | given(options, *PARAMETERS)
    params |= {"name": name, "luns": [], "pg_ig_maps": whole_list(options, "pg_ig_maps", maps)}
    calls: list[Call] = [("", iscsi.TARGET.method, params)]
    for index, lun in enumerate(options["luns"] or []):
        calls.append((f"luns[{index}]", iscsi.LUN.method, {"name": name, **lun}))
    is_whole = options["luns"] is not None and not options["append"]
    return Declaration(calls, {"prunes": lambda setting: is_whole and is_lun(setting)})


if __name__ == "__main__":
    converge(Module(OPTIONS), declare)

"""The module basalt.storage.vhost_controller."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..module_utils.converging import Call, Declaration, Options, converge, given, text
from ..module_utils.module import STATE, SWITCH, TEXT, Module

if TYPE_CHECKING:
    from basalt.declared import Setting

DOCUMENTATION = r"""
module: vhost_controller
short_description: Manage a device that the Basalt daemon offers to virtual machines
description:
  - Creates, changes or deletes a vhost-user-blk or vhost-user-scsi controller. No bdev is ever
    deleted. An option that is left out stays as it is.
  - Only I(targets) and I(coalescing) can change while a guest is attached.
extends_documentation_fragment: basalt.storage.connection
options:
  name:
    description: The controller's name, which is that of its socket too.
    type: raw
    required: true
  state:
    description: Whether it should exist.
    choices: [present, absent]
    default: present
  type:
    description: Its kind. Required with I(state=present).
    choices: [blk, scsi]
  bdev:
    description: For C(blk), the bdev's name or UUID, or a volume's C(STORE/NAME).
    type: raw
  readonly:
    description: For C(blk), refuse the guest's writes.
    type: bool
  targets:
    description: For C(scsi), its disks; all of them, unless I(append) is set.
    type: list
    elements: dict
    suboptions:
      bdev_name:
        description: The bdev's name or UUID, or a volume's C(STORE/NAME).
        type: raw
        required: true
      scsi_target_num:
        description: From 0 to 7; -1 for the one that the bdev has, or else the lowest that is free.
        type: int
        default: -1
  cpumask:
    description: The reactors that may serve it, as C("0x3") or C("[0,2-3]"), in quotes.
    type: raw
  coalescing:
    description: Have a busy queue interrupt its guest less often.
    type: dict
    suboptions:
      delay_base_us:
        description: The least time between its interrupts, in microseconds; 0 for no coalescing.
        type: int
        required: true
      iops_threshold:
        description: The requests in a second above which a queue is busy.
        type: int
        default: 60000
  append:
    description: Keep the targets that the list leaves out.
    type: bool
    default: false
  force:
    description: Go ahead even if a guest loses a target, or reservations are dropped.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Give one machine its system disk
  basalt.storage.vhost_controller:
    name: web1
    type: blk
    bdev: pool/web1

- name: Give another two disks on one controller
  basalt.storage.vhost_controller:
    name: db1
    type: scsi
    targets:
      - bdev_name: pool/db
      - bdev_name: pool/logs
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

TARGET = {
    "bdev_name": {**TEXT, "required": True},
    "scsi_target_num": {"type": "int", "default": -1},
}
COALESCING = {
    "delay_base_us": {"type": "int", "required": True},
    "iops_threshold": {"type": "int", "default": 60000},
}
OPTIONS = {
    "name": {**TEXT, "required": True},
    "state": STATE,
    "type": {"choices": ["blk", "scsi"]},
    "bdev": TEXT,
    "readonly": {"type": "bool"},
    "targets": {"type": "list", "elements": "dict", "options": TARGET},
    "cpumask": TEXT,
    "coalescing": {"type": "dict", "options": COALESCING},
    "append": SWITCH,
    "force": SWITCH,
}
FOREIGN = {"blk": ["targets"], "scsi": ["bdev", "readonly"]}
ADD_TARGET = "vhost_scsi_controller_add_target"


def declare(options: Options, actual: object) -> Declaration:
    from basalt.declared import ConfigError

    name, type_ = text(options, "name"), options["type"]
    if options["state"] == "absent":
        return Declaration([], {"deletes": lambda setting: setting.values.get("ctrlr") == name})
    if foreign := given(options, *FOREIGN[type_]):
        raise ConfigError(f"type {type_} takes no {' or '.join(foreign)}")
    if type_ == "blk" and options["bdev"] is None:
        raise ConfigError("type blk needs bdev")

    own = {"ctrlr": name}
    params = own | given(options, "cpumask", "readonly")
    params |= {"dev_name": options["bdev"]} if type_ == "blk" else {}
    calls: list[Call] = [("", f"vhost_create_{type_}_controller", params)]
    for index, target in enumerate(options["targets"] or []):
        calls.append((f"targets[{index}]", ADD_TARGET, own | target))
    if options["coalescing"]:
        calls.append(("coalescing", "vhost_controller_set_coalescing", own | options["coalescing"]))
    is_whole = type_ == "blk" or (options["targets"] is not None and not options["append"])

    def prunes(setting: Setting) -> bool:
        return is_whole and setting.kind.method == ADD_TARGET and setting.values["ctrlr"] == name

    return Declaration(calls, {"prunes": prunes})


if __name__ == "__main__":
    converge(Module(OPTIONS, required_if=[("state", "present", ["type"])]), declare)

"""The module basalt.storage.iscsi_auth_group."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..module_utils.converging import Declaration, Options, converge, given
from ..module_utils.module import STATE, SWITCH, TEXT, Module

if TYPE_CHECKING:
    from basalt.declared import Setting

DOCUMENTATION = r"""
module: iscsi_auth_group
short_description: Manage a group of CHAP secrets in the Basalt daemon
description:
  - The daemon compares each secret with the one in force, so a file is read again when it changes.
    No secret is logged, returned or shown in a diff.
  - Sessions stay when their secret changes or goes.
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
  secrets:
    description: Its users; all of them, unless I(append) is set. Left out, they stay as they are.
    type: list
    elements: dict
    suboptions:
      user:
        description: The name that the initiator gives.
        type: raw
        required: true
      secret:
        description: Its secret, which the daemon writes to a file that only it can read.
        type: raw
      secret_file:
        description: In place of I(secret), the absolute path of such a file.
        type: str
      muser:
        description: For mutual CHAP, the name that the target gives. Left out, there is none.
        type: raw
      msecret:
        description: The target's secret, which must be another.
        type: raw
      msecret_file:
        description: In place of I(msecret), a file.
        type: str
  append:
    description: Keep the users that I(secrets) leaves out.
    type: bool
    default: false
  force:
    description: Remove it even if it is required. No one can then log in there.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Give two machines their secrets
  basalt.storage.iscsi_auth_group:
    tag: 1
    secrets:
      - {user: web1, secret: "{{ vaulted_secret_of_web1 }}"}
      - {user: web2, secret_file: /etc/basalt/keys/web2}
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

SECRET = {
    "user": {**TEXT, "required": True},
    "secret": {**TEXT, "no_log": True},
    "secret_file": {"type": "str"},
    "muser": TEXT,
    "msecret": {**TEXT, "no_log": True},
    "msecret_file": {"type": "str"},
}
OPTIONS = {
    "tag": {"type": "int", "required": True},
    "state": STATE,
    "secrets": {"type": "list", "elements": "dict", "options": SECRET},
    "append": SWITCH,
    "force": SWITCH,
}


def declare(options: Options, actual: object) -> Declaration:
    tag = options["tag"]
    if options["state"] == "absent":
        return Declaration([], {"deletes": lambda setting: setting.key == f"auth group {tag}"})

    def prunes(setting: Setting) -> bool:
        is_whole = options["secrets"] is not None and not options["append"]
        is_user = setting.kind.method == "iscsi_auth_group_add_secret"
        return is_whole and is_user and setting.values["tag"] == tag

    call = ("", "iscsi_create_auth_group", given(options, "tag", "secrets"))
    return Declaration([call], {"prunes": prunes})


if __name__ == "__main__":
    converge(Module(OPTIONS), declare)

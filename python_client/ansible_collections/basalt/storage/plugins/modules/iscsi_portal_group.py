"""The module basalt.storage.iscsi_portal_group."""

from ..module_utils.converging import Declaration, Options, converge, given
from ..module_utils.module import CHAP, STATE, SWITCH, TEXT, Module

DOCUMENTATION = r"""
module: iscsi_portal_group
short_description: Manage where the Basalt daemon listens for iSCSI
description:
  - A group whose I(portals) or I(private) change is made again, with the targets' maps of it.
extends_documentation_fragment: basalt.storage.connection
options:
  tag:
    description: The group's number, which initiators see.
    type: int
    required: true
  state:
    description: Whether it should exist.
    choices: [present, absent]
    default: present
  portals:
    description: All its addresses. Required with I(state=present).
    type: list
    elements: dict
    suboptions:
      host:
        description: The IP address; C(0.0.0.0) or C("::") for all.
        type: raw
        required: true
      port:
        description: The port.
        type: int
        default: 3260
  private:
    description: Leave it out of discovery. Left out, it stays as it is.
    type: bool
  discovery_auth:
    description:
      - How initiators authenticate for discovery here, in place of what
        M(basalt.storage.iscsi_options) says. Left out, it stays as it is.
    type: dict
    suboptions:
      disable_chap:
        description: Refuse to use CHAP.
        type: bool
      require_chap:
        description: Admit no one without CHAP.
        type: bool
      mutual_chap:
        description: Admit no one who does not challenge the target in turn.
        type: bool
      chap_group:
        description: The tag of the auth group that has the secrets.
        type: int
  force:
    description: Go ahead even if sessions end, or targets lose their maps of it.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Listen on two networks
  basalt.storage.iscsi_portal_group:
    tag: 1
    portals:
      - host: 192.0.2.1
      - host: "2001:db8::1"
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

PORTAL = {"host": {**TEXT, "required": True}, "port": {"type": "int", "default": 3260}}
PARAMETERS = {
    "tag": {"type": "int", "required": True},
    "portals": {"type": "list", "elements": "dict", "options": PORTAL},
    "private": {"type": "bool"},
    "discovery_auth": {"type": "dict", "options": CHAP},
}
OPTIONS = {**PARAMETERS, "state": STATE, "force": SWITCH}


def declare(options: Options, actual: object) -> Declaration:
    if options["state"] == "absent":
        key = f"portal group {options['tag']}"
        return Declaration([], {"deletes": lambda setting: setting.key == key})
    return Declaration([("", "iscsi_create_portal_group", given(options, *PARAMETERS))], {})


if __name__ == "__main__":
    converge(Module(OPTIONS, required_if=[("state", "present", ["portals"])]), declare)

"""The module basalt.storage.iscsi_options."""

from ..module_utils.converging import Declaration, Options, converge, given
from ..module_utils.module import CHAP, Module

DOCUMENTATION = r"""
module: iscsi_options
short_description: Set the options of the Basalt daemon's iSCSI target
description:
  - They apply to later logins. One that is left out stays as it is.
  - Those about CHAP are for discovery, through each portal group that has no I(discovery_auth).
extends_documentation_fragment: [basalt.storage.connection, basalt.storage.chap]
options:
  node_base:
    description: What goes before a target's name, unless that starts with iqn., eui. or naa.
    type: str
  options:
    description: Further parameters of C(iscsi_set_options).
    type: dict
"""

EXAMPLES = r"""
- name: Show the targets only to initiators that have a secret
  basalt.storage.iscsi_options:
    node_base: iqn.2026-01.org.example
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

PARAMETERS = {"node_base": {"type": "str"}, **CHAP}
OPTIONS = {**PARAMETERS, "options": {"type": "dict"}}


def declare(options: Options, actual: object) -> Declaration:
    params = {**(options["options"] or {}), **given(options, *PARAMETERS)}
    return Declaration([("", "iscsi_set_options", params)], {})


if __name__ == "__main__":
    converge(Module(OPTIONS), declare)

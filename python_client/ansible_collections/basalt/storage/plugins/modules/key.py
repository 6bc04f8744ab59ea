"""The module basalt.storage.key."""

from ..module_utils.converging import Declaration, Options, converge, text
from ..module_utils.module import STATE, SWITCH, TEXT, Module

DOCUMENTATION = r"""
module: key
short_description: Manage a key in the keyring of the Basalt daemon
description:
  - Has the daemon read a DH-HMAC-CHAP or TLS key from a file, and keep it under a name that hosts
    and controllers give. The module never sees the secret.
  - A key that gets another file keeps its users, and they keep their connections.
extends_documentation_fragment: basalt.storage.connection
options:
  name:
    description: The key's name.
    type: raw
    required: true
  state:
    description: C(absent) leaves the file as it is.
    choices: [present, absent]
    default: present
  path:
    description:
      - The absolute path of the file, on the daemon's machine. Required with I(state=present).
      - The daemon's user must own it, and no one else may have access.
    type: str
  reread:
    description: Read the file again, which the daemon otherwise does only when it starts.
    type: bool
    default: false
  force:
    description: Remove it even if it is in use. Its users can then make no new connection.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Write a host's key
  ansible.builtin.copy:
    content: "{{ vaulted_key_of_web1 }}"
    dest: /etc/basalt/keys/web1
    owner: basalt
    mode: "0600"
  no_log: true
  register: key_file

- name: Put it in the keyring
  basalt.storage.key:
    name: web1
    path: /etc/basalt/keys/web1
    reread: "{{ key_file.changed }}"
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

OPTIONS = {
    "name": {**TEXT, "required": True},
    "state": STATE,
    "path": {"type": "str"},
    "reread": SWITCH,
    "force": SWITCH,
}


def declare(options: Options, actual: object) -> Declaration:
    from basalt.keys import bare

    name = text(options, "name")
    if options["state"] == "absent":
        return Declaration([], {"deletes": lambda setting: setting.key == f"key {bare(name)}"})
    call = ("", "keyring_file_add_key", {"name": name, "path": options["path"]})
    return Declaration([call], {"rereads": options["reread"]})


if __name__ == "__main__":
    converge(Module(OPTIONS, required_if=[("state", "present", ["path"])]), declare)

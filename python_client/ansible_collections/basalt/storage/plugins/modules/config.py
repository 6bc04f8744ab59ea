"""The module basalt.storage.config."""

from ..module_utils.converging import Declaration, Options, converge
from ..module_utils.module import SWITCH, Module

DOCUMENTATION = r"""
module: config
short_description: Bring the Basalt daemon to a whole configuration
description:
  - Does what C(rpc.py apply) does, with what C(rpc.py save_config) prints or the same in YAML.
extends_documentation_fragment: basalt.storage.connection
options:
  config:
    description: The configuration, as a mapping or as text. Give either this or I(path).
    type: raw
  path:
    description: A file that holds it, on the machine that runs the module.
    type: path
  prune:
    description:
      - Also remove what it leaves out, even if hosts are using it.
      - Stored data is never destroyed, so RAM disks, stores and volumes are kept.
    type: bool
    default: false
  reread_keys:
    description: Have the daemon read each declared key from its file again.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Serve what the file lists, and nothing else
  basalt.storage.config:
    config: "{{ lookup('ansible.builtin.file', 'basalt.yaml') }}"
    prune: true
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
    "config": {"type": "raw"},
    "path": {"type": "path"},
    "prune": SWITCH,
    "reread_keys": SWITCH,
}


def declare(options: Options, actual: object) -> Declaration:
    from basalt import declared

    config, path = options["config"], options["path"]
    if (config is None) == (path is None):
        raise declared.ConfigError("give either config or path")
    if path is not None:
        entries = declared.read_entries(path, declared.read_file(path))
    elif isinstance(config, str):
        entries = declared.read_entries("config", config.encode())
    else:
        entries = declared.entries_of("config", config)
    scope = declared.PRUNING if options["prune"] else declared.ADDING
    own = {"consent": "prune: true", "rereads": options["reread_keys"]}
    return Declaration(entries, vars(scope) | own)


if __name__ == "__main__":
    converge(Module(OPTIONS), declare)

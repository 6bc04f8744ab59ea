"""The module basalt.storage.facts."""

from typing import Any

from ..module_utils.module import Module

DOCUMENTATION = r"""
module: facts
short_description: Gather facts about the Basalt daemon
description:
  - Sets the fact C(basalt). It changes nothing.
  - A part that an older daemon lacks, such as C(iscsi), is left out.
extends_documentation_fragment: basalt.storage.connection
"""

EXAMPLES = r"""
- name: Gather facts
  basalt.storage.facts:

- name: Insist that no device is missing
  ansible.builtin.assert:
    that: not ansible_facts.basalt.state.missing
"""

RETURN = r"""
ansible_facts:
  description: The facts, under the key C(basalt).
  returned: success
  type: complex
  contains:
    version:
      description: The daemon's version.
      type: str
    bdevs:
      description: What C(bdev_get_bdevs) returns.
      type: list
    stores:
      description: What C(bdev_lvol_get_lvstores) returns.
      type: list
    volumes:
      description: What C(bdev_lvol_get_lvols) returns.
      type: list
    store_status:
      description: What C(bdev_lvol_get_status) returns, which is C(operations) and C(faults).
      type: dict
    controllers:
      description: What C(bdev_nvme_get_controllers) returns.
      type: list
    keyring:
      description: What C(keyring_get_keys) returns, which has no secret.
      type: list
    transports:
      description: What C(nvmf_get_transports) returns.
      type: list
    subsystems:
      description: What C(nvmf_get_subsystems) returns, with the NQNs of C(connected_hosts).
      type: list
    iscsi:
      description:
        - What the getters of iSCSI return, as C(options), C(targets), C(portal_groups),
          C(initiator_groups), C(auth_groups) and C(connections). None has a secret.
      type: dict
    vhost_controllers:
      description: What C(vhost_get_controllers) returns.
      type: list
    state:
      description: What C(state_get_status) returns.
      type: dict
    config:
      description: What C(rpc.py save_config) prints, which M(basalt.storage.config) takes.
      type: dict
"""


QUERIES = {
    "bdevs": "bdev_get_bdevs",
    "stores": "bdev_lvol_get_lvstores",
    "volumes": "bdev_lvol_get_lvols",
    "store_status": "bdev_lvol_get_status",
    "controllers": "bdev_nvme_get_controllers",
    "keyring": "keyring_get_keys",
    "transports": "nvmf_get_transports",
    "vhost_controllers": "vhost_get_controllers",
    "state": "state_get_status",
}
ISCSI_QUERIES = {
    "options": "iscsi_get_options",
    "targets": "iscsi_get_target_nodes",
    "portal_groups": "iscsi_get_portal_groups",
    "initiator_groups": "iscsi_get_initiator_groups",
    "auth_groups": "iscsi_get_auth_groups",
    "connections": "iscsi_get_connections",
}


def gather(daemon: Any) -> dict[str, Any]:
    known = daemon.rpc_get_methods()

    def answers(queries: dict[str, str]) -> dict[str, Any]:
        return {name: daemon.call(method) for name, method in queries.items() if method in known}

    connected = {
        subsystem["nqn"]: sorted(host["nqn"] for host in subsystem["hosts"])
        for subsystem in daemon.nvmf_get_host_stats()["subsystems"]
    }
    sections = [section["subsystem"] for section in daemon.framework_get_subsystems()]
    iscsi = answers(ISCSI_QUERIES)
    return {
        "version": daemon.spdk_get_version()["version"],
        **answers(QUERIES),
        "subsystems": [
            {**subsystem, "connected_hosts": connected.get(subsystem["nqn"], [])}
            for subsystem in daemon.nvmf_get_subsystems()
        ],
        **({"iscsi": iscsi} if iscsi else {}),
        "config": {
            "subsystems": [
                {"subsystem": name, "config": daemon.framework_get_config(name=name)}
                for name in sections
            ]
        },
    }


def main() -> None:
    module = Module({})
    with module.daemon() as daemon:
        module.exit_json(changed=False, ansible_facts={"basalt": gather(daemon)})


if __name__ == "__main__":
    main()

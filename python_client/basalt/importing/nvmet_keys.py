"""Turns the keys of the kernel target's hosts into key files, which the configuration names."""

import posixpath
import re

from ..declared.calls import Values
from ..declared.errors import ConfigError
from .draft import Draft, file_stem, free_name
from .nvmet_file import Node

DHCHAP_SECRET = re.compile(r"DHHC-1:0[0-3]:[A-Za-z0-9+/=]+:")
# By the end of an attribute's name, which may be in a group or not.
ATTRIBUTES = {"dhchap_key": "dhchap_key", "dhchap_ctrl_key": "dhchap_ctrlr_key"}
USUAL_CHOICES = {"dhchap_hash": "hmac(sha256)", "dhchap_dhgroup": "null"}
SUFFIXES = {"dhchap_key": "dhchap", "dhchap_ctrlr_key": "dhchap-ctrlr", "psk": "psk"}
CONFIGFS = "/sys/kernel/config/nvmet/hosts"


class HostKeys:
    def __init__(self, draft: Draft, hosts: list[Node], folder: str) -> None:
        self._draft, self._folder = draft, folder
        self._secrets: dict[str, dict[str, str]] = {}  # by host and parameter
        self._faults: dict[str, str] = {}  # by host
        self._names: dict[tuple[str, str], str] = {}  # by host and parameter
        self._stems: dict[str, str] = {}  # by host
        self._taken: set[str] = set()
        self._tells_of_keys = self._has_hosts = False
        for node in hosts:
            self._read(node)

    def _read(self, node: Node) -> None:
        host = node.text("nqn", None)
        secrets = self._secrets.setdefault(host, {})
        self._tells_of_keys |= node.mentions("dhchap")
        for key in list(node.unread()):
            name = re.sub(r"^.*(?=dhchap)", "", key.replace(".", "_"))
            if name in ATTRIBUTES:
                secrets[ATTRIBUTES[name]] = node.text(key)
            elif name in USUAL_CHOICES and node.text(key) != USUAL_CHOICES[name]:
                reason = "Basalt agrees on one with each host; nvmf_set_config limits the choice"
                self._draft.leave_out(node.where, key, reason)
            elif "key" in name:
                self._faults[host] = f"it has a {key}, which Basalt cannot check"
        if not all(map(DHCHAP_SECRET.fullmatch, secrets.values())):
            self._faults[host] = "its key does not have the form that nvme gen-dhchap-key prints"
        elif secrets and "dhchap_key" not in secrets:
            self._faults[host] = "it has a controller's key, and none of its own"

    def declare(self, where: str, host: str, *, uses_tls: bool) -> Values:
        """The names of a host's keys. Raises ConfigError if it cannot be as well protected."""
        if host in self._faults:
            raise ConfigError(self._faults[host])
        self._has_hosts = True
        roles = [*self._secrets.get(host, {}), *(["psk"] if uses_tls else [])]
        for role in roles:
            if (host, role) not in self._names:
                self._add(where, host, role)
        return {role: self._names[host, role] for role in roles}

    def _add(self, where: str, host: str, role: str) -> None:
        name = f"{self._stem(host)}.{SUFFIXES[role]}"
        path = posixpath.join(self._folder, name)
        values = {"name": name, "path": path}
        if not self._draft.add(where, f"key {name}", "keyring_file_add_key", values):
            raise ConfigError(f"its {role} was not carried over")
        self._names[host, role] = name
        if role == "psk":
            self._draft.note(
                where,
                f"the TLS key of {host} is in the kernel's keyring, not in this file; write it to "
                f"{path} as nvme gen-tls-key printed it, or take the psk out if it has none",
            )
        else:
            self._draft.secrets[name] = self._secrets[host][role]

    def _stem(self, host: str) -> str:
        if host not in self._stems:
            self._stems[host] = free_name(file_stem(host), self._taken.__contains__)
            self._taken.add(self._stems[host])
        return self._stems[host]

    def finish(self, where: str) -> None:
        if self._has_hosts and not self._tells_of_keys:
            self._draft.note(
                where,
                "no host has a key here, but nvmetcli may not save them; if a dhchap_key under "
                f'{CONFIGFS} is set, add it to its host as "dhchap": {{"key": ...}}',
            )

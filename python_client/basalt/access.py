"""Who can come in, and how well they are checked. status, doctor and the metrics share this."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from . import types
from .keys import named_by

Config = list[dict[str, Any]]  # the calls of one or more sections
# By a controller's name, and a path's traddr and trsvcid.
PathKeys = dict[tuple[str, str, str | None], dict[str, str]]


class Protection(NamedTuple):
    """That of one controller."""

    tls: bool = False
    authenticated: bool = False
    authenticating: bool = False


def protections(queues: Iterable[types.Qpair]) -> dict[int, Protection]:
    """By controller ID. The daemon gives each I/O queue the protection of its admin queue."""
    return {
        queue["cntlid"]: Protection(
            "tls_cipher" in queue,
            "auth" in queue and queue["state"] == "enabled",
            queue["state"] == "authenticating",
        )
        for queue in queues
        if queue["qid"] == 0
    }


class Listeners:
    """Only the configuration tells of every subsystem's at once."""

    def __init__(self, config: Config) -> None:
        self._secure = {
            self._key(call["params"]["nqn"], call["params"]["listen_address"])
            for call in config
            if call["method"] == "nvmf_subsystem_add_listener"
            and call["params"].get("secure_channel")
        }

    @staticmethod
    def _key(nqn: str, address: types.Address) -> tuple[str, ...]:
        return nqn, address["trtype"], address["traddr"], address["trsvcid"]

    def requires_tls(self, subsystem: types.Subsystem, address: types.Address) -> bool:
        return self._key(subsystem["nqn"], address) in self._secure

    def in_the_clear(self, subsystem: types.Subsystem) -> list[types.Address]:
        addresses = subsystem["listen_addresses"]
        return [each for each in addresses if not self.requires_tls(subsystem, each)]


def key_users(config: Config) -> dict[str, list[str]]:
    """The hosts and controllers that name each key."""
    users: dict[str, dict[str, None]] = defaultdict(dict)
    for method, params in _calls(config):
        for name in named_by(params).values():
            if method == "nvmf_subsystem_add_host":
                users[name][f"host {params['host']} of {params['nqn']}"] = None
            else:
                users[name][f"controller {params['name']}"] = None
    return {name: list(each) for name, each in users.items()}


def path_keys(config: Config) -> PathKeys:
    return {
        (params["name"], params["traddr"], params.get("trsvcid")): named_by(params)
        for method, params in _calls(config)
        if method == "bdev_nvme_attach_controller"
    }


def _calls(config: Config) -> Iterator[tuple[str, dict[str, Any]]]:
    return ((call["method"], call.get("params", {})) for call in config)

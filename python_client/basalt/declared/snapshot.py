"""What a daemon has now."""

import functools
import uuid
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from .. import disks
from ..errors import RpcError
from .calls import Daemon, call, described_values, query
from .errors import ConfigError
from .folding import Statement, amends, fold, setting_of
from .holdings import Holdings
from .iscsi_spelling import folded
from .kinds import AMENDMENTS, KINDS, bdevs, controllers, iscsi, options, target, vhost
from .setting import Missing, Setting
from .signatures import METHODS
from .splitting import split

if TYPE_CHECKING:
    from ..types import (
        Bdev,
        IscsiConnection,
        Key,
        Qpair,
        Reservations,
        ScsiReservations,
        VhostController,
    )

ADDRESS = ("traddr", "trsvcid")


class Comparison(NamedTuple):
    """Of a declared CHAP secret with the one in force."""

    differs: bool = False
    fault: str = ""  # why the daemon would not take it


class Snapshot:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._queues: dict[str, list[Qpair]] = {}
        self._reservations: dict[str, dict[int, Reservations | None]] = {}
        self._secrets: dict[str, Comparison] = {}
        if "framework_get_config" not in daemon.call("rpc_get_methods", {"current": True}):
            raise ConfigError("the daemon is waiting to be started; call framework_start_init")
        self.methods: set[str] = set(daemon.call("rpc_get_methods"))
        self.holdings = Holdings(daemon)
        # Every bdev that is there now, whatever made it. A volume goes by its alias.
        self.bdevs: dict[str, Bdev] = {
            self.holdings.aliases.get(bdev["name"], bdev["name"]): bdev
            for bdev in daemon.call("bdev_get_bdevs")
        }
        self.uuids = {name: bdev["uuid"] for name, bdev in self.bdevs.items()}
        self.names = {uuid: name for name, uuid in self.uuids.items()}
        # With those that are removed, or missing, and still named.
        self.keys: dict[str, Key] = {key["name"]: key for key in query(daemon, "keyring_get_keys")}
        self.vhost_controllers: dict[str, VhostController] = {
            each["ctrlr"]: each for each in query(daemon, "vhost_get_controllers")
        }
        statements = list(self._statements())
        self.settings = fold(
            (setting_of(each, self.names) for each in statements if not amends(each)),
            filter(amends, statements),
        )
        self.settings |= self.holdings.settings
        self._mark_missing()
        self._add_policies()
        self._add_empty_controllers()
        for setting in self.settings.values():
            setting.tacit |= isinstance(setting.kind, options.Options | vhost.Socket)
            setting.implied = set(self._implied(setting))

    def owned_by(self, key: str) -> list[Setting]:
        """Those that a declaration of that setting must list, if they are to stay."""
        return [each for each in self.settings.values() if each.kind.owner(each.values) == key]

    def queues(self, nqn: str) -> "list[Qpair]":
        """Those that hosts have connected to a subsystem."""
        if nqn not in self._queues:
            absent = self.settings[f"subsystem {nqn}"].missing
            self._queues[nqn] = (
                [] if absent else self._daemon.call("nvmf_subsystem_get_qpairs", {"nqn": nqn})
            )
        return self._queues[nqn]

    @functools.cached_property
    def sessions(self) -> "list[IscsiConnection]":
        """Those that are logged in to an iSCSI target."""
        listed: list[IscsiConnection] = self._daemon.call("iscsi_get_connections")
        return [each for each in listed if each["target_node_name"] and each["state"] == "running"]

    def secret(self, user: Setting) -> Comparison:
        """Only the daemon can tell, since it never shows one. It reads the files anew."""
        if user.key not in self._secrets:
            try:
                is_same = self._daemon.call(*call("iscsi_auth_group_has_secret", user.values))
                self._secrets[user.key] = Comparison(differs=not is_same)
            except RpcError as error:
                fault = error.message.removeprefix("Invalid parameters: ")
                self._secrets[user.key] = Comparison(fault=fault)
        return self._secrets[user.key]

    def reservations(self, disk: Setting) -> "Reservations | ScsiReservations | None":
        """None unless a host is registered."""
        table: Reservations | ScsiReservations | None
        if disk.missing:
            table = disk.values.get("reservations")
        elif disk.kind is target.NAMESPACE:
            table = self._namespace_reservations(disk.values["nqn"]).get(disk.values["nsid"])
        elif disk.kind is vhost.TARGET:
            table = self._vhost_reservations(disk.values["ctrlr"], disk.values["scsi_target_num"])
        else:
            table = self._lun_reservations.get(disk.key)
        return table if table and table["registrants"] else None

    def _namespace_reservations(self, nqn: str) -> "dict[int, Reservations | None]":
        if nqn not in self._reservations:
            [subsystem] = self._daemon.call("nvmf_get_subsystems", {"nqn": nqn})
            self._reservations[nqn] = {
                each["nsid"]: each.get("reservations") for each in subsystem["namespaces"]
            }
        return self._reservations[nqn]

    def _vhost_reservations(self, name: str, number: int) -> "ScsiReservations | None":
        controller = self.vhost_controllers.get(name)
        served = disks.of_vhost(controller) if controller else []
        return next((each.reservations for each in served if each.number == number), None)

    @functools.cached_property
    def _lun_reservations(self) -> "dict[str, ScsiReservations | None]":
        return {
            iscsi.LUN.key(lun | {"name": folded(node["name"])}): lun.get("reservations")
            for node in self._daemon.call("iscsi_get_target_nodes")
            for lun in node["luns"]
        }

    def is_down(self, path: Setting) -> bool:
        [controller] = self._daemon.call("bdev_nvme_get_controllers", {"name": path.values["name"]})
        return any(
            each["state"] != "enabled"
            and all(each["trid"].get(part) == path.values.get(part) for part in ADDRESS)
            for each in controller["ctrlrs"]
        )

    def _statements(self) -> Iterator[Statement]:
        ask = self._daemon.call
        described = [
            (kind.method, kind.initial)
            for kind in KINDS.values()
            if isinstance(kind, options.Options) and kind.initial
        ]
        described += [
            (options.LOG.method, {"level": ask("log_get_level")}),
            (options.PRINTING.method, {"level": ask("log_get_print_level")}),
        ]
        for name in METHODS[options.SOCKETS.method]["impl_name"].choices:
            described += [
                (options.SOCKETS.method, ask("sock_impl_get_options", {"impl_name": name}))
            ]
        for section in ask("framework_get_subsystems"):
            calls = ask("framework_get_config", {"name": section["subsystem"]})
            described += [(each["method"], each.get("params", {})) for each in calls or []]
        # What this client does not know, it leaves alone.
        for method, params in described:
            if method in KINDS or method in AMENDMENTS:
                yield from split(Statement("", method, described_values(params)))

    def _mark_missing(self) -> None:
        for missing in self._daemon.call("state_get_status")["missing"]:
            if missing["method"] not in KINDS:
                continue
            whole = Statement("", missing["method"], described_values(missing["params"]))
            if setting := self.settings.get(setting_of(split(whole)[0], self.names).key):
                setting.missing = Missing(missing["name"], missing["reason"])

    def paths(self) -> dict[str, Setting]:
        """One path of each controller that is attached, by the controller's name."""
        return {
            setting.values["name"]: setting
            for setting in self.settings.values()
            if setting.kind is controllers.PATH and not setting.missing
        }

    def _add_policies(self) -> None:
        """The daemon describes a bdev's policy only where it is not its controller's."""
        paths = self.paths()
        for name in self.uuids if paths else ():
            path = paths.get(controllers.controller_of(name) or "")
            if path and f"bdev {name}" not in self.settings:
                values = {"name": name} | controllers.policy_of(path.values)
                policy = Setting(controllers.POLICY, values, tacit=True)
                self.settings.setdefault(policy.key, policy)

    def _add_empty_controllers(self) -> None:
        """The daemon does not describe one whose bdev has been deleted, yet its name is taken."""
        for name, controller in self.vhost_controllers.items():
            if block := controller["backend_specific"].get("block"):
                empty = Setting(vhost.BLOCK, {"ctrlr": name, "readonly": block["readonly"]})
                self.settings.setdefault(empty.key, empty)

    def _implied(self, setting: Setting) -> Iterator[str]:
        kind, values = setting.kind, setting.values
        yield from {"least_blocks", "bdev_uuid", "reservations"} & values.keys()
        name = values.get(kind.reference or "")
        base = name and self.uuids.get(name, values.get("bdev_uuid"))
        if kind is target.NAMESPACE and "uuid" in values:
            if values["uuid"] == base:
                yield "uuid"
            if values.get("nguid") == uuid.UUID(values["uuid"]).hex.upper():
                yield "nguid"
        elif kind in (bdevs.DELAY, bdevs.ERROR) and base:
            if values.get("uuid") == str(uuid.uuid5(uuid.UUID(base), values["name"])):
                yield "uuid"
        elif kind is controllers.PATH:
            inherited = self.settings[options.NVME.title].values
            yield from (each for each, _ in values.items() & inherited.items())

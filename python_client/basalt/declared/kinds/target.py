"""Transports, subsystems and their parts, and referrals."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from .. import spelling
from ..calls import Call, Values, call
from ..errors import ConfigError
from ..parameter import Parameter
from ..setting import Kind, Setting
from .keys import KeyUser, same_path

if TYPE_CHECKING:
    from ...types import Qpair

DEFAULT_NAMESPACES = 32
DEFAULT_IO_SIZE = 131072
LAST_CNTLID = 65519
ANA_GROUPS = 2048
RDMA_ONLY = ("no_srq", "max_srq_depth", "num_cqe")
SET_ANA_STATE = "nvmf_subsystem_listener_set_ana_state"


class Transport(Kind):
    def tidy(self, values: Values) -> None:
        values["trtype"] = spelling.transport(values["trtype"])
        if "max_qpairs_per_ctrlr" in values:
            values["max_io_qpairs_per_ctrlr"] = values.pop("max_qpairs_per_ctrlr") - 1
        if "in_capsule_data_size" in values:
            size = min(values["in_capsule_data_size"], values.get("max_io_size", DEFAULT_IO_SIZE))
            values["in_capsule_data_size"] = size - size % 16
        if values.get("kas") == 0:
            values["kas"] = 1
        for name in RDMA_ONLY:
            if values["trtype"] != "RDMA" or (name != "no_srq" and values.get(name, 0) <= 0):
                values.pop(name, None)


class Subsystem(Kind):
    def tidy(self, values: Values) -> None:
        if spelling.nqn(values["nqn"]) == spelling.DISCOVERY_NQN:
            raise ConfigError("the discovery subsystem always exists; remove this call")
        for name, longest in (("serial_number", 20), ("model_number", 40)):
            if not re.fullmatch(f"[ -~]{{0,{longest}}}", values.get(name, "")):
                raise ConfigError(
                    f'{name} "{values[name]}" must be at most {longest} printable ASCII characters'
                )
        if (
            not 0
            < values.get("min_cntlid", 1)
            <= values.get("max_cntlid", LAST_CNTLID)
            <= LAST_CNTLID
        ):
            raise ConfigError(f"give min_cntlid and max_cntlid in order, from 1 to {LAST_CNTLID}")
        if values.get("max_namespaces") == 0:
            values["max_namespaces"] = DEFAULT_NAMESPACES
        if (kib := values.pop("max_discard_size_kib", None)) is not None:
            values.setdefault("dmrsl", 2 * min(kib, 2**31 - 1))
        if (kib := values.pop("max_write_zeroes_size_kib", None)) is not None:
            values.setdefault("wzsl", (kib // 4 | 1).bit_length() - 1)

    def safeguards(self) -> Values:
        return {"allow_any_host": False}

    def update(self, old: Values, new: Values, changed: set[str]) -> list[Call] | None:
        if changed != {"allow_any_host"}:
            return None
        return [call("nvmf_subsystem_allow_any_host", new)]


class Part(Kind):
    """Of a subsystem."""

    def tidy(self, values: Values) -> None:
        super().tidy(values)
        values["nqn"] = spelling.nqn(values["nqn"])

    def needs(self, values: Values) -> Iterable[str]:
        return [f"subsystem {values['nqn']}", *super().needs(values)]

    def provides(self, values: Values) -> Iterable[str]:
        return [f"contents of {values['nqn']}"]


class OfHost(Part):
    def tidy(self, values: Values) -> None:
        super().tidy(values)
        values["host"] = spelling.nqn(values["host"])

    def serves(self, values: Values, queue: "Qpair") -> bool:
        return bool(queue["hostnqn"] == values["host"])


class Host(KeyUser, OfHost):
    def update(self, old: Values, new: Values, changed: set[str]) -> list[Call] | None:
        psk = (new["psk"] or "") if "psk" in changed else None
        # With a psk alone, the other keys would stay.
        host_key = new["dhchap_key"] or (None if psk is None else "")
        return [call("nvmf_subsystem_set_keys", new | {"psk": psk, "dhchap_key": host_key})]


class Viewer(OfHost):
    """A host's sight of a namespace that has no_auto_visible."""

    def needs(self, values: Values) -> Iterable[str]:
        return [NAMESPACE.key(values)]

    def objection(self, values: Values, world: Mapping[str, Setting]) -> str | None:
        if world[NAMESPACE.key(values)].values.get("no_auto_visible"):
            return None
        return "its namespace is visible to every host; give that no_auto_visible"


class Namespace(Part):
    def tidy(self, values: Values) -> None:
        super().tidy(values)
        if values["nqn"] == spelling.DISCOVERY_NQN:
            raise ConfigError("the discovery subsystem holds no namespaces; name another")
        for name, digits in (("nguid", 32), ("eui64", 16)):
            if name in values and (text := spelling.identifier(name, values.pop(name), digits)):
                values[name] = text
        if file := values.get("ptpl_file"):
            if not file.startswith("/"):
                raise ConfigError(f'ptpl_file "{file}" is relative; give it from /')
            if "reservations" in values:
                raise ConfigError("give ptpl_file or reservations, not both")
        for each in values.get("reservations", {}).get("registrants", []):
            if isinstance(each, dict) and "holder" in each:
                each["holder"] = Parameter("bool").convert("a registrant's holder", each["holder"])

    def defaults(self, values: Values) -> Values:
        group = (values["nsid"] - 1) % ANA_GROUPS + 1
        return {"anagrpid": group, "no_auto_visible": False, "ptpl_file": None}

    def same(self, name: str, wanted: object, actual: object) -> bool:
        if name == "ptpl_file":
            return same_path(wanted, actual)
        if name == "no_auto_visible":
            return wanted == bool(actual)
        # Without ana_reporting the group has no effect, and is not reported.
        return wanted == actual or (name == "anagrpid" and actual is None)

    def claims(self, values: Values) -> Iterable[str]:
        yield f"bdev {values['bdev_name']}"
        if values.get("ptpl_file"):
            yield f"the file {posixpath.normpath(values['ptpl_file'])}"
        for name in ("uuid", "nguid", "eui64"):
            if name in values:
                yield f"the {name} {values[name]} in {values['nqn']}"

    def objection(self, values: Values, world: Mapping[str, Setting]) -> str | None:
        return _beyond_limit(max(values["nsid"], values.get("anagrpid", 0)), values, world)

    def update(self, old: Values, new: Values, changed: set[str]) -> list[Call] | None:
        return [call("nvmf_subsystem_set_ns_ana_group", new)] if changed == {"anagrpid"} else None


class Listener(Part):
    """Has an "ana_state", and in "ana_groups" the state of each group that differs from it."""

    def tidy(self, values: Values) -> None:
        super().tidy(values)
        spelling.tidy_address(values)
        if "ana_state" in values:
            values["ana_groups"] = {}
        if values.pop("sock_impl", None) == "ssl":
            values["secure_channel"] = True
        if values.get("secure_channel") and values["trtype"] != "TCP":
            raise ConfigError("only TCP has TLS; leave out secure_channel")

    def key(self, values: Values) -> str:
        return f"listener {spelling.address_text(values)} of {values['nqn']}"

    def defaults(self, values: Values) -> Values:
        return {"ana_state": "optimized", "ana_groups": {}, "secure_channel": False}

    def same(self, name: str, wanted: object, actual: object) -> bool:
        return wanted == (bool(actual) if name == "secure_channel" else actual)

    def needs(self, values: Values) -> Iterable[str]:
        return [*super().needs(values), f"transport {values['trtype']}"]

    def follows(self, values: Values) -> Iterable[str]:
        """So that no host finds the subsystem half made."""
        return [f"contents of {values['nqn']}"]

    def provides(self, values: Values) -> Iterable[str]:
        return []

    def objection(self, values: Values, world: Mapping[str, Setting]) -> str | None:
        groups = values.get("ana_groups", {})
        uses_ana = groups or values.get("ana_state", "optimized") != "optimized"
        if uses_ana and not world[f"subsystem {values['nqn']}"].values.get("ana_reporting"):
            return "it has an ANA state, so give its subsystem ana_reporting"
        return _beyond_limit(max(groups, default=0), values, world)

    def serves(self, values: Values, queue: "Qpair") -> bool:
        used = queue["listen_address"]
        hosts = (used["traddr"], "0.0.0.0", "::")
        return values["trsvcid"] == used["trsvcid"] and values["traddr"] in hosts

    def create(self, values: Values) -> list[Call]:
        return [*super().create(values), *_set_states(values, values.get("ana_groups", {}))]

    def update(self, old: Values, new: Values, changed: set[str]) -> list[Call] | None:
        if "secure_channel" in changed:
            return None
        if "ana_state" in changed:
            return _set_states(new, {0: new["ana_state"]} | new["ana_groups"])
        states = dict.fromkeys(old["ana_groups"], new["ana_state"]) | new["ana_groups"]
        return _set_states(new, dict(sorted(states.items() - old["ana_groups"].items())))


def _set_states(listener: Values, states: dict[int, str]) -> list[Call]:
    return [
        call(SET_ANA_STATE, listener | {"anagrpid": group, "ana_state": state})
        for group, state in states.items()
    ]


def set_ana_state(values: Values, given: Values) -> None:
    if not given.get("anagrpid"):
        values.update(ana_state=given["ana_state"], ana_groups={})
        return
    usual = values.setdefault("ana_state", "optimized")
    groups = values.setdefault("ana_groups", {})
    groups[given["anagrpid"]] = given["ana_state"]
    if given["ana_state"] == usual:
        del groups[given["anagrpid"]]


def _beyond_limit(number: int, values: Values, world: Mapping[str, Setting]) -> str | None:
    limit = world[f"subsystem {values['nqn']}"].values.get("max_namespaces", DEFAULT_NAMESPACES)
    if number <= limit:
        return None
    return f"the ID {number} is beyond its subsystem's max_namespaces of {limit}; raise that"


class Referral(Kind):
    def tidy(self, values: Values) -> None:
        spelling.tidy_address(values)
        values["subnqn"] = spelling.nqn(values.get("subnqn", "discovery"))

    def key(self, values: Values) -> str:
        target = "" if values["subnqn"] == spelling.DISCOVERY_NQN else f"{values['subnqn']} at "
        return f"referral to {target}{spelling.address_text(values)}"


TRANSPORT = Transport("nvmf_create_transport", "transport {trtype}")
SUBSYSTEM = Subsystem("nvmf_create_subsystem", "subsystem {nqn}", "nvmf_delete_subsystem")
HOST = Host("nvmf_subsystem_add_host", "host {host} of {nqn}", "nvmf_subsystem_remove_host")
NAMESPACE = Namespace(
    "nvmf_subsystem_add_ns",
    "namespace {nsid} of {nqn}",
    "nvmf_subsystem_remove_ns",
    subject=("bdev_name",),
    chosen=("nsid", "anagrpid"),
    incidental=("bdev_uuid", "reservations"),
    guards=("no_auto_visible", "ptpl_file"),
    reference="bdev_name",
    keeps_place=True,
    reservable=True,
)
VIEWER = Viewer(
    "nvmf_ns_add_host", "host {host} of namespace {nsid} of {nqn}", "nvmf_ns_remove_host"
)
LISTENER = Listener("nvmf_subsystem_add_listener", "", "nvmf_subsystem_remove_listener")
REFERRAL = Referral(
    "nvmf_discovery_add_referral", "", "nvmf_discovery_remove_referral", repeatable=True
)

"""Paths to NVMe controllers, and how their bdevs choose among them."""

import re
from collections.abc import Iterable

from ...keys import ROLES, named_by
from .. import spelling
from ..calls import Call, Values, call
from ..errors import ConfigError
from ..setting import Kind, Setting, Settings
from .keys import DHCHAP, KeyUser
from .options import NVME

FABRIC_ONLY = ("adrfam", "trsvcid", "subnqn", "hostnqn", "hostaddr", "hostsvcid")
# A path's name for each part of a policy, and a bdev's.
POLICY_NAMES = {"policy": "policy", "selector": "selector", "min_io": "rr_min_io"}
WILDCARDS = {"127.0.0.1": "0.0.0.0", "::1": "::"}


def controller_of(bdev: str) -> str | None:
    """The name of the controller that a bdev of this name would come from."""
    found = re.fullmatch(r"(.+)n[1-9][0-9]*", bdev)
    return found[1] if found else None


def policy_of(path: Values) -> Values:
    return {ours: path[theirs] for theirs, ours in POLICY_NAMES.items() if theirs in path}


def paths_of(controller: str, settings: Settings) -> list[Setting]:
    return [s for s in settings.values() if s.kind is PATH and s.values["name"] == controller]


class Path(KeyUser):
    def tidy(self, values: Values) -> None:
        super().tidy(values)
        values["trtype"] = spelling.transport(values["trtype"], ("PCIe", *spelling.FABRICS))
        if values["trtype"] == "PCIe" and named_by(values):
            raise ConfigError("an SSD on PCIe takes no keys; leave them out")
        if values["trtype"] == "RDMA" and values.get("psk"):
            raise ConfigError("only TCP has TLS; leave out psk")
        if str(values.get("priority", "")).isdecimal():
            values["priority"] = str(int(values["priority"]))
        if values["trtype"] == "PCIe":
            values["traddr"] = spelling.pci_address(values["traddr"])
            for name in FABRIC_ONLY:
                values.pop(name, None)
            return
        if "subnqn" not in values:
            raise ConfigError(f"subnqn is missing; name the subsystem at {values['traddr']}")
        values["trsvcid"] = spelling.port(values.get("trsvcid", "4420"))
        if not spelling.HOST_NAME.fullmatch(values["traddr"]):
            spelling.tidy_address(values)
        if "hostaddr" in values:
            values["hostaddr"] = spelling.ip_address(values["hostaddr"])

    def key(self, values: Values) -> str:
        target = values["traddr"] if values["trtype"] == "PCIe" else spelling.address_text(values)
        source = ":".join(values[name] for name in ("hostaddr", "hostsvcid") if name in values)
        return f"path {target}{f' from {source}' if source else ''} of controller {values['name']}"

    def same(self, name: str, wanted: object, actual: object) -> bool:
        return wanted == actual or (name == "priority" and wanted == "0" and actual is None)

    def needs(self, values: Values) -> Iterable[str]:
        return [NVME.title]

    def follows(self, values: Values) -> Iterable[str]:
        """A daemon can attach to its own listener."""
        yield from super().follows(values)
        if values["trtype"] != "PCIe":
            for host in (values["traddr"], WILDCARDS.get(values["traddr"], "")):
                address = spelling.address_text(values | {"traddr": host})
                yield f"listener {address} of {values['subnqn']}"

    def provides(self, values: Values) -> Iterable[str]:
        return [f"controller {values['name']}"]

    def claims(self, values: Values) -> Iterable[str]:
        return [f"the SSD {values['traddr']}"] if values["trtype"] == "PCIe" else []

    def update(self, old: Values, new: Values, changed: set[str]) -> list[Call] | None:
        """The call reaches every path of the controller, so the planner checks the others."""
        return [call("bdev_nvme_set_keys", new)] if changed <= set(DHCHAP) else None


class Policy(Kind):
    def defaults(self, values: Values) -> Values:
        return self.safeguards()

    def safeguards(self) -> Values:
        """The call resets what it leaves out."""
        return {"selector": "round_robin", "rr_min_io": 1}


PATH = Path(
    "bdev_nvme_attach_controller",
    "",
    "bdev_nvme_detach_controller",
    subject=("subnqn",),
    guards=tuple(ROLES),
    # Once the controller is attached, its policy is compared and changed on each of its bdevs.
    incidental=("adrfam", "keep_trying", "multipath", *POLICY_NAMES),
)
POLICY = Policy(
    "bdev_nvme_set_multipath_policy",
    "multipath policy of bdev {name}",
    reference="name",
    repeatable=True,
)

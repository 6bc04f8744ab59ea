"""The controllers that serve virtual machines, with their SCSI targets and their sockets."""

import re
from collections.abc import Iterable, Mapping

from .. import spelling
from ..calls import Call, Values
from ..errors import ConfigError
from ..setting import Kind, Setting
from . import scsi

TITLE = "vhost controller {ctrlr}"
TRANSPORT = "vhost_user_blk"
MOST_TARGETS = 8
LEAST_THRESHOLD = 100
NO_COALESCING = {"delay_base_us": 0, "iops_threshold": 60000}


class Controller(Kind):
    def tidy(self, values: Values) -> None:
        if re.search(r"^\.|[/~\x00-\x1f\x7f]", values["ctrlr"]):
            raise ConfigError(
                f'"{values["ctrlr"]}" cannot name a socket; give a name with no /, ~ or leading '
                "dot, and choose its folder with basaltd -S"
            )
        if "cpumask" in values:
            values["cpumask"] = spelling.cpumask(values["cpumask"])

    def defaults(self, values: Values) -> Values:
        return {"cpumask": None}


class BlockController(Controller):
    """One whose bdev has been deleted under it has no "dev_name"."""

    def tidy(self, values: Values) -> None:
        super().tidy(values)
        if values.pop("transport", TRANSPORT) != TRANSPORT:
            raise ConfigError(f"the only transport is {TRANSPORT}; leave it out")

    def defaults(self, values: Values) -> Values:
        return super().defaults(values) | {"readonly": False}

    def needs(self, values: Values) -> Iterable[str]:
        return super().needs(values) if "dev_name" in values else []

    def claims(self, values: Values) -> Iterable[str]:
        return self.needs(values)


class ScsiController(Controller):
    def create(self, values: Values) -> list[Call]:
        """Its socket is a setting of its own."""
        return super().create(values | {"delay": True})


class Part(Kind):
    """Of a controller."""

    def needs(self, values: Values) -> Iterable[str]:
        return [TITLE.format_map(values), *super().needs(values)]

    def provides(self, values: Values) -> Iterable[str]:
        return [_contents(values)]


class ScsiPart(Part):
    def objection(self, values: Values, world: Mapping[str, Setting]) -> str | None:
        if world[TITLE.format_map(values)].kind is SCSI:
            return None
        return f"that is a block controller; remove this, or declare it with {SCSI.method}"


class Target(scsi.Disk, ScsiPart):
    def tidy(self, values: Values) -> None:
        if not -1 <= values["scsi_target_num"] < MOST_TARGETS:
            raise ConfigError(f"scsi_target_num must be from 0 to {MOST_TARGETS - 1}, or -1")
        super().tidy(values)

    def objection(self, values: Values, world: Mapping[str, Setting]) -> str | None:
        if values["scsi_target_num"] >= MOST_TARGETS:
            return f"a controller has at most {MOST_TARGETS} targets; declare another"
        return super().objection(values, world)


class Socket(ScsiPart):
    def provides(self, values: Values) -> Iterable[str]:
        return []

    def follows(self, values: Values) -> Iterable[str]:
        """So that no guest finds the controller half made."""
        return [_contents(values)]


def _contents(values: Values) -> str:
    return f"contents of {TITLE.format_map(values)}"


class Coalescing(Part):
    def tidy(self, values: Values) -> None:
        if values["iops_threshold"] < LEAST_THRESHOLD:
            raise ConfigError(f"iops_threshold must be at least {LEAST_THRESHOLD}")

    def is_void(self, values: Values) -> bool:
        return NO_COALESCING.items() <= values.items()

    def remove(self, values: Values) -> list[Call]:
        return self.create(values | NO_COALESCING)


BLOCK = BlockController(
    "vhost_create_blk_controller",
    TITLE,
    "vhost_delete_controller",
    subject=("dev_name",),
    incidental=("bdev_uuid",),
    guards=("readonly", "cpumask"),
    reference="dev_name",
    keeps_place=True,
)
SCSI = ScsiController(
    "vhost_create_scsi_controller", TITLE, "vhost_delete_controller", keeps_place=True
)
TARGET = Target(
    "vhost_scsi_controller_add_target",
    "SCSI target {scsi_target_num} of " + TITLE,
    "vhost_scsi_controller_remove_target",
)
COALESCING = Coalescing(
    "vhost_controller_set_coalescing",
    f"coalescing of {TITLE}",
    "vhost_controller_set_coalescing",
    repeatable=True,
)
SOCKET = Socket("vhost_start_scsi_controller", f"socket of {TITLE}")

KINDS = (BLOCK, SCSI, TARGET, COALESCING, SOCKET)

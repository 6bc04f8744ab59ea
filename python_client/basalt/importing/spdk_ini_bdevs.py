"""The sections of SPDK's INI files that make block devices, or speed them up."""

import re
from collections.abc import Callable
from functools import partial

from ..declared.calls import Values
from ..declared.errors import ConfigError
from ..declared.kinds.bdevs import MIB, SECTOR
from .draft import Draft
from .ini_file import Line, Section

MOST_BDEVS = 65536
ADDRESS_PARTS = ("trtype", "adrfam", "traddr", "trsvcid", "subnqn", "hostaddr", "hostsvcid")
MICROSECONDS_IN = {"NvmeTimeoutValue": 1_000_000, "Timeout": 1_000_000, "TimeoutUsec": 1}


def _capacity(mebibytes: int, block_size: int) -> Values:
    block_size = block_size or SECTOR
    return {"num_blocks": mebibytes * MIB // block_size, "block_size": block_size}


def _add_ram_disks(draft: Draft, section: Section) -> None:
    if not section.lines:
        return
    count, size = section.require("NumberOfLuns"), section.require("LunSizeInMB")
    block = section.take("BlockSize")
    if count.number() > MOST_BDEVS:
        raise ConfigError(f"{count.where}: {count.key} can be at most {MOST_BDEVS}")
    capacity = _capacity(size.number(), block.number() if block else 0)
    for name in (f"Malloc{number}" for number in range(count.number())):
        draft.add(section.where, f"bdev {name}", "bdev_malloc_create", capacity | {"name": name})


def _add_null_devices(draft: Draft, section: Section) -> None:
    for line in section.take_all("Dev"):
        name, *words = line.fields("NAME MEGABYTES [BLOCK_SIZE] [METADATA_SIZE] [DIF_TYPE]")
        size, block, metadata, protection = (line.number(word or "0") for word in words)
        values = _capacity(size, block) | {"md_size": metadata, "dif_type": protection}
        draft.add(line.where, f"bdev {name}", "bdev_null_create", values | {"name": name})


def _add_files(engine: str, draft: Draft, section: Section) -> None:
    for line in section.take_all(engine):
        path, name, block = line.fields("FILE NAME [BLOCK_SIZE]")
        values = {"name": name, "filename": path, "block_size": line.number(block or "0") or None}
        draft.add(line.where, f"bdev {name}", f"bdev_{engine}_create", values)


def _add_images(draft: Draft, section: Section) -> None:
    for number, line in enumerate(section.take_all("Ceph")):
        pool, image, block = line.fields("POOL IMAGE [BLOCK_SIZE]")
        values = {"name": f"Ceph{number}", "pool_name": pool, "rbd_name": image}
        size = {"block_size": line.number(block or "0") or SECTOR}
        draft.add(line.where, f"bdev {values['name']}", "bdev_rbd_create", values | size)


def _add_error_devices(draft: Draft, section: Section) -> None:
    for line in section.take_all("BdevError"):
        base = line.text()
        draft.add(line.where, f"bdev EE_{base}", "bdev_error_create", {"base_name": base})


def _add_controllers(draft: Draft, section: Section) -> None:
    options: Values = {}
    for key, scale in MICROSECONDS_IN.items():
        if line := section.take(key):
            options = {"timeout_us": line.number() * scale, "action_on_timeout": "none"}
    if line := section.take("ActionOnTimeout"):
        options["action_on_timeout"] = line.text()
    if options:
        draft.add(section.where, "the timeout", "bdev_nvme_set_options", options)
    host = section.take("HostNQN")
    for line in section.take_all("TransportID"):
        text, name, checks = line.fields('"TRANSPORT_ID" NAME [CHECKS]')
        values = _transport_id(line, text) | {"name": name, "hostnqn": host and host.text()}
        draft.add(line.where, f"controller {name}", "bdev_nvme_attach_controller", values)
        if checks:
            draft.leave_out(line.where, checks, "Basalt checks no protection information")


def _add_engines(module: str, draft: Draft, section: Section) -> None:
    """The oldest files turn them off with Disable, and later ones on with Enable."""
    enable, disable = section.take("Enable"), section.take("Disable")
    if (enable and enable.flag()) or (disable and not disable.flag()):
        draft.add(section.where, f"{module} DMA engines", f"{module}_scan_accel_module", {})


def _transport_id(line: Line, text: str) -> Values:
    values = {}
    for word in text.split():
        found = re.fullmatch(r"(\w+)[:=](.+)", word)
        if not found or found[1].lower() not in ADDRESS_PARTS:
            raise ConfigError(
                f'{line.where}: "{word}" is not KEY:VALUE with a key of {", ".join(ADDRESS_PARTS)}'
            )
        values[found[1].lower()] = found[2]
    return values


# By their titles in lower case. A device comes after any that it can be stacked on.
SECTIONS: dict[str, Callable[[Draft, Section], None]] = {
    "ioat": partial(_add_engines, "ioat"),
    "idxd": partial(_add_engines, "dsa"),
    "nvme": _add_controllers,
    "malloc": _add_ram_disks,
    "null": _add_null_devices,
    "aio": partial(_add_files, "aio"),
    "uring": partial(_add_files, "uring"),
    "ceph": _add_images,
    "bdeverror": _add_error_devices,
}

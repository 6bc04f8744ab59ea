"""The part of status that tells of stores."""

from collections import defaultdict
from collections.abc import Iterator

from .. import types
from ..wording import counted, size
from .tree import Node


def alarms(status: types.LvolStatus) -> Iterator[Node]:
    if faults := status["faults"]:
        yield Node(f"{counted(len(faults), 'store')} with a FAULT")


def trees(
    stores: list[types.Lvstore], volumes: list[types.Lvol], status: types.LvolStatus
) -> Iterator[Node]:
    aliases = {volume["uuid"]: volume["alias"] for volume in volumes}
    held = defaultdict(list)
    for volume in volumes:
        held[volume["lvs"]["uuid"]].append(volume)
    for store in stores:
        base = aliases.get(store["base_bdev"], store["base_bdev"])
        yield _store(store, base, held[store["uuid"]])
    if status["faults"]:
        yield Node("Stores with a FAULT", [_fault(each) for each in status["faults"]])
    if status["operations"]:
        yield Node("Running operations", [_operation(each) for each in status["operations"]])


def _store(store: types.Lvstore, base: str, volumes: list[types.Lvol]) -> Node:
    unit, total, free = store["cluster_size"], store["total_data_clusters"], store["free_clusters"]
    text = (
        f"Store {store['name']} on {base}: {size((total - free) * unit)} of {size(total * unit)} "
        f"used, {size(free * unit)} free"
    )
    # What the volumes would yet take, if each were written from end to end.
    promised = sum(
        each["num_clusters"] - each["num_allocated_clusters"]
        for each in volumes
        if not each["is_snapshot"]
    )
    if promised > free:
        text += f", {'' if free else 'FULL and '}overcommitted by {size((promised - free) * unit)}"
    return Node(text, [_volume(each, unit) for each in volumes])


def _volume(volume: types.Lvol, unit: int) -> Node:
    sort = "thin" if volume["is_thin_provisioned"] else "thick"
    sort = "snapshot" if volume["is_snapshot"] else "clone" if volume["is_clone"] else sort
    allocated = size(volume["num_allocated_clusters"] * unit)
    return Node(
        f"{volume['alias']} ({sort}, {size(volume['num_clusters'] * unit)}, {allocated} allocated)"
    )


def _fault(fault: types.LvolFault) -> Node:
    if "lvs_name" in fault:
        return Node(f"{fault['lvs_name']}: {fault['reason']}")
    return Node(fault["reason"])  # which names the bdev


def _operation(operation: types.LvolOperation) -> Node:
    done, total = size(operation["done_bytes"]), size(operation["total_bytes"])
    return Node(f"{operation['activity']} {operation['name']}: {done} of {total}")

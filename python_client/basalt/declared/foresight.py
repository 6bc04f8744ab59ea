"""Allows for what a device holds, which cannot be seen before its bdev is made."""

from collections.abc import Iterator

from .changes import Action, Plan
from .graph import Graph
from .kinds import bdevs, ceph, controllers, volumes
from .setting import Setting, Settings

LAYERS = (bdevs.DELAY, bdevs.ERROR, bdevs.SPLIT)


def opens_device(setting: Setting) -> bool:
    return isinstance(setting.kind, bdevs.FileBdev | ceph.Image | controllers.Path)


def mark_unseen(plan: Plan, after: Graph) -> None:
    """The stores and volumes to add that may turn out to be there."""
    made = {change.setting for change in plan.additions if change.action is not Action.UPDATE}
    examines = any(setting.kind is bdevs.EXAMINATION for setting in made)
    for change in plan.additions:
        if change.action is Action.ADD and isinstance(change.setting.kind, volumes.Stored):
            below = list(after.beneath(change.setting))
            is_new = [each.kind in LAYERS or opens_device(each) for each in below if each in made]
            is_blank = any(isinstance(each.kind, bdevs.MemoryBdev) for each in made & set(below))
            change.unseen = (examines or any(is_new)) and not is_blank


def mark_early(plan: Plan, after: Graph, wanted: Settings) -> None:
    """The layers that must wait for their base, lest a store in them be found on that instead."""
    made = {change.setting for change in plan.additions if change.action is not Action.UPDATE}
    if not (opened := set(filter(opens_device, made))):
        return
    places = {key: place for place, key in enumerate(wanted)}
    divided = set(_divided(after))
    for change in plan.additions:
        layer = change.setting
        if layer.kind not in LAYERS or layer not in made or (change.old and change.old.missing):
            continue
        below = list(after.beneath(layer))
        if any(isinstance(each.kind, volumes.Stored) for each in below):
            continue
        # With no device beneath it, it lies on a volume that is yet to be found.
        devices = [each for each in below if each.kind not in LAYERS] or list(opened)
        if opened.issuperset(devices):
            # save_config does not list stores, and says that one is there by this order.
            first = min(places.get(each.key, -1) for each in devices)
            change.early = layer in divided or places.get(layer.key, first) < first


def _divided(after: Graph) -> Iterator[Setting]:
    for setting in after.settings.values():
        if setting.kind in (volumes.STORE, bdevs.SPLIT):
            yield setting
            yield from after.beneath(setting)

"""Orders a plan so that no step of it lets in more than both its start and its end do.

Most of that follows from the usual order: removals come first, a subsystem's hosts come before its
namespaces, and its listeners come last. This has the exceptions, and guards the way back.
"""

import graphlib
from collections.abc import Iterable

from ..errors import RpcError
from ..keys import named_by
from .calls import Daemon
from .changes import Action, Change, Plan
from .kinds import chap, iscsi, keys, options, target
from .setting import Setting
from .snapshot import Snapshot


def arrange(plan: Plan, actual: Snapshot) -> None:
    for change in plan.removals:
        # What is put back after a failure must find its keys.
        change.last = change.action is Action.REMOVE and change.setting.kind is keys.KEY
    renewed: dict[str, Change] = {}
    for change in plan.additions:
        if change.setting.kind is keys.KEY:
            # A key that nothing names yet lets no one in, and its file may well be at fault.
            change.first = change.setting.values["name"] not in actual.keys
            renewed |= {} if change.first else {change.setting.values["name"]: change}
    _order_renewals(plan, renewed)
    for change in list(plan.additions):
        is_subsystem = change.setting.kind in (target.SUBSYSTEM, options.DISCOVERY)
        if is_subsystem and change.action is Action.UPDATE:
            _place_door(plan, change)


def _order_renewals(plan: Plan, renewed: dict[str, Change]) -> None:
    """A host gives up a key before it has a new secret, and takes it up only afterwards."""
    if not renewed:
        return
    sorter = graphlib.TopologicalSorter[Change]({change: [] for change in renewed.values()})
    for host in plan.additions:
        if host.setting.kind is target.HOST and host.action is Action.UPDATE and host.old:
            before, after = named_by(host.old.values).items(), named_by(host.setting.values).items()
            if left := [renewed[name] for _, name in before - after if name in renewed]:
                sorter.add(host, *(renewed[name] for _, name in after - before if name in renewed))
                for key in left:
                    sorter.add(key, host)
    try:
        order = dict.fromkeys(sorter.static_order())
    except graphlib.CycleError as error:
        circle = ", ".join(change.setting.key for change in error.args[1][1:])
        plan.refusals.append(
            f"in any order of {circle}, a host would for a moment take another's secret; "
            "give the new secrets new names"
        )
        return
    plan.additions = [*order, *(change for change in plan.additions if change not in order)]


def _place_door(plan: Plan, subsystem: Change) -> None:
    """While allow_any_host is on, a host that is not listed needs no key."""
    nqn = subsystem.setting.values["nqn"]
    if not subsystem.setting.values["allow_any_host"]:
        leaving = _hosts(plan.removals, nqn)
        subsystem.first = any(_has_key(change.old) for change in leaving)
    elif hosts := _hosts(plan.additions, nqn):
        plan.additions.remove(subsystem)
        plan.additions.insert(plan.additions.index(hosts[-1]) + 1, subsystem)


def _hosts(changes: Iterable[Change], nqn: str) -> list[Change]:
    return [
        change
        for change in changes
        if change.setting.kind is target.HOST and change.setting.values["nqn"] == nqn
    ]


def _has_key(host: Setting | None) -> bool:
    return bool(host and host.values.get("dhchap_key"))


def danger_of_undoing(daemon: Daemon, plan: Plan, made: list[Change], change: Change) -> str | None:
    """Why what a change has removed must not come back, now that some of the others are made."""
    old, new = change.old, change.new
    if old and old.kind is iscsi.LUN and change.renewed:
        return _newcomer_to(old, made)
    if not (old and new) or old.kind not in (target.NAMESPACE, target.LISTENER):
        return None
    nqn = old.values["nqn"]
    if old.kind is target.LISTENER and (host := _unguarded_host(daemon, plan, nqn)):
        return f"{host} would need no key there"
    guard = "secure_channel" if old.kind is target.LISTENER else "no_auto_visible"
    is_tightened = new.values.get(guard) and not old.values.get(guard)
    if not (is_tightened or (old.kind is target.NAMESPACE and change.renewed)):
        return None
    unrelated = (target.NAMESPACE, target.VIEWER) if old.kind is target.NAMESPACE else (old.kind,)
    for each in made:
        is_news = each.action is Action.ADD or each.differences
        if is_news and each.setting.values.get("nqn") == nqn and each.setting.kind not in unrelated:
            return f"it was never meant to be there with the new {each.setting.key}"
    return None


def _newcomer_to(lun: Setting, made: list[Change]) -> str | None:
    """A change that may let in an initiator who was meant to find other data at that LUN."""
    for each in made:
        kind, values = each.setting.kind, each.setting.values
        is_own = kind in (iscsi.TARGET, iscsi.MAP) and (
            iscsi.TARGET.key(values) == iscsi.TARGET.key(lun.values)
        )
        is_news = each.action is Action.ADD or each.differences
        if is_news and (is_own or kind in (chap.USER, iscsi.MEMBER)):
            return f"it was never meant to be there with the new {each.setting.key}"
    return None


def _unguarded_host(daemon: Daemon, plan: Plan, nqn: str) -> str | None:
    """One that could come in without a key now, and neither before the plan nor after it."""
    changes, title = plan.changes, target.SUBSYSTEM.key({"nqn": nqn})
    if not (subsystem := next((each for each in changes if each.setting.key == title), None)):
        return None
    try:
        [now] = daemon.call("nvmf_get_subsystems", {"nqn": nqn})
    except RpcError:
        return None
    listed = {host["nqn"] for host in now["hosts"]}
    for host in _hosts(changes, nqn) if now["allow_any_host"] else ():
        is_free = any(
            not _has_key(entry) if entry else bool(door and door.values.get("allow_any_host"))
            for entry, door in ((host.old, subsystem.old), (host.new, subsystem.new))
        )
        if not is_free and host.setting.values["host"] not in listed:
            return f"host {host.setting.values['host']}"
    return None

"""What a plan does to the initiators that are logged in, and the order that spares the others."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..wording import some
from .admission import Admission, target_of
from .changes import Action, Change, Plan
from .iscsi_spelling import ANY
from .kinds import iscsi
from .scope import Scope
from .setting import Setting, Settings
from .snapshot import Snapshot

if TYPE_CHECKING:
    from ..types import IscsiConnection

ACCESS = (iscsi.MEMBER, iscsi.MAP)
# The order in which maps and members are added. They are removed in the reverse. A bar of ANY
# yields to a name that is admitted, so it must not be there without that.
BAR_OF_A_NAME, NO_BAR, BAR_OF_ANY = range(3)


def consider(plan: Plan, actual: Snapshot, after: Settings, scope: Scope) -> None:
    """Orders the plan, and adds to its refusals or notes."""
    if not any(change.setting.kind in iscsi.KINDS for change in plan.changes):
        return
    now, later = Admission(actual.settings.values()), Admission(after.values())
    gone = [change.old for change in plan.removals if change.old and not change.old.missing]
    removed = {old.key: old for old in gone}
    disks = {iscsi.TARGET.key(old.values): old for old in gone if old.kind is iscsi.LUN}
    victims: dict[str, set[str]] = defaultdict(set)  # by what is done to them
    staying = []
    for session in actual.sessions:
        target, portals = target_of(session), iscsi.PORTAL_GROUP.key({"tag": session["pg_tag"]})
        who = session["initiator_name"]
        if lost := removed.get(target) or removed.get(portals):
            victims[f"removing {lost.key}{plan.motive(lost)}"].add(who)
        elif not later.grounds(session):
            victims[f"changing who may log in to {target}"].add(who)
        else:
            staying.append(session)
            if target in disks:
                victims[f"removing {disks[target].key}{plan.motive(disks[target])}"].add(who)
    _arrange(plan, actual, now, later, {each for one in staying for each in now.grounds(one)})
    for session in _barred_in_passing(plan, actual, staying):
        deed = f"a bar that holds for a moment at {target_of(session)}"
        victims[deed].add(session["initiator_name"])
    for deed, names in victims.items():
        who = some(sorted(names))
        plan.disturb(
            scope,
            note=f"{deed} cuts off {who}",
            refusal=f"{deed} would cut off {who}; log them out first",
        )


def _arrange(
    plan: Plan, actual: Snapshot, now: Admission, later: Admission, needed: set[Setting]
) -> None:
    """needed has what lets in the sessions that are to stay."""
    plan.additions = _in_turn(plan.additions, later)
    plan.removals = _in_turn(plan.removals[::-1], now)[::-1]
    doomed = {change.setting.key for change in plan.removals}
    waiting = [each for each in plan.removals if _must_wait(each, now, needed, doomed)]
    adds_bars = any(later.bars(change.setting) for change in plan.additions)
    for change in plan.changes:
        kind, values = change.setting.kind, change.setting.values
        if kind is iscsi.LUN and change.new:
            # An initiator must not see it before being shut out.
            is_open = iscsi.TARGET.key(values) in actual.settings
            change.last = bool(waiting) or (adds_bars and is_open)
        elif kind is iscsi.INITIATOR_GROUP and not change.new:  # its maps would go with it
            change.last = bool(waiting)
    for change in waiting:
        change.last = True


def _in_turn(changes: list[Change], admission: Admission) -> list[Change]:
    """Takes them in the order of making."""

    def turn(change: Change) -> int:
        if not (bars := admission.bars(change.setting)):
            return NO_BAR
        return BAR_OF_ANY if set(bars) <= set(ANY) else BAR_OF_A_NAME

    for kind in ACCESS:
        ordered = iter(sorted((each for each in changes if each.setting.kind is kind), key=turn))
        changes = [next(ordered) if each.setting.kind is kind else each for each in changes]
    return sorted(changes, key=lambda each: turn(each) == BAR_OF_ANY)


def _must_wait(change: Change, now: Admission, needed: set[Setting], doomed: set[str]) -> bool:
    """What keeps an initiator out, or lets in one that stays, goes when its successor is there."""
    old = change.setting
    if change.action is not Action.REMOVE or not (old in needed or now.bars(old)):
        return False
    if old.kind is iscsi.MAP:
        target, portals, _ = old.kind.needs(old.values)
        return doomed.isdisjoint([target, portals])
    return True


def _barred_in_passing(
    plan: Plan, actual: Snapshot, staying: "list[IscsiConnection]"
) -> "Iterator[IscsiConnection]":
    """Where bars move between groups, the order may fail a session that both ends admit."""
    admission = Admission(actual.settings.values())
    settings = (*actual.settings.values(), *(change.setting for change in plan.additions))
    bars = {name for each in settings if each.kind is iscsi.MEMBER for name in admission.bars(each)}
    exposed = [each for each in staying if not bars.isdisjoint([*ANY, each["initiator_name"]])]
    steps: list[tuple[Setting | None, Setting | None]]
    steps = [(each.old, None) for each in plan.removals if not each.last]
    steps += [(None, each.new) if each.new else (each.old, None) for each in plan.later_steps]
    for old, new in steps if exposed else ():
        if old and old.kind in ACCESS:
            admission.place_of(old).remove(old)
        elif new and new.kind in ACCESS:
            admission.place_of(new).append(new)
        else:
            continue
        yield from (session for session in exposed if not admission.grounds(session))

"""What a plan does to the initiators that are logged in, and the order that spares the others."""

from collections import defaultdict

from ..cli.display import some
from .admission import Admission, target_of
from .changes import Action, Change, Plan
from .iscsi_spelling import ANY
from .kinds import iscsi
from .scope import Scope
from .setting import Setting, Settings
from .snapshot import Snapshot

ACCESS = (iscsi.MEMBER, iscsi.MAP)


def consider(plan: Plan, actual: Snapshot, after: Settings, scope: Scope) -> None:
    """Orders the plan, and adds to its refusals or notes."""
    if not any(change.setting.kind in iscsi.KINDS for change in plan.changes):
        return
    now, later = Admission(actual.settings.values()), Admission(after.values())
    removed = {
        each.old.key: each.old for each in plan.removals if each.old and not each.old.missing
    }
    disks = {iscsi.TARGET.key(old.values): old for old in removed.values() if old.kind is iscsi.LUN}
    victims: dict[str, set[str]] = defaultdict(set)  # by what is done to them
    needed: set[Setting] = set()
    for session in actual.sessions:
        target, portals = target_of(session), iscsi.PORTAL_GROUP.key({"tag": session["pg_tag"]})
        who = session["initiator_name"]
        if lost := removed.get(target) or removed.get(portals):
            victims[f"removing {lost.key}"].add(who)
        elif not later.grounds(session):
            victims[f"changing who may log in to {target}"].add(who)
        else:
            needed |= now.grounds(session)
            if target in disks:
                victims[f"removing {disks[target].key}"].add(who)
    for deed, names in victims.items():
        if scope.disturbs:
            plan.notes.append(f"{deed} cuts off {some(sorted(names))}")
        else:
            plan.refusals.append(
                f"{deed} would cut off {some(sorted(names))}; "
                f"log them out first, or give {scope.consent}"
            )
    if any(change.setting.kind in ACCESS for change in plan.additions):
        waiting = [each for each in plan.removals if _must_wait(each, now, needed, removed)]
        _order_additions(plan, later)
        _put_off(plan, actual, later, waiting)


def _put_off(plan: Plan, actual: Snapshot, later: Admission, waiting: list[Change]) -> None:
    if waiting:
        # To delete a group would remove its maps.
        waiting += [each for each in plan.removals if each.setting.kind is iscsi.INITIATOR_GROUP]
    for change in (*waiting, *_exposed_disks(plan, actual, later, bool(waiting))):
        change.last = True


def _order_additions(plan: Plan, later: Admission) -> None:
    """A bar of one name comes before all that admits. One of ANY yields to names, so follows."""

    def turn(change: Change) -> int:
        if not (bars := later.bars(change.setting)):
            return 1
        return 2 if set(bars) <= set(ANY) else 0

    for kind in ACCESS:
        ordered = iter(sorted((c for c in plan.additions if c.setting.kind is kind), key=turn))
        plan.additions = [next(ordered) if c.setting.kind is kind else c for c in plan.additions]
    plan.additions.sort(key=lambda change: turn(change) == 2)


def _must_wait(change: Change, now: Admission, needed: set[Setting], removed: Settings) -> bool:
    """What keeps an initiator out, or lets in one that stays, goes when its successor is there."""
    old = change.setting
    if change.action is not Action.REMOVE or not (old in needed or now.bars(old)):
        return False
    if old.kind is iscsi.MAP:
        target, portals, _ = old.kind.needs(old.values)
        return target not in removed and portals not in removed
    return True


def _exposed_disks(plan: Plan, actual: Snapshot, later: Admission, waits: bool) -> list[Change]:
    """New ones that an initiator could see before it has been shut out."""
    bars = any(later.bars(change.setting) for change in plan.additions)
    return [
        change
        for change in plan.additions
        if change.setting.kind is iscsi.LUN
        and (waits or (bars and iscsi.TARGET.key(change.setting.values) in actual.settings))
    ]

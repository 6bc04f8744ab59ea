"""The part of a plan's review that is about CHAP."""

from collections import defaultdict
from collections.abc import Iterator

from ..wording import some
from .admission import target_of
from .calls import Values
from .changes import Action, Plan
from .kinds import chap, iscsi
from .protection import weigh_orphans
from .scope import Scope
from .setting import Setting, Settings
from .snapshot import Snapshot


def check(plan: Plan, actual: Snapshot, after: Settings, scope: Scope) -> None:
    """Adds to the plan's refusals, obstacles and notes."""
    for change in plan.additions:
        new = change.setting
        if new.kind is chap.USER:
            _check_files(plan, actual, change.old, new)
        elif change.old and demands_of(change.old).get("require_chap"):
            plan.notes += _losses(change.old, new, after)
    _check_groups(plan, actual, after, scope)
    if any(change.setting.kind in iscsi.KINDS for change in plan.changes):
        plan.notes += _lingering(plan, actual, after)


def demands_of(setting: Setting) -> Values:
    if setting.kind is iscsi.PORTAL_GROUP:
        return setting.values.get("discovery_auth") or {}
    return setting.values if setting.kind in (iscsi.TARGET, iscsi.OPTIONS) else {}


def _check_files(plan: Plan, actual: Snapshot, old: Setting | None, new: Setting) -> None:
    """The old secret must be removed before the new one is added, and cannot be put back."""
    if doomed := set(chap.daemons_files(old.values) if old else ()) & set(new.values.values()):
        plan.refusals.append(
            new.explain(
                f"the daemon wrote {min(doomed)}, and removes it with the old secret; "
                "name a copy of it, or give the secret itself"
            )
        )
    elif fault := actual.secret(new).fault:
        plan.obstacles.append(new.explain(fault))


def _losses(old: Setting, new: Setting, after: Settings) -> Iterator[str]:
    demands = demands_of(new) or after[iscsi.OPTIONS.title].values
    what = old.key if old.kind is iscsi.TARGET else f"discovery, by {old.key},"
    if not demands.get("require_chap"):
        yield f"{what} no longer requires CHAP"
    elif demands_of(old).get("mutual_chap") and not demands.get("mutual_chap"):
        yield f"{what} no longer requires mutual CHAP"


def _check_groups(plan: Plan, actual: Snapshot, after: Settings, scope: Scope) -> None:
    """Those that are required, and are not there afterwards."""
    made = {change.setting for change in plan.additions}
    orphans: dict[str, list[str]] = defaultdict(list)
    for setting in after.values():
        if (demands := demands_of(setting)).get("require_chap"):
            group = chap.GROUP.key({"tag": demands.get("chap_group", 0)})
            if group not in after and (group in actual.settings or setting in made):
                orphans[group].append(setting.key)
    note = "without {key}, no one can pass the CHAP required by {who}"
    weigh_orphans(plan, actual, scope, orphans, note)


def _lingering(plan: Plan, actual: Snapshot, after: Settings) -> Iterator[str]:
    """A session outlasts the secret, or the lack of one, with which it logged in."""
    changed = {each.setting.key for each in plan.changes if each.action is not Action.ADD}
    ended = {change.setting.key for change in plan.removals}
    names: dict[str, set[str]] = defaultdict(set)
    for session in actual.sessions:
        target = after.get(target_of(session))
        if not target or target.key in ended or not target.values.get("require_chap"):
            continue
        user = {"tag": target.values.get("chap_group", 0), "user": session.get("chap_user")}
        secret = chap.USER.key(user)
        if secret in changed or (target.key in changed and secret not in after):
            names[target.key].add(session["initiator_name"])
    for key, initiators in names.items():
        yield (
            f"{some(sorted(initiators))} will stay logged in to {key}, "
            "but cannot log in again as before"
        )

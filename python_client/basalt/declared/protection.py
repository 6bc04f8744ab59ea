"""The part of a plan's review that is about keys, reservations and lost protection."""

from collections.abc import Iterator

from ..keys import KIND_NAMES, ROLES, named_by
from ..wording import counted, some
from .changes import Action, Change, Plan
from .kinds import chap, controllers, keys, target
from .scope import Scope
from .setting import Setting, Settings
from .snapshot import Snapshot

# What it means that a value is no longer set.
LOSSES = {
    target.HOST: {
        "dhchap_key": "need no longer authenticate",
        "dhchap_ctrlr_key": "can no longer have the subsystem prove itself",
        "psk": "can no longer use TLS",
    },
    controllers.PATH: {
        "dhchap_ctrlr_key": "no longer has the subsystem prove itself",
        "psk": "no longer uses TLS",
    },
    chap.USER: {"muser": "can no longer have the target prove itself"},
    target.LISTENER: {"secure_channel": "no longer requires TLS"},
    target.NAMESPACE: {"no_auto_visible": "becomes visible to every host that is admitted"},
}


def check(plan: Plan, actual: Snapshot, after: Settings, scope: Scope) -> None:
    """Adds to the plan's refusals, obstacles and notes."""
    users = [each for each in after.values() if isinstance(each.kind, keys.KeyUser)]
    plan.refusals += _misused_keys(plan, actual, users)
    _check_orphans(plan, actual, after, users, scope)
    for change in plan.removals:
        if change.setting.kind.reservable:
            _check_reservations(plan, actual, change, scope)
    for change in plan.changes:
        plan.notes += _losses(change, after)
        plan.notes += _unchecked_connections(change, actual)


def _misused_keys(plan: Plan, actual: Snapshot, users: list[Setting]) -> Iterator[str]:
    """A name keeps its kind for as long as anything uses it."""
    made = {change.setting.key for change in plan.additions}
    kinds: dict[str, str] = {
        name: key["kind"]
        for name, key in actual.keys.items()
        if keys.phrase(name) not in made or key["removed"] or key["refcnt"] > 1
    }
    for user in users:
        for role, name in named_by(user.values).items():
            if (kind := kinds.setdefault(name, ROLES[role])) != ROLES[role]:
                yield user.explain(
                    f"its {role} must be {KIND_NAMES[ROLES[role]]}, and {keys.phrase(name)} "
                    f"serves as {KIND_NAMES[kind]}; name another"
                )


def _check_orphans(
    plan: Plan, actual: Snapshot, after: Settings, users: list[Setting], scope: Scope
) -> None:
    """Users that stay as they are, and are without a key afterwards."""
    made = {change.setting for change in plan.additions}
    orphans: dict[str, list[str]] = {}
    for user in (each for each in users if each not in made):
        for key in dict.fromkeys(keys.used_by(user.values)):
            if key not in after:
                orphans.setdefault(key, []).append(user.key)
    note = "without {key} in the keyring, {who} can make no new connection"
    weigh_orphans(plan, actual, scope, orphans, note)


def weigh_orphans(
    plan: Plan, actual: Snapshot, scope: Scope, orphans: dict[str, list[str]], note: str
) -> None:
    """orphans has, for each key or group that will not be there, the settings that name it."""
    for key, names in orphans.items():
        old, who = actual.settings.get(key), some(names)
        if old and not scope.deletes(old):
            plan.obstacles.append(
                f"{key} is not declared, and so would be pruned, but is named by {who}; "
                "declare it too"
            )
        elif old and not scope.disturbs:
            plan.obstacles.append(
                f"{key} is in use by {who}; change that first, or give {scope.consent}"
            )
        else:
            plan.notes.append(note.format(key=key, who=who))


def _check_reservations(plan: Plan, actual: Snapshot, change: Change, scope: Scope) -> None:
    old, new = change.old, change.new
    if not old or not (table := actual.reservations(old)):
        return
    what = f"the registrations of {counted(len(table['registrants']), 'host')}"
    if table["type"] != "none":
        what = f"a reservation ({table['type']}) and {what}"
    file = old.values.get("ptpl_file") if table["persistent"] else None
    if file and new and keys.same_path(file, new.values.get("ptpl_file")):
        if change.renewed:
            problem = f"its ptpl_file holds {what} for other data; give another"
            plan.refusals.append(new.explain(problem))
    elif not scope.disturbs:
        plan.refusals.append(
            f"{old.key} must be removed for this{plan.motive(old)}, and has {what}; "
            f"have the hosts unregister first, or give {scope.consent}"
        )
    elif new and "reservations" in new.values:
        plan.notes.append(f"{old.key} is made again with {what}, as they are now")
    else:
        rest = f"; {file} still lists them" if file else ""
        plan.notes.append(f"removing {old.key} drops {what}, so no host stays fenced{rest}")


def _losses(change: Change, after: Settings) -> Iterator[str]:
    old, new = change.old, change.new
    if old and new:
        for name, loss in LOSSES.get(old.kind, {}).items():
            if old.values.get(name) and not new.values.get(name):
                yield f"{old.key} {loss}"
    elif old and old.kind is target.HOST and old.values.get("dhchap_key"):
        subsystem = after.get(target.SUBSYSTEM.key(old.values))
        if subsystem and subsystem.values.get("allow_any_host"):
            yield f"{old.key} need no longer authenticate, since any host is admitted"


def _unchecked_connections(change: Change, actual: Snapshot) -> Iterator[str]:
    host = change.setting
    if host.kind is not target.HOST or not host.values.get("dhchap_key") or change.removes:
        return
    is_new = change.action is Action.ADD or "dhchap_key" in change.differences
    if is_new and target.SUBSYSTEM.key(host.values) in actual.settings:
        queues = actual.queues(host.values["nqn"])
        if any(host.kind.serves(host.values, each) and "auth" not in each for each in queues):
            yield f"{host.key} is connected without a key, and proves it only when it reconnects"

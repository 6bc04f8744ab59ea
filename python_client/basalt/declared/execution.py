"""Makes a plan's calls."""

import contextlib
import errno
import json
import uuid

from ..errors import BasaltError, RpcError
from ..keys import KIND_NAMES
from . import precautions
from .calls import Call, Daemon
from .changes import Action, Change, Plan
from .errors import ConfigError, Unfinished
from .finding import Finder, Outcome
from .kinds import bdevs, keys, vhost, volumes
from .setting import Setting

REFUSALS_SHOWN = 10
UNTOUCHED = "nothing was changed; mend the cause and apply again"


def insist_on_sound(plan: Plan) -> None:
    if not (reasons := plan.refusals + plan.obstacles):
        return
    lines = reasons[:REFUSALS_SHOWN]
    if len(lines) < len(reasons):
        lines.append(f"and {len(reasons) - len(lines)} more")
    raise ConfigError("nothing was changed, because:", *lines)


def carry_out(daemon: Daemon, plan: Plan) -> Outcome:
    """Stops at the first failure, puts back what it had removed only to replace, and raises."""
    insist_on_sound(plan)
    _try_key_files(daemon, [each for each in plan.additions if _renews_key(each)])
    owed: dict[Change, None] = {}  # in the order of their removal
    made: list[Change] = []
    finder = Finder(daemon)
    try:
        for change in (each for each in plan.additions if each.first):
            _make(daemon, change.calls)
            made.append(change)
        for change in plan.removals:
            if _supersedes(change) or (change.last and not change.new):
                continue
            _make(daemon, _removal(change))
            if change.new:
                owed[change] = None
            else:
                made.append(change)
        for change in (each for each in plan.additions if each.early):
            _make(daemon, change.calls)
            owed.pop(change, None)
            made.append(change)
        for change in plan.later_steps:
            if not change.new:
                _make(daemon, _removal(change))
                made.append(change)
                continue
            if change.early:
                _insist_on_arrival(daemon, change)
                continue
            if _supersedes(change) and (change.cause or change.setting.kind.keeps_place):
                _clear_the_way(daemon, change)
            calls = finder.calls_for(change)
            if _renews_key(change):
                _make(daemon, calls[:1])
                owed[change], calls = None, calls[1:]
            _make(daemon, calls)
            owed.pop(change, None)
            made.append(change)
    except BasaltError as error:
        # A daemon that does not answer may still be at work on the call.
        refusal = _refusal(error)
        lines = [change.setting.explain(refusal or str(error))]
        done = len(made) - len(finder.needless)
        lines += [f"made {done} of {len(plan.changes)} changes; mend the cause and apply again"]
        lines += _put_back(daemon, plan, made, list(reversed(owed))) if refusal else []
        untouched = refusal and not done and not owed and len(change.calls) <= 1
        raise Unfinished(*lines, changed=not untouched) from error
    return finder.outcome()


def _renews_key(change: Change) -> bool:
    return change.action is Action.UPDATE and change.setting.kind is keys.KEY


def _try_key_files(daemon: Daemon, changes: list[Change]) -> None:
    """Under other names. A key that is removed cannot be put back if its old file has gone."""
    trials: dict[str, Setting] = {}
    try:
        for key in (change.setting for change in changes):
            name = f"trial-{uuid.uuid4()}"
            try:
                _make(daemon, keys.KEY.create(key.values | {"name": name}))
            except RpcError as error:
                raise Unfinished(key.explain(error.message), UNTOUCHED, changed=False) from error
            trials[name] = key
        listed = {each["name"]: each for each in daemon.call("keyring_get_keys")} if trials else {}
        for name, key in trials.items():
            old, kind = listed.get(key.values["name"]), listed[name]["kind"]
            if old and old["refcnt"] > 1 and old["kind"] != kind:
                problem = (
                    f"it is in use as {KIND_NAMES[old['kind']]}, and {key.values['path']} holds "
                    f"{KIND_NAMES[kind]}"
                )
                raise Unfinished(key.explain(problem), UNTOUCHED, changed=False)
    finally:
        for name in trials:
            _make(daemon, keys.KEY.remove({"name": name}))


def _refusal(error: BasaltError) -> str | None:
    if not isinstance(error, RpcError):
        return str(error) if isinstance(error, ConfigError) else None
    if (error.method, error.code) == (volumes.STORE.method, -errno.EBUSY):
        return error.message.replace("give force", f"run rpc.py {error.method} --force")
    return error.message


def _insist_on_arrival(daemon: Daemon, change: Change) -> None:
    """The daemon drops what has waited for a base that does not suit it, and only logs that."""
    values = change.setting.values
    is_split = change.setting.kind is bdevs.SPLIT
    try:
        daemon.call(
            "bdev_get_bdevs", {"name": f"{values['base_bdev']}p0" if is_split else values["name"]}
        )
    except RpcError:
        # Made now, it succeeds or gives the reason.
        _make(daemon, change.calls)


def _make(daemon: Daemon, calls: list[Call]) -> None:
    for method, params in calls:
        daemon.call(method, params)


def _supersedes(change: Change) -> bool:
    """A missing setting could not be put back, so it stays until its successor takes its place."""
    return bool(change.new and change.old and change.old.missing)


def _clear_the_way(daemon: Daemon, change: Change) -> None:
    """What it needs has been made again, so by now it may be back, still missing, or gone."""
    assert change.old
    daemon.call("state_retry")
    if change.old.kind.remover:
        with contextlib.suppress(RpcError):
            _make(daemon, change.old.kind.remove(change.old.values))


def _removal(change: Change) -> list[Call]:
    old = change.old
    assert old
    # A block controller outlasts its bdev, so it is not enough to forget it.
    if old.missing and old.kind is not vhost.BLOCK:
        return [Call("state_forget", {"name": old.missing.name})]
    # Without a remover, it goes with what it needs. So does a volume with its store.
    if not old.kind.remover or (old.kind is volumes.VOLUME and change.cause):
        return []
    return old.kind.remove(old.values)


def _put_back(daemon: Daemon, plan: Plan, made: list[Change], changes: list[Change]) -> list[str]:
    lost = {}
    for change in sorted(changes, key=lambda each: not each.early):
        lost[change] = "could not be put back"
        with contextlib.suppress(BasaltError):
            if danger := precautions.danger_of_undoing(daemon, plan, made, change):
                lost[change] = f"was not put back, since {danger}"
            elif change.undoing:
                _make(daemon, change.undoing)
                del lost[change]
    lines = [
        f"{change.setting.key} {fate}"
        + "".join(f"; {method} {json.dumps(params)} would" for method, params in change.undoing)
        for change, fate in lost.items()
    ]
    if restored := len(changes) - len(lost):
        lines.insert(0, f"put back as they were: {restored} that had been removed to be replaced")
    return lines

"""Brings the daemon to what a task declares, and reports it as Ansible expects."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from .module import Module

if TYPE_CHECKING:
    from basalt.declared import Plan, Setting, Snapshot

Options = dict[str, Any]
Call = tuple[str, str, Any]  # the option that it comes from, the method, its parameters


class Declaration(NamedTuple):
    calls: Iterable[Call]
    scope: Options  # the members of a basalt.declared.Scope


def converge(module: Module, declare: Callable[[Options, Snapshot], Declaration]) -> None:
    """Ends the module. `declare` may raise ConfigError."""
    with module.daemon() as daemon:
        from basalt import BasaltError, declared

        actual = declared.Snapshot(daemon)
        calls, limits = declare(module.params, actual)
        usual = {"disturbs": module.params.get("force", False), "consent": "force: true"}
        entries = [declared.Entry(*each) for each in calls]
        plan = declared.make_plan(actual, entries, declared.Scope(**usual | limits))
        if module.check_mode:
            # Earlier tasks have not made their changes, which may be what this one needs.
            while plan.obstacles:
                module.warn(f"unless an earlier task sees to it: {plan.obstacles.pop(0)}")
        declared.insist_on_sound(plan)
        try:
            if not module.check_mode:
                needless, notes = declared.carry_out(daemon, plan)
                found = set(needless)
                plan.additions = [change for change in plan.additions if change not in found]
                plan.notes += notes
        except BasaltError as error:
            untouched = isinstance(error, declared.Unfinished) and not error.changed
            module.fail_json(str(error), changed=not untouched)
        module.exit_json(**_result(plan))


def given(options: Options, *names: str) -> Options:
    return {name: options[name] for name in names if options[name] is not None}


def whole_list(options: Options, name: str, present: list[Any]) -> list[Any]:
    """For a call that takes a list as the whole of it, though the task may only add to it."""
    stays = options["append"] or options[name] is None
    return [*(present if stays else []), *(options[name] or [])]


def text(options: Options, name: str) -> str:
    from basalt.declared import ConfigError

    if not isinstance(value := options[name], str):
        raise ConfigError(f"{name} must be a string in quotes, not {value}")
    return value


def _result(plan: Plan) -> Options:
    return {
        "changed": bool(plan.changes),
        "changes": [str(change) for change in plan.changes],
        "notes": plan.notes,
        "diff": {
            "before": _listing(change.old for change in plan.changes),
            "after": _listing(change.new for change in plan.changes),
        },
    }


def _listing(settings: Iterable[Setting | None]) -> str:
    return "".join(f"{line}\n" for each in settings if each for line in _lines(each))


def _lines(setting: Setting) -> list[str]:
    from basalt.declared import shown_values

    return [setting.key, *(f"  {each}" for each in shown_values(setting))]

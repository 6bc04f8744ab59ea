"""Folds a list of calls into the settings that they would leave."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from . import spelling
from .calls import Values
from .errors import ConfigError, located
from .kinds import AMENDMENTS, KINDS, bdevs, controllers, options
from .setting import Setting, Settings


class Statement(NamedTuple):
    where: str
    method: str
    values: Values


def amends(statement: Statement) -> bool:
    if statement.method == options.DISCOVERY.method:
        return statement.values["nqn"] not in ("discovery", spelling.DISCOVERY_NQN)
    return statement.method in AMENDMENTS


def setting_of(statement: Statement, names: Mapping[str, str]) -> Setting:
    """names gives each bdev's name by its UUID."""
    where, method, values = statement
    kind = KINDS[method]
    if kind is options.DISCOVERY:
        values["nqn"] = spelling.DISCOVERY_NQN
    with located(f"{where}: {method}"):
        kind.tidy(values)
    if kind.reference:
        values[kind.reference] = names.get(values[kind.reference].lower(), values[kind.reference])
    return Setting(kind, values, where)


def fold(made: Iterable[Setting], amendments: Iterable[Statement]) -> Settings:
    settings: Settings = {}
    for setting in made:
        earlier = settings.setdefault(setting.key, setting)
        if isinstance(setting.kind, options.Options | bdevs.Limits):
            earlier.values.update(setting.values)
        elif setting.kind.repeatable:
            settings[setting.key] = setting
        elif (earlier.kind, earlier.values) != (setting.kind, setting.values):
            raise ConfigError(
                f"{setting.where}: {setting.key} is declared otherwise at {earlier.where}; keep one"
            )
    for statement in amendments:
        with located(f"{statement.where}: {statement.method}"):
            _amend(settings, statement)
    return settings


def _amend(settings: Settings, statement: Statement) -> None:
    kind, amend, renamed = AMENDMENTS[statement.method]
    given = statement.values | {ours: statement.values[theirs] for theirs, ours in renamed}
    if "traddr" in given:
        spelling.tidy_address(given)
    if kind is controllers.PATH:
        key, altered = f"controller {given['name']}", controllers.paths_of(given["name"], settings)
    else:
        if given.get("nqn") == "discovery":
            given["nqn"] = spelling.DISCOVERY_NQN
        key = kind.key(given)
        altered = [settings[key]] if key in settings and settings[key].kind is kind else []
    if not altered:
        raise ConfigError(f"it alters {key}, so declare that too, with {kind.method}")
    for setting in altered:
        amend(setting.values, given)

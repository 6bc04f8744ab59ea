"""What a file asks for. Where it leaves a name or an ID to the daemon, this settles which."""

import itertools
from collections import defaultdict
from collections.abc import Iterable

from ..wording import hint
from . import iscsi_spelling
from .calls import checked_values
from .entries import FOREIGN_TUNING, Entry
from .errors import ConfigError, located
from .folding import Statement, amends, fold, setting_of
from .kinds import AMENDMENTS, INERT, KINDS, bdevs, ceph, controllers, iscsi, target, vhost, volumes
from .setting import Kind, Setting, Settings
from .signatures import ALIASES, METHODS
from .snapshot import Snapshot
from .splitting import DISCOVERY_AUTH, split

DECLARING = {*KINDS, *AMENDMENTS, *INERT, DISCOVERY_AUTH}


def statements_of(entry: Entry) -> list[Statement]:
    method = ALIASES.get(entry.method, entry.method)
    if method not in METHODS:
        raise ConfigError(f'{entry.where}: there is no method "{method}"{hint(method, METHODS)}')
    if method not in DECLARING:
        raise ConfigError(
            f"{entry.where}: {method} is an action, and declares nothing; "
            "take it out, and call it with rpc.py"
        )
    with located(f"{entry.where}: {method}"):
        return split(Statement(entry.where, method, checked_values(method, entry.params or {})))


def declared_settings(entries: Iterable[Entry], actual: Snapshot, *, resets: bool) -> Settings:
    own = (entry for entry in entries if entry.method not in FOREIGN_TUNING)
    statements = [statement for entry in own for statement in statements_of(entry)]
    _name_targets(statements, actual)
    making = [each for each in statements if each.method not in INERT and not amends(each)]
    _name_bdevs(making, actual)
    _name_stores(making, actual)
    names = actual.names | {
        values["uuid"]: values.get("name") or f"EE_{values['base_name']}"
        for _, method, values in making
        if isinstance(KINDS[method], bdevs.Bdev) and "uuid" in values
    }
    made = [setting_of(statement, names) for statement in making]
    _number_disks(target.NAMESPACE, "nqn", "nsid", 1, made, actual)
    _number_disks(iscsi.LUN, "name", "lun_id", 0, made, actual)
    _number_disks(vhost.TARGET, "ctrlr", "scsi_target_num", 0, made, actual)
    settings = fold(made, filter(amends, statements))
    for setting in settings.values():
        setting.tacit = setting.kind.is_void(setting.values)
        if setting.kind is bdevs.SPLIT:
            _count_parts(setting, actual)
    _spread_policies(settings, actual, resets)
    return settings


def _name_bdevs(statements: list[Statement], actual: Snapshot) -> None:
    """As a daemon that has just started would."""
    taken = {each.values.get("name") for each in statements if each.method.endswith("_create")}
    for kind, stem in (bdevs.MALLOC, "Malloc"), (ceph.IMAGE, "Ceph"):
        names = map(f"{stem}{{}}".format, itertools.count())
        free = itertools.filterfalse(taken.__contains__, names)
        for _, method, values in statements:
            if method == kind.method and "name" not in values:
                values["name"] = actual.names.get(values.get("uuid", "")) or next(free)


def _name_stores(statements: list[Statement], actual: Snapshot) -> None:
    names = {store["uuid"]: name for name, store in actual.holdings.stores.items()}
    for _, method, values in statements:
        is_unnamed = method == volumes.VOLUME.method and "lvs_name" not in values
        if is_unnamed and values.get("uuid") in names:
            values["lvs_name"] = names[values.pop("uuid")]


def _name_targets(statements: list[Statement], actual: Snapshot) -> None:
    node_base = actual.settings[iscsi.OPTIONS.title].values["node_base"]
    for _, method, values in statements:
        if method == iscsi.OPTIONS.method:
            node_base = values.get("node_base", node_base)
    for where, method, values in statements:
        if method.startswith("iscsi_") and "name" in values:
            with located(where):
                values["name"] = iscsi_spelling.full_name(values["name"], node_base)


def _count_parts(parts: Setting, actual: Snapshot) -> None:
    """Given their size in MiB, the daemon makes only as many as fit."""
    values, old = parts.values, actual.settings.get(parts.key)
    if old and "split_size_mb" in values and (base := actual.bdevs.get(values["base_bdev"])):
        fitting = base["num_blocks"] * base["block_size"] // values["split_bytes"]
        if min(values["split_count"], fitting) == old.values["split_count"]:
            values["split_count"] = old.values["split_count"]


def _number_disks(
    kind: Kind, home: str, number: str, lowest: int, made: list[Setting], actual: Snapshot
) -> None:
    """A bdev keeps the number that it has. Others take the lowest that no host can have seen.

    home and number name two values. Past its home's limit, the review refuses a disk.
    """
    present: dict[str, dict[str, int]] = defaultdict(dict)
    for values in (each.values for each in actual.settings.values() if each.kind is kind):
        present[values[home]][values["bdev_name"]] = values[number]
    given: dict[str, set[int]] = defaultdict(set)
    unnumbered = defaultdict(list)
    for values in (each.values for each in made if each.kind is kind):
        if values.get(number, -1) >= lowest:
            given[values[home]].add(values[number])
        else:
            unnumbered[values[home]].append(values)
    for place, disks in unnumbered.items():
        taken = given[place].union(present[place].values())
        free = itertools.filterfalse(taken.__contains__, itertools.count(lowest))
        for values in disks:
            former = present[place].pop(values["bdev_name"], None)
            values[number] = next(free) if former is None or former in given[place] else former


def _spread_policies(settings: Settings, actual: Snapshot, resets: bool) -> None:
    """An attached controller's policy can be changed only through each of its bdevs."""
    attached = actual.paths()
    paths = [each for each in settings.values() if each.kind is controllers.PATH]
    staying = {path.values["name"] for path in paths if path.key in actual.settings}
    policies: dict[str, dict[str, object]] = defaultdict(dict)
    for path in paths:
        policies[path.values["name"]] |= controllers.policy_of(path.values)
        # On a further path, it would override the policies of single bdevs.
        if path.values["name"] in staying and path.key not in actual.settings:
            for name in controllers.POLICY_NAMES:
                path.values.pop(name, None)
    for old in actual.settings.values():
        if old.kind is not controllers.POLICY:
            continue
        controller = controllers.controller_of(old.values["name"]) or ""
        if controller in attached and controller in policies and (old.tacit or resets):
            usual = controllers.policy_of(attached[controller].values) | policies[controller]
            settings.setdefault(old.key, Setting(old.kind, old.values | usual, tacit=True))

"""Finds, before anything is changed, why a plan would fail or do harm."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..wording import hint, size, some
from . import foresight
from .changes import Action, Change, Plan
from .errors import ConfigError
from .graph import RANKS, Graph
from .kinds import bdevs, ceph, controllers, keys, target, vhost, volumes
from .parameter import UUID
from .scope import Scope
from .setting import Setting
from .snapshot import Snapshot

if TYPE_CHECKING:
    from ..types import Qpair


def require_methods(plan: Plan, actual: Snapshot) -> None:
    """A daemon may be older than its client, and would refuse these only after the removals."""
    for change in plan.additions:
        for method, _ in change.calls:
            if method not in actual.methods:
                lack = f"the daemon is older than this client, and lacks {method}; upgrade it first"
                raise ConfigError(change.setting.explain(lack))


def check(plan: Plan, actual: Snapshot, after: Graph, scope: Scope) -> None:
    """Adds to the plan's refusals, obstacles and notes."""
    review = _Review(plan, actual, after)
    for change in plan.additions:
        if problem := review.irreplaceable(change):
            plan.refusals.append(change.setting.explain(problem))
        elif problem := review.unfounded(change.setting) or review.occupied(change.setting):
            plan.obstacles.append(change.setting.explain(problem))
    plan.obstacles += review.rivalries()
    plan.obstacles += review.shortages()
    for what, why, who in review.disturbances():
        plan.disturb(
            scope,
            note=f"removing {what} cuts off {who}",
            refusal=f"{what} must be removed for this{why}, which would cut off {who}; "
            "disconnect them first",
        )
    plan.notes += review.lingering_hosts()
    plan.notes += review.renumbered_blocks()
    if review.expected:
        plan.notes.append(
            f"{some(list(review.expected))} cannot be seen yet, and must be found on a device"
        )
    plan.notes += [
        f"{setting.key} is missing, and the daemon keeps trying it: {setting.missing.reason}"
        for setting in after.settings.values()
        if setting.missing
    ]


def _is_split(providers: list[Setting]) -> bool:
    return providers[0].kind is bdevs.SPLIT


def _is_named(provider: Setting, need: str) -> bool:
    """If not, the need is only a part of it."""
    return need in (provider.key, *provider.kind.provides(provider.values))


class _Review:
    def __init__(self, plan: Plan, actual: Snapshot, after: Graph) -> None:
        self._plan, self._actual, self._after = plan, actual, after
        self._before = Graph(actual.settings)
        self._made = {change.setting for change in plan.additions}
        self._makes_bdevs = any(
            isinstance(each.kind, bdevs.Bdev | controllers.Path) for each in self._made
        )
        self._reveals = any(
            foresight.opens_device(each) or each.kind in (*foresight.LAYERS, bdevs.EXAMINATION)
            for each in self._made
        )
        self._hinted = False
        self.expected: dict[str, None] = {}  # the needs that are taken on trust

    def irreplaceable(self, change: Change) -> str | None:
        old = change.old
        if change.action is not Action.REPLACE or not old:
            return None
        if (file := ceph.daemons_file(old.values)) and file == ceph.daemons_file(
            change.setting.values
        ):
            return (
                f"the daemon wrote {file}, and removes it when this is made again "
                f"({change.details()}); give a copy of it as keyfile"
            )
        if old.missing:
            is_same_disk = not change.cause and change.differences.isdisjoint(["bdev_name", "uuid"])
            if old.kind is target.NAMESPACE and is_same_disk:
                return (
                    f"it cannot be changed while it is missing ({old.missing.reason}); "
                    "bring it back, or give it up with state_forget"
                )
            if change.differences or any(p.missing for p in self._before.providers(change.cause)):
                return None
            return (
                f"it would go with {change.cause}, and cannot be made again while it is missing "
                f"({old.missing.reason}); bring it back, or give it up with state_forget"
            )
        if old.kind is controllers.PATH and self._actual.is_down(old):
            return (
                f"it is down, so it could not be attached again ({change.details()}); "
                "bring its target back, or detach it first"
            )
        if old.kind.precious:
            return (
                f"it is {old.kind.precious}, and to change it ({change.details()}) would lose its "
                f"data; declare it as it is, or delete it first with {old.kind.remover}"
            )
        if not old.kind.remover and not change.cause:
            return (
                f"the daemon cannot change it once it is made ({change.details()}); "
                "declare it as it is, or apply this to a daemon that has started blank"
            )
        return None

    def unfounded(self, setting: Setting) -> str | None:
        for need in (*setting.kind.needs(setting.values), *keys.used_by(setting.values)):
            if problem := self._lack(need):
                return f"it needs {need}, which {problem}"
        return setting.kind.objection(setting.values, self._after.settings)

    def _lack(self, need: str) -> str | None:
        providers = self._after.providers(need)
        bdev = need.removeprefix("bdev ") if need.startswith("bdev ") else ""
        former = self._before.providers(need)
        if former and (not providers or _is_split(former) > _is_split(providers)):
            return self._loss(former[0], bdev)
        if not providers:
            # A bdev's UUID may be known only once it is made.
            if bdev in self._actual.uuids or (UUID.match(bdev) and self._makes_bdevs):
                return None
            store, slash, _ = bdev.partition("/")
            if slash and store not in self._actual.holdings.stores:
                if self._lost_volume:
                    return f"may be that of the missing {self._lost_volume}; bring that back first"
                if self._reveals:
                    self.expected[need] = None
                    return None
            return f"is neither declared nor there{self._hint(need)}"
        if all(each.missing for each in providers):
            reason = providers[0].missing and providers[0].missing.reason
            return f"is missing ({reason}); bring that back first"
        if (part := bdevs.part_of(bdev)) and not _is_named(providers[0], need):
            return self._lack_of_part(bdev, part[1], providers[0])
        if providers[0].kind is controllers.PATH and self._made.isdisjoint(providers):
            return None if bdev in self._actual.uuids else "its controller does not have"
        return None

    @functools.cached_property
    def _lost_volume(self) -> str | None:
        """A missing disk knows its volume only by UUID, so no alias can be matched with it."""
        for old in self._actual.settings.values():
            is_disk = old.kind.reservable or old.kind is vhost.BLOCK
            if is_disk and old.missing and UUID.match(old.values[old.kind.reference or ""]):
                return old.key
        return None

    def _loss(self, former: Setting, bdev: str) -> str:
        """Why what is there now will not be."""
        if not isinstance(former.kind, volumes.Stored):
            if _is_named(former, f"bdev {bdev}") or not bdevs.part_of(bdev):
                return "is not declared, and so would be pruned; declare it too"
            return f"would be pruned with {former.key}; declare that too"
        removed = {change.old for change in self._plan.removals}
        cause = [each for each in (former, *self._before.beneath(former)) if each in removed][-1]
        if cause.key in self._after.settings:
            return f"lies on {cause.key}, and that would serve other data; declare it as it is"
        return f"would be closed with {cause.key}; declare that too"

    def _lack_of_part(self, bdev: str, number: int, whole: Setting) -> str | None:
        if whole.kind is bdevs.SPLIT:
            count = whole.values["split_count"]
            return None if number < count else f"is beyond the {count} parts of {whole.key}"
        if bdev in self._actual.uuids:
            return None
        if self._reveals and number and not isinstance(whole.kind, bdevs.MemoryBdev):
            self.expected[f"bdev {bdev}"] = None
            return None
        return "is neither a partition that has been found nor a part of a split"

    def occupied(self, store: Setting) -> str | None:
        """Why a new store's device cannot be taken for blank."""
        if store.kind is not volumes.STORE:
            return None
        base = store.values["bdev_name"]
        for each in self._after.beneath(store):
            # Once it is back, so are namespaces that no alias can be matched with now.
            if (old := self._actual.settings.get(each.key)) and old.missing:
                return f"{old.key} is missing, so what it holds cannot be seen; bring it back first"
        if not self._made.isdisjoint(self._after.beneath(store)):
            return None
        if base in self._actual.holdings.faults:
            return self._actual.holdings.faults[base]
        disk = self._actual.bdevs.get(base)
        for bdev in self._actual.bdevs.values() if disk else ():
            table = bdev["driver_specific"].get("gpt")
            if disk and table and table["base_bdev"] == disk["name"]:
                return f"bdev {base} holds a partition table; name a partition, as {bdev['name']}"
        return None

    def shortages(self) -> Iterator[str]:
        stores = self._actual.holdings.stores
        wanted: dict[str, int] = defaultdict(int)
        for change in self._plan.additions:
            values = change.setting.values
            if change.setting.kind is not volumes.VOLUME or values.get("thin_provision"):
                continue
            if store := stores.get(values["lvs_name"]):
                more = values["size"] - (change.old.values["size"] if change.old else 0)
                wanted[store["name"]] += -(-more // store["cluster_size"])
        for name, clusters in wanted.items():
            if clusters > (free := stores[name]["free_clusters"]):
                unit = stores[name]["cluster_size"]
                yield (
                    f"store {name} has {size(free * unit)} free, and its thick volumes need "
                    f"{size(clusters * unit)} more; make room, or declare them smaller or thin"
                )

    def _hint(self, need: str) -> str:
        # Once is enough, and each searches every name.
        if self._hinted:
            return ""
        self._hinted = True
        if re.fullmatch(r"\w+ group \d+", need):  # one tag is as near as another
            return "; declare it too"
        noun, _, name = need.partition(" ")
        nouns = (noun, "volume") if noun == "bdev" else noun
        names = (key.partition(" ")[2] for key in self._after.settings if key.startswith(nouns))
        return hint(name, names) or "; declare it too"

    def rivalries(self) -> Iterator[str]:
        owners: dict[str, Setting] = {}
        for setting in self._after.settings.values() if self._made else ():
            for claim in setting.kind.claims(setting.values):
                owner = owners.setdefault(claim, setting)
                if owner is not setting and setting in self._made:
                    yield setting.explain(
                        f"{claim} is taken by {owner.key}; it can have only one user, so remove one"
                    )

    def disturbances(self) -> Iterator[tuple[str, str, str]]:
        """For each subsystem, what goes, why, and the connected hosts that use it."""
        losses: dict[str, list[Setting]] = defaultdict(list)
        hosts: dict[str, set[str]] = defaultdict(set)
        for old in (change.old for change in self._plan.removals):
            if old and not old.missing and (nqn := old.values.get("nqn")):
                queues = [q for q in self._actual.queues(nqn) if self._serves(old, q)]
                if queues:
                    losses[nqn].append(old)
                    hosts[nqn].update(queue["hostnqn"] for queue in queues)
        for nqn, lost in losses.items():
            first = min(reversed(lost), key=lambda setting: RANKS[setting.kind])
            what = first.key + (f" and {len(lost) - 1} more" if lost[1:] else "")
            yield what, self._plan.motive(first), some(sorted(hosts[nqn]))

    def _serves(self, old: Setting, queue: "Qpair") -> bool:
        if old.kind is target.NAMESPACE and old.values.get("no_auto_visible"):
            viewer = target.VIEWER.key(old.values | {"host": queue["hostnqn"]})
            return viewer in self._actual.settings
        return old.kind.serves(old.values, queue)

    def renumbered_blocks(self) -> Iterator[str]:
        for change in self._plan.additions:
            keeps_data = not (change.renewed or isinstance(change.setting.kind, bdevs.MemoryBdev))
            if keeps_data and "block_size" in change.differences:
                yield (
                    f"{change.setting.key} keeps its data, but with another block_size hosts may "
                    "not find the partitions and file systems on it; the old one brings them back"
                )

    def lingering_hosts(self) -> Iterator[str]:
        for change in self._plan.additions:
            kind, values = change.setting.kind, change.setting.values
            if change.action is Action.UPDATE and kind is target.SUBSYSTEM:
                connected = {queue["hostnqn"] for queue in self._actual.queues(values["nqn"])}
                unlisted = sorted(
                    host
                    for host in connected
                    if target.HOST.key(values | {"host": host}) not in self._after.settings
                )
                if unlisted and not values["allow_any_host"]:
                    yield (
                        f"{change.setting.key} no longer admits {some(unlisted)}, "
                        "who will stay connected but cannot connect again"
                    )

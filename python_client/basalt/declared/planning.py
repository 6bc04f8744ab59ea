"""Decides what becomes of each setting. It calls nothing that changes the daemon."""

from ..keys import CHAP_SECRETS
from . import chap_review, foresight, guests, precautions, protection, review, sessions, spdk_ports
from .calls import Values
from .changes import Action, Change, Plan
from .declaration import declared_settings
from .entries import FOREIGN_TUNING, Entry
from .graph import Graph
from .kinds import bdevs, chap, controllers, keys, target, volumes
from .scope import ADDING, Scope
from .setting import Setting, Settings
from .snapshot import Snapshot


def make_plan(actual: Snapshot, entries: list[Entry], scope: Scope = ADDING) -> Plan:
    """Raises ConfigError for a mistake in the entries. What does not suit is in the plan."""
    wanted = declared_settings(entries, actual, resets=scope.resets)
    plan = _Planner(actual, wanted, scope).plan()
    plan.notes += spdk_ports.warnings(entries)
    if foreign := sorted({entry.method for entry in entries} & FOREIGN_TUNING):
        plan.notes.insert(
            0, f"skipped the tuning of parts that only SPDK has: {', '.join(foreign)}"
        )
    return plan


class _Planner:
    def __init__(self, actual: Snapshot, wanted: Settings, scope: Scope) -> None:
        self._actual, self._wanted, self._scope = actual, wanted, scope
        self._before, self._declared = Graph(actual.settings), Graph(wanted)
        self._plan = Plan()
        self._changes: dict[str, Change] = {}
        self._gone: set[str] = set()  # for good or for a moment; they take along what needs them
        self._renewed: set[str] = set()  # these will serve other data than they did
        self._found_again: set[str] = set()  # gone with their device, and back with it

    def plan(self) -> Plan:
        plan, old_order = self._plan, self._before.in_order()
        for old in old_order:
            self._decide(old)
            self._find_motive(old)
        for key, new in self._wanted.items():
            if key not in self._actual.settings and not new.tacit:
                calls = new.kind.create(new.values)
                self._changes[key] = Change(Action.ADD, None, new, calls=calls)
        after = Graph(self._outcome())
        plan.removals = [each for each in self._changes_to(old_order[::-1]) if each.removes]
        plan.additions = self._changes_to(after.in_order()) if self._changes else []
        review.require_methods(plan, self._actual)
        foresight.mark_unseen(plan, after)
        foresight.mark_early(plan, after, self._wanted)
        precautions.arrange(plan, self._actual)
        review.check(plan, self._actual, after, self._scope)
        protection.check(plan, self._actual, after.settings, self._scope)
        sessions.consider(plan, self._actual, after.settings, self._scope)
        chap_review.check(plan, self._actual, after.settings, self._scope)
        guests.check(plan, self._actual, self._scope)
        return plan

    def _changes_to(self, settings: list[Setting]) -> list[Change]:
        return [self._changes[each.key] for each in settings if each.key in self._changes]

    def _find_motive(self, old: Setting) -> None:
        """Those of what it needs have been found already."""
        change, motives = self._changes.get(old.key), self._plan.motives
        is_pruned = change and not change.new and not change.cause
        if old.key not in self._gone or is_pruned:
            return
        if change and change.differences:
            motives[old] = change
        for need in old.kind.needs(old.values):
            for provider in self._before.providers(need):
                if provider in motives:
                    motives.setdefault(old, motives[provider])

    def _outcome(self) -> Settings:
        gone = self._gone - self._found_again
        kept = {key: old for key, old in self._actual.settings.items() if key not in gone}
        return kept | {key: change.new for key, change in self._changes.items() if change.new}

    def _decide(self, old: Setting) -> None:
        """What it needs has been decided already."""
        lost = [need for need in old.kind.needs(old.values) if self._is_lost(need)]
        new = self._wanted.get(old.key)
        pruned = self._scope.prunes(old) or old.kind.owner(old.values) in self._wanted
        if isinstance(old.kind, volumes.Stored):
            self._decide_stored(old, old.kind, new, lost)
        elif new and not (new.tacit and lost):
            self._compare(old, new, lost)
        elif self._scope.deletes(old):
            self._remove(old)
        elif old.tacit or (old.kind is controllers.POLICY and pruned and not old.missing):
            # It has no call of its own to remove it.
            if lost:
                self._gone.add(old.key)
        elif pruned or new:
            self._prune(old)
        elif lost and all(map(self._returns, lost)) and not self._is_needless(old):
            self._compare(old, Setting(old.kind, old.own_values), lost, declared=False)
        elif lost:
            if old.kind.claims(old.values) or old.kind.owner(old.values) not in (None, lost[0]):
                self._ask_consent(old, lost[0])
            self._remove(old, lost[0])

    def _is_needless(self, old: Setting) -> bool:
        """Whether it shows a host a namespace that comes back for all to see."""
        if old.kind is not target.VIEWER:
            return False
        namespace = self._changes[target.NAMESPACE.key(old.values)].setting
        return not namespace.values.get("no_auto_visible")

    def _ask_consent(self, old: Setting, need: str) -> None:
        if not self._scope.disturbs:
            self._plan.obstacles.append(
                f"{need} is in use by {old.key}; remove that first, "
                f"or give {self._scope.consent} to remove both"
            )

    def _decide_stored(
        self, old: Setting, kind: volumes.Stored, new: Setting | None, lost: list[str]
    ) -> None:
        if self._scope.deletes(old):
            self._remove(old)
        elif lost and lost[0] in self._changes and kind is volumes.VOLUME:  # its store is deleted
            self._ask_consent(old, lost[0])
            self._remove(old, lost[0])
        elif lost and (self._is_renewed(lost[0]) or not self._returns(lost[0])):
            self._close(old, new, lost[0])
        else:
            if lost:
                self._reopen(old)
            if new:
                self._follow(old, new, kind.judge(old.values, new.values))

    def _removals_beneath(self, old: Setting) -> list[Change]:
        return [each for each in self._changes_to(list(self._before.beneath(old))) if each.removes]

    def _reopen(self, old: Setting) -> None:
        self._gone.add(old.key)
        self._found_again.add(old.key)
        for change in self._removals_beneath(old) if old.kind is volumes.STORE else ():
            if "block_size" in change.differences:
                self._plan.refusals.append(
                    change.setting.explain(
                        f"{old.key} lies on it, and might not be found with another block_size; "
                        "declare it as it is"
                    )
                )

    def _close(self, old: Setting, new: Setting | None, need: str) -> None:
        """Its device goes, or gives way to another."""
        self._gone.add(old.key)
        self._renewed.add(old.key)
        if new:
            cause = self._removals_beneath(old)[-1]
            fate = (
                f"would serve other data ({cause.details()}); declare that as "
                "it is, or delete it first"
                if cause.new
                else "is not declared, and so would be pruned; declare that too"
            )
            if old.kind is volumes.STORE or need not in self._wanted:
                problem = f"it lies on {cause.setting.key}, which {fate}"
                self._plan.refusals.append(new.explain(problem))
        elif old.kind is volumes.STORE:
            self._ask_consent(old, need)
            self._plan.notes.append(f"{old.key} is closed with {need}")

    def _follow(self, old: Setting, new: Setting, verdict: volumes.Verdict) -> None:
        if verdict.refusal:
            self._plan.refusals.append(new.explain(verdict.refusal))
        if verdict.note:
            self._plan.notes.append(f"kept {old.key}: {verdict.note}")
        if verdict.growth:
            grown = Setting(old.kind, old.values | {"size": new.values["size"]}, new.where)
            self._changes[old.key] = Change(
                Action.UPDATE, old, grown, {"size"}, calls=[verdict.growth]
            )

    def _is_lost(self, need: str) -> bool:
        providers = self._before.providers(need)
        return bool(providers) and all(each.key in self._gone for each in providers)

    def _is_renewed(self, need: str) -> bool:
        return all(each.key in self._renewed for each in self._before.providers(need))

    def _returns(self, need: str) -> bool:
        providers = self._before.providers(need)
        if providers and isinstance(providers[0].kind, volumes.Stored):
            return providers[0].key in self._found_again
        remade = self._changes_to(providers)
        return bool(self._declared.providers(need)) or any(change.new for change in remade)

    def _prune(self, old: Setting) -> None:
        kind = old.kind
        if old.missing or (kind.remover and not kind.precious):
            self._remove(old)
        elif kind.precious:
            self._plan.notes.append(
                f"kept {old.key}: it is {kind.precious}, and its data would be lost; "
                f"{kind.remover} deletes it"
            )
        elif kind is not bdevs.EXAMINATION:
            self._plan.notes.append(f"kept {old.key}: the daemon cannot remove one")

    def _remove(self, old: Setting, cause: str = "") -> None:
        self._changes[old.key] = Change(Action.REMOVE, old, None, cause=cause)
        self._gone.add(old.key)
        self._renewed.add(old.key)

    def _compare(self, old: Setting, new: Setting, lost: list[str], declared: bool = True) -> None:
        kind = new.kind
        assumed = kind.defaults(new.values) if self._scope.resets else kind.safeguards()
        values = new.values | {n: value for n, value in assumed.items() if n not in new.values}
        differences = {
            name
            for name, value in values.items()
            if name not in kind.incidental and not kind.same(name, value, old.values.get(name))
        }
        if old.missing:
            # Those that follow from its base are not known until it is back.
            differences -= {"uuid", "nguid"} - old.values.keys()
        if kind is not old.kind:
            differences.add("kind")
        if kind is chap.USER and not differences:
            differences |= self._compare_secrets(old, new)
        rereads = kind is keys.KEY and self._scope.rereads
        if not differences and not lost and not rereads:
            return
        if self._serves_other_data(old, new, differences, lost):
            self._renewed.add(old.key)
            values = {n: old.values[n] for n in kind.guards if n in old.values} | values
            if not declared:
                values = {n: v for n, v in values.items() if n not in ("uuid", "nguid", "eui64")}
        else:
            # The daemon's spelling of a file's name is the full one.
            subject = {name: old.values[name] for name in kind.subject if name in old.values}
            values = old.own_values | values | subject
            if "least_blocks" in old.values:
                # A file that is half copied back must not be served under its old identifiers.
                size = old.values["least_blocks"] * old.values["block_size"]
                values["least_blocks"] = size // values["block_size"]
        values.pop("reservations", None)  # the daemon's are newer than any file's
        made = Setting(kind, values, new.where)
        in_place = not lost and not old.missing and kind is old.kind and self._suits_fellows(old)
        if in_place and (calls := kind.update(old.values, values, differences)):
            change = Change(Action.UPDATE, old, made, differences, calls=calls)
            self._changes[old.key] = change
            if kind is keys.KEY:
                change.cause, change.undoing = "its file read again", kind.create(old.values)
            if kind.disruptive:
                self._gone.add(old.key)
            return
        self._gone.add(old.key)
        if old.key not in self._renewed and not values.get("ptpl_file"):
            values |= self._reservations(old)
        self._changes[old.key] = Change(
            Action.REPLACE,
            old,
            made,
            differences,
            cause=lost[0] if lost else "",
            calls=kind.create(values),
            undoing=[] if old.missing else old.kind.create(self._as_it_was(old)),
            renewed=old.key in self._renewed,
        )

    def _compare_secrets(self, old: Setting, new: Setting) -> set[str]:
        differs, fault = self._actual.secret(new)
        if fault and any(map(new.values.get, CHAP_SECRETS)):
            return {"secret"}  # which the review refuses
        if fault and not old.missing:
            self._plan.notes.append(f"{old.key} will be missing after a restart: {fault}")
        return {"secret"} if differs else set()

    def _suits_fellows(self, old: Setting) -> bool:
        """A path's keys can be changed in place only for all paths of its controller at once."""
        if old.kind is not controllers.PATH:
            return True
        name, outcomes = old.values["name"], {}
        for path in controllers.paths_of(name, self._actual.settings):
            if path.key in self._wanted or not self._scope.prunes(path):
                outcomes[path.key] = {} if self._scope.resets else path.values
        for path in controllers.paths_of(name, self._wanted):
            outcomes[path.key] = outcomes.get(path.key, {}) | path.values
        return len({tuple(map(values.get, keys.DHCHAP)) for values in outcomes.values()}) <= 1

    def _reservations(self, old: Setting) -> Values:
        """As a value of the call that makes a disk again. A ptpl_file takes their place."""
        if not old.kind.reservable or old.values.get("ptpl_file"):
            return {}
        table = self._actual.reservations(old)
        return {"reservations": table} if table else {}

    def _serves_other_data(
        self, old: Setting, new: Setting, differences: set[str], lost: list[str]
    ) -> bool:
        """If so, it must not inherit identifiers, which would lead hosts to the wrong data."""
        if new.kind.subject != old.kind.subject or differences.intersection(new.kind.subject):
            return True
        return any(map(self._is_renewed, lost))

    def _as_it_was(self, old: Setting) -> dict[str, object]:
        if not old.kind.reservable:
            return old.own_values
        # By then, another disk may have its bdev's name.
        disk = {"bdev_uuid": self._actual.uuids.get(old.values["bdev_name"])}
        return old.own_values | disk | self._reservations(old)

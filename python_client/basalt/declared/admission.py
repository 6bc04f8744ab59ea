"""Whom an iSCSI target admits, given some settings. It judges as the daemon does."""

import enum
import ipaddress
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from . import iscsi_spelling
from .kinds import iscsi
from .setting import Setting

if TYPE_CHECKING:
    from ..types import IscsiConnection


class Verdict(enum.IntEnum):
    """The greatest holds."""

    ANY_ADMITTED = 1
    ANY_BARRED = 2
    ADMITTED = 3
    BARRED = 4


def target_of(session: "IscsiConnection") -> str:
    return iscsi.TARGET.key({"name": session["target_node_name"]})


class Admission:
    def __init__(self, settings: Iterable[Setting]) -> None:
        self._maps: dict[tuple[str, int], list[Setting]] = defaultdict(list)
        self._members: dict[tuple[int, str], list[Setting]] = defaultdict(list)
        for setting in settings:
            self.place_of(setting).append(setting)

    def place_of(self, setting: Setting) -> list[Setting]:
        """The list that has those like it. To change that changes whom this admits."""
        if setting.kind is iscsi.MAP:
            return self._maps[iscsi.TARGET.key(setting.values), setting.values["pg_tag"]]
        if setting.kind is iscsi.MEMBER:
            return self._members[setting.values["tag"], setting.values["list"]]
        return []

    def grounds(self, session: "IscsiConnection") -> set[Setting]:
        """The maps, names and networks that let it in. None does if it is kept out."""
        found = list(self._verdicts(session))
        greatest = max((verdict for verdict, _ in found), default=None)
        if greatest not in (Verdict.ADMITTED, Verdict.ANY_ADMITTED):
            return set()
        return {each for verdict, grounds in found if verdict == greatest for each in grounds}

    def bars(self, setting: Setting) -> list[str]:
        """The names that a member of a group keeps out, or a map through its group."""
        members = [setting] if setting.kind is iscsi.MEMBER else []
        if setting.kind is iscsi.MAP:
            members = self._members[setting.values["ig_tag"], "initiators"]
        return [each.values["member"][1:] for each in members if iscsi.is_bar(each.values)]

    def _verdicts(self, session: "IscsiConnection") -> Iterator[tuple[Verdict, list[Setting]]]:
        name = iscsi_spelling.folded(session["initiator_name"])
        address = ipaddress.ip_address(session["initiator_addr"].partition("%")[0])
        for map_ in self._maps[target_of(session), session["pg_tag"]]:
            near = [
                each
                for each in self._members[map_.values["ig_tag"], "netmasks"]
                if not (network := iscsi_spelling.network(each.values["member"]))
                or address in network
            ]
            for each in self._members[map_.values["ig_tag"], "initiators"]:
                named = each.values["member"].removeprefix("!")
                if not (is_any := named in iscsi_spelling.ANY) and named != name:
                    continue
                if iscsi.is_bar(each.values):  # from every address
                    yield Verdict.ANY_BARRED if is_any else Verdict.BARRED, []
                elif near:
                    yield Verdict.ANY_ADMITTED if is_any else Verdict.ADMITTED, [map_, each, *near]

"""The sections of SPDK's INI files that are about iSCSI, with those of its file of secrets."""

import re
import string
from collections.abc import Callable

from ..declared import iscsi_spelling
from ..declared.calls import Values
from ..declared.errors import ConfigError, located
from ..declared.kinds import chap, iscsi
from ..declared.setting import Kind
from . import chap_files
from .draft import Draft
from .ini_file import Line, Section

TITLES = r"iscsi|(authgroup|portalgroup|initiatorgroup|targetnode)\d+"
NUMBERS = {
    "Timeout": "nop_timeout",
    "NopInInterval": "nop_in_interval",
    "MaxSessions": "max_sessions",
    "DefaultTime2Wait": "default_time2wait",
    "FirstBurstLength": "first_burst_length",
}
AUTH_METHODS: dict[str, Values] = {
    "auto": {},
    "none": {"disable_chap": True},
    "chap": {"require_chap": True},
    "mutual": {"require_chap": True, "mutual_chap": True},
}
DIGESTS: dict[str, Values] = {
    "auto": {},
    "header": {"header_digest": True},
    "data": {"data_digest": True},
}
NEW_IDENTIFIERS = (
    "each LUN gets other identifiers than SPDK gave it, so initiators must log out before the move "
    "and in again after it"
)


def add(draft: Draft, named: Callable[[str], list[Section]], key_folder: str) -> None:
    """named gives the sections whose titles, in lower case, match a pattern."""
    for section in named(TITLES):
        section.take_all("Comment")
    for section in named(r"authgroup\d+"):
        _add_auth_group(draft, section, key_folder)
    options = dict(iscsi.OPTIONS.initial)
    for section in named("iscsi"):
        options |= _add_options(draft, section)
    for section in named(r"portalgroup\d+"):
        portals = [_portal(line) for line in section.take_all("Portal")]
        _add_group(draft, section, iscsi.PORTAL_GROUP, {"portals": portals})
    for section in named(r"initiatorgroup\d+"):
        lists = {
            name: [line.text() for line in section.take_all(key)]
            for name, key in (("initiators", "InitiatorName"), ("netmasks", "Netmask"))
        }
        _add_group(draft, section, iscsi.INITIATOR_GROUP, lists)
    for section in named(r"targetnode\d+"):
        _add_target(draft, section, options["node_base"])


def _add_group(draft: Draft, section: Section, kind: Kind, values: Values) -> bool:
    values = values | {"tag": _tag_of(section)}
    return draft.add(section.where, kind.key(values), kind.method, values)


def _tag_of(section: Section) -> int:
    return int(section.name.lstrip(string.ascii_letters)[:18])


def _tag(line: Line, word: str, noun: str) -> int:
    if not (found := re.fullmatch(f"{noun}([0-9]{{1,9}})", word, re.IGNORECASE)):
        raise ConfigError(f'{line.where}: "{word}" names no group; write it as {noun}1')
    return int(found[1])


def _add_auth_group(draft: Draft, section: Section, key_folder: str) -> None:
    lines, tag = section.take_all("Auth"), _tag_of(section)
    for line in lines if _add_group(draft, section, chap.GROUP, {}) else ():
        words = line.fields("USER SECRET [MUTUAL_USER] [MUTUAL_SECRET]")
        user = dict(zip(("user", "secret", "muser", "msecret"), words, strict=True))
        try:
            chap_files.move_out(draft, tag, user, key_folder)
        except ConfigError as error:
            draft.leave_out(line.where, "the secret", str(error).removeprefix("params."))
        else:
            draft.add(line.where, "the secret", chap.USER.method, user | {"tag": tag})


def _choices(line: Line | None, meanings: dict[str, Values]) -> Values:
    """Of a line whose words add up."""
    if not line:
        return {}
    values: Values = {}
    for word in line.words:
        if word.lower() not in meanings:
            choices = ", ".join(map(str.capitalize, meanings))
            raise ConfigError(f'{line.where}: {line.key} takes {choices}, not "{word}"')
        values |= meanings[word.lower()]
    return values


def _demands(draft: Draft, section: Section, prefix: str = "") -> Values:
    values = _choices(section.take(f"{prefix}AuthMethod"), AUTH_METHODS)
    if conflict := chap.conflict(values):
        raise ConfigError(f"{section.where}: {prefix}AuthMethod contradicts itself: {conflict}")
    if (line := section.take(f"{prefix}AuthGroup")) and line.text().lower() != "none":
        values["chap_group"] = _tag(line, line.text(), "AuthGroup")
    group = chap.GROUP.key({"tag": values.get("chap_group", 0)})
    if values.get("require_chap") and not draft.has(group):
        draft.note(
            section.where,
            f"[{section.name}] requires CHAP, and there is no {group} here; import the file "
            "that AuthFile names with this one, as in: cat iscsi.conf auth.conf | rpc.py import -",
        )
    return values


def _add_options(draft: Draft, section: Section) -> Values:
    method, values = iscsi.OPTIONS.method, _demands(draft, section, "Discovery")
    section.take("AuthFile")
    if line := section.take("NodeBase"):
        # Left out, it would take the demands on discovery along.
        with located(line.where):
            values["node_base"] = iscsi_spelling.name(line.key, line.text())
    for key, name in NUMBERS.items():
        if line := section.take(key):
            values |= draft.option(line.where, key, method, name, line.number())
    if line := section.take("ImmediateData"):
        values["immediate_data"] = line.flag()
    if values:
        draft.add(section.where, "the options", method, values)
    return values


def _portal(line: Line) -> Values:
    _, place = line.fields("LABEL ADDRESS:PORT")
    address = place.partition("@")[0]  # the cores that served it
    found = re.fullmatch(r"(\[.*\]|[^:]*)(?::(.*))?", address)
    return {"host": found[1], "port": found[2] or 3260} if found else {"host": address}


def _add_target(draft: Draft, section: Section, node_base: str) -> None:
    named, where = section.require("TargetName"), section.where
    with located(named.where):
        name = iscsi_spelling.full_name(named.text(), node_base)
    alias, depth = section.take("TargetAlias"), section.take("QueueDepth")
    maps = [(line, _map(line)) for line in section.take_all("Mapping")]
    luns = {
        int(key[3:]): section.require(key)
        for key in dict.fromkeys(line.key.upper() for line in section.lines)
        if re.fullmatch("LUN[0-9]{1,9}", key)
    }
    values = {
        "name": name,
        "alias_name": alias.text() if alias else "",
        "queue_depth": depth.number() if depth else iscsi.USUAL_COMMANDS,
        "luns": [],
        "pg_ig_maps": [],
        **_demands(draft, section),
        **_choices(section.take("UseDigest"), DIGESTS),
    }
    for _, pair in maps:
        if not draft.has(group := iscsi.INITIATOR_GROUP.key({"tag": pair["ig_tag"]})):
            reason = f"{group} was not carried over, and may have kept an initiator out"
            draft.leave_out(where, f"target {name}", reason)
            return
    if not draft.add(where, f"target {name}", iscsi.TARGET.method, values):
        return
    draft.note(where.rpartition(":")[0], NEW_IDENTIFIERS)
    for number, line in luns.items():
        lun = {"name": name, "lun_id": number, "bdev_name": line.text()}
        draft.add(line.where, f"LUN {number} of {name}", iscsi.LUN.method, lun)
    for line, pair in maps:
        draft.add(line.where, "the map", iscsi.MAP.method, {"name": name, "pg_ig_maps": [pair]})


def _map(line: Line) -> Values:
    portals, initiators = line.fields("PortalGroupN InitiatorGroupN")
    return {
        "pg_tag": _tag(line, portals, "PortalGroup"),
        "ig_tag": _tag(line, initiators, "InitiatorGroup"),
    }

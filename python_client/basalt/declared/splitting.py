"""Splits a call that lists several things into a statement for each, as if made one by one."""

from collections.abc import Iterator

from .calls import Values, checked_items
from .folding import Statement
from .kinds import chap, iscsi, vhost
from .parameter import Parameter
from .signatures import METHODS

DISCOVERY_AUTH = "iscsi_set_discovery_auth"
SECRET = {name: each for name, each in METHODS[chap.USER.method].items() if name != "tag"}
LUN = {
    "bdev_name": METHODS[iscsi.LUN.method]["bdev_name"],
    "lun_id": METHODS["iscsi_target_node_remove_lun"]["lun_id"],
}
MAP = {
    "pg_tag": METHODS[iscsi.PORTAL_GROUP.method]["tag"],
    "ig_tag": METHODS[iscsi.INITIATOR_GROUP.method]["tag"],
}


def split(statement: Statement) -> list[Statement]:
    where, method, values = statement._replace(values=dict(statement.values))
    if method == DISCOVERY_AUTH:
        return [Statement(where, iscsi.OPTIONS.method, chap.all_demands(values))]
    parts = [Statement(where, *part) for part in _take_parts(method, values)]
    if method in (iscsi.MEMBER.method, iscsi.MAP.method):  # these are nothing but their lists
        return parts
    return [Statement(where, method, values), *parts]


def _take_parts(method: str, values: Values) -> Iterator[tuple[str, Values]]:
    if method == chap.GROUP.method:
        for secret in checked_items(SECRET, values.pop("secrets", []), "params.secrets"):
            yield chap.USER.method, {"tag": values["tag"], **secret}
    elif method in (iscsi.INITIATOR_GROUP.method, iscsi.MEMBER.method):
        for name in ("initiators", "netmasks"):
            for index, item in enumerate(values.pop(name, [])):
                text = Parameter("string").convert(f"params.{name}[{index}]", item)
                yield iscsi.MEMBER.method, {"tag": values["tag"], "list": name, "member": text}
    elif method in (iscsi.TARGET.method, iscsi.MAP.method):
        for name, signature, kind in (("luns", LUN, iscsi.LUN), ("pg_ig_maps", MAP, iscsi.MAP)):
            for item in checked_items(signature, values.pop(name, []), f"params.{name}"):
                yield kind.method, {"name": values["name"], **item}
    elif method == vhost.SCSI.method and not values.pop("delay", False):
        yield vhost.SOCKET.method, {"ctrlr": values["ctrlr"]}

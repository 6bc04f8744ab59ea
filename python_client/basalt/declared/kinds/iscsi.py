"""iSCSI targets with their LUNs, and the groups that say who logs in to them, and where."""

from collections.abc import Iterable, Mapping

from .. import iscsi_spelling
from ..calls import Call, Values, call, checked_items
from ..errors import ConfigError
from ..parameter import Parameter
from ..setting import Kind, Setting
from . import chap, scsi
from .options import Options

MOST_PORTALS = 64
MOST_LUNS = 256
USUAL_COMMANDS, MOST_COMMANDS = 64, 1024
PORTAL = {"host": Parameter("string", required=True), "port": Parameter("port", required=True)}


class TargetOptions(Options):
    def tidy(self, values: Values) -> None:
        chap.tidy_demands(values)
        if "node_base" in values:
            iscsi_spelling.name("node_base", values["node_base"])

    def objection(self, values: Values, world: Mapping[str, Setting]) -> str | None:
        return chap.conflict(values)


class PortalGroup(Kind):
    """Its "portals" are a tuple of HOST:PORT."""

    def tidy(self, values: Values) -> None:
        given = checked_items(PORTAL, values["portals"], "portals")
        portals = (iscsi_spelling.portal(each["host"], each["port"]) for each in given)
        values["portals"] = tuple(dict.fromkeys(portals))
        if not 0 < len(values["portals"]) <= MOST_PORTALS:
            raise ConfigError(f"give 1 to {MOST_PORTALS} portals")
        if "discovery_auth" in values:
            set_discovery_auth(values, values["discovery_auth"])

    def defaults(self, values: Values) -> Values:
        return super().defaults(values) | {"discovery_auth": None}

    def same(self, name: str, wanted: object, actual: object) -> bool:
        if isinstance(wanted, tuple) and isinstance(actual, tuple):
            return set(wanted) == set(actual)
        # One that was declared to wait may have been started since.
        return wanted == actual or (name == "wait" and not actual)

    def claims(self, values: Values) -> Iterable[str]:
        return [f"the portal {each}" for each in values["portals"]]

    def objection(self, values: Values, world: Mapping[str, Setting]) -> str | None:
        return chap.conflict(values.get("discovery_auth") or {})

    def create(self, values: Values) -> list[Call]:
        portals = [
            dict(zip(PORTAL, each.rsplit(":", 1), strict=True)) for each in values["portals"]
        ]
        return super().create(values | {"portals": portals})

    def update(self, old: Values, new: Values, changed: set[str]) -> list[Call] | None:
        calls = []
        if "discovery_auth" in changed and new["discovery_auth"]:
            calls.append(call("iscsi_portal_group_set_auth", new | new["discovery_auth"]))
        if "wait" in changed:
            calls.append(call("iscsi_start_portal_group", new))
        return calls if len(calls) == len(changed) else None


def set_discovery_auth(values: Values, given: Values) -> None:
    values["discovery_auth"] = chap.all_demands(given)


def start(values: Values, given: Values) -> None:
    values["wait"] = False


class InitiatorGroup(Kind):
    def create(self, values: Values) -> list[Call]:
        return super().create(values | {"initiators": [], "netmasks": []})


class Member(Kind):
    """One "member" of an initiator group's "list", which is initiators or netmasks."""

    def tidy(self, values: Values) -> None:
        text = values["member"]
        if values["list"] == "initiators":
            values["member"] = iscsi_spelling.initiator(text)
        else:
            values["member"] = text.lower() if iscsi_spelling.network(text) else text.upper()

    def key(self, values: Values) -> str:
        noun = "initiator" if values["list"] == "initiators" else "network"
        return f"{noun} {values['member']} of {INITIATOR_GROUP.key(values)}"

    def owner(self, values: Values) -> str | None:
        return INITIATOR_GROUP.key(values)

    def needs(self, values: Values) -> Iterable[str]:
        return [INITIATOR_GROUP.key(values)]

    def create(self, values: Values) -> list[Call]:
        return super().create(values | {values["list"]: [values["member"]]})

    def remove(self, values: Values) -> list[Call]:
        return super().remove(values | {values["list"]: [values["member"]]})


def is_bar(member: Values) -> bool:
    return bool(member["member"].startswith("!"))


class Target(Kind):
    """Its name keeps its case, which initiators see, but compares without."""

    def tidy(self, values: Values) -> None:
        iscsi_spelling.name("name", values["name"])
        values["queue_depth"] = min(values["queue_depth"] or USUAL_COMMANDS, MOST_COMMANDS)
        chap.tidy_demands(values)

    def key(self, values: Values) -> str:
        return f"target {iscsi_spelling.folded(values['name'])}"

    def objection(self, values: Values, world: Mapping[str, Setting]) -> str | None:
        return chap.conflict(values)

    def create(self, values: Values) -> list[Call]:
        return super().create(values | {"luns": [], "pg_ig_maps": []})

    def update(self, old: Values, new: Values, changed: set[str]) -> list[Call] | None:
        return [call("iscsi_target_node_set_auth", new)] if changed <= chap.DEMANDS.keys() else None


def set_auth(values: Values, given: Values) -> None:
    values.update(chap.all_demands(given))


class Part(Kind):
    """Of a target."""

    def tidy(self, values: Values) -> None:
        values["name"] = iscsi_spelling.folded(values["name"])

    def needs(self, values: Values) -> Iterable[str]:
        return [TARGET.key(values), *super().needs(values)]


class Lun(scsi.Disk, Part):
    def defaults(self, values: Values) -> Values:
        return {}

    def objection(self, values: Values, world: Mapping[str, Setting]) -> str | None:
        if values["lun_id"] < MOST_LUNS:
            return None
        return f"a target has at most {MOST_LUNS} LUNs; declare another"


class Map(Part):
    """Lets an initiator group log in to a target through a portal group."""

    def owner(self, values: Values) -> str | None:
        return TARGET.key(values)

    def needs(self, values: Values) -> Iterable[str]:
        return [
            *super().needs(values),
            PORTAL_GROUP.key({"tag": values["pg_tag"]}),
            INITIATOR_GROUP.key({"tag": values["ig_tag"]}),
        ]

    def create(self, values: Values) -> list[Call]:
        return super().create(_listed(values))

    def remove(self, values: Values) -> list[Call]:
        return super().remove(_listed(values))


def _listed(values: Values) -> Values:
    return values | {"pg_ig_maps": [{name: values[name] for name in ("pg_tag", "ig_tag")}]}


OPTIONS = TargetOptions(
    "iscsi_set_options",
    "iSCSI options",
    initial={
        "node_base": "iqn.2016-06.io.spdk",
        "nop_timeout": 60,
        "nop_in_interval": 30,
        **chap.DEMANDS,
        "max_sessions": 4096,
        "default_time2wait": 0,
        "first_burst_length": 65536,
        "immediate_data": True,
    },
)
PORTAL_GROUP = PortalGroup(
    "iscsi_create_portal_group",
    "portal group {tag}",
    "iscsi_delete_portal_group",
    keeps_place=True,
)
INITIATOR_GROUP = InitiatorGroup(
    "iscsi_create_initiator_group", "initiator group {tag}", "iscsi_delete_initiator_group"
)
MEMBER = Member(
    "iscsi_initiator_group_add_initiators", "", "iscsi_initiator_group_remove_initiators"
)
TARGET = Target("iscsi_create_target_node", "", "iscsi_delete_target_node", incidental=("name",))
LUN = Lun("iscsi_target_node_add_lun", "LUN {lun_id} of {name}", "iscsi_target_node_remove_lun")
MAP = Map(
    "iscsi_target_node_add_pg_ig_maps",
    "map {pg_tag}:{ig_tag} of {name}",
    "iscsi_target_node_remove_pg_ig_maps",
)

# A target has its secrets, its demands and its disks before anyone new is let in.
KINDS = (OPTIONS, chap.GROUP, chap.USER, TARGET, LUN, INITIATOR_GROUP, MEMBER, PORTAL_GROUP, MAP)

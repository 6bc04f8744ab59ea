"""Ceph's clusters, and the bdevs of their images."""

import re
from collections.abc import Iterable

from ..calls import Values
from ..errors import ConfigError
from ..setting import Kind
from .bdevs import Bdev

OPTIONS = ("config", "config_param")
# Where the daemon writes a key that it is given inline. The file goes with its bdev or cluster.
DAEMONS_FILE = re.compile(r".*[/.]secrets/ceph-[-0-9a-f]{36}\.key", re.DOTALL)


def options_of(values: Values) -> dict[str, str]:
    return next(filter(None, map(values.get, OPTIONS)), {})


def daemons_file(values: Values) -> str | None:
    path = options_of(values).get("keyfile", "")
    return path if DAEMONS_FILE.fullmatch(path) else None


def _tidy_options(values: Values) -> None:
    """The daemon never shows a key, so one that is declared could not be compared."""
    if "key" in options_of(values):
        raise ConfigError(
            "its options hold a key itself; write that to a file, and give the option keyfile"
        )
    for name in OPTIONS:
        if values.get(name) == {}:
            values[name] = None


class Cluster(Kind):
    def tidy(self, values: Values) -> None:
        _tidy_options(values)
        for name in ("config_file", "key_file"):
            if not values.get(name, "/").startswith("/"):
                raise ConfigError(f"{name} is relative; give it from /")


class Image(Bdev):
    def tidy(self, values: Values) -> None:
        super().tidy(values)
        # One way to the cluster takes the place of the other.
        if values.get("cluster_name"):
            values.update(user_id=None, config=None)
        elif values.get("config"):
            values["cluster_name"] = None
        _tidy_options(values)

    def needs(self, values: Values) -> Iterable[str]:
        name = values.get("cluster_name")
        return [CLUSTER.key({"name": name})] if name else []

    def claims(self, values: Values) -> Iterable[str]:
        return [f"the UUID {values['uuid']}"] if "uuid" in values else []


CLUSTER = Cluster("bdev_rbd_register_cluster", "Ceph cluster {name}", "bdev_rbd_unregister_cluster")
IMAGE = Image(
    "bdev_rbd_create", "bdev {name}", "bdev_rbd_delete", subject=("pool_name", "rbd_name")
)

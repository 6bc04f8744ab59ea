"""The kinds of setting. A new kind of object needs only an entry in KINDS."""

from collections.abc import Callable
from typing import NamedTuple

from ..calls import Values
from ..setting import Kind
from . import accel, bdevs, ceph, controllers, iscsi, keys, options, target, vhost, volumes

# Where nothing else decides, settings are made in this order and removed in the reverse.
KINDS: dict[str, Kind] = {
    kind.method: kind
    for kind in (
        *options.KINDS,
        *accel.KINDS,
        keys.KEY,
        target.TRANSPORT,
        controllers.PATH,
        ceph.CLUSTER,
        ceph.IMAGE,
        *bdevs.KINDS,
        volumes.STORE,
        volumes.VOLUME,
        bdevs.HISTOGRAM,
        bdevs.LIMITS,
        controllers.POLICY,
        target.REFERRAL,
        target.SUBSYSTEM,
        target.HOST,
        target.NAMESPACE,
        target.VIEWER,
        target.LISTENER,
        *iscsi.KINDS,
        *vhost.KINDS,
    )
}


class Amendment(NamedTuple):
    """A call that alters what another has declared."""

    kind: Kind
    amend: Callable[[Values, Values], None]  # the setting's values, by the call's
    renamed: tuple[tuple[str, str], ...] = ()  # the call's names for values of the key


AMENDMENTS = {
    "bdev_null_resize": Amendment(bdevs.NULL, bdevs.resize),
    "bdev_delay_update_latency": Amendment(
        bdevs.DELAY, bdevs.set_latency, (("delay_bdev_name", "name"),)
    ),
    "nvmf_subsystem_allow_any_host": Amendment(target.SUBSYSTEM, dict.update),
    "bdev_nvme_set_keys": Amendment(controllers.PATH, keys.set_keys),
    "nvmf_subsystem_set_keys": Amendment(target.HOST, keys.set_keys),
    "nvmf_subsystem_set_ns_ana_group": Amendment(target.NAMESPACE, dict.update),
    "nvmf_subsystem_listener_set_ana_state": Amendment(target.LISTENER, target.set_ana_state),
    "iscsi_target_node_set_auth": Amendment(iscsi.TARGET, iscsi.set_auth),
    "iscsi_portal_group_set_auth": Amendment(iscsi.PORTAL_GROUP, iscsi.set_discovery_auth),
    "iscsi_start_portal_group": Amendment(iscsi.PORTAL_GROUP, iscsi.start),
}

# Saved configurations have these, and they set nothing.
INERT = {
    "bdev_wait_for_examine",
    "framework_start_init",
    "framework_wait_init",
    "iobuf_set_options",
}

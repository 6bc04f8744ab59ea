"""Bdevs to serve. Each function returns its bdev's name."""

from served import MIB, create_delay

SECTORS = 16 * MIB // 512


def ram(rpc, name="ram", block_size=512, **params):
    usual = {"num_blocks": 16 * MIB // block_size, "block_size": block_size}
    return rpc.bdev_malloc_create(name=name, **usual | params)


def slow(rpc, microseconds=100):
    """Its I/O ends in a later turn."""
    return create_delay(rpc, "slow", ram(rpc, "under_slow"), microseconds, microseconds)


def faulty(rpc):
    rpc.bdev_error_create(base_name=ram(rpc))
    return "EE_ram"


def far(rpc, export, **params):
    """Another daemon's, over NVMe/TCP."""
    rpc.bdev_nvme_attach_controller(name="far", subnqn=export.nqn, **export.address, **params)
    return "farn1"


def thin_volume(rpc, base, mebibytes, cluster_bytes, store="store"):
    """The only one of a new store."""
    rpc.bdev_lvol_create_lvstore(bdev_name=base, lvs_name=store, cluster_sz=cluster_bytes)
    return rpc.bdev_lvol_create(
        lvs_name=store, lvol_name="thin", size_in_mib=mebibytes, thin_provision=True
    )

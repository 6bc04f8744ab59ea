"""Makes and inspects the bdev of an image."""

from support.ceph import POOL, USER


def inline(ceph, **options):
    return {"mon_host": ceph.mon_host, "key": ceph.key} | options


def create(rpc, ceph, image, **params):
    usual = {"name": "Ceph0", "pool_name": POOL, "rbd_name": image, "block_size": 512}
    access = {} if "cluster_name" in params else {"user_id": USER, "config": inline(ceph)}
    return rpc.call("bdev_rbd_create", usual | access | params)


def by_files(ceph):
    return {"user_id": USER, "config_file": str(ceph.conf), "key_file": str(ceph.keyring)}


def bdev(daemon, name="Ceph0"):
    return daemon.rpc.bdev_get_bdevs(name=name)[0]


def details(daemon, name="Ceph0"):
    return bdev(daemon, name)["driver_specific"]["rbd"]

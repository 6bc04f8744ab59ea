"""The calls of a configuration, in short."""

from served import latencies

from support.config_file import call
from support.daemon import tcp_address

NQN = "nqn.2026-01.org.example:disk"
HOST = "nqn.2026-01.org.example:web1"
IQN = "iqn.2026-01.org.example:disk"
WEB1, WEB2 = (f"iqn.2026-01.org.example:web{number}" for number in (1, 2))
UUID = "3f2b8c1e-5a47-4d09-b6e3-7c1d9a0f4e52"


def document(calls):
    return {"subsystems": [{"subsystem": "any", "config": calls}]}


def ram_disk(name="Malloc0", **params):
    return call("bdev_malloc_create", name=name, **{"num_blocks": 2048, "block_size": 512} | params)


def null(name="Null0", **params):
    return call("bdev_null_create", name=name, **{"num_blocks": 2048, "block_size": 512} | params)


def file(path, name="Disk0", **params):
    return call("bdev_aio_create", name=name, filename=str(path), **params)


def delay(name, base, microseconds=0):
    return call(
        "bdev_delay_create", name=name, base_bdev_name=base, **latencies(microseconds, microseconds)
    )


def controller(name, port, nqn=NQN, **params):
    return call("bdev_nvme_attach_controller", name=name, subnqn=nqn, **tcp_address(port), **params)


def transport(**params):
    return call("nvmf_create_transport", trtype="TCP", **params)


def subsystem(nqn=NQN, **params):
    return call("nvmf_create_subsystem", nqn=nqn, **params)


def key(name, path):
    return call("keyring_file_add_key", name=name, path=str(path))


def host(name=HOST, nqn=NQN, **keys):
    return call("nvmf_subsystem_add_host", nqn=nqn, host=name, **keys)


def viewer(nsid, name=HOST, nqn=NQN):
    return call("nvmf_ns_add_host", nqn=nqn, nsid=nsid, host=name)


def namespace(bdev, nqn=NQN, **fields):
    return call("nvmf_subsystem_add_ns", nqn=nqn, namespace={"bdev_name": bdev, **fields})


def listener(port, nqn=NQN, **params):
    return call("nvmf_subsystem_add_listener", nqn=nqn, listen_address=tcp_address(port), **params)


def served(bdev, port, **params):
    """A subsystem that offers the bdev to any host."""
    return [transport(), subsystem(allow_any_host=True, **params), namespace(bdev), listener(port)]


def portal_group(port, tag=1, **params):
    portals = [{"host": "127.0.0.1", "port": str(port)}]
    return call("iscsi_create_portal_group", tag=tag, **{"portals": portals} | params)


def initiator_group(*names, tag=1, netmasks=("ANY",)):
    return call("iscsi_create_initiator_group", tag=tag, initiators=names, netmasks=netmasks)


def auth_group(*secrets, tag=1):
    return call("iscsi_create_auth_group", tag=tag, secrets=secrets)


def iscsi_target(*bdevs, maps=((1, 1),), **params):
    usual = {
        "name": IQN,
        "alias_name": "disk",
        "luns": [{"bdev_name": bdev, "lun_id": lun} for lun, bdev in enumerate(bdevs)],
        "pg_ig_maps": [{"pg_tag": portals, "ig_tag": initiators} for portals, initiators in maps],
        "queue_depth": 64,
    }
    return call("iscsi_create_target_node", **usual | params)


def vhost_blk(bdev, name="vm1", **params):
    return call("vhost_create_blk_controller", ctrlr=name, dev_name=bdev, **params)


def vhost_scsi(*bdevs, name="vm2", **params):
    """The controller and its targets, which are left for apply to number."""
    add = "vhost_scsi_controller_add_target"
    targets = [call(add, ctrlr=name, scsi_target_num=-1, bdev_name=bdev) for bdev in bdevs]
    return [call("vhost_create_scsi_controller", ctrlr=name, **params), *targets]


def vhost_disks(rpc):
    """Of each controller, its bdev or those of its targets."""
    backends = {each["ctrlr"]: each["backend_specific"] for each in rpc.vhost_get_controllers()}
    return {
        name: each["block"].get("bdev")
        if "block" in each
        else {target["scsi_dev_num"]: target["luns"][0]["bdev_name"] for target in each["scsi"]}
        for name, each in backends.items()
    }


def luns_of(rpc):
    [node] = rpc.iscsi_get_target_nodes()
    return {each["lun_id"]: each["bdev_name"] for each in node["luns"]}


def namespaces_of(rpc, nqn=NQN):
    [found] = rpc.nvmf_get_subsystems(nqn=nqn)
    return {each["nsid"]: each["bdev_name"] for each in found["namespaces"]}

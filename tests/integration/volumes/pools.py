"""A store on a file, and the means to reach its volumes over NVMe/TCP."""

from contextlib import ExitStack

from served import KIB, MIB

from support import nvme
from support.storage import image

CLUSTER = 64 * KIB
NQN = "nqn.2026-01.org.example:volumes"


class Server:
    """One subsystem, which takes a namespace for each bdev that a test wants to reach."""

    def __init__(self, daemon):
        self.daemon, self.rpc = daemon, daemon.rpc
        self.export = None
        self._hosts = ExitStack()
        self._queue = None

    def hang_up(self):
        self._hosts.close()
        self._queue = None

    def serve(self, bdev):
        if not self.export:
            self.export = self.daemon.export(bdev, nqn=NQN)
            return self.export.nsid
        return self.rpc.nvmf_subsystem_add_ns(nqn=NQN, namespace={"bdev_name": bdev})

    def unserve(self, nsid):
        self.rpc.nvmf_subsystem_remove_ns(nqn=NQN, nsid=nsid)

    def controller(self):
        return self._hosts.enter_context(nvme.Controller(("127.0.0.1", self.export.port), NQN))

    @property
    def queue(self):
        self._queue = self._queue or self.controller().io_queue()
        return self._queue

    def write(self, nsid, offset, data):
        for at in range(0, len(data), 128 * KIB):
            self.queue.write(nsid, (offset + at) // 512, data[at : at + 128 * KIB])

    def read(self, nsid, offset, length):
        return b"".join(
            self.queue.read(nsid, (offset + at) // 512, min(128 * KIB, length - at))
            for at in range(0, length, 128 * KIB)
        )

    def content(self, bdev, length):
        nsid = self.serve(bdev)
        data = self.read(nsid, 0, length)
        self.unserve(nsid)
        return data

    def fill(self, bdev, data, offset=0):
        nsid = self.serve(bdev)
        self.write(nsid, offset, data)
        self.unserve(nsid)

    def attach(self, path, name="Disk", **params):
        params = {"block_size": 512} | params
        return self.rpc.bdev_aio_create(name=name, filename=str(path), **params)

    def bdev(self, name):
        return self.rpc.bdev_get_bdevs(name=name)[0]

    def names(self):
        return [bdev["name"] for bdev in self.rpc.bdev_get_bdevs()]


class Pool(Server):
    """The store is called "pool", and lies on the bdev "Disk" unless `base` makes another."""

    def __init__(self, daemon, folder, size=16 * MIB, base=None, cluster=CLUSTER, **params):
        super().__init__(daemon)
        self.file = image(folder, size)
        self.attach(self.file)
        self.uuid = self.rpc.bdev_lvol_create_lvstore(
            bdev_name=base(self.rpc) if base else "Disk",
            lvs_name="pool",
            cluster_sz=cluster,
            **params,
        )

    def create(self, name, size=MIB, thin=True, **params):
        return self.rpc.bdev_lvol_create(
            lvs_name="pool", lvol_name=name, size=size, thin_provision=thin, **params
        )

    def snapshot(self, name, new_name):
        return self.rpc.bdev_lvol_snapshot(lvol_name=f"pool/{name}", snapshot_name=new_name)

    def clone(self, name, new_name):
        return self.rpc.bdev_lvol_clone(snapshot_name=f"pool/{name}", clone_name=new_name)

    def details(self, name):
        return self.bdev(f"pool/{name}")["driver_specific"]["lvol"]

    def volumes(self):
        return [volume["name"] for volume in self.rpc.bdev_lvol_get_lvols()]

    def free_clusters(self):
        return self.rpc.bdev_lvol_get_lvstores(lvs_name="pool")[0]["free_clusters"]

    def faults(self):
        return self.rpc.bdev_lvol_get_status()["faults"]

    def detach(self):
        self.rpc.bdev_aio_delete(name="Disk")

    def reload(self):
        self.detach()
        self.attach(self.file)


def faulty_base(rpc):
    rpc.bdev_error_create(base_name="Disk")
    return "EE_Disk"


def inject(rpc, io_type, error_type, **params):
    rpc.bdev_error_inject_error(name="EE_Disk", io_type=io_type, error_type=error_type, **params)

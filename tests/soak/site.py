"""The daemon, its devices and its hosts, and the configuration that they should have."""

import itertools
import os
import time

from soak.disks import BLOCK, BLOCKS, Broken, Disk
from soak.hosts import PATIENCE_SECONDS, Host
from support.daemon import Daemon, tcp_address
from support.nvme import Status
from support.ports import free_port
from support.storage import MIB, image

SUBSYSTEMS = [f"nqn.2026-01.org.example:soak{number}" for number in range(2)]
HOSTS, MOST_NAMESPACES = 4, 1024
DISK_BYTES, POOL_BYTES, CLUSTER_BYTES = BLOCKS * BLOCK, 48 * MIB, 64 << 10
DEVICE_FAILURES = {Status.WRITE_FAULT, Status.UNRECOVERED_READ_ERROR, Status.INTERNAL_ERROR}
# The pool's file lies on the disk that fills, as does the state.
POOL_FAILURES = {*DEVICE_FAILURES, Status.CAPACITY_EXCEEDED}
FAULTY_BDEVS = ["EE_Stacked", "EE_Pool"]


class Site:
    def __init__(self, stack, storage, build, network, seed):
        self.network = network
        self.life = 0  # counts the starts, after which a RAM disk is blank
        self.small_disk, _ = storage.ext4()
        self.ports = [free_port(), free_port()]
        cores = sorted(os.sched_getaffinity(0))[:2]
        self.daemon = stack.enter_context(
            Daemon(
                build,
                *("-m", hex(sum(1 << core for core in cores))),
                *("--state-dir", self.small_disk / "state"),
                prefix=network.prefix,
            )
        )
        self.hosts = [Host(self, SUBSYSTEMS[n % 2], n, seed) for n in range(HOSTS)]
        self._nsids = itertools.cycle(range(1, MOST_NAMESPACES + 1))
        self._names = (f"v{number}" for number in itertools.count())
        self._create_devices(storage.folder())
        self.rpc.nvmf_create_transport(trtype="TCP")
        for nqn in SUBSYSTEMS:
            self.rpc.nvmf_create_subsystem(nqn=nqn, max_namespaces=MOST_NAMESPACES)
        lasting = [
            Disk("File"),
            Disk("Uring"),
            Disk("Slow", failures=DEVICE_FAILURES),
            Disk("Ram", is_fleeting=True),
        ]
        for host, disk in zip(self.hosts, lasting, strict=True):
            self.give(host, disk)
            self.give(host, self.create_volume())
        self.mend()

    @property
    def rpc(self):
        return self.daemon.rpc

    def _create_devices(self, folder):
        rpc = self.rpc
        for create, name, path in [
            (rpc.bdev_aio_create, "File", image(folder, DISK_BYTES, "file")),
            (rpc.bdev_uring_create, "Uring", image(folder, DISK_BYTES, "uring")),
            (rpc.bdev_aio_create, "Stacked", image(folder, DISK_BYTES, "stacked")),
            (rpc.bdev_aio_create, "Pool", image(self.small_disk, POOL_BYTES)),
        ]:
            create(name=name, filename=str(path), block_size=BLOCK)
        rpc.bdev_malloc_create(name="Ram", num_blocks=BLOCKS, block_size=BLOCK)
        for name in FAULTY_BDEVS:
            rpc.bdev_error_create(base_name=name.removeprefix("EE_"))
        latencies = {f"{a}_{b}_latency": 100 for a in ("avg", "p99") for b in ("read", "write")}
        rpc.bdev_delay_create(base_bdev_name="EE_Stacked", name="Slow", **latencies)
        rpc.bdev_lvol_create_lvstore(bdev_name="EE_Pool", lvs_name="pool", cluster_sz=CLUSTER_BYTES)

    def new_name(self):
        return next(self._names)

    def create_volume(self, thin=True):
        name = self.new_name()
        self.rpc.bdev_lvol_create(
            lvs_name="pool", lvol_name=name, size=DISK_BYTES, thin_provision=thin
        )
        return Disk(f"pool/{name}", failures=POOL_FAILURES, is_volume=True)

    def disks(self):
        return [(host, disk) for host in self.hosts for disk in list(host.disks)]

    def give(self, host, disk):
        taken = {each.nsid for _, each in self.disks()}
        disk.nsid = next(nsid for nsid in self._nsids if nsid not in taken)
        host.disks.append(disk)

    def address(self, port):
        return tcp_address(port, self.network.address)

    def settings(self):
        """The hosts, ports and namespace IDs of each subsystem."""
        return {
            each["nqn"]: (
                {host["nqn"] for host in each["hosts"]},
                {int(address["trsvcid"]) for address in each["listen_addresses"]},
                {namespace["nsid"] for namespace in each["namespaces"]},
            )
            for each in self.rpc.nvmf_get_subsystems()
            if each["nqn"] in SUBSYSTEMS
        }

    def start_again(self):
        self.life += 1
        self.daemon.start()

    def wait_until_whole(self):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while (status := self.rpc.state_get_status())["missing"] or status.get("error"):
            if time.monotonic() > deadline:
                raise Broken(f"its settings do not come back: {status}")
            self.rpc.state_retry()
            time.sleep(0.05)

    def mend(self):
        """Adds what has been taken away, and deletes the devices that no host has."""
        self.wait_until_whole()
        disks = self.disks()
        for nqn, (hosts, ports, nsids) in self.settings().items():
            wanted = {disk.nsid: disk.bdev for host, disk in disks if host.subsystem == nqn}
            for nsid in nsids - set(wanted):
                self.rpc.nvmf_subsystem_remove_ns(nqn=nqn, nsid=nsid)
            for nsid in set(wanted) - nsids:
                namespace = {"bdev_name": wanted[nsid], "nsid": nsid}
                self.rpc.nvmf_subsystem_add_ns(nqn=nqn, namespace=namespace)
            for port in set(self.ports) - ports:
                self.rpc.nvmf_subsystem_add_listener(nqn=nqn, listen_address=self.address(port))
            for name in {host.nqn for host in self.hosts if host.subsystem == nqn} - hosts:
                self.rpc.nvmf_subsystem_add_host(nqn=nqn, host=name)
        for bdev in self.rpc.bdev_get_bdevs():
            if bdev["product_name"] == "Null disk":
                self.rpc.bdev_null_delete(name=bdev["name"])
        for volume in self.rpc.bdev_lvol_get_lvols():
            if all(disk.bdev != volume["alias"] for _, disk in disks):
                details = self.rpc.bdev_get_bdevs(name=volume["uuid"])[0]["driver_specific"]
                if len(details["lvol"].get("clones", [])) < 2:
                    self.rpc.bdev_lvol_delete(name=volume["uuid"])

    def check_hosts(self):
        for host in self.hosts:
            if host.fault:
                raise Broken(f"{host.name}: {host.fault}") from host.fault

    def start_hosts(self):
        self.let_hosts_work()
        for host in self.hosts:
            host.start()

    def dismiss_hosts(self):
        for host in self.hosts:
            host.is_dismissed = True
            host.may_work.set()

    def let_hosts_work(self):
        for host in self.hosts:
            host.may_work.set()

    def rest_hosts(self):
        """Each reads all of its disks, and hangs up."""
        for host in self.hosts:
            host.is_resting.clear()
            host.may_work.clear()
        for host in self.hosts:
            while not host.is_resting.wait(0.1):
                self.check_hosts()
        self.check_hosts()
        self.rpc.bdev_lvol_check(lvs_name="pool")

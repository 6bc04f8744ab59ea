"""A subsystem under test, and the hosts that a test connects to it."""

import random
from contextlib import ExitStack

from support import nvme
from support.daemon import free_port, tcp_address
from support.waiting import wait_until

KIB, MIB = 1 << 10, 1 << 20
NQN = "nqn.2026-01.org.example:disk"
OTHER_HOST_NQN = "nqn.2026-01.org.example:other-host"
DISK_BLOCKS = 8 * MIB // 512
AN_HOUR_US = 3600 * 10**6
DIGESTS = {"header_digest": True, "data_digest": True}
WAYS_TO_STALL = ["delay", "error"]

# (type, information, log page)
NAMESPACES_CHANGED = (2, 0x00, 0x04)
ANA_CHANGED = (2, 0x03, 0x0C)
DISCOVERY_CHANGED = (2, 0xF0, 0x70)


def noise(length, seed=0):
    return random.Random(seed).randbytes(length)


def latencies(read_us=0, write_us=0):
    """The parameters of a delay bdev that holds all I/O of a kind equally long."""
    delays = {"read": read_us, "write": write_us}
    return {
        f"{share}_{kind}_latency": us for kind, us in delays.items() for share in ("avg", "p99")
    }


def create_delay(rpc, name, base, read_us=0, write_us=0):
    return rpc.bdev_delay_create(name=name, base_bdev_name=base, **latencies(read_us, write_us))


def delay_reads(rpc, name, microseconds):
    for kind in ("p99_read", "avg_read") if microseconds else ("avg_read", "p99_read"):
        rpc.bdev_delay_update_latency(
            delay_bdev_name=name, latency_type=kind, latency_us=microseconds
        )


def pending_io(rpc):
    return sum(group["pending_bdev_io"] for group in rpc.nvmf_get_stats()["poll_groups"])


def catch_up(queue):
    """Return once the target has taken up all that was sent: it reads a connection in order."""
    queue.read(1, 0, 512)


class Target:
    """Namespace 1 is a RAM disk, with blocks of 512 bytes. Other options are the subsystem's."""

    def __init__(self, daemon, nqn=NQN, disk="Malloc0", **options):
        self.daemon, self.rpc, self.nqn = daemon, daemon.rpc, nqn
        self.rpc.bdev_malloc_create(name=disk, num_blocks=DISK_BLOCKS, block_size=512)
        self.export = daemon.export(disk, nqn=nqn, **options)
        self.address = ("127.0.0.1", self.export.port)
        self._hosts = ExitStack()

    def close(self):
        """Hang up every connection made so far."""
        self._hosts.close()

    def call(self, verb, **params):
        return self.rpc.call(f"nvmf_subsystem_{verb}", {"nqn": self.nqn, **params})

    def listen(self, host="127.0.0.1", port=None, **params):
        port = port or free_port()
        self.call("add_listener", listen_address=tcp_address(port, host), **params)
        return host, port

    def add_namespace(self, bdev, **fields):
        return self.call("add_ns", namespace={"bdev_name": bdev, **fields})

    def add_ram_disk(self, name, block_size=512, **fields):
        self.rpc.bdev_malloc_create(name=name, num_blocks=MIB // block_size, block_size=block_size)
        return self.add_namespace(name, **fields)

    def add_null(self, name="Null0", **fields):
        self.rpc.bdev_null_create(name=name, num_blocks=DISK_BLOCKS, block_size=512)
        return self.add_namespace(name, **fields)

    def _base(self):
        """The bdev called Base: a RAM disk, unless the test has made its own."""
        if "Base" not in [bdev["name"] for bdev in self.rpc.bdev_get_bdevs()]:
            self.rpc.bdev_malloc_create(name="Base", num_blocks=DISK_BLOCKS, block_size=512)
        return "Base"

    def add_delayed(self, **delays):
        return self.add_namespace(create_delay(self.rpc, "Delay0", self._base(), **delays))

    def add_faulty(self):
        self.rpc.bdev_error_create(base_name=self._base())
        return self.add_namespace("EE_Base")

    def inject(self, io_type, error_type, **params):
        self.rpc.bdev_error_inject_error(
            name="EE_Base", io_type=io_type, error_type=error_type, **params
        )

    def add_stalled(self, way="error"):
        """A namespace whose reads and writes never finish by themselves."""
        if way == "delay":
            return self.add_delayed(read_us=AN_HOUR_US, write_us=AN_HOUR_US)
        nsid = self.add_faulty()
        self.inject("all", "pending", num=1 << 30)
        return nsid

    def connection(self):
        """Before ICReq."""
        return self._hosts.enter_context(nvme.Connection(self.address))

    def unconnected_queue(self, **options):
        """After ICReq, before Connect."""
        return self._hosts.enter_context(nvme.Queue(self.address, **options))

    def controller(self, address=None, nqn=None, **options):
        controller = nvme.Controller(address or self.address, nqn or self.nqn, **options)
        return self._hosts.enter_context(controller)

    def queue(self, **options):
        """An I/O queue of a new controller."""
        return self.controller(**options).io_queue()

    def wait_for_queues(self, count):
        wait_until(lambda: len(self.call("get_qpairs")) == count, f"{count} queues")

    def counters(self, bdev="Malloc0"):
        return self.rpc.bdev_get_iostat(names=[bdev])["bdevs"][0]

    def wait_for_load(self, bdev="Malloc0"):
        """Return once more I/O has been done."""

        def operations():
            counters = self.counters(bdev)
            return counters["num_read_ops"] + counters["num_write_ops"]

        before = operations()
        wait_until(lambda: operations() > before, f"I/O on {bdev}", interval=0.002)

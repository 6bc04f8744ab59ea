"""What happens to the site: conditions that last a while, and events that may fall within them."""

import errno
import os
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress

from basalt import BasaltError, Client, RpcError
from soak.disks import Broken
from soak.hosts import PATIENCE_SECONDS
from soak.site import CLUSTER_BYTES, FAULTY_BDEVS, SUBSYSTEMS

MOST_VOLUMES, LEAST_VOLUMES = 10, 3


class Operator:
    def __init__(self, site, chance):
        self.site, self.chance = site, chance
        self.counts = Counter()
        self.story = []
        self._is_troubled = False

    @property
    def rpc(self):
        return self.site.rpc

    def take_turn(self, may_replace_daemon):
        """Each condition says whether calls may fail under it."""
        conditions = [self.calm] * 3 + [self.slow_device, self.stalled_device, self.failing_device]
        conditions += [self.full_store, self.full_disk]
        conditions += [self.partition] * self.site.network.is_lossy
        events = [self.remove_namespace, self.remove_listener, self.remove_host]
        events += [self.add_volume, self.snapshot, self.snapshot, self.clone, self.inflate]
        events += [self.retire_volume] * 3
        events += [self.kill, self.kill_in_a_call, self.restart, self.upgrade] * may_replace_daemon

        condition = self._note(self.chance.choice(conditions))
        with condition() as self._is_troubled:
            for event in self.chance.choices(events, k=self.chance.randint(1, 3)):
                time.sleep(self.chance.uniform(0, 0.1))
                with self._tolerating_trouble():
                    self._note(event)()
            time.sleep(self.chance.uniform(0, 0.1))
        self.site.mend()
        self.site.check_hosts()
        time.sleep(self.chance.uniform(0, 0.3))

    def _note(self, method):
        name = method.__name__.replace("_", " ")
        self.counts[name] += 1
        self.story = [*self.story[-19:], f"{time.strftime('%T')} {name}"]
        return method

    @contextmanager
    def _tolerating_trouble(self):
        try:
            yield
        except RpcError:
            if not self._is_troubled:
                raise
            self.counts["calls refused in trouble"] += 1

    # Conditions

    @contextmanager
    def calm(self):
        yield False

    @contextmanager
    def slow_device(self):
        def set_latency(microseconds):
            self.rpc.bdev_delay_update_latency(
                delay_bdev_name="Slow", latency_type="avg_write", latency_us=microseconds
            )

        set_latency(self.chance.randrange(10_000, 300_000))
        yield False
        set_latency(100)

    def _inject(self, name, error_type):
        io_type = self.chance.choice(["read", "write", "flush", "all"])
        count = self.chance.choice([1, 5, 1000])
        self.rpc.bdev_error_inject_error(
            name=name, io_type=io_type, error_type=error_type, num=count
        )

    def _heal(self, name):
        with Client(self.site.daemon.socket, PATIENCE_SECONDS) as rpc:
            rpc.bdev_error_inject_error(name=name, io_type="clear", error_type="failure")
            rpc.bdev_error_resume_pending(name=name)

    @contextmanager
    def stalled_device(self):
        """It comes back by itself, since a call may be waiting for it."""

        def come_back():
            with suppress(BasaltError):  # A restart has healed it.
                self._heal(name)

        name = self.chance.choice(FAULTY_BDEVS)
        self._inject(name, "pending")
        timer = threading.Timer(self.chance.choice([0.2, 0.5, 2.5]), come_back)
        timer.start()
        yield True
        timer.join()

    @contextmanager
    def failing_device(self):
        name = self.chance.choice(FAULTY_BDEVS)
        self._inject(name, "failure")
        yield True
        self._heal(name)

    @contextmanager
    def full_store(self):
        for _ in range(20):
            with suppress(RpcError):  # Hosts may take some of it first.
                if free := self.rpc.bdev_lvol_get_lvstores()[0]["free_clusters"]:
                    size, name = max(free - 2, 1) * CLUSTER_BYTES, self.site.new_name()
                    self.rpc.bdev_lvol_create(lvs_name="pool", lvol_name=name, size=size)
                    break
        yield True

    @contextmanager
    def full_disk(self):
        ballast = self.site.small_disk / "ballast"
        with ballast.open("wb") as file:
            try:
                os.posix_fallocate(file.fileno(), 0, 1 << 30)
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
        yield True
        ballast.unlink()
        os.sync()

    @contextmanager
    def partition(self):
        with self.site.network.partitioned(self.chance):
            yield False
            time.sleep(self.chance.choice([0.3, 1, 5]))

    # Events

    def remove_namespace(self):
        nqn = self.chance.choice(SUBSYSTEMS)
        for nsid in self._one_of(self.site.settings()[nqn][2]):
            self.rpc.nvmf_subsystem_remove_ns(nqn=nqn, nsid=nsid)

    def remove_listener(self):
        nqn = self.chance.choice(SUBSYSTEMS)
        for port in self._one_of(self.site.settings()[nqn][1]):
            self.rpc.nvmf_subsystem_remove_listener(nqn=nqn, listen_address=self.site.address(port))

    def remove_host(self):
        nqn = self.chance.choice(SUBSYSTEMS)
        for host in self._one_of(self.site.settings()[nqn][0]):
            self.rpc.nvmf_subsystem_remove_host(nqn=nqn, host=host)

    def _one_of(self, items, key=None):
        """A list of one, or of none if there are none."""
        return self.chance.sample(sorted(items, key=key), min(len(items), 1))

    def _volumes(self, suits=lambda disk: True):
        disks = [disk for _, disk in self.site.disks() if disk.is_volume and not disk.is_retiring]
        return list(filter(suits, disks))

    def _a_volume(self, suits=lambda disk: True):
        return self._one_of(self._volumes(suits), key=lambda disk: disk.bdev)

    def _has_room(self):
        return len(self.rpc.bdev_lvol_get_lvols()) < MOST_VOLUMES + 4

    def _give(self, disk):
        self.site.give(self.chance.choice(self.site.hosts), disk)

    def add_volume(self):
        if self._has_room():
            self._give(self.site.create_volume(thin=self.chance.random() < 0.7))

    def snapshot(self):
        for volume in self._a_volume(lambda disk: not disk.is_snapshot) * self._has_room():
            name = self.site.new_name()
            with volume.copying(f"pool/{name}") as snapshot:
                self.rpc.bdev_lvol_snapshot(lvol_name=volume.bdev, snapshot_name=name)
            snapshot.is_snapshot = True
            self._give(snapshot)

    def clone(self):
        for snapshot in self._a_volume(lambda disk: disk.is_snapshot) * self._has_room():
            name = self.site.new_name()
            with snapshot.copying(f"pool/{name}") as clone:
                self.rpc.bdev_lvol_clone(snapshot_name=snapshot.bdev, clone_name=name)
            self._give(clone)

    def inflate(self):
        for volume in self._a_volume(lambda disk: not disk.is_snapshot):
            self.rpc.bdev_lvol_inflate(name=volume.bdev)

    def retire_volume(self):
        """Its host reads it all and lets go, and a later mending deletes it."""
        for volume in self._a_volume() * (len(self._volumes()) > LEAST_VOLUMES):
            volume.is_retiring = True

    @contextmanager
    def _keeping_settings(self):
        before = self.site.settings()
        yield
        if (after := self.site.settings()) != before:
            raise Broken(f"its settings were {before}, and are {after}")

    def kill(self):
        with self._keeping_settings():
            self.site.daemon.kill()
            self.site.start_again()

    def kill_in_a_call(self):
        def keep_calling(volume):
            with Client(self.site.daemon.socket, PATIENCE_SECONDS) as rpc, suppress(BasaltError):
                while True:
                    name = self.site.new_name()
                    rpc.bdev_lvol_snapshot(lvol_name=volume.bdev, snapshot_name=name)
                    rpc.bdev_null_create(name=name, num_blocks=8, block_size=512)
                    rpc.bdev_lvol_delete(name=f"pool/{name}")
                    rpc.bdev_null_delete(name=name)

        for volume in self._a_volume(lambda disk: not disk.is_snapshot):
            caller = threading.Thread(target=keep_calling, args=[volume])
            with self._keeping_settings():
                caller.start()
                time.sleep(self.chance.uniform(0, 0.1))
                self.site.daemon.kill()
                caller.join()
                self.site.start_again()

    def restart(self):
        with self._keeping_settings():
            self.site.daemon.stop()
            self.site.start_again()

    def upgrade(self):
        with self._keeping_settings():
            self.site.daemon.upgrade()

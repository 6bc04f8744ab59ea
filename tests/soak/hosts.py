"""A host that keeps its disks busy, checks each read, and comes back after whatever happens."""

import itertools
import random
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from basalt import BasaltError, Client, RpcError
from soak.disks import BLOCK, BLOCKS, ZEROES, Broken, Disk, new_version, stamp
from support.nvme import CommandFailed, Controller, Status, commands, pdu

DEPTH, QUEUES, MOST_BLOCKS = 16, 2, 32
KEEP_ALIVE_SECONDS, PATIENCE_SECONDS = 0.5, 40
# For a namespace or a host that is being removed, and a daemon that is stopping.
REMOVALS = {Status.INVALID_NAMESPACE, Status.ABORT_REQUESTED, Status.ABORTED_SQ_DELETION}


@dataclass
class Transfer:
    disk: Disk
    blocks: range
    version: int | None = None  # None for a read

    def command(self, fua=False):
        nsid, first, count = self.disk.nsid, self.blocks.start, len(self.blocks)
        if self.version is None:
            return commands.read(nsid, first, count * BLOCK, block_size=BLOCK)
        if self.version == ZEROES:
            return commands.write_zeroes(nsid, first, count)
        data = b"".join(stamp(block, self.version) for block in self.blocks)
        return commands.write(nsid, first, data, block_size=BLOCK, fua=fua)

    def overlaps(self, other):
        starts, stops = zip(*((t.blocks.start, t.blocks.stop) for t in (self, other)), strict=True)
        return self.disk is other.disk and max(starts) < min(stops)


class Host(threading.Thread):
    def __init__(self, site, subsystem, number, seed):
        super().__init__(name=f"host {number}", daemon=True)
        self.site, self.subsystem = site, subsystem
        self.nqn = f"nqn.2026-01.org.example:soak-host{number}"
        self.disks = []
        self.counts = Counter()
        self.fault = None
        self.may_work, self.is_resting = threading.Event(), threading.Event()
        self.is_dismissed = False
        self._random = random.Random(f"{seed} {number}")
        self._controller = None
        self._life = site.life

    def run(self):
        try:
            while not self.is_dismissed:
                if self.may_work.is_set():
                    self._visit(self._work)
                    continue
                # Nothing is wrong now, so every block must be readable.
                deadline = time.monotonic() + PATIENCE_SECONDS
                while not self._visit(self._check_all):
                    if time.monotonic() > deadline:
                        raise Broken("its disks cannot be read, though all is well")
                self.is_resting.set()
                self.may_work.wait()
        except BaseException as error:
            self.fault = error
            self.is_resting.set()

    def _visit(self, activity):
        """One controller's life. Gives what the activity does, or False if that was cut short."""
        try:
            self._wait_until_forgotten()
            self._connect()
            return activity()
        except (OSError, CommandFailed, BasaltError) as error:
            if isinstance(error, TimeoutError) and not self.site.network.is_lossy:
                raise Broken(f"a command or a call got no answer: {error}") from error
            self.counts["connections lost or refused"] += 1
            time.sleep(0.02)
            return False
        finally:
            if self._controller:
                for queue in [*self._controller.queues, self._controller.admin]:
                    with suppress(OSError):
                        queue.reset()
            self._controller = None

    def _wait_until_forgotten(self):
        """As Linux does by waiting: the last controller's writes must not land on the next's."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        with Client(self.site.daemon.socket, PATIENCE_SECONDS) as rpc, suppress(RpcError):
            while any(
                each["hostnqn"] == self.nqn
                for each in rpc.nvmf_subsystem_get_controllers(nqn=self.subsystem)
            ):
                if time.monotonic() > deadline:
                    raise Broken("its controller outlasts its connections")
                time.sleep(0.01)

    def _connect(self):
        network = self.site.network
        self._controller = Controller(
            (network.address, self._random.choice(self.site.ports)),
            self.subsystem,
            host_nqn=self.nqn,
            kato_ms=1000 * network.silence_seconds,
            timeout=network.silence_seconds,
            header_digest=self._random.random() < 0.3,
            data_digest=self._random.random() < 0.1,  # Python is slow at these.
        )
        for _ in range(QUEUES):
            self._controller.io_queue()
        self._kept_alive_at = time.monotonic()
        self.counts["connections"] += 1
        if self._life != (life := self.site.life):
            self._life = life
            for disk in self.disks:
                if disk.is_fleeting:
                    disk.forget()

    def _work(self):
        while self.may_work.is_set() and not self.is_dismissed:
            for disk in [each for each in self.disks if each.is_retiring]:
                if self._check(disk):
                    self.disks.remove(disk)
            batch = []
            for transfer in (self._choose() for _ in range(DEPTH)):
                if not any(map(transfer.overlaps, batch)):
                    batch.append(transfer)
            if self._random.random() < 0.003:
                return self._cut(batch)
            self._execute(batch)
        return True

    def _choose(self):
        disk = self._random.choice(self.disks)
        count = self._random.choice([1, 1, 1, 2, self._random.randint(1, MOST_BLOCKS)])
        first = self._random.randrange(BLOCKS - count + 1)
        kind = 0 if disk.is_snapshot else self._random.random()
        version = None if kind < 0.45 else ZEROES if kind < 0.5 else new_version()
        return Transfer(disk, range(first, first + count), version)

    def _submit(self, batch):
        sent = []
        for transfer, queue in zip(batch, itertools.cycle(self._controller.queues)):
            if transfer.version is not None:
                transfer.disk.note_sent(transfer.blocks, transfer.version)
            command = transfer.command(fua=self._random.random() < 0.01)
            sent.append((transfer, queue, queue.submit(command)))
        return sent

    def _execute(self, batch):
        """Says whether all of it succeeded."""
        succeeded = True
        for transfer, queue, request in self._submit(batch):
            self._wait(queue, request)
            if request.status != Status.SUCCESS:
                if request.status not in REMOVALS | transfer.disk.failures:
                    raise Broken(f"{transfer.disk.bdev} failed with {request.status.name}")
                self.counts["commands that failed"] += 1
                succeeded = False
            elif transfer.version is None:
                transfer.disk.check(transfer.blocks, request.data)
                self.counts["blocks checked"] += len(transfer.blocks)
            else:
                transfer.disk.note_acknowledged(transfer.blocks, transfer.version)
                self.counts["blocks written"] += len(transfer.blocks)
        return succeeded

    def _wait(self, queue, request):
        deadline = time.monotonic() + self.site.network.silence_seconds
        while True:
            if time.monotonic() > self._kept_alive_at + KEEP_ALIVE_SECONDS:
                self._controller.keep_alive()
                self._kept_alive_at = time.monotonic()
            if request.done:
                return
            # This one may be queued behind a write whose data the other queue has yet to send.
            for each in self._controller.queues:
                with suppress(TimeoutError):
                    each.process(0.02 if each is queue else 0)
            if time.monotonic() > deadline:
                raise TimeoutError(
                    f"opcode {request.command.opcode} in namespace {request.command.nsid}"
                )

    def _cut(self, batch):
        """Hangs up with commands in flight, and within a write, of which nothing may be stored."""
        victim, *others = batch
        victim.version, queue = new_version(), self._controller.queues[0]
        self._submit(others)
        request, unit = queue.prepare(victim.command(), answers_r2t=False)
        if not request.in_capsule:
            queue.send(unit)
            while request.r2t is None and not request.done:
                queue.process()
            tag, offset, length = request.r2t or (0, 0, 0)
            unit = pdu.h2c_data(request.cid, tag, offset, request.command.data[:length], last=True)
        wire = unit.encode(queue.sending)
        queue.send_bytes(wire[: self._random.randrange(len(wire))])
        if self._random.random() < 0.5:
            queue.close()
        self.counts["connections cut in a PDU"] += 1

    def _check(self, disk):
        pieces = range(0, BLOCKS, MOST_BLOCKS)
        return self._execute([Transfer(disk, range(at, at + MOST_BLOCKS)) for at in pieces])

    def _check_all(self):
        return all(map(self._check, list(self.disks)))

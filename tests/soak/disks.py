"""What each block of a namespace may hold, by what has been sent and acknowledged."""

import itertools
import struct
import threading
from contextlib import contextmanager

BLOCK = 4096
BLOCKS = 512
ZEROES = 0

_versions = itertools.count(1)


class Broken(Exception):
    """The daemon has broken a promise."""


def new_version():
    """No two writes have the same, so data that strays to another disk shows too."""
    return next(_versions)


def stamp(block, version):
    return struct.pack("<QQ", block, version) * (BLOCK // 16) if version else bytes(BLOCK)


class Disk:
    """One host uses it. The operator only copies its promises, and asks for it to be retired."""

    def __init__(self, bdev, *, failures=(), is_volume=False, is_fleeting=False):
        self.bdev = bdev
        self.failures = set(failures)  # the statuses that its faults can give
        self.is_volume, self.is_fleeting = is_volume, is_fleeting
        self.is_snapshot = self.is_retiring = False
        self.nsid = None
        self.forget()
        self._lock = threading.Lock()
        self._copies = []

    def forget(self):
        self._versions = [{ZEROES} for _ in range(BLOCKS)]

    def note_sent(self, blocks, version):
        with self._lock:
            for disk, block in itertools.product([self, *self._copies], blocks):
                disk._versions[block].add(version)

    def note_acknowledged(self, blocks, version):
        with self._lock:
            for block in blocks:
                self._versions[block] = {version}

    def check(self, blocks, data):
        """What has been read must not be taken back either."""
        for at, block in enumerate(blocks):
            content = data[at * BLOCK : (at + 1) * BLOCK]
            place, version = struct.unpack_from("<QQ", content)
            if content != stamp(block, version):
                raise Broken(f"block {block} of {self.bdev} is torn, or is block {place}")
            if version not in self._versions[block]:
                allowed = sorted(self._versions[block])
                raise Broken(f"block {block} of {self.bdev} has version {version}, not {allowed}")
            self.note_acknowledged([block], version)

    @contextmanager
    def copying(self, bdev):
        """Around the call that makes a snapshot or a clone, which holds some moment of it."""
        copy = Disk(bdev, failures=self.failures, is_volume=True)
        with self._lock:
            copy._versions = [set(each) for each in self._versions]
            self._copies.append(copy)
        try:
            yield copy
        finally:
            with self._lock:
                self._copies.remove(copy)

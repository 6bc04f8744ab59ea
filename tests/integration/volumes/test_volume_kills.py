"""A kill leaves the page cache whole. For power cuts, see tests/unit/test_power_cuts.c."""

import itertools
import random
import struct
import threading
import time
from dataclasses import dataclass

import pytest
from keeper import missing
from served import KIB, MIB

from basalt import BasaltError, Client, RpcError
from support.nvme import Closed, Status, commands

pytestmark = pytest.mark.both_builds

PLACE, PLACES, DEPTH, SNAPSHOTS = 4 * KIB, 256, 16, 3


def stamp(place, version):
    return struct.pack("<II", place, version) * (PLACE // 8) if version else bytes(PLACE)


def versions_in(data):
    versions = [struct.unpack_from("<II", data, place * PLACE)[1] for place in range(PLACES)]
    assert data == b"".join(itertools.starmap(stamp, enumerate(versions)))
    return versions


@dataclass
class Promise:
    """The oldest and the newest version that each place may hold."""

    oldest: list
    newest: list
    certain: bool = True  # that it exists

    def settle(self, data):
        found = versions_in(data)
        assert all(map(int.__le__, self.oldest, found)), "an acknowledged write is lost"
        assert all(map(int.__le__, found, self.newest)), "a later write shows"
        self.oldest, self.newest, self.certain = found, list(found), True


def keep_writing(queue, nsid, volume, rng):
    flying = {}
    while True:
        while len(flying) < DEPTH:
            if (place := rng.randrange(PLACES)) not in flying:
                volume.newest[place] += 1
                data = stamp(place, volume.newest[place])
                flying[place] = queue.submit(commands.write(nsid, place * PLACE // 512, data))
        queue.process()
        for place in [place for place, request in flying.items() if request.done]:
            assert flying.pop(place).status == Status.SUCCESS
            volume.oldest[place] += 1


def keep_snapshotting(rpc, volume, snapshots, names, rng):
    while True:
        if len(snapshots) >= SNAPSHOTS:
            name = rng.choice(list(snapshots))
            snapshots[name].certain = False
            rpc.bdev_lvol_delete(name=f"pool/{name}")
            del snapshots[name]
        # Until the call returns, its `newest` is the volume's own list.
        name = next(names)
        snapshots[name] = Promise(list(volume.oldest), volume.newest, certain=False)
        rpc.bdev_lvol_snapshot(lvol_name="pool/a", snapshot_name=name)
        snapshots[name].newest, snapshots[name].certain = list(volume.newest), True
        time.sleep(rng.uniform(0, 0.02))


def test_a_hundred_kills_under_load_lose_nothing_acknowledged(make_pool, keeper, storage):
    rng = random.Random(7)
    pool = make_pool(keeper, cluster=16 * KIB, folder=storage.folder("/dev/shm"))
    nsid = pool.serve(pool.create("a", PLACES * PLACE))
    volume, snapshots, refusals = Promise([0] * PLACES, [0] * PLACES), {}, []
    names = map(str, itertools.count())

    def operate():
        try:
            with Client(keeper.socket, 30) as rpc:
                keep_snapshotting(rpc, volume, snapshots, names, rng)
        except RpcError as error:
            refusals.append(error)
        except BasaltError:
            pass

    # The sanitizers make each start slow.
    least, kills = 10 if keeper.build.sanitized else 100, 0
    # A busy machine gets through fewer writes before each kill.
    while kills < least or sum(volume.oldest) <= least * DEPTH:
        kills += 1
        assert kills <= least + 100, "too few writes are acknowledged between kills"
        queue = pool.queue
        threads = [
            threading.Thread(target=operate),
            threading.Timer(rng.uniform(0.01, 0.08), keeper.kill),
        ]
        for thread in threads:
            thread.start()
        try:
            keep_writing(queue, nsid, volume, rng)
        except (Closed, OSError):
            pass
        finally:
            for thread in threads:
                thread.join()
        pool.hang_up()
        keeper.start()

        assert (refusals, missing(pool.rpc), pool.faults()) == ([], {}, [])
        found = set(pool.volumes()) - {"a"}
        assert {name for name, each in snapshots.items() if each.certain} <= found <= set(snapshots)
        for name in list(snapshots):
            if name in found:
                snapshots[name].settle(pool.content(f"pool/{name}", MIB))
            else:
                del snapshots[name]
        volume.settle(pool.read(nsid, 0, MIB))
    assert pool.rpc.bdev_lvol_check(lvs_name="pool")
    assert int(next(names)) > least / 2

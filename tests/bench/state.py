"""What it costs to keep a large configuration, and to restore it."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.rig import BenchError, Contender, Rig, take_turns
from bench.spread import Spread, paired_ratio, spread_of
from support.config_file import Call, call, write_config
from support.daemon import Daemon, tcp_address
from support.ports import free_port

NAMESPACES = 4096
NQN = "nqn.2026-01.org.example:many"
RESTARTS, CHANGES = 5, 100


def calls(count: int, files_in: Path | None) -> Iterator[Call]:
    yield call("nvmf_create_transport", trtype="TCP")
    yield call("nvmf_create_subsystem", nqn=NQN, max_namespaces=NAMESPACES)
    for name in map(str, range(count)):
        if files_in:
            with (files_in / name).open("wb") as file:
                file.truncate(1 << 20)
            yield call("bdev_aio_create", name=name, filename=file.name)
        else:
            yield call("bdev_null_create", name=name, num_blocks=2048, block_size=512)
        yield call("nvmf_subsystem_add_ns", nqn=NQN, namespace={"bdev_name": name})
    yield call("nvmf_subsystem_add_listener", nqn=NQN, listen_address=tcp_address(free_port()))


@contextmanager
def keeping(rig: Rig, contender: Contender, count: int, files: bool = False) -> Iterator[Daemon]:
    with tempfile.TemporaryDirectory(dir=rig.disk_folder) as name:
        folder = Path(name)
        config = write_config(folder, *calls(count, folder if files else None))
        with rig.start(contender, "--state-dir", folder / "state", "-c", config) as daemon:
            yield daemon


def seconds_to_restore(files: bool, rig: Rig, contender: Contender) -> Spread:
    times = []
    with keeping(rig, contender, NAMESPACES, files) as daemon:
        for _ in range(min(RESTARTS, rig.rounds)):
            daemon.kill()
            started = time.monotonic()
            daemon.start()
            times.append(time.monotonic() - started)
            if len(daemon.rpc.nvmf_get_subsystems(nqn=NQN)[0]["namespaces"]) != NAMESPACES:
                raise BenchError("not every namespace was restored")
    return spread_of(times)


def changes_per_second(daemon: Daemon) -> float:
    started = time.monotonic()
    for _ in range(CHANGES // 2):
        daemon.rpc.bdev_null_create(name="New", num_blocks=2048, block_size=512)
        daemon.rpc.bdev_null_delete(name="New")
    return CHANGES / (time.monotonic() - started)


def crowded_change_ratio(rig: Rig, contender: Contender) -> Spread:
    with keeping(rig, contender, NAMESPACES) as crowded, keeping(rig, contender, 0) as empty:
        beside_many, alone = take_turns([crowded, empty], rig.rounds, changes_per_second)
    return paired_ratio(beside_many, alone)

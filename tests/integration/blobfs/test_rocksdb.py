"""RocksDB on blobfs, in a process that links the library."""

import os
import random
import subprocess
from contextlib import contextmanager

import pytest

from support.blobfs import make_blobfs, write_disk_config
from support.children import die_with_parent
from support.storage import MIB, image

pytestmark = pytest.mark.both_builds

KILLS = 4


class Database:
    def __init__(self, build, daemon, path):
        if build.name == "threads":
            pytest.skip("ThreadSanitizer cannot see into Debian's librocksdb")
        make_blobfs(daemon, path, cluster_bytes=64 << 10)
        self.command = [build.folder / "tests" / "tools" / "rocksdb-load", write_disk_config(path)]
        self.options = {"env": {**os.environ, **build.environment}, "text": True}

    def run(self, *arguments):
        command = [*self.command, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, timeout=100, **self.options)

    def expect(self, *arguments):
        done = self.run(*arguments)
        assert done.returncode == 0, done.stderr

    @contextmanager
    def writing(self, first):
        """Gives, after each sync, the count of safe keys and of running compactions."""
        command = [*self.command, "write", str(first)]
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, preexec_fn=die_with_parent, **self.options
        ) as writer:
            try:
                yield writer, (map(int, line.split()) for line in writer.stdout)
            finally:
                writer.kill()


def test_kills_during_compaction_lose_no_synced_key(build, daemon, storage):
    database = Database(build, daemon, image(storage.folder(), 256 * MIB))
    chance, safe = random.Random(1), 0
    for _ in range(KILLS):
        goal = safe + chance.randrange(2000, 5000)
        with database.writing(safe) as (writer, syncs):
            assert any(count > goal and compactions for count, compactions in syncs)
            writer.kill()
            safe = max([goal, *(count for count, _ in syncs)])
        database.expect("check", safe)
    assert "is lost or wrong: NotFound" in database.run("check", safe + 1000).stderr


def test_a_full_device_is_named_and_loses_no_synced_key(build, daemon, storage):
    path = image(storage.folder(), 4 * MIB)
    database = Database(build, daemon, path)
    done = database.run("write", 0)
    assert "No space left on device" in done.stderr
    assert 'bdev "Disk" is full' in done.stderr
    os.truncate(path, 64 * MIB)
    database.expect("check", done.stdout.split()[-2])


def test_checkpoints_ingestion_locks_and_destruction_work(build, daemon, storage):
    Database(build, daemon, image(storage.folder(), 64 * MIB)).expect("maintain")


def test_tables_that_want_to_be_mapped_are_read(build, daemon, storage):
    Database(build, daemon, image(storage.folder(), 64 * MIB)).expect("plain")


def test_direct_reads_and_writes_work_from_many_threads(build, daemon, storage):
    database = Database(build, daemon, image(storage.folder(), 128 * MIB))
    database.expect("fill", 20000, 4, 0)
    database.expect("read", 20000, 8, 100)

"""Stores, volumes and long operations in status, iostat, the metrics and the progress bar."""

import re
import shutil
import time
from contextlib import closing

import pytest
from operator_tools import ODD_NAME, ODD_NAME_SHOWN, Terminal, output_of
from scraping import Scrape
from served import MIB, create_delay, delay_reads

from basalt import Client, ReplyTimeout
from support import nvme
from support.daemon import PATIENCE_SECONDS
from support.nvme import commands
from support.waiting import wait_until


def add_store(rpc, base):
    rpc.bdev_lvol_create_lvstore(bdev_name=base, lvs_name="pool", cluster_sz=MIB)


def add_volume(rpc, name, mib, thin=True):
    return rpc.bdev_lvol_create(
        lvs_name="pool", lvol_name=name, size_in_mib=mib, thin_provision=thin
    )


def test_status_iostat_and_metrics(start_daemon, start_gateway, tmp_path):
    daemon = start_daemon()
    rpc, (disk, copy) = daemon.rpc, (tmp_path / name for name in ("disk", "copy"))
    disk.write_bytes(bytes(16 * MIB))
    rpc.bdev_aio_create(name="Disk0", filename=str(disk))
    add_store(rpc, "Disk0")
    thick, thin = add_volume(rpc, "db", 4, thin=False), add_volume(rpc, ODD_NAME, 100)
    rpc.bdev_lvol_snapshot(lvol_name=thin, snapshot_name="monday")
    daemon.export(thick)
    rpc.bdev_aio_create(name="Copy", filename=str(shutil.copy(disk, copy)))
    rpc.bdev_split_create(base_bdev="Later", split_count=2)
    total = rpc.bdev_lvol_get_lvstores()[0]["total_data_clusters"]

    shown = output_of("-s", daemon.socket, "status")
    assert (
        f"Store pool on Disk0: 4 MiB of {total} MiB used, {total - 4} MiB free, "
        f"overcommitted by {104 - total} MiB\n"
        "├── pool/db (thick, 4 MiB, 4 MiB allocated)\n"
        f"├── pool/{ODD_NAME_SHOWN} (clone, 100 MiB, 0 B allocated)\n"
        "└── pool/monday (snapshot, 100 MiB, 0 B allocated)\n"
    ) in shown
    assert "namespace 1: pool/db (Logical Volume, 4 MiB)" in shown and thin not in shown
    assert 'Stores with a FAULT\n└── the store on bdev "Copy" is not loaded' in shown
    assert "└── the parts of Later: for Later" in shown
    assert "── Disk0 (AIO disk, 16 MiB): in use by a store or another bdev\n" in shown
    rates = output_of("-s", daemon.socket, "iostat", "-t", 0.05)
    assert "\npool/db " in rates and thin not in rates

    metric = Scrape(start_gateway(daemon.socket))
    for name, mib in {"size": total, "free": total - 4, "provisioned": 104}.items():
        assert metric(f"store_{name}_bytes", store="pool") == mib * MIB
    odd = {"bdev": thin, "alias": f"pool/{ODD_NAME}"}
    assert metric("volume_size_bytes", **odd, store="pool") == 100 * MIB
    assert metric("volume_allocated_bytes", bdev=thick, store="pool", alias="pool/db") == 4 * MIB
    assert metric("bdev_info", **odd, uuid=thin, product="Logical Volume") == 1
    assert metric("store_fault", bdev="Copy", store="") == 1


@pytest.fixture
def slow(start_daemon):
    """A daemon whose pool/db shares 32 MiB with a snapshot, on a device that can be slowed."""
    daemon = start_daemon()
    rpc = daemon.rpc
    rpc.bdev_malloc_create(name="Malloc0", num_blocks=20480, block_size=4096)
    add_store(rpc, create_delay(rpc, "Slow", "Malloc0"))
    export = daemon.export(add_volume(rpc, "db", 32))
    with nvme.Controller(("127.0.0.1", export.port), export.nqn) as controller:
        writes = [commands.write(1, 256 * mib, b"x" * 4096, block_size=4096) for mib in range(32)]
        controller.io_queue().execute_all(writes)
    rpc.bdev_lvol_snapshot(lvol_name="pool/db", snapshot_name="monday")
    return daemon


def test_a_terminal_shows_progress_and_so_do_status_and_metrics(slow, start_gateway):
    gateway = start_gateway(slow.socket)
    delay_reads(slow.rpc, "Slow", 500_000)
    uuid = slow.rpc.bdev_get_bdevs(name="pool/db")[0]["uuid"]
    with closing(Terminal("-s", slow.socket, "bdev_lvol_inflate", uuid, columns=60)) as terminal:
        wait_until(lambda: slow.rpc.bdev_lvol_get_status()["operations"], "the operation")
        shown, metric = output_of("-s", slow.socket, "status"), Scrape(gateway)
        terminal.wait_for(b"% of 32 MiB")
        delay_reads(slow.rpc, "Slow", 0)
        assert terminal.status() == 0
    assert re.search(r"Running operations\n└── inflate pool/db: .* of 32 MiB", shown)
    labels = {"activity": "inflate", "name": "pool/db"}
    assert metric("operation_done_bytes", **labels) < 32 * MIB
    assert metric("operation_size_bytes", **labels) == 32 * MIB
    bar = rb"\rinflate pool/db \[[# ]{20}\] +\d+% of 32 MiB"
    assert re.fullmatch(rb"(%b)+\r +\r" % bar, terminal.output)


@pytest.mark.parametrize("through", ["socket", "gateway"])
def test_an_operation_that_advances_outlasts_the_timeout(slow, start_gateway, through):
    place = slow.socket
    if through == "gateway":
        place = start_gateway(slow.socket, "--timeout", 1).url_with_password
    delay_reads(slow.rpc, "Slow", 220_000)
    started = time.monotonic()
    assert output_of("-s", place, "-t", 1, "bdev_lvol_inflate", "pool/db") == ""
    assert time.monotonic() - started > 1.5


def test_an_operation_that_stalls_times_out_and_the_next_call_works(slow):
    delay_reads(slow.rpc, "Slow", 1_500_000)
    with Client(slow.socket, 0.3) as client:
        with pytest.raises(ReplyTimeout):
            client.bdev_lvol_inflate(name="pool/db")
        client.timeout = PATIENCE_SECONDS
        assert client.bdev_lvol_get_status()["operations"]
    delay_reads(slow.rpc, "Slow", 0)

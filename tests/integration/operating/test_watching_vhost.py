"""What status and the metrics tell of vhost controllers."""

import os

import pytest
from operator_tools import output_of
from scraping import Scrape


@pytest.fixture
def folder(rpc, attach_guest):
    """That of the sockets of four controllers, of which one has a guest."""
    for name in ("A", "B", "Gone"):
        rpc.bdev_null_create(name=name, num_blocks=2048, block_size=512)
    rpc.vhost_create_blk_controller(ctrlr="vm1", dev_name="A", readonly=True)
    rpc.vhost_create_scsi_controller(ctrlr="vm2")
    rpc.vhost_scsi_controller_add_target(ctrlr="vm2", scsi_target_num=3, bdev_name="B")
    rpc.vhost_create_scsi_controller(ctrlr="late", delay=True)
    rpc.vhost_create_blk_controller(ctrlr="empty", dev_name="Gone")
    rpc.bdev_null_delete(name="Gone")
    return os.path.dirname(attach_guest("vm1").getpeername())


def test_status(folder, shared_daemon):
    assert output_of("-s", shared_daemon.socket, "status").splitlines()[3:] == [
        f"vm1 (vhost-user-blk, read-only): {folder}/vm1",
        "├── disk: A (Null disk, 1 MiB)",
        f"└── guest in process {os.getpid()}: no driver yet",
        "",
        f"vm2 (vhost-user-scsi): {folder}/vm2",
        "├── target 3: B (Null disk, 1 MiB)",
        "└── no guest is attached",
        "",
        "late (vhost-user-scsi): WAITING for vhost_start_scsi_controller",
        "└── no guest is attached",
        "",
        f"empty (vhost-user-blk): {folder}/empty",
        "├── disk: MISSING: its bdev has gone",
        "└── no guest is attached",
    ]


def test_status_shows_a_missing_target_in_its_place(keeper, tmp_path):
    (image := tmp_path / "image").write_bytes(bytes(4096))
    keeper.rpc.bdev_aio_create(name="File0", filename=str(image), block_size=512)
    keeper.rpc.vhost_create_scsi_controller(ctrlr="my vm")
    keeper.rpc.vhost_scsi_controller_add_target(ctrlr="my vm", scsi_target_num=2, bdev_name="File0")
    image.unlink()
    keeper.restart()
    shown = output_of("-s", keeper.socket, "status")
    assert "/my vm\n├── target 2: MISSING: it needs bdev/File0\n" in shown


def test_metrics(folder, http):
    metric = Scrape(http)
    assert metric("vhost_guests", controller="vm1", kind="blk") == 1
    assert metric("vhost_guests", controller="vm2", kind="scsi") == 0
    for name in ("queues", "pending_requests"):
        assert metric(f"vhost_{name}", controller="vm1", kind="blk") == 0
    assert metric("vhost_disk_info", controller="vm1", target="", bdev="A") == 1
    assert metric("vhost_disk_info", controller="vm2", target="3", bdev="B") == 1
    assert metric.text.count("\nbasalt_vhost_disk_info{") == 2

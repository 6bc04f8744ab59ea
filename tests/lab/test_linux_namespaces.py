"""Linux follows changes to namespaces without being asked to rescan."""

import os

MIB = 1 << 20


def test_a_namespace_appears_grows_and_goes_beside_a_load(daemon, linux, create_disk):
    export = daemon.export(create_disk("ram"))
    load = linux.start_verified_load(linux.attach(export))

    daemon.rpc.bdev_null_create(name="extra", num_blocks=2048, block_size=4096)
    nsid = daemon.rpc.nvmf_subsystem_add_ns(nqn=export.nqn, namespace={"bdev_name": "extra"})
    disk = linux.wait_for_disk(nsid)
    assert linux.size(disk) == 8 * MIB

    daemon.rpc.bdev_null_resize(name="extra", new_size=24)
    linux.wait_until(lambda: linux.size(disk) == 24 * MIB, "the disk to grow")
    linux.run(f"dd if={disk} of=/dev/null bs=1M skip=23 iflag=direct")

    daemon.rpc.nvmf_subsystem_remove_ns(nqn=export.nqn, nsid=nsid)
    linux.wait_until(lambda: nsid not in linux.disks(), "the disk to go")
    linux.finish_verified_load(load)


def test_a_file_that_grows_keeps_its_data(daemon, linux, create_disk, image):
    bdev = create_disk("aio")
    disk = linux.attach(daemon.export(bdev))
    written = linux.write_random(disk, MIB)
    os.truncate(image, 128 * MIB)
    daemon.rpc.bdev_aio_rescan(name=bdev)
    linux.wait_until(lambda: linux.size(disk) == 128 * MIB, "the disk to grow")
    assert linux.checksum(disk, MIB) == written


def test_deleting_a_bdev_takes_its_disk_away(daemon, linux):
    daemon.rpc.bdev_null_create(name="null", num_blocks=2048, block_size=4096)
    linux.attach(daemon.export("null"))
    daemon.rpc.bdev_null_delete(name="null")
    linux.wait_until(lambda: not linux.disks(), "the disk to go")

"""File systems, fio and the block commands, through Linux's driver."""

import pytest

from linux_host import fio_verify

KIB = 1 << 10
MIB = 1 << 20


@pytest.mark.parametrize("kind", ["ram", "aio"])
def test_ext4_keeps_its_files(daemon, linux, create_disk, kind):
    disk = linux.attach(daemon.export(create_disk(kind)))
    linux.run(f"mkfs.ext4 -q {disk}; mount {disk} /mnt")
    linux.run(
        "cd /mnt; for size in 1 5000 300000 4000000; do head -c $size /dev/urandom >f$size; done"
    )
    linux.run("cd /mnt; sha256sum f* >/run/sums; sync; fstrim /mnt; cd /; umount /mnt")
    linux.run(f"e2fsck -fn {disk}; echo 1 >/proc/sys/vm/drop_caches")
    linux.run(f"mount {disk} /mnt; cd /mnt; sha256sum --check /run/sums")


@pytest.mark.parametrize(
    ("kind", "block_size", "options"),
    [("ram", 512, ""), ("ram", 4096, "-g -G"), ("aio", 4096, ""), ("uring", 4096, "")],
    ids=["ram", "ram with digests", "aio", "uring"],
)
def test_fio_verifies_small_and_large_blocks(daemon, linux, create_disk, kind, block_size, options):
    bdev = create_disk(kind, block_size)
    disk = linux.attach(daemon.export(bdev), options)
    linux.run(fio_verify(disk, f"--rw=randwrite --bsrange={block_size}-16k --size=4M --fsync=64"))
    linux.run(fio_verify(disk, "--rw=randwrite --bssplit=128k/60:256k/20:1m/20 --size=16M"))
    (counters,) = daemon.rpc.call("bdev_get_iostat", {"names": [bdev]})["bdevs"]
    assert min(counters["bytes_written"], counters["bytes_read"]) >= 16 * MIB


@pytest.mark.parametrize("kind", ["ram", "aio"])
@pytest.mark.parametrize(
    "command",
    [
        "blkdiscard --force --offset 64K --length 256K {disk}",
        "blkdiscard --force --zeroout --offset 64K --length 256K {disk}",
        "nvme write-zeroes {disk} --start-block=16 --block-count=63",
    ],
    ids=["discard", "zeroout", "write-zeroes"],
)
def test_clearing_a_range_spares_its_neighbours(daemon, linux, image, kind, command):
    if kind == "ram":
        daemon.rpc.bdev_malloc_create(name="disk", num_blocks=1024, block_size=4096)
    else:
        daemon.rpc.bdev_aio_create(
            name="disk", filename=str(image), block_size=4096, fallocate=True
        )
    disk = linux.attach(daemon.export("disk"))
    linux.write_random(disk, MIB)
    linux.run(command.format(disk=disk))
    expected = linux.run(
        "dd if=/dev/zero of=/run/data bs=64K seek=1 count=4 conv=notrunc; sha256sum </run/data"
    )
    assert linux.checksum(disk, MIB) == expected.split()[0]


@pytest.mark.parametrize("size", [4 * KIB, 64 * KIB])
def test_compare_notices_one_wrong_byte(daemon, linux, create_disk, size):
    linux.expect_warnings("Compare")
    disk = linux.attach(daemon.export(create_disk("ram")))
    linux.run(f"printf %{size}s a >/run/same; printf %{size}s b >/run/other")
    blocks = f"{disk} --start-block=3 --block-count={size // 4096 - 1} --data-size={size}"
    linux.run(f"nvme write {blocks} --data=/run/same --force-unit-access; nvme flush {disk}")
    linux.run(f"nvme compare {blocks} --data=/run/same")
    assert "Compare Failure" in linux.attempt(f"nvme compare {blocks} --data=/run/other").errors


def test_a_read_past_the_end_gets_its_status(daemon, linux, create_disk):
    linux.expect_warnings("LBA Out of Range")
    disk = linux.attach(daemon.export(create_disk("ram")))
    end = linux.size(disk) // 4096
    read = f"nvme read {disk} --data-size=4096 --data=/run/data --start-block="
    linux.run(f"{read}{end - 1}")
    assert "LBA Out of Range" in linux.attempt(f"{read}{end}").errors


def test_zeroing_leaves_nothing_however_high_the_limit(daemon, linux, create_disk, image):
    image.write_bytes(b"x" * image.stat().st_size)
    bdev = create_disk("aio", block_size=512)
    disk = linux.attach(daemon.export(bdev, max_write_zeroes_size_kib=1 << 20))
    linux.run(f"blkdiscard --force --zeroout {disk}")
    assert b"x" not in image.read_bytes()

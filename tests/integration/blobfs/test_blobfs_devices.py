"""Making and finding a blobfs over RPC, and mounting it from another program."""

import lzma

import pytest

from basalt import RpcError
from support.blobfs import dump, make_blobfs, write_disk_config
from support.builds import SAMPLES
from support.storage import MIB, image, run


def attach(daemon, path, **options):
    daemon.rpc.bdev_aio_create(name="Disk", filename=str(path), block_size=512, **options)


def files_in(build, path):
    done = dump(build, write_disk_config(path))
    assert done.returncode == 0, done.stderr
    pairs = (map(bytes.fromhex, line.split(":")) for line in done.stdout.splitlines())
    return {name.decode(): data for name, data in pairs}


def test_one_that_is_made_is_found_and_left_as_it_is(daemon, build, tmp_path):
    path = image(tmp_path)
    attach(daemon, path)
    assert daemon.rpc.blobfs_detect(bdev_name="Disk") is False
    daemon.rpc.blobfs_create(bdev_name="Disk")
    assert f"process {daemon.pid}" in dump(build, write_disk_config(path)).stderr
    daemon.rpc.bdev_aio_delete(name="Disk")

    made = path.read_bytes()
    attach(daemon, path)
    assert daemon.rpc.blobfs_detect(bdev_name="Disk") is True
    with pytest.raises(RpcError, match="holds a blobfs; give force"):
        daemon.rpc.blobfs_create(bdev_name="Disk")
    with pytest.raises(RpcError, match="holds a store"):
        daemon.rpc.bdev_lvol_create_lvstore(bdev_name="Disk", lvs_name="pool")
    daemon.rpc.bdev_aio_delete(name="Disk")
    assert path.read_bytes() == made
    assert files_in(build, path) == {}


def test_another_file_system_goes_only_by_force(daemon, build, tmp_path):
    path = image(tmp_path)
    run("mkfs.ext4", "-q", path)
    assert "it holds none" in dump(build, write_disk_config(path)).stderr
    attach(daemon, path)
    with pytest.raises(RpcError, match=r"\(ext4\); give force") as caught:
        daemon.rpc.blobfs_create(bdev_name="Disk")
    assert caught.value.code == -16
    with pytest.raises(RpcError, match="a cluster cannot have 1000 bytes"):
        daemon.rpc.blobfs_create(bdev_name="Disk", cluster_sz=1000, force=True)
    run("e2fsck", "-fn", path)
    daemon.rpc.blobfs_create(bdev_name="Disk", force=True)
    assert daemon.rpc.blobfs_detect(bdev_name="Disk") is True


def test_a_device_that_is_in_use_is_not_touched(daemon):
    for name in ("Served", "Pool"):
        daemon.rpc.bdev_malloc_create(name=name, num_blocks=65536, block_size=512)
    daemon.export("Served")
    daemon.rpc.bdev_lvol_create_lvstore(bdev_name="Pool", lvs_name="pool")
    for name in ("Served", "Pool"):
        with pytest.raises(RpcError, match="already claimed by"):
            daemon.rpc.blobfs_create(bdev_name=name, force=True)
    with pytest.raises(RpcError, match="already claimed by"):
        daemon.rpc.blobfs_detect(bdev_name="Served")
    with pytest.raises(RpcError, match='did you mean "Pool"'):
        daemon.rpc.blobfs_detect(bdev_name="Pol")
    assert daemon.rpc.blobfs_detect(bdev_name="Pool") is False

    daemon.rpc.bdev_lvol_create(lvs_name="pool", lvol_name="a", size_in_mib=16)
    daemon.rpc.blobfs_create(bdev_name="pool/a")
    assert daemon.rpc.blobfs_detect(bdev_name="pool/a") is True


def test_damage_is_named_and_not_taken_for_a_blank_device(daemon, build, tmp_path):
    path = image(tmp_path)
    make_blobfs(daemon, path)
    with path.open("r+b") as file:
        file.seek(256 << 10)
        file.write(b"x" * 2 * MIB)
    assert "is damaged, and is left untouched" in dump(build, write_disk_config(path)).stderr
    attach(daemon, path)
    for method in (daemon.rpc.blobfs_detect, daemon.rpc.blobfs_create):
        with pytest.raises(RpcError, match="is damaged, and is left untouched"):
            method(bdev_name="Disk")
    daemon.rpc.blobfs_create(bdev_name="Disk", force=True)
    assert daemon.rpc.blobfs_detect(bdev_name="Disk") is True


def test_a_blobfs_of_format_1_opens_whole(build, tmp_path):
    """The image was left by a kill, with an open file deleted. It must never change."""
    path = tmp_path / "format-1.img"
    path.write_bytes(lzma.decompress((SAMPLES / "blobfs-format-1.img.xz").read_bytes()))
    wanted = {
        "empty": b"",
        "földer/gap": b"a" * 10 + bytes(99990) + b"b" * 10,
        "renamed": b"c" * 20000,
        "shortened": b"d" * 5000,
        "unsynced tail": b"e" * 100,
    }
    assert files_in(build, path) == wanted
    assert files_in(build, path) == wanted

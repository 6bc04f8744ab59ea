"""A blobfs in a file, for the programs that link the library."""

from pathlib import Path

from support.config_file import call, config_text
from support.daemon import Daemon


def write_disk_config(image: Path, engine: str = "aio") -> Path:
    """It calls the file's bdev "Disk"."""
    disk = call(f"bdev_{engine}_create", name="Disk", filename=str(image), block_size=512)
    path = image.with_suffix(".json")
    path.write_text(config_text(disk))
    return path


def make_blobfs(daemon: Daemon, image: Path, cluster_bytes: int = 0) -> None:
    daemon.rpc.bdev_aio_create(name="Disk", filename=str(image), block_size=512)
    daemon.rpc.blobfs_create(bdev_name="Disk", cluster_sz=cluster_bytes, force=True)
    daemon.rpc.bdev_aio_delete(name="Disk")

"""A blobfs in a file, for the programs that link the library."""

import os
import subprocess
from pathlib import Path

from support.builds import Build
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


def dump(build: Build, config: Path) -> subprocess.CompletedProcess[str]:
    """Mounts "Disk" in a program, which prints each file."""
    command = [str(build.folder / "tests" / "tools" / "blobfs-tool"), str(config), "dump"]
    environment = {**os.environ, **build.environment}
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=60)

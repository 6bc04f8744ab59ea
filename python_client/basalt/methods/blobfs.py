# Generated from rpc/schema by generate.py. Do not edit.
from ..connection import Connection


class BlobfsMethods(Connection):
    """blobfs."""

    def blobfs_create(
        self,
        *,
        bdev_name: str,
        cluster_sz: int | None = None,
        force: bool | None = None,
    ) -> bool:
        """Make an empty blobfs on a bdev, for a program that links the library. Fails with -16 if
        the bdev holds something. SPDK lacks this.

        Args:
            bdev_name: The bdev's name, alias or UUID.
            cluster_sz: The unit of allocation, in bytes; 0 means 1 MiB. Default: 0.
            force: Destroy any partition table, file system or blobfs on it. Default: false.
        """
        result: bool = self._call_with("blobfs_create", locals())
        return result

    def blobfs_detect(self, *, bdev_name: str) -> bool:
        """Say whether a bdev holds a blobfs. Fails if the bdev is in use. SPDK lacks this.

        Args:
            bdev_name: The bdev's name, alias or UUID.
        """
        result: bool = self._call_with("blobfs_detect", locals())
        return result

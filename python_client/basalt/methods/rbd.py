# Generated from rpc/schema by generate.py. Do not edit.
from typing import Any

from ..connection import Connection


class RbdMethods(Connection):
    """Ceph."""

    def bdev_rbd_register_cluster(
        self,
        *,
        name: str,
        user_id: str | None = None,
        config_param: dict[str, str] | None = None,
        config_file: str | None = None,
        key_file: str | None = None,
        core_mask: str | None = None,
    ) -> str:
        """Connect to a Ceph cluster, for bdevs to share.

        Args:
            name: A name for it, which only this daemon knows.
            user_id: The Ceph user, without "client.". Left out, admin.
            config_param: Ceph's options, such as mon_host. The daemon moves a key to a file, and
                shows that as keyfile.
            config_file: The absolute path of a ceph.conf. With neither this nor config_param,
                Ceph's usual one.
            key_file: The absolute path of a keyring.
            core_mask: The cores for Ceph's threads. Left out, those that have no reactor.

        Returns:
            The cluster's name.
        """
        result: str = self._call_with("bdev_rbd_register_cluster", locals())
        return result

    def bdev_rbd_unregister_cluster(self, *, name: str) -> bool:
        """Disconnect from a Ceph cluster. Fails with -16 while a bdev uses it.

        Args:
            name: The registered cluster's name.
        """
        result: bool = self._call_with("bdev_rbd_unregister_cluster", locals())
        return result

    def bdev_rbd_get_clusters_info(self, *, name: str | None = None) -> Any:
        """Describe every registered Ceph cluster, or one.

        Args:
            name: The registered cluster's name.

        Returns:
            A list, or with a name one object. Each has the parameters of bdev_rbd_register_cluster,
            with cluster_name in place of name.
        """
        result: Any = self._call_with("bdev_rbd_get_clusters_info", locals())
        return result

    def bdev_rbd_create(
        self,
        *,
        name: str | None = None,
        pool_name: str,
        rbd_name: str,
        block_size: int,
        cluster_name: str | None = None,
        user_id: str | None = None,
        config: dict[str, str] | None = None,
        uuid: str | None = None,
        read_only: bool | None = None,
        image_id: str | None = None,
    ) -> str:
        """Serve an RBD image of a Ceph cluster.

        Args:
            name: A name for it. Left out, Ceph0, Ceph1 and so on.
            pool_name: The image's pool.
            rbd_name: The image, which must exist.
            block_size: Bytes in a block, a multiple of 512.
            cluster_name: A registered cluster. Left out, the bdev has a connection of its own, by
                user_id and config.
            user_id: The Ceph user, without "client.". Left out, admin.
            config: Ceph's options, such as mon_host. The daemon moves a key to a file, and shows
                that as keyfile.
            uuid: Its UUID. Left out, every daemon derives the same from the image.
            read_only: Refuse writes. Default: false.
            image_id: Refuse the image unless it has this ID. Saved configurations carry it. SPDK
                lacks it.

        Returns:
            The bdev's name.
        """
        result: str = self._call_with("bdev_rbd_create", locals())
        return result

    def bdev_rbd_resize(self, *, name: str, new_size: int) -> bool:
        """Grow an RBD image, and its bdev on every daemon.

        Args:
            name: The bdev's name, alias or UUID.
            new_size: The new capacity, in MiB.
        """
        result: bool = self._call_with("bdev_rbd_resize", locals())
        return result

    def bdev_rbd_delete(self, *, name: str) -> bool:
        """Delete an RBD bdev. Its image stays.

        Args:
            name: The bdev's name, alias or UUID.
        """
        result: bool = self._call_with("bdev_rbd_delete", locals())
        return result

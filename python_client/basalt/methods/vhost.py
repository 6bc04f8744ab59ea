# Generated from rpc/schema by generate.py. Do not edit.
from .. import types
from ..connection import Connection


class VhostMethods(Connection):
    """Virtual machines (vhost-user)."""

    def vhost_create_blk_controller(
        self,
        *,
        ctrlr: str,
        dev_name: str,
        cpumask: str | None = None,
        readonly: bool | None = None,
        transport: str | None = None,
        bdev_uuid: str | None = None,
        packed_ring: bool | None = None,
        packed_ring_recovery: bool | None = None,
    ) -> bool:
        """Serve a bdev to virtual machines as a vhost-user-blk device.

        Args:
            ctrlr: A name for it, and for its socket in the folder of -S.
            dev_name: The bdev to serve.
            cpumask: The reactors that may serve it: a mask such as 0x3, or a list such as [0,2-3].
                By default, all.
            readonly: Refuse the guest's writes. Default: false.
            transport: There is no other. Default: "vhost_user_blk".
            bdev_uuid: Fail unless the bdev, or the disk that it lies on, has this UUID. SPDK lacks
                this.
            packed_ring: Unused: accepted for SPDK's clients, and has no effect.
            packed_ring_recovery: Unused: accepted for SPDK's clients, and has no effect.
        """
        result: bool = self._call_with("vhost_create_blk_controller", locals())
        return result

    def vhost_create_scsi_controller(
        self,
        *,
        ctrlr: str,
        cpumask: str | None = None,
        delay: bool | None = None,
    ) -> bool:
        """Create a vhost-user-scsi device, with no targets.

        Args:
            ctrlr: A name for it, and for its socket in the folder of -S.
            cpumask: The reactors that may serve it: a mask such as 0x3, or a list such as [0,2-3].
                By default, all.
            delay: Make no socket until vhost_start_scsi_controller. Default: false.
        """
        result: bool = self._call_with("vhost_create_scsi_controller", locals())
        return result

    def vhost_start_scsi_controller(self, *, ctrlr: str) -> bool:
        """Make the socket of a controller that was created with delay.

        Args:
            ctrlr: The controller's name.
        """
        result: bool = self._call_with("vhost_start_scsi_controller", locals())
        return result

    def vhost_scsi_controller_add_target(
        self,
        *,
        ctrlr: str,
        scsi_target_num: int,
        bdev_name: str,
        bdev_uuid: str | None = None,
        reservations: types.ScsiReservationsParams | types.ScsiReservations | None = None,
    ) -> int:
        """Serve a bdev as LUN 0 of a new target. A guest that is running finds it.

        Args:
            ctrlr: The controller's name.
            scsi_target_num: From 0 to 7, or -1 for the lowest that is free.
            bdev_name: The bdev to serve.
            bdev_uuid: Fail unless the bdev, or the disk that it lies on, has this UUID. SPDK lacks
                this.
            reservations: Those that it starts with, as vhost_get_controllers shows them. SPDK lacks
                this.

        Returns:
            The target's number.
        """
        result: int = self._call_with("vhost_scsi_controller_add_target", locals())
        return result

    def vhost_scsi_controller_remove_target(self, *, ctrlr: str, scsi_target_num: int) -> bool:
        """Remove a target. A guest that is running is told.

        Args:
            ctrlr: The controller's name.
            scsi_target_num: The target's number.
        """
        result: bool = self._call_with("vhost_scsi_controller_remove_target", locals())
        return result

    def vhost_controller_set_coalescing(
        self,
        *,
        ctrlr: str,
        delay_base_us: int,
        iops_threshold: int,
    ) -> bool:
        """Have a busy queue interrupt its guest less often.

        Args:
            ctrlr: The controller's name.
            delay_base_us: The least time between its interrupts, in microseconds. At first 0, for
                no coalescing.
            iops_threshold: The requests in a second above which a queue is busy; at least 100. At
                first, 60000.
        """
        result: bool = self._call_with("vhost_controller_set_coalescing", locals())
        return result

    def vhost_delete_controller(self, *, ctrlr: str) -> bool:
        """Delete a controller that no guest is attached to, with its socket and its targets.

        Args:
            ctrlr: The controller's name.
        """
        result: bool = self._call_with("vhost_delete_controller", locals())
        return result

    def vhost_get_controllers(self, *, name: str | None = None) -> list[types.VhostController]:
        """List the vhost controllers, and the guests that are attached.

        Args:
            name: Only this one.
        """
        result: list[types.VhostController] = self._call_with("vhost_get_controllers", locals())
        return result

    def virtio_blk_create_transport(self, *, name: str) -> bool:
        """Create a transport for vhost_create_blk_controller. The only one, vhost_user_blk, always
        exists.

        Args:
            name: Its name.
        """
        result: bool = self._call_with("virtio_blk_create_transport", locals())
        return result

    def virtio_blk_get_transports(
        self,
        *,
        name: str | None = None,
    ) -> list[types.VirtioBlkTransport]:
        """List the transports of vhost_create_blk_controller.

        Args:
            name: Only this one.
        """
        result: list[types.VirtioBlkTransport] = self._call_with(
            "virtio_blk_get_transports",
            locals(),
        )
        return result

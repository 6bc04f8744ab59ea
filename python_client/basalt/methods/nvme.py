# Generated from rpc/schema by generate.py. Do not edit.
from .. import types
from ..connection import Connection


class NvmeMethods(Connection):
    """NVMe SSDs and remote targets."""

    def bdev_nvme_set_options(
        self,
        *,
        action_on_timeout: types.TimeoutAction | None = None,
        timeout_us: int | None = None,
        timeout_admin_us: int | None = None,
        keep_alive_timeout_ms: int | None = None,
        bdev_retry_count: int | None = None,
        transport_ack_timeout: int | None = None,
        transport_tos: int | None = None,
        tcp_connect_timeout_ms: int | None = None,
        write_holdoff_ms: int | None = None,
        ctrlr_loss_timeout_sec: int | None = None,
        reconnect_delay_sec: int | None = None,
        fast_io_fail_timeout_sec: int | None = None,
        multipath_opts: types.MultipathOptionsParams | None = None,
        enable_flush: bool | None = None,
        generate_uuids: bool | None = None,
        disable_auto_failback: bool | None = None,
        arbitration_burst: int | None = None,
        low_priority_weight: int | None = None,
        medium_priority_weight: int | None = None,
        high_priority_weight: int | None = None,
        nvme_adminq_poll_period_us: int | None = None,
        nvme_ioq_poll_period_us: int | None = None,
        io_queue_requests: int | None = None,
        delay_cmd_submit: bool | None = None,
        transport_retry_count: int | None = None,
        nvme_error_stat: bool | None = None,
        io_path_stat: bool | None = None,
        allow_accel_sequence: bool | None = None,
        rdma_srq_size: int | None = None,
        rdma_max_cq_size: int | None = None,
        rdma_cm_event_timeout_ms: int | None = None,
        rdma_umr_per_io: bool | None = None,
        dhchap_digests: list[types.DhchapDigest] | None = None,
        dhchap_dhgroups: list[types.DhchapGroup] | None = None,
    ) -> bool:
        """Set options for the controllers that will be attached. Options left out stay as they are.
        Fails with -1 if one would change while a controller is attached.

        Args:
            action_on_timeout: What follows a timeout. At first it is abort, after which a second
                timeout resets.
            timeout_us: Microseconds that an I/O command may take; 0 for no limit. At first it is 30
                s.
            timeout_admin_us: The same for an admin command; 0 means timeout_us. At first it is 60
                s.
            keep_alive_timeout_ms: Milliseconds of silence after which host and target give up a
                connection; 0 for never. At first it is 10 s.
            bdev_retry_count: Retries after an error that the controller says may pass; -1 for no
                limit. At first it is 3. A reset, or the loss of a path, does not count.
            transport_ack_timeout: Give up a connection whose data has not been acknowledged for two
                to this power milliseconds; 0 leaves that to the kernel. On RDMA the unit is 4.096
                µs, for each of 8 tries.
            transport_tos: The type of service of RDMA connections.
            tcp_connect_timeout_ms: The default for fabrics_connect_timeout_us, in milliseconds; 0
                means 10 s.
            write_holdoff_ms: Milliseconds before a write that a lost connection left at the target
                is tried again; 0 for at once. At first it is 1 s. SPDK lacks this.
            ctrlr_loss_timeout_sec: Seconds after which a path that stays down is given up. With 0
                or -1 it never is.
            reconnect_delay_sec: The longest pause between attempts to connect again, in seconds; 0
                means 2.
            fast_io_fail_timeout_sec: Seconds after which I/O that has no path fails, though
                attempts go on. With 0 it waits.
            multipath_opts: The default for new bdevs.
            enable_flush: Unused: accepted for SPDK's clients, and has no effect.
            generate_uuids: Unused: accepted for SPDK's clients, and has no effect.
            disable_auto_failback: Unused: accepted for SPDK's clients, and has no effect.
            arbitration_burst: Unused: accepted for SPDK's clients, and has no effect.
            low_priority_weight: Unused: accepted for SPDK's clients, and has no effect.
            medium_priority_weight: Unused: accepted for SPDK's clients, and has no effect.
            high_priority_weight: Unused: accepted for SPDK's clients, and has no effect.
            nvme_adminq_poll_period_us: Unused: accepted for SPDK's clients, and has no effect.
            nvme_ioq_poll_period_us: Unused: accepted for SPDK's clients, and has no effect.
            io_queue_requests: Unused: accepted for SPDK's clients, and has no effect.
            delay_cmd_submit: Unused: accepted for SPDK's clients, and has no effect.
            transport_retry_count: Unused: accepted for SPDK's clients, and has no effect.
            nvme_error_stat: Unused: accepted for SPDK's clients, and has no effect.
            io_path_stat: Unused: accepted for SPDK's clients, and has no effect.
            allow_accel_sequence: Unused: accepted for SPDK's clients, and has no effect.
            rdma_srq_size: Unused: accepted for SPDK's clients, and has no effect.
            rdma_max_cq_size: Unused: accepted for SPDK's clients, and has no effect.
            rdma_cm_event_timeout_ms: Unused: accepted for SPDK's clients, and has no effect.
            rdma_umr_per_io: Unused: accepted for SPDK's clients, and has no effect.
            dhchap_digests: The hashes that DH-HMAC-CHAP may use. At first, all.
            dhchap_dhgroups: The Diffie-Hellman groups that it may use. At first, all.
        """
        result: bool = self._call_with("bdev_nvme_set_options", locals())
        return result

    def bdev_nvme_attach_controller(
        self,
        *,
        name: str,
        trtype: str,
        traddr: str,
        adrfam: str | None = None,
        trsvcid: str | int | None = None,
        subnqn: str | None = None,
        hostnqn: str | None = None,
        hostaddr: str | None = None,
        hostsvcid: str | int | None = None,
        priority: str | int | None = None,
        hdgst: bool | None = None,
        ddgst: bool | None = None,
        fabrics_connect_timeout_us: int | None = None,
        multipath: types.MultipathMode | None = None,
        multipath_opts: types.MultipathOptionsParams | None = None,
        ctrlr_loss_timeout_sec: int | None = None,
        reconnect_delay_sec: int | None = None,
        fast_io_fail_timeout_sec: int | None = None,
        keep_trying: bool | None = None,
        num_io_queues: int | None = None,
        max_bdevs: int | None = None,
        allow_unrecognized_csi: bool | None = None,
        prchk_reftag: bool | None = None,
        prchk_guard: bool | None = None,
        psk: str | None = None,
        dhchap_key: str | None = None,
        dhchap_ctrlr_key: str | None = None,
    ) -> list[str]:
        """Attach an SSD or a remote subsystem, and create a bdev for each namespace. With a name
        that is attached already, add another path to the same subsystem.

        Args:
            name: A name for the controller.
            trtype: The transport, in any case: PCIe, TCP or RDMA.
            traddr: A PCI address, an IP address or a host name.
            adrfam: IPv4 or IPv6, in any case.
            trsvcid: The port. Left out, 4420.
            subnqn: The subsystem's NQN; needed on a fabric.
            hostnqn: The NQN to connect as. Left out, that of the other paths, or else a new one.
            hostaddr: The IP address to connect from.
            hostsvcid: The port that the admin queue connects from.
            priority: The SO_PRIORITY of its sockets.
            hdgst: Use TCP header digests. Default: false.
            ddgst: Use TCP data digests. Default: false.
            fabrics_connect_timeout_us: Microseconds that each step of connecting may take.
            multipath: With disable, refuse to become a second path. The other two mean the same.
            multipath_opts: How its bdevs choose a path.
            ctrlr_loss_timeout_sec: Seconds after which a path that stays down is given up. With 0
                or -1 it never is.
            reconnect_delay_sec: The longest pause between attempts to connect again, in seconds; 0
                means 2.
            fast_io_fail_timeout_sec: Seconds after which I/O that has no path fails, though
                attempts go on. With 0 it waits.
            keep_trying: If the target cannot be reached, keep the path and go on trying. A saved
                configuration has this for each of several paths. SPDK lacks this.
            num_io_queues: Unused: accepted for SPDK's clients, and has no effect.
            max_bdevs: Unused: accepted for SPDK's clients, and has no effect.
            allow_unrecognized_csi: Unused: accepted for SPDK's clients, and has no effect.
            prchk_reftag: Must be off: Basalt stores no metadata or protection information with a
                block.
            prchk_guard: Must be off: Basalt stores no metadata or protection information with a
                block.
            psk: The name of a key, to connect over TLS.
            dhchap_key: The name of the DH-HMAC-CHAP key with which the host proves itself.
            dhchap_ctrlr_key: The name of the key with which the subsystem proves itself in turn.
                Needs dhchap_key.

        Returns:
            The names of the bdevs that the path leads to: the controller's, n, and a namespace ID.
        """
        result: list[str] = self._call_with("bdev_nvme_attach_controller", locals())
        return result

    def bdev_nvme_set_keys(
        self,
        *,
        name: str,
        dhchap_key: str | None = None,
        dhchap_ctrlr_key: str | None = None,
    ) -> bool:
        """Replace both DH-HMAC-CHAP keys on each path of a controller; one that is left out is
        cleared. Paths that are up authenticate again. If one is refused, the call fails with -13,
        and that path connects again with the old keys.

        Args:
            name: The name that the controller was attached under.
            dhchap_key: The name of the DH-HMAC-CHAP key with which the host proves itself.
            dhchap_ctrlr_key: The name of the key with which the subsystem proves itself in turn.
                Needs dhchap_key.
        """
        result: bool = self._call_with("bdev_nvme_set_keys", locals())
        return result

    def bdev_nvme_detach_controller(
        self,
        *,
        name: str,
        trtype: str | None = None,
        traddr: str | None = None,
        adrfam: str | None = None,
        trsvcid: str | int | None = None,
        subnqn: str | None = None,
        hostaddr: str | None = None,
        hostsvcid: str | int | None = None,
    ) -> bool:
        """Detach a controller, or some of its paths. A bdev goes with its last path.

        Args:
            name: The name that the controller was attached under.
            trtype: Only the paths that have this.
            traddr: Only the paths that have this.
            adrfam: Only the paths that have this.
            trsvcid: Only the paths that have this.
            subnqn: Only the paths that have this.
            hostaddr: Only the paths that have this.
            hostsvcid: Only the paths that have this.
        """
        result: bool = self._call_with("bdev_nvme_detach_controller", locals())
        return result

    def bdev_nvme_reset_controller(self, *, name: str, cntlid: int | None = None) -> bool:
        """Reset each path of a controller in turn. Its I/O takes another path meanwhile, or waits.

        Args:
            name: The name that the controller was attached under.
            cntlid: Only the path with this controller ID.
        """
        result: bool = self._call_with("bdev_nvme_reset_controller", locals())
        return result

    def bdev_nvme_get_controllers(
        self,
        *,
        name: str | None = None,
    ) -> list[types.AttachedController]:
        """Describe every attached controller and its paths, or one.

        Args:
            name: The name that the controller was attached under.
        """
        result: list[types.AttachedController] = self._call_with(
            "bdev_nvme_get_controllers",
            locals(),
        )
        return result

    def bdev_nvme_get_controller_health_info(self, *, name: str) -> types.ControllerHealth:
        """Read a controller's health log. Counts stop at the largest integer that JSON carries
        here.

        Args:
            name: The name that the controller was attached under.
        """
        result: types.ControllerHealth = self._call_with(
            "bdev_nvme_get_controller_health_info",
            locals(),
        )
        return result

    def bdev_nvme_get_io_paths(self, *, name: str | None = None) -> types.IoPaths:
        """Describe the paths of every NVMe bdev, or of one, as each reactor has them.

        Args:
            name: The bdev's name.
        """
        result: types.IoPaths = self._call_with("bdev_nvme_get_io_paths", locals())
        return result

    def bdev_nvme_set_multipath_policy(
        self,
        *,
        name: str,
        policy: types.MultipathPolicy,
        selector: types.PathSelector | None = None,
        rr_min_io: int | None = None,
    ) -> bool:
        """Set how an NVMe bdev chooses among its paths.

        Args:
            name: The bdev's name, alias or UUID.
            policy: Use the best path alone, or all that are as good.
            selector: How active_active chooses among them. Left out, round_robin.
            rr_min_io: Requests that round_robin sends down a path before it turns to the next. Left
                out, 1.
        """
        result: bool = self._call_with("bdev_nvme_set_multipath_policy", locals())
        return result

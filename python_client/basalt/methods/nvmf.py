# Generated from rpc/schema by generate.py. Do not edit.
from .. import types
from ..connection import Connection


class NvmfMethods(Connection):
    """NVMe-oF target."""

    def nvmf_set_config(
        self,
        *,
        discovery_filter: str | None = None,
        admin_cmd_passthru: types.AdminPassthruParams | None = None,
        poll_groups_mask: str | None = None,
        dhchap_digests: list[types.DhchapDigest] | None = None,
        dhchap_dhgroups: list[types.DhchapGroup] | None = None,
        max_unadmitted: int | None = None,
        dup_host_policy: types.DupHostPolicy | None = None,
        acceptor_poll_rate: int | None = None,
    ) -> bool:
        """Set options of the whole target.

        Args:
            discovery_filter: What a listener must share with the one that a host asks through, to
                be shown to it in discovery: match_any, or any of transport, address and svcid,
                joined by commas.
            admin_cmd_passthru: Unused: accepted for SPDK's clients, and has no effect.
            poll_groups_mask: Unused: accepted for SPDK's clients, and has no effect.
            dhchap_digests: The hashes that DH-HMAC-CHAP may use. At first, all.
            dhchap_dhgroups: The Diffie-Hellman groups that it may use. At first, all.
            max_unadmitted: The most connections that have yet to connect and authenticate. At
                first, 4096. SPDK lacks this.
            dup_host_policy: Unused: accepted for SPDK's clients, and has no effect.
            acceptor_poll_rate: Unused: accepted for SPDK's clients, and has no effect.
        """
        result: bool = self._call_with("nvmf_set_config", locals())
        return result

    def nvmf_set_max_subsystems(self, *, max_subsystems: int) -> bool:
        """Limit the number of subsystems.

        Args:
            max_subsystems: The limit.
        """
        result: bool = self._call_with("nvmf_set_max_subsystems", locals())
        return result

    def nvmf_create_transport(
        self,
        *,
        trtype: str,
        max_queue_depth: int | None = None,
        max_io_qpairs_per_ctrlr: int | None = None,
        max_qpairs_per_ctrlr: int | None = None,
        in_capsule_data_size: int | None = None,
        max_io_size: int | None = None,
        max_aq_depth: int | None = None,
        c2h_success: bool | None = None,
        sock_priority: int | None = None,
        ack_timeout: int | None = None,
        kas: int | None = None,
        min_kato: int | None = None,
        no_srq: bool | None = None,
        max_srq_depth: int | None = None,
        num_cqe: int | None = None,
        dif_insert_or_strip: bool | None = None,
        tgt_name: str | None = None,
        io_unit_size: int | None = None,
        num_shared_buffers: int | None = None,
        buf_cache_size: int | None = None,
        iobuf_small_cache_size: int | None = None,
        iobuf_large_cache_size: int | None = None,
        zcopy: bool | None = None,
        acceptor_backlog: int | None = None,
        acceptor_poll_rate: int | None = None,
        abort_timeout_sec: int | None = None,
        no_wr_batching: bool | None = None,
        control_msg_num: int | None = None,
        data_wr_pool_size: int | None = None,
        disable_mappable_bar0: bool | None = None,
        disable_adaptive_irq: bool | None = None,
        disable_shadow_doorbells: bool | None = None,
        disable_command_passthru: bool | None = None,
        masked_oncs: list[str] | None = None,
        masked_fuses: list[str] | None = None,
    ) -> bool:
        """Start a transport, so that subsystems can listen on it.

        Args:
            trtype: The transport, in any case: TCP or RDMA.
            max_queue_depth: Entries in an I/O queue. Default: 128.
            max_io_qpairs_per_ctrlr: I/O queues that one controller may have. Default: 127.
            max_qpairs_per_ctrlr: The old form of max_io_qpairs_per_ctrlr, which counts the admin
                queue too.
            in_capsule_data_size: Bytes of data that a write may carry with its command. Default:
                4096.
            max_io_size: Bytes that one command may transfer. Default: 131072.
            max_aq_depth: Entries in an admin queue. Default: 128.
            c2h_success: Let a read's data stand for its completion, with hosts that have turned off
                submission queue flow control. Default: true.
            sock_priority: SO_PRIORITY of each connection. Default: 0.
            ack_timeout: Milliseconds that sent data may go unacknowledged; 0 leaves it to the
                kernel. Default: 0.
            kas: The keep-alive timer's step, in units of 100 ms. Default: 1.
            min_kato: The shortest keep-alive timeout, in milliseconds. Default: 0.
            no_srq: RDMA: give each queue receives of its own, even where the device can share them.
            max_srq_depth: RDMA: the most receives that the queues of one reactor and device share.
                Left out, 4096.
            num_cqe: RDMA: the entries that a completion queue starts with to spare. Left out,
                32768.
            dif_insert_or_strip: Must be off: Basalt stores no metadata or protection information
                with a block.
            tgt_name: Unused: accepted for SPDK's clients, and has no effect.
            io_unit_size: Unused: accepted for SPDK's clients, and has no effect.
            num_shared_buffers: Unused: accepted for SPDK's clients, and has no effect.
            buf_cache_size: Unused: accepted for SPDK's clients, and has no effect.
            iobuf_small_cache_size: Unused: accepted for SPDK's clients, and has no effect.
            iobuf_large_cache_size: Unused: accepted for SPDK's clients, and has no effect.
            zcopy: Unused: accepted for SPDK's clients, and has no effect.
            acceptor_backlog: Unused: accepted for SPDK's clients, and has no effect.
            acceptor_poll_rate: Unused: accepted for SPDK's clients, and has no effect.
            abort_timeout_sec: Unused: accepted for SPDK's clients, and has no effect.
            no_wr_batching: Unused: accepted for SPDK's clients, and has no effect.
            control_msg_num: Unused: accepted for SPDK's clients, and has no effect.
            data_wr_pool_size: Unused: accepted for SPDK's clients, and has no effect.
            disable_mappable_bar0: Unused: accepted for SPDK's clients, and has no effect.
            disable_adaptive_irq: Unused: accepted for SPDK's clients, and has no effect.
            disable_shadow_doorbells: Unused: accepted for SPDK's clients, and has no effect.
            disable_command_passthru: Unused: accepted for SPDK's clients, and has no effect.
            masked_oncs: Unused: accepted for SPDK's clients, and has no effect.
            masked_fuses: Unused: accepted for SPDK's clients, and has no effect.
        """
        result: bool = self._call_with("nvmf_create_transport", locals())
        return result

    def nvmf_get_transports(
        self,
        *,
        trtype: str | None = None,
        tgt_name: str | None = None,
    ) -> list[types.NvmfCreateTransport]:
        """Report the options of every transport that has been started, or of one.

        Args:
            trtype: The transport, in any case.
            tgt_name: Unused: accepted for SPDK's clients, and has no effect.
        """
        result: list[types.NvmfCreateTransport] = self._call_with("nvmf_get_transports", locals())
        return result

    def nvmf_get_stats(self, *, tgt_name: str | None = None) -> types.NvmfStats:
        """Report each reactor's queues and commands.

        Args:
            tgt_name: Unused: accepted for SPDK's clients, and has no effect.
        """
        result: types.NvmfStats = self._call_with("nvmf_get_stats", locals())
        return result

    def nvmf_get_host_stats(self) -> types.HostStats:
        """Report the reads and writes of each subsystem, and of each connected host. SPDK lacks
        this.
        """
        result: types.HostStats = self._call_with("nvmf_get_host_stats", locals())
        return result

    def nvmf_create_subsystem(
        self,
        *,
        nqn: str,
        serial_number: str | None = None,
        model_number: str | None = None,
        max_namespaces: int | None = None,
        allow_any_host: bool | None = None,
        ana_reporting: bool | None = None,
        min_cntlid: int | None = None,
        max_cntlid: int | None = None,
        dmrsl: int | None = None,
        wzsl: int | None = None,
        max_discard_size_kib: int | None = None,
        max_write_zeroes_size_kib: int | None = None,
        passthrough: bool | None = None,
        enable_nssr: bool | None = None,
        tgt_name: str | None = None,
    ) -> bool:
        """Create a subsystem. It admits no host until told to.

        Args:
            nqn: An NQN for it.
            serial_number: Up to 20 ASCII characters. Left out, one is made from the NQN.
            model_number: Up to 40 ASCII characters.
            max_namespaces: The highest namespace ID; 0 also means 32. Default: 32.
            allow_any_host: Admit every host. Default: false.
            ana_reporting: Tell hosts each path's ANA state, for multipath. Default: false.
            min_cntlid: The lowest controller ID to use. Default: 1.
            max_cntlid: The highest controller ID to use. Default: 65519.
            dmrsl: Blocks that one deallocated range may cover.
            wzsl: The longest Write Zeroes, as a power of two of 4 KiB pages.
            max_discard_size_kib: The old form of dmrsl, in KiB.
            max_write_zeroes_size_kib: The old form of wzsl, in KiB.
            passthrough: Must be off: Basalt carries out each command itself, and passes none to an
                NVMe device.
            enable_nssr: Unused: accepted for SPDK's clients, and has no effect.
            tgt_name: Unused: accepted for SPDK's clients, and has no effect.
        """
        result: bool = self._call_with("nvmf_create_subsystem", locals())
        return result

    def nvmf_delete_subsystem(self, *, nqn: str, tgt_name: str | None = None) -> bool:
        """Delete a subsystem and disconnect its hosts. Its bdevs stay.

        Args:
            nqn: The subsystem's NQN.
            tgt_name: Unused: accepted for SPDK's clients, and has no effect.
        """
        result: bool = self._call_with("nvmf_delete_subsystem", locals())
        return result

    def nvmf_get_subsystems(
        self,
        *,
        nqn: str | None = None,
        tgt_name: str | None = None,
    ) -> list[types.Subsystem]:
        """Describe every subsystem, the discovery subsystem first, or one.

        Args:
            nqn: The subsystem's NQN.
            tgt_name: Unused: accepted for SPDK's clients, and has no effect.
        """
        result: list[types.Subsystem] = self._call_with("nvmf_get_subsystems", locals())
        return result

    def nvmf_subsystem_get_controllers(
        self,
        *,
        nqn: str,
        tgt_name: str | None = None,
    ) -> list[types.Controller]:
        """List a subsystem's controllers: one for each association with a host.

        Args:
            nqn: The subsystem's NQN.
            tgt_name: Unused: accepted for SPDK's clients, and has no effect.
        """
        result: list[types.Controller] = self._call_with("nvmf_subsystem_get_controllers", locals())
        return result

    def nvmf_subsystem_get_qpairs(
        self,
        *,
        nqn: str,
        tgt_name: str | None = None,
    ) -> list[types.Qpair]:
        """List the queues that hosts have connected to a subsystem.

        Args:
            nqn: The subsystem's NQN.
            tgt_name: Unused: accepted for SPDK's clients, and has no effect.
        """
        result: list[types.Qpair] = self._call_with("nvmf_subsystem_get_qpairs", locals())
        return result

    def nvmf_subsystem_add_ns(
        self,
        *,
        nqn: str,
        namespace: types.NamespaceParams,
        tgt_name: str | None = None,
    ) -> int:
        """Offer a bdev to a subsystem's hosts as a namespace.

        Args:
            nqn: The subsystem's NQN.
            namespace: The bdev, and how hosts will know it.
            tgt_name: Unused: accepted for SPDK's clients, and has no effect.

        Returns:
            The namespace ID.
        """
        result: int = self._call_with("nvmf_subsystem_add_ns", locals())
        return result

    def nvmf_subsystem_remove_ns(self, *, nqn: str, nsid: int, tgt_name: str | None = None) -> bool:
        """Take a namespace out of a subsystem. Its bdev stays.

        Args:
            nqn: The subsystem's NQN.
            nsid: The namespace's ID.
            tgt_name: Unused: accepted for SPDK's clients, and has no effect.
        """
        result: bool = self._call_with("nvmf_subsystem_remove_ns", locals())
        return result

    def nvmf_subsystem_set_ns_ana_group(
        self,
        *,
        nqn: str,
        nsid: int,
        anagrpid: int,
        tgt_name: str | None = None,
    ) -> bool:
        """Move a namespace to another ANA group.

        Args:
            nqn: The subsystem's NQN.
            nsid: The namespace's ID.
            anagrpid: The group, from 1 to the subsystem's max_namespaces.
            tgt_name: Unused: accepted for SPDK's clients, and has no effect.
        """
        result: bool = self._call_with("nvmf_subsystem_set_ns_ana_group", locals())
        return result

    def nvmf_ns_add_host(
        self,
        *,
        nqn: str,
        nsid: int,
        host: str,
        tgt_name: str | None = None,
    ) -> bool:
        """Show a host a namespace that was added with no_auto_visible.

        Args:
            nqn: The subsystem's NQN.
            nsid: The namespace's ID.
            host: The host's NQN.
            tgt_name: Unused: accepted for SPDK's clients, and has no effect.
        """
        result: bool = self._call_with("nvmf_ns_add_host", locals())
        return result

    def nvmf_ns_remove_host(
        self,
        *,
        nqn: str,
        nsid: int,
        host: str,
        tgt_name: str | None = None,
    ) -> bool:
        """Hide such a namespace from a host again. Answers when the host's commands to it have
        ended.

        Args:
            nqn: The subsystem's NQN.
            nsid: The namespace's ID.
            host: The host's NQN.
            tgt_name: Unused: accepted for SPDK's clients, and has no effect.
        """
        result: bool = self._call_with("nvmf_ns_remove_host", locals())
        return result

    def nvmf_subsystem_add_listener(
        self,
        *,
        nqn: str,
        listen_address: types.AddressParams | types.Address,
        ana_state: types.AnaState | None = None,
        secure_channel: bool | None = None,
        sock_impl: str | None = None,
        numa_id: int | None = None,
        tgt_name: str | None = None,
    ) -> bool:
        """Let hosts reach a subsystem at an address.

        Args:
            nqn: The subsystem's NQN.
            listen_address: Where to listen.
            ana_state: The state in which every ANA group starts on this path. Default: "optimized".
            secure_channel: Admit hosts here only over TLS.
            sock_impl: ssl means the same as secure_channel. Any other has no effect.
            numa_id: Unused: accepted for SPDK's clients, and has no effect.
            tgt_name: Unused: accepted for SPDK's clients, and has no effect.
        """
        result: bool = self._call_with("nvmf_subsystem_add_listener", locals())
        return result

    def nvmf_subsystem_remove_listener(
        self,
        *,
        nqn: str,
        listen_address: types.AddressParams | types.Address,
        tgt_name: str | None = None,
    ) -> bool:
        """Stop serving a subsystem at an address.

        Args:
            nqn: The subsystem's NQN.
            listen_address: The listener's address.
            tgt_name: Unused: accepted for SPDK's clients, and has no effect.
        """
        result: bool = self._call_with("nvmf_subsystem_remove_listener", locals())
        return result

    def nvmf_subsystem_listener_set_ana_state(
        self,
        *,
        nqn: str,
        listen_address: types.AddressParams | types.Address,
        ana_state: types.AnaState,
        anagrpid: int | None = None,
        tgt_name: str | None = None,
    ) -> bool:
        """Change the ANA state of the path through one listener.

        Args:
            nqn: The subsystem's NQN.
            listen_address: The listener's address.
            ana_state: The new state.
            anagrpid: The group to change; 0 means all. Default: 0.
            tgt_name: Unused: accepted for SPDK's clients, and has no effect.
        """
        result: bool = self._call_with("nvmf_subsystem_listener_set_ana_state", locals())
        return result

    def nvmf_subsystem_get_listeners(
        self,
        *,
        nqn: str,
        tgt_name: str | None = None,
    ) -> list[types.Listener]:
        """List a subsystem's listeners and their ANA states.

        Args:
            nqn: The subsystem's NQN.
            tgt_name: Unused: accepted for SPDK's clients, and has no effect.
        """
        result: list[types.Listener] = self._call_with("nvmf_subsystem_get_listeners", locals())
        return result

    def nvmf_subsystem_add_host(
        self,
        *,
        nqn: str,
        host: str,
        psk: str | None = None,
        dhchap_key: str | None = None,
        dhchap_ctrlr_key: str | None = None,
        tgt_name: str | None = None,
    ) -> bool:
        """Admit a host to a subsystem.

        Args:
            nqn: The subsystem's NQN.
            host: The host's NQN.
            psk: The name of the key with which the host may use TLS.
            dhchap_key: The name of the DH-HMAC-CHAP key with which the host proves itself.
            dhchap_ctrlr_key: The name of the key with which the subsystem proves itself in turn.
                Needs dhchap_key.
            tgt_name: Unused: accepted for SPDK's clients, and has no effect.
        """
        result: bool = self._call_with("nvmf_subsystem_add_host", locals())
        return result

    def nvmf_subsystem_set_keys(
        self,
        *,
        nqn: str,
        host: str,
        dhchap_key: str | None = None,
        dhchap_ctrlr_key: str | None = None,
        psk: str | None = None,
        tgt_name: str | None = None,
    ) -> bool:
        """Replace both DH-HMAC-CHAP keys of a host; one that is left out is cleared. Its
        connections stay.

        Args:
            nqn: The subsystem's NQN.
            host: The host's NQN.
            dhchap_key: The name of the DH-HMAC-CHAP key with which the host proves itself.
            dhchap_ctrlr_key: The name of the key with which the subsystem proves itself in turn.
                Needs dhchap_key.
            psk: Replace its TLS key; an empty name clears it. Left out, it stays. Given alone, the
                other two stay. SPDK lacks this.
            tgt_name: Unused: accepted for SPDK's clients, and has no effect.
        """
        result: bool = self._call_with("nvmf_subsystem_set_keys", locals())
        return result

    def nvmf_subsystem_remove_host(
        self,
        *,
        nqn: str,
        host: str,
        timeout_ms: int | None = None,
        tgt_name: str | None = None,
    ) -> bool:
        """Stop admitting a host to a subsystem, and disconnect it.

        Args:
            nqn: The subsystem's NQN.
            host: The host's NQN.
            timeout_ms: Milliseconds to wait for its connections to close. Default: 10000.
            tgt_name: Unused: accepted for SPDK's clients, and has no effect.
        """
        result: bool = self._call_with("nvmf_subsystem_remove_host", locals())
        return result

    def nvmf_subsystem_allow_any_host(
        self,
        *,
        nqn: str,
        allow_any_host: bool,
        tgt_name: str | None = None,
    ) -> bool:
        """Open a subsystem to every host, or only to those that were added.

        Args:
            nqn: The subsystem's NQN.
            allow_any_host: Admit every host.
            tgt_name: Unused: accepted for SPDK's clients, and has no effect.
        """
        result: bool = self._call_with("nvmf_subsystem_allow_any_host", locals())
        return result

    def nvmf_discovery_add_referral(
        self,
        *,
        address: types.AddressParams | types.Address,
        secure_channel: bool | None = None,
        subnqn: str | None = None,
        tgt_name: str | None = None,
    ) -> bool:
        """Point hosts that ask for discovery to another target.

        Args:
            address: The other target's address.
            secure_channel: Tell hosts that it requires TLS. Default: false.
            subnqn: The subsystem to point to. Left out, its discovery subsystem.
            tgt_name: Unused: accepted for SPDK's clients, and has no effect.
        """
        result: bool = self._call_with("nvmf_discovery_add_referral", locals())
        return result

    def nvmf_discovery_remove_referral(
        self,
        *,
        address: types.AddressParams | types.Address,
        subnqn: str | None = None,
        tgt_name: str | None = None,
    ) -> bool:
        """Withdraw a referral.

        Args:
            address: The referral's address.
            subnqn: The subsystem that it points to. Left out, the discovery subsystem.
            tgt_name: Unused: accepted for SPDK's clients, and has no effect.
        """
        result: bool = self._call_with("nvmf_discovery_remove_referral", locals())
        return result

    def nvmf_discovery_get_referrals(
        self,
        *,
        tgt_name: str | None = None,
    ) -> list[types.NvmfDiscoveryAddReferral]:
        """List the referrals.

        Args:
            tgt_name: Unused: accepted for SPDK's clients, and has no effect.
        """
        result: list[types.NvmfDiscoveryAddReferral] = self._call_with(
            "nvmf_discovery_get_referrals",
            locals(),
        )
        return result

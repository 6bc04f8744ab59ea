# Generated from rpc/schema by generate.py. Do not edit.
from .. import types
from ..connection import Connection


class IscsiMethods(Connection):
    """iSCSI target."""

    def iscsi_set_options(
        self,
        *,
        node_base: str | None = None,
        nop_timeout: int | None = None,
        nop_in_interval: int | None = None,
        disable_chap: bool | None = None,
        require_chap: bool | None = None,
        mutual_chap: bool | None = None,
        chap_group: int | None = None,
        max_sessions: int | None = None,
        default_time2wait: int | None = None,
        first_burst_length: int | None = None,
        immediate_data: bool | None = None,
        auth_file: str | None = None,
        allow_duplicated_isid: bool | None = None,
        max_queue_depth: int | None = None,
        max_connections_per_session: int | None = None,
        default_time2retain: int | None = None,
        error_recovery_level: int | None = None,
        max_large_datain_per_connection: int | None = None,
        max_r2t_per_connection: int | None = None,
        pdu_pool_size: int | None = None,
        immediate_data_pool_size: int | None = None,
        data_out_pool_size: int | None = None,
    ) -> bool:
        """Set options of the whole iSCSI target, for later logins. Those left out stay as they are.

        Args:
            node_base: What goes before a target's name, unless that starts with iqn., eui. or naa.
                At first, iqn.2016-06.io.spdk.
            nop_timeout: Seconds that an initiator has to answer a ping; 0 for no pings. At first,
                60.
            nop_in_interval: Seconds of silence after which it is pinged; 0 for never. At first, 30.
            disable_chap: For discovery; see iscsi_set_discovery_auth.
            require_chap: The same.
            mutual_chap: The same.
            chap_group: The same.
            max_sessions: The most sessions, not counting those for discovery. At first, 4096.
            default_time2wait: Seconds that an initiator is to wait before it logs in again. At
                first, 0.
            first_burst_length: Bytes that a write may send without being asked. At first, 65536.
            immediate_data: Let a write carry data with its command. At first, true.
            auth_file: Must be off: Basalt takes its secrets from iscsi_create_auth_group.
            allow_duplicated_isid: Must be off: a second login with the same ISID always replaces
                the first.
            max_queue_depth: Unused: accepted for SPDK's clients, and has no effect.
            max_connections_per_session: Unused: accepted for SPDK's clients, and has no effect.
            default_time2retain: Unused: accepted for SPDK's clients, and has no effect.
            error_recovery_level: Unused: accepted for SPDK's clients, and has no effect.
            max_large_datain_per_connection: Unused: accepted for SPDK's clients, and has no effect.
            max_r2t_per_connection: Unused: accepted for SPDK's clients, and has no effect.
            pdu_pool_size: Unused: accepted for SPDK's clients, and has no effect.
            immediate_data_pool_size: Unused: accepted for SPDK's clients, and has no effect.
            data_out_pool_size: Unused: accepted for SPDK's clients, and has no effect.
        """
        result: bool = self._call_with("iscsi_set_options", locals())
        return result

    def iscsi_get_options(self) -> types.IscsiOptions:
        """Report the options of the whole iSCSI target."""
        result: types.IscsiOptions = self._call_with("iscsi_get_options", locals())
        return result

    def iscsi_set_discovery_auth(
        self,
        *,
        disable_chap: bool | None = None,
        require_chap: bool | None = None,
        mutual_chap: bool | None = None,
        chap_group: int | None = None,
    ) -> bool:
        """Say how initiators authenticate for discovery, where the portal group does not.

        Args:
            disable_chap: Refuse to use CHAP. Default: false.
            require_chap: Admit no one without CHAP. Default: false.
            mutual_chap: Admit no one who does not challenge the target in turn. Needs require_chap.
                Default: false.
            chap_group: The tag of the auth group that has the secrets. Default: 0.
        """
        result: bool = self._call_with("iscsi_set_discovery_auth", locals())
        return result

    def iscsi_create_auth_group(
        self,
        *,
        tag: int,
        secrets: list[types.IscsiSecretParams | types.IscsiSecret] | None = None,
    ) -> bool:
        """Create a group of CHAP secrets.

        Args:
            tag: A number for it.
            secrets: Its first secrets.
        """
        result: bool = self._call_with("iscsi_create_auth_group", locals())
        return result

    def iscsi_delete_auth_group(self, *, tag: int) -> bool:
        """Delete an auth group. Sessions stay, but no one logs in with its secrets.

        Args:
            tag: The auth group's tag.
        """
        result: bool = self._call_with("iscsi_delete_auth_group", locals())
        return result

    def iscsi_get_auth_groups(self) -> list[types.IscsiAuthGroup]:
        """List the auth groups. Secrets are shown as the files that hold them."""
        result: list[types.IscsiAuthGroup] = self._call_with("iscsi_get_auth_groups", locals())
        return result

    def iscsi_auth_group_add_secret(
        self,
        *,
        tag: int,
        user: str,
        secret: str | None = None,
        secret_file: str | None = None,
        muser: str | None = None,
        msecret: str | None = None,
        msecret_file: str | None = None,
    ) -> bool:
        """Add a user's secret to an auth group.

        Args:
            tag: The auth group's tag.
            user: The name that the initiator gives.
            secret: Its secret, which the daemon writes to a file that only it can read.
            secret_file: In place of secret, the absolute path of such a file. SPDK lacks this.
            muser: For mutual CHAP, the name that the target gives.
            msecret: The target's secret, which must be another.
            msecret_file: In place of msecret, a file. SPDK lacks this.
        """
        result: bool = self._call_with("iscsi_auth_group_add_secret", locals())
        return result

    def iscsi_auth_group_has_secret(
        self,
        *,
        tag: int,
        user: str,
        secret: str | None = None,
        secret_file: str | None = None,
        muser: str | None = None,
        msecret: str | None = None,
        msecret_file: str | None = None,
    ) -> bool:
        """Say whether an auth group has that user, with the same secrets. SPDK lacks this.

        Args:
            tag: The auth group's tag.
            user: The name that the initiator gives.
            secret: Its secret, which the daemon writes to a file that only it can read.
            secret_file: In place of secret, the absolute path of such a file. SPDK lacks this.
            muser: For mutual CHAP, the name that the target gives.
            msecret: The target's secret, which must be another.
            msecret_file: In place of msecret, a file. SPDK lacks this.
        """
        result: bool = self._call_with("iscsi_auth_group_has_secret", locals())
        return result

    def iscsi_auth_group_remove_secret(self, *, tag: int, user: str) -> bool:
        """Remove a user's secret, and any file that the daemon wrote for it. Sessions stay.

        Args:
            tag: The auth group's tag.
            user: The name that the initiator gives.
        """
        result: bool = self._call_with("iscsi_auth_group_remove_secret", locals())
        return result

    def iscsi_create_portal_group(
        self,
        *,
        tag: int,
        portals: list[types.IscsiPortalParams | types.IscsiPortal],
        private: bool | None = None,
        wait: bool | None = None,
        discovery_auth: types.IscsiAuthParams | types.IscsiAuth | None = None,
    ) -> bool:
        """Listen on one or more addresses.

        Args:
            tag: A number for it, which initiators see.
            portals: Where it listens.
            private: Leave it out of discovery. Default: false.
            wait: Accept no connection until iscsi_start_portal_group. Default: false.
            discovery_auth: As iscsi_portal_group_set_auth takes it. SPDK lacks this.
        """
        result: bool = self._call_with("iscsi_create_portal_group", locals())
        return result

    def iscsi_start_portal_group(self, *, tag: int) -> bool:
        """Let a portal group that was created with wait accept connections.

        Args:
            tag: The portal group's tag.
        """
        result: bool = self._call_with("iscsi_start_portal_group", locals())
        return result

    def iscsi_portal_group_set_auth(
        self,
        *,
        tag: int,
        disable_chap: bool | None = None,
        require_chap: bool | None = None,
        mutual_chap: bool | None = None,
        chap_group: int | None = None,
    ) -> bool:
        """Say how initiators authenticate for discovery through one portal group.

        Args:
            tag: The portal group's tag.
            disable_chap: Refuse to use CHAP. Default: false.
            require_chap: Admit no one without CHAP. Default: false.
            mutual_chap: Admit no one who does not challenge the target in turn. Needs require_chap.
                Default: false.
            chap_group: The tag of the auth group that has the secrets. Default: 0.
        """
        result: bool = self._call_with("iscsi_portal_group_set_auth", locals())
        return result

    def iscsi_delete_portal_group(self, *, tag: int) -> bool:
        """Delete a portal group and the targets' maps of it, and end the sessions that came through
        it.

        Args:
            tag: The portal group's tag.
        """
        result: bool = self._call_with("iscsi_delete_portal_group", locals())
        return result

    def iscsi_get_portal_groups(self) -> list[types.IscsiCreatePortalGroup]:
        """List the portal groups."""
        result: list[types.IscsiCreatePortalGroup] = self._call_with(
            "iscsi_get_portal_groups",
            locals(),
        )
        return result

    def iscsi_create_initiator_group(
        self,
        *,
        tag: int,
        initiators: list[str],
        netmasks: list[str],
    ) -> bool:
        """Create a group of initiators. One belongs to it if both its name and its address do.

        Args:
            tag: A number for it.
            initiators: Initiators' names, or ANY. A ! before one keeps it out.
            netmasks: Addresses, or networks such as 192.0.2.0/24 and [2001:db8::]/64, or ANY.
        """
        result: bool = self._call_with("iscsi_create_initiator_group", locals())
        return result

    def iscsi_initiator_group_add_initiators(
        self,
        *,
        tag: int,
        initiators: list[str] | None = None,
        netmasks: list[str] | None = None,
    ) -> bool:
        """Add names or networks to an initiator group.

        Args:
            tag: The initiator group's tag.
            initiators: Initiators' names, or ANY. A ! before one keeps it out.
            netmasks: Addresses, or networks such as 192.0.2.0/24 and [2001:db8::]/64, or ANY.
        """
        result: bool = self._call_with("iscsi_initiator_group_add_initiators", locals())
        return result

    def iscsi_initiator_group_remove_initiators(
        self,
        *,
        tag: int,
        initiators: list[str] | None = None,
        netmasks: list[str] | None = None,
    ) -> bool:
        """Remove names or networks from an initiator group, and end the sessions that needed them.

        Args:
            tag: The initiator group's tag.
            initiators: Initiators' names, or ANY. A ! before one keeps it out.
            netmasks: Addresses, or networks such as 192.0.2.0/24 and [2001:db8::]/64, or ANY.
        """
        result: bool = self._call_with("iscsi_initiator_group_remove_initiators", locals())
        return result

    def iscsi_delete_initiator_group(self, *, tag: int) -> bool:
        """Delete an initiator group and the targets' maps of it, and end the sessions that needed
        it.

        Args:
            tag: The initiator group's tag.
        """
        result: bool = self._call_with("iscsi_delete_initiator_group", locals())
        return result

    def iscsi_get_initiator_groups(self) -> list[types.IscsiCreateInitiatorGroup]:
        """List the initiator groups."""
        result: list[types.IscsiCreateInitiatorGroup] = self._call_with(
            "iscsi_get_initiator_groups",
            locals(),
        )
        return result

    def iscsi_create_target_node(
        self,
        *,
        name: str,
        alias_name: str,
        luns: list[types.IscsiLunParams],
        pg_ig_maps: list[types.IscsiMapParams | types.IscsiMap],
        queue_depth: int,
        disable_chap: bool | None = None,
        require_chap: bool | None = None,
        mutual_chap: bool | None = None,
        chap_group: int | None = None,
        header_digest: bool | None = None,
        data_digest: bool | None = None,
    ) -> bool:
        """Create a target, which serves bdevs as its LUNs.

        Args:
            name: An IQN for it, or a word to go after node_base.
            alias_name: A name for people to read.
            luns: Its disks.
            pg_ig_maps: Which initiator groups may log in through which portal groups.
            queue_depth: The commands that a session may have under way. More than 1024 means that,
                and 0 means 64.
            disable_chap: Refuse to use CHAP. Default: false.
            require_chap: Admit no one without CHAP. Default: false.
            mutual_chap: Admit no one who does not challenge the target in turn. Needs require_chap.
                Default: false.
            chap_group: The tag of the auth group that has the secrets. Default: 0.
            header_digest: Admit no one without header digests. Otherwise the initiator chooses.
                Default: false.
            data_digest: The same, for data digests. Default: false.
        """
        result: bool = self._call_with("iscsi_create_target_node", locals())
        return result

    def iscsi_target_node_add_lun(
        self,
        *,
        name: str,
        bdev_name: str,
        lun_id: int | None = None,
        bdev_uuid: str | None = None,
        reservations: types.ScsiReservationsParams | types.ScsiReservations | None = None,
    ) -> bool:
        """Serve one more bdev. Initiators that are logged in get a unit attention.

        Args:
            name: The target's name, with or without node_base.
            bdev_name: The bdev to serve.
            lun_id: Its number; -1 for the lowest that is free. Default: -1.
            bdev_uuid: Fail unless the bdev, or the disk that it lies on, has this UUID. SPDK lacks
                this.
            reservations: Those that it starts with, as iscsi_get_target_nodes shows them. SPDK
                lacks this.
        """
        result: bool = self._call_with("iscsi_target_node_add_lun", locals())
        return result

    def iscsi_target_node_remove_lun(self, *, name: str, lun_id: int) -> bool:
        """Stop serving a bdev, which stays. SPDK lacks this.

        Args:
            name: The target's name, with or without node_base.
            lun_id: The LUN's number.
        """
        result: bool = self._call_with("iscsi_target_node_remove_lun", locals())
        return result

    def iscsi_target_node_set_auth(
        self,
        *,
        name: str,
        disable_chap: bool | None = None,
        require_chap: bool | None = None,
        mutual_chap: bool | None = None,
        chap_group: int | None = None,
    ) -> bool:
        """Say how initiators authenticate to a target. Sessions stay.

        Args:
            name: The target's name, with or without node_base.
            disable_chap: Refuse to use CHAP. Default: false.
            require_chap: Admit no one without CHAP. Default: false.
            mutual_chap: Admit no one who does not challenge the target in turn. Needs require_chap.
                Default: false.
            chap_group: The tag of the auth group that has the secrets. Default: 0.
        """
        result: bool = self._call_with("iscsi_target_node_set_auth", locals())
        return result

    def iscsi_target_node_add_pg_ig_maps(
        self,
        *,
        name: str,
        pg_ig_maps: list[types.IscsiMapParams | types.IscsiMap],
    ) -> bool:
        """Let more initiator groups log in to a target, or through more portal groups.

        Args:
            name: The target's name, with or without node_base.
            pg_ig_maps: Which initiator groups may log in through which portal groups.
        """
        result: bool = self._call_with("iscsi_target_node_add_pg_ig_maps", locals())
        return result

    def iscsi_target_node_remove_pg_ig_maps(
        self,
        *,
        name: str,
        pg_ig_maps: list[types.IscsiMapParams | types.IscsiMap],
    ) -> bool:
        """Remove maps from a target, and end the sessions that needed them.

        Args:
            name: The target's name, with or without node_base.
            pg_ig_maps: Which initiator groups may log in through which portal groups.
        """
        result: bool = self._call_with("iscsi_target_node_remove_pg_ig_maps", locals())
        return result

    def iscsi_delete_target_node(self, *, name: str) -> bool:
        """Delete a target and end its sessions. Its bdevs stay.

        Args:
            name: The target's name, with or without node_base.
        """
        result: bool = self._call_with("iscsi_delete_target_node", locals())
        return result

    def iscsi_get_target_nodes(self) -> list[types.IscsiTargetNode]:
        """List the targets."""
        result: list[types.IscsiTargetNode] = self._call_with("iscsi_get_target_nodes", locals())
        return result

    def iscsi_get_connections(self) -> list[types.IscsiConnection]:
        """List the initiators that are logged in. Each session has one connection."""
        result: list[types.IscsiConnection] = self._call_with("iscsi_get_connections", locals())
        return result

    def iscsi_get_stats(self) -> types.IscsiStats:
        """Count the connections, by their state."""
        result: types.IscsiStats = self._call_with("iscsi_get_stats", locals())
        return result

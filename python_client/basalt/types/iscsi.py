# Generated from rpc/schema by generate.py. Do not edit.
from typing import Literal, NotRequired, TypedDict


class IscsiOptions(TypedDict):
    node_base: str
    nop_timeout: int
    nop_in_interval: int
    disable_chap: bool
    require_chap: bool
    mutual_chap: bool
    chap_group: int
    max_sessions: int
    default_time2wait: int
    first_burst_length: int
    immediate_data: bool
    # This and the rest never change.
    max_queue_depth: int
    max_connections_per_session: int
    default_time2retain: int
    error_recovery_level: int
    allow_duplicated_isid: bool
    # This and the rest are 0: there is no such limit.
    max_large_datain_per_connection: int
    max_r2t_per_connection: int
    pdu_pool_size: int
    immediate_data_pool_size: int
    data_out_pool_size: int


class IscsiSecret(TypedDict):
    # The name that the initiator gives.
    user: str
    # Its secret, which the daemon writes to a file that only it can read.
    secret: NotRequired[str]
    # In place of secret, the absolute path of such a file. SPDK lacks this.
    secret_file: NotRequired[str]
    # For mutual CHAP, the name that the target gives.
    muser: NotRequired[str]
    # The target's secret, which must be another.
    msecret: NotRequired[str]
    # In place of msecret, a file. SPDK lacks this.
    msecret_file: NotRequired[str]


class IscsiSecretParams(TypedDict):
    # The name that the initiator gives.
    user: str
    # Its secret, which the daemon writes to a file that only it can read.
    secret: NotRequired[str]
    # In place of secret, the absolute path of such a file. SPDK lacks this.
    secret_file: NotRequired[str]
    # For mutual CHAP, the name that the target gives.
    muser: NotRequired[str]
    # The target's secret, which must be another.
    msecret: NotRequired[str]
    # In place of msecret, a file. SPDK lacks this.
    msecret_file: NotRequired[str]


class IscsiAuthGroup(TypedDict):
    tag: int
    secrets: list[IscsiSecret]


class IscsiPortal(TypedDict):
    # An IP address; 0.0.0.0 or [::] for all.
    host: str
    # Usually 3260.
    port: str


class IscsiPortalParams(TypedDict):
    # An IP address; 0.0.0.0 or [::] for all.
    host: str
    # Usually 3260.
    port: str | int


class IscsiAuth(TypedDict):
    # Refuse to use CHAP.
    disable_chap: bool
    # Admit no one without CHAP.
    require_chap: bool
    # Admit no one who does not challenge the target in turn. Needs require_chap.
    mutual_chap: bool
    # The tag of the auth group that has the secrets.
    chap_group: int


class IscsiAuthParams(TypedDict):
    # Refuse to use CHAP.
    disable_chap: NotRequired[bool]
    # Admit no one without CHAP.
    require_chap: NotRequired[bool]
    # Admit no one who does not challenge the target in turn. Needs require_chap.
    mutual_chap: NotRequired[bool]
    # The tag of the auth group that has the secrets.
    chap_group: NotRequired[int]


class IscsiCreatePortalGroup(TypedDict):
    # A number for it, which initiators see.
    tag: int
    # Where it listens.
    portals: list[IscsiPortal]
    # Leave it out of discovery.
    private: bool
    # Accept no connection until iscsi_start_portal_group.
    wait: bool
    # As iscsi_portal_group_set_auth takes it. SPDK lacks this.
    discovery_auth: NotRequired[IscsiAuth]


class IscsiCreateInitiatorGroup(TypedDict):
    # A number for it.
    tag: int
    # Initiators' names, or ANY. A ! before one keeps it out.
    initiators: list[str]
    # Addresses, or networks such as 192.0.2.0/24 and [2001:db8::]/64, or ANY.
    netmasks: list[str]


class IscsiLunParams(TypedDict):
    # The bdev to serve.
    bdev_name: str
    # Its number.
    lun_id: int


class IscsiMap(TypedDict):
    # The portal group's tag.
    pg_tag: int
    # The initiator group's tag.
    ig_tag: int


class IscsiMapParams(TypedDict):
    # The portal group's tag.
    pg_tag: int
    # The initiator group's tag.
    ig_tag: int


ReservationType = Literal[
    "none",
    "write_exclusive",
    "exclusive_access",
    "write_exclusive_registrants_only",
    "exclusive_access_registrants_only",
    "write_exclusive_all_registrants",
    "exclusive_access_all_registrants",
]


class ScsiRegistrant(TypedDict):
    # Over iSCSI, the initiator's name and its ISID.
    initiator_port: str
    # Over iSCSI, the portal group's tag.
    target_port: int
    # Its reservation key, as 16 hexadecimal digits.
    key: str
    # Whether it holds the reservation.
    holder: bool


class ScsiRegistrantParams(TypedDict):
    # Over iSCSI, the initiator's name and its ISID.
    initiator_port: str
    # Over iSCSI, the portal group's tag.
    target_port: int
    # Its reservation key, as 16 hexadecimal digits.
    key: str
    # Whether it holds the reservation.
    holder: bool


class ScsiReservations(TypedDict):
    # The count of changes that initiators see.
    generation: int
    # Whether they are kept through a loss of power.
    persistent: bool
    # That of the reservation.
    type: ReservationType
    # The nexuses that have registered.
    registrants: list[ScsiRegistrant]


class ScsiReservationsParams(TypedDict):
    # The count of changes that initiators see.
    generation: int
    # Whether they are kept through a loss of power.
    persistent: bool
    # That of the reservation.
    type: ReservationType
    # The nexuses that have registered.
    registrants: list[ScsiRegistrantParams | ScsiRegistrant]


class IscsiLunDetails(TypedDict):
    bdev_name: str
    lun_id: int
    # Once an initiator has registered. SPDK lacks this.
    reservations: NotRequired[ScsiReservations]


class IscsiTargetNode(TypedDict):
    name: str
    alias_name: str
    pg_ig_maps: list[IscsiMap]
    luns: list[IscsiLunDetails]
    queue_depth: int
    disable_chap: bool
    require_chap: bool
    mutual_chap: bool
    chap_group: int
    header_digest: bool
    data_digest: bool


class IscsiConnection(TypedDict):
    id: int
    cid: int
    tsih: int
    # running, or exiting while its commands drain.
    state: str
    login_phase: str
    initiator_addr: str
    target_addr: str
    # Empty for discovery.
    target_node_name: str
    thread_name: str
    # SPDK lacks this and the rest.
    initiator_name: str
    pg_tag: int
    chap_user: NotRequired[str]
    header_digest: bool
    data_digest: bool


class IscsiStats(TypedDict):
    # Those that are logging in.
    invalid: int
    running: int
    exiting: int
    # Always 0, since these are freed at once.
    exited: int
    # Since the daemon started. SPDK lacks this and the next.
    logins: int
    refused_logins: int

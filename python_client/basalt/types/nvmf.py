# Generated from rpc/schema by generate.py. Do not edit.
from typing import Literal, NotRequired, TypedDict

from .iscsi import ReservationType
from .nvme import DhchapGroup


class AdminPassthruParams(TypedDict):
    identify_ctrlr: NotRequired[bool]
    identify_uuid_list: NotRequired[bool]
    get_log_page: NotRequired[bool]
    get_set_features: NotRequired[bool]
    sanitize: NotRequired[bool]
    security_send_recv: NotRequired[bool]
    fw_update: NotRequired[bool]
    nvme_mi: NotRequired[bool]
    vendor_specific: NotRequired[bool]


DupHostPolicy = Literal["allow", "restrict_per_listener"]


class NvmfCreateTransport(TypedDict):
    # The transport, in any case: TCP or RDMA.
    trtype: str
    # Entries in an I/O queue.
    max_queue_depth: int
    # I/O queues that one controller may have.
    max_io_qpairs_per_ctrlr: int
    # The old form of max_io_qpairs_per_ctrlr, which counts the admin queue too.
    max_qpairs_per_ctrlr: NotRequired[int]
    # Bytes of data that a write may carry with its command.
    in_capsule_data_size: int
    # Bytes that one command may transfer.
    max_io_size: int
    # Entries in an admin queue.
    max_aq_depth: int
    # Let a read's data stand for its completion, with hosts that have turned off submission queue
    # flow control.
    c2h_success: bool
    # SO_PRIORITY of each connection.
    sock_priority: int
    # Milliseconds that sent data may go unacknowledged; 0 leaves it to the kernel.
    ack_timeout: int
    # The keep-alive timer's step, in units of 100 ms.
    kas: int
    # The shortest keep-alive timeout, in milliseconds.
    min_kato: int
    # RDMA: give each queue receives of its own, even where the device can share them.
    no_srq: NotRequired[bool]
    # RDMA: the most receives that the queues of one reactor and device share. Left out, 4096.
    max_srq_depth: NotRequired[int]
    # RDMA: the entries that a completion queue starts with to spare. Left out, 32768.
    num_cqe: NotRequired[int]


class RdmaDeviceStats(TypedDict):
    name: str
    # Of the completion queue.
    polls: int
    # Those that found nothing.
    idle_polls: int
    completions: int
    # Commands received.
    requests: int
    total_send_wrs: int
    send_doorbell_updates: int
    total_recv_wrs: int
    recv_doorbell_updates: int


class PollGroupTransport(TypedDict):
    trtype: str
    # For RDMA. The counts include the host driver's work on that reactor.
    devices: NotRequired[list[RdmaDeviceStats]]


class PollGroup(TypedDict):
    name: str
    # Admin queues since the daemon started.
    admin_qpairs: int
    # I/O queues since the daemon started.
    io_qpairs: int
    current_admin_qpairs: int
    current_io_qpairs: int
    pending_bdev_io: int
    completed_nvme_io: int
    # Of the data received, what had to be copied on its way to a device. SPDK lacks this.
    copied_bytes: int
    transports: list[PollGroupTransport]


class NvmfStats(TypedDict):
    # Ticks per second.
    tick_rate: int
    # One for each reactor.
    poll_groups: list[PollGroup]


class Transfers(TypedDict):
    ops: int
    bytes: int
    # In all, from a command's arrival until its answer is sent.
    latency_ticks: int
    # Item i counts those that took under 2^i µs and are in no earlier item; the last, all the rest.
    latency_buckets: list[int]


class Traffic(TypedDict):
    read: Transfers
    write: Transfers
    # I/O commands of any kind that failed.
    errors: int


class Address(TypedDict):
    # The transport, in any case: TCP or RDMA.
    trtype: str
    # IPv4 or IPv6, in any case.
    adrfam: NotRequired[str]
    # The IP address.
    traddr: str
    # The port.
    trsvcid: str


class AddressParams(TypedDict):
    # The transport, in any case: TCP or RDMA.
    trtype: str
    # IPv4 or IPv6, in any case.
    adrfam: NotRequired[str]
    # The IP address.
    traddr: str
    # The port.
    trsvcid: str | int


class HostController(TypedDict):
    cntlid: int
    num_io_qpairs: int
    listen_address: Address
    # That of its admin queue.
    peer_address: Address


class HostTraffic(TypedDict):
    nqn: str
    # Since the host last had no controller there.
    traffic: Traffic
    controllers: list[HostController]


class SubsystemTraffic(TypedDict):
    nqn: str
    # Since it was created.
    traffic: Traffic
    hosts: list[HostTraffic]


class HostStats(TypedDict):
    # Ticks per second.
    tick_rate: int
    # Without the discovery subsystem.
    subsystems: list[SubsystemTraffic]


class Host(TypedDict):
    nqn: str
    dhchap_key: NotRequired[str]
    dhchap_ctrlr_key: NotRequired[str]
    # Like the others, the key's name. SPDK lacks this.
    psk: NotRequired[str]


class Registrant(TypedDict):
    # The host's identifier.
    hostid: str
    # Its reservation key, as 16 hexadecimal digits.
    key: str
    # Whether it holds the reservation.
    holder: bool


class RegistrantParams(TypedDict):
    # The host's identifier.
    hostid: str
    # Its reservation key, as 16 hexadecimal digits.
    key: str
    # Whether it holds the reservation.
    holder: bool


class Reservations(TypedDict):
    # The count of changes that hosts see.
    generation: int
    # Whether they are kept through a loss of power.
    persistent: bool
    # That of the reservation.
    type: ReservationType
    # The hosts that have registered.
    registrants: list[Registrant]


class ReservationsParams(TypedDict):
    # The count of changes that hosts see.
    generation: int
    # Whether they are kept through a loss of power.
    persistent: bool
    # That of the reservation.
    type: ReservationType
    # The hosts that have registered.
    registrants: list[RegistrantParams | Registrant]


class NamespaceDetails(TypedDict):
    nsid: int
    bdev_name: str
    # The same as bdev_name.
    name: str
    nguid: NotRequired[str]
    eui64: NotRequired[str]
    uuid: str
    anagrpid: NotRequired[int]
    # With no_auto_visible, those that see it. SPDK lacks this.
    hosts: NotRequired[list[str]]
    # SPDK lacks this.
    ptpl_file: NotRequired[str]
    # Once a host has registered. SPDK lacks this.
    reservations: NotRequired[Reservations]


class Subsystem(TypedDict):
    nqn: str
    # NVMe, or Discovery, which has none of the optional members.
    subtype: str
    listen_addresses: list[Address]
    allow_any_host: bool
    hosts: list[Host]
    serial_number: NotRequired[str]
    model_number: NotRequired[str]
    max_namespaces: NotRequired[int]
    min_cntlid: NotRequired[int]
    max_cntlid: NotRequired[int]
    dmrsl: NotRequired[int]
    wzsl: NotRequired[int]
    namespaces: NotRequired[list[NamespaceDetails]]


class Controller(TypedDict):
    cntlid: int
    # io or discovery.
    cntrltype: str
    hostnqn: str
    hostid: str
    num_io_qpairs: int


AuthState = Literal[
    "negotiate",
    "challenge",
    "reply",
    "success1",
    "success2",
    "failure1",
    "completed",
    "error",
]


class QpairAuth(TypedDict):
    state: AuthState
    # A hash, or unknown before one is chosen.
    digest: str
    dhgroup: DhchapGroup


class Qpair(TypedDict):
    cntlid: int
    # 0 for the admin queue.
    qid: int
    state: str
    # The poll group that serves it.
    thread: str
    hostnqn: str
    listen_address: Address
    peer_address: Address
    # If its host has a dhchap_key.
    auth: NotRequired[QpairAuth]
    # The cipher suite, with TLS. SPDK lacks this.
    tls_cipher: NotRequired[str]


class NamespaceParams(TypedDict):
    # The bdev's name, alias or UUID.
    bdev_name: str
    # Its ID; 0 takes the lowest that is free.
    nsid: NotRequired[int]
    # Its UUID. Left out, the bdev's.
    uuid: NotRequired[str]
    # 32 hexadecimal digits. Left out, from the UUID.
    nguid: NotRequired[str]
    # 16 hexadecimal digits.
    eui64: NotRequired[str]
    # Its ANA group; 0 means its own ID.
    anagrpid: NotRequired[int]
    # Refuse the bdev unless it or the disk beneath it has this UUID. The state carries it. SPDK
    # lacks it.
    bdev_uuid: NotRequired[str]
    # A file for the reservations that must survive a restart. Left out, the state keeps them.
    ptpl_file: NotRequired[str]
    # Show it only to the hosts that nvmf_ns_add_host names.
    no_auto_visible: NotRequired[bool]
    # Those that it starts with. The state carries them. SPDK lacks this.
    reservations: NotRequired[ReservationsParams | Reservations]
    hide_metadata: NotRequired[bool]


AnaState = Literal["optimized", "non_optimized", "inaccessible"]


class AnaGroupState(TypedDict):
    ana_group: int
    ana_state: AnaState


class Listener(TypedDict):
    address: Address
    # With ana_reporting.
    ana_states: NotRequired[list[AnaGroupState]]
    # If it requires TLS. SPDK lacks this.
    secure_channel: NotRequired[bool]


class NvmfDiscoveryAddReferral(TypedDict):
    # The other target's address.
    address: Address
    # Tell hosts that it requires TLS.
    secure_channel: bool
    # The subsystem to point to. Left out, its discovery subsystem.
    subnqn: NotRequired[str]

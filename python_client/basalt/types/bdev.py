# Generated from rpc/schema by generate.py. Do not edit.
from typing import Literal, NotRequired, TypedDict


class RateLimits(TypedDict):
    rw_ios_per_sec: int
    rw_mbytes_per_sec: int
    r_mbytes_per_sec: int
    w_mbytes_per_sec: int


class IoTypes(TypedDict):
    read: bool
    write: bool
    unmap: bool
    flush: bool
    reset: bool
    write_zeroes: bool
    compare: bool
    compare_and_write: bool
    copy: bool
    abort: bool
    nvme_admin: bool
    nvme_io: bool


class AioDetails(TypedDict):
    filename: str
    # Whether the block size was given, not detected.
    block_size_override: bool
    readonly: bool
    fallocate: bool


class UringDetails(TypedDict):
    filename: str


class RbdDetails(TypedDict):
    pool_name: str
    rbd_name: str
    cluster_name: NotRequired[str]
    user_id: NotRequired[str]
    config: NotRequired[dict[str, str]]
    image_id: str
    # Whether the image has that feature.
    exclusive_lock: NotRequired[bool]
    # This daemon's, as `ceph osd blocklist` takes it.
    client_address: NotRequired[str]
    # Why the last check of the image has failed, if it has.
    fault: NotRequired[str]


class BdevDelayCreate(TypedDict):
    # A name for the new bdev.
    name: str
    # The bdev to stack it on.
    base_bdev_name: str
    # Its UUID. Left out, the daemon chooses one.
    uuid: NotRequired[str]
    # Microseconds added to most reads.
    avg_read_latency: int
    # Microseconds added to one read in a hundred.
    p99_read_latency: int
    # Microseconds added to most writes.
    avg_write_latency: int
    # Microseconds added to one write in a hundred.
    p99_write_latency: int


class ErrorDetails(TypedDict):
    base_bdev: str


class LvolDetails(TypedDict):
    lvol_store_uuid: str
    base_bdev: str
    thin_provision: bool
    # Its own and its reserved ones.
    num_allocated_clusters: int
    snapshot: bool
    clone: bool
    # The name of its parent.
    base_snapshot: NotRequired[str]
    # The names of its children.
    clones: NotRequired[list[str]]
    esnap_clone: bool


class GptDetails(TypedDict):
    base_bdev: str
    offset_blocks: int
    partition_table_guid: str
    partition_type_guid: str
    unique_partition_guid: str
    partition_name: str


class SplitDetails(TypedDict):
    base_bdev: str
    offset_blocks: int


class TransportId(TypedDict):
    trtype: str
    adrfam: NotRequired[str]
    traddr: str
    trsvcid: NotRequired[str]
    subnqn: NotRequired[str]


class ControllerData(TypedDict):
    cntlid: int
    vendor_id: str
    model_number: str
    serial_number: str
    firmware_revision: str
    subnqn: NotRequired[str]
    multi_ctrlr: bool
    ana_reporting: bool


class ControllerVersion(TypedDict):
    nvme_version: str


PathAnaState = Literal["optimized", "non_optimized", "inaccessible", "persistent_loss", "change"]


class NamespaceData(TypedDict):
    id: int
    ana_state: NotRequired[PathAnaState]
    can_share: bool


class NvmePathDetails(TypedDict):
    pci_address: NotRequired[str]
    trid: TransportId
    ctrlr_data: ControllerData
    vs: ControllerVersion
    ns_data: NamespaceData


MultipathPolicy = Literal["active_passive", "active_active"]


PathSelector = Literal["round_robin", "queue_depth"]


class DriverSpecific(TypedDict):
    aio: NotRequired[AioDetails]
    uring: NotRequired[UringDetails]
    rbd: NotRequired[RbdDetails]
    delay: NotRequired[BdevDelayCreate]
    error_disk: NotRequired[ErrorDetails]
    lvol: NotRequired[LvolDetails]
    gpt: NotRequired[GptDetails]
    split: NotRequired[SplitDetails]
    # One for each path.
    nvme: NotRequired[list[NvmePathDetails]]
    mp_policy: NotRequired[MultipathPolicy]
    selector: NotRequired[PathSelector]
    rr_min_io: NotRequired[int]


class Bdev(TypedDict):
    name: str
    # Other names that find it.
    aliases: list[str]
    product_name: str
    block_size: int
    num_blocks: int
    uuid: str
    # Its NUMA node, or -1.
    numa_id: int
    assigned_rate_limits: RateLimits
    # Whether a namespace or another bdev has taken it.
    claimed: bool
    claim_type: NotRequired[str]
    zoned: bool
    supported_io_types: IoTypes
    driver_specific: DriverSpecific


ResetMode = Literal["all", "maxmin", "error", "none"]


class IoErrors(TypedDict):
    # Requests that failed, if any did.
    FAILED: NotRequired[int]


class IoCounters(TypedDict):
    # For a bdev.
    name: NotRequired[str]
    # For a channel.
    thread_id: NotRequired[int]
    bytes_read: int
    num_read_ops: int
    bytes_written: int
    num_write_ops: int
    bytes_unmapped: int
    num_unmap_ops: int
    bytes_copied: int
    num_copy_ops: int
    read_latency_ticks: int
    max_read_latency_ticks: int
    min_read_latency_ticks: int
    write_latency_ticks: int
    max_write_latency_ticks: int
    min_write_latency_ticks: int
    unmap_latency_ticks: int
    max_unmap_latency_ticks: int
    min_unmap_latency_ticks: int
    copy_latency_ticks: int
    max_copy_latency_ticks: int
    min_copy_latency_ticks: int
    io_error: IoErrors
    # Item i counts those that took under 2^i µs and are in no earlier item; the last, all the rest.
    read_latency_buckets: NotRequired[list[int]]
    # Item i counts those that took under 2^i µs and are in no earlier item; the last, all the rest.
    write_latency_buckets: NotRequired[list[int]]


class Iostat(TypedDict):
    # Ticks per second.
    tick_rate: int
    # The time of this report.
    ticks: int
    # Without per_channel.
    bdevs: NotRequired[list[IoCounters]]
    # With per_channel.
    name: NotRequired[str]
    # With per_channel.
    channels: NotRequired[list[IoCounters]]


HistogramOp = Literal["read", "write", "unmap", "write_zeroes", "compare", "flush"]


class Histogram(TypedDict):
    # Base64 of 64-bit little-endian counts, in rows of 2^granularity. In rows 0 and 1 a bucket is
    # 2^min_range ticks wide, and in each later row twice as wide as in the one before.
    histogram: str
    granularity: int
    min_range: int
    # There are max_range - min_range + 1 rows.
    max_range: int
    # Ticks per second.
    tsc_rate: int


LatencyType = Literal["avg_read", "p99_read", "avg_write", "p99_write"]


ErrorIoType = Literal["clear", "read", "write", "unmap", "flush", "all"]


ErrorType = Literal["failure", "pending", "corrupt_data", "nomem", "nvme_failure"]

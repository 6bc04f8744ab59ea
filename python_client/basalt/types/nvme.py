# Generated from rpc/schema by generate.py. Do not edit.
from typing import Literal, NotRequired, TypedDict

from .bdev import MultipathPolicy, PathSelector, TransportId

TimeoutAction = Literal["none", "reset", "abort"]


class MultipathOptionsParams(TypedDict):
    # Use the best path alone, or all that are as good.
    policy: NotRequired[MultipathPolicy]
    # How active_active chooses among them.
    selector: NotRequired[PathSelector]
    # Requests that round_robin sends down a path before it turns to the next.
    min_io: NotRequired[int]


DhchapDigest = Literal["sha256", "sha384", "sha512"]


DhchapGroup = Literal["null", "ffdhe2048", "ffdhe3072", "ffdhe4096", "ffdhe6144", "ffdhe8192"]


MultipathMode = Literal["disable", "failover", "multipath"]


PathState = Literal["enabled", "resetting", "reconnect_is_delayed", "failed", "deleting"]


class PathHost(TypedDict):
    nqn: str
    addr: str
    svcid: str


class ControllerPath(TypedDict):
    state: PathState
    trid: TransportId
    cntlid: int
    host: PathHost
    # Of an SSD, if it has a NUMA node.
    numa_id: NotRequired[int]
    # Why it last went down. SPDK lacks this.
    last_error: NotRequired[str]


class AttachedController(TypedDict):
    name: str
    # Its paths.
    ctrlrs: list[ControllerPath]


class ControllerHealth(TypedDict):
    model_number: str
    serial_number: str
    firmware_revision: str
    traddr: str
    critical_warning: int
    # -273 if it reports none.
    temperature_celsius: int
    available_spare_percentage: int
    available_spare_threshold_percentage: int
    percentage_used: int
    # In thousands of 512-byte units.
    data_units_read: int
    data_units_written: int
    host_read_commands: int
    host_write_commands: int
    # In minutes.
    controller_busy_time: int
    power_cycles: int
    power_on_hours: int
    unsafe_shutdowns: int
    media_errors: int
    num_err_log_entries: int
    warning_temperature_time_minutes: int
    critical_composite_temperature_time_minutes: int


class IoPath(TypedDict):
    bdev_name: str
    cntlid: int
    # Whether I/O takes it now.
    current: bool
    connected: bool
    # Whether its ANA state allows I/O.
    accessible: bool
    transport: TransportId


class ReactorPaths(TypedDict):
    thread: str
    io_paths: list[IoPath]


class IoPaths(TypedDict):
    poll_groups: list[ReactorPaths]

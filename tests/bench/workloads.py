"""The rows of the speed tables."""

from dataclasses import dataclass

from bench.devices import FILES, ISCSI_NULL, ISCSI_RAM, NULL, RAM, SECURE_RAM, Device


@dataclass(frozen=True)
class Figure:
    """What a row takes from the load generator's report."""

    key: str
    unit: str
    lower_is_better: bool = False


IOPS = Figure("iops", "IOPS")
STREAM_IOPS = Figure("stream_iops", "IOPS")
MEDIAN = Figure("p50_us", "µs", lower_is_better=True)
P99 = Figure("p99_us", "µs", lower_is_better=True)


@dataclass(frozen=True)
class Row:
    """Rows with the same device and options share their runs."""

    device: Device
    load: str
    options: str  # of nvme-load, or iscsi-load
    aim: float | None = None  # as a ratio to SPDK
    figure: Figure = IOPS

    @property
    def name(self) -> str:
        return f"{self.device}, {self.load}"


@dataclass(frozen=True)
class Section:
    key: str
    rows: list[Row]


SMALL = "-c 4 -q 128"
LARGE = "-q 32 -o 131072"
BESIDE_STREAM = "-q 1 -S 32"
READ_AND_WRITE = {"read": "-M 100", "write": "-M 0"}
MIXES = {**READ_AND_WRITE, "70/30": "-M 70"}

THROUGHPUT = [
    *(
        Row(device, f"4 KiB {name}", f"{SMALL} {mix}", 2.0)
        for device in (NULL, RAM)
        for name, mix in MIXES.items()
    ),
    Row(RAM, "4 KiB read, 64 connections", "-c 64 -q 4", 1.8),
    *(Row(RAM, f"128 KiB {name}", f"{LARGE} {mix}", 1.5) for name, mix in READ_AND_WRITE.items()),
]
LATENCY = [
    Row(NULL, "4 KiB read at depth 1, median", "-q 1", 1.3, MEDIAN),
    Row(NULL, "4 KiB read at depth 1, p99", "-q 1", 1.3, P99),
    Row(RAM, "4 KiB read beside a stream, p99", BESIDE_STREAM, figure=P99),
    Row(RAM, "the 128 KiB stream beside it", BESIDE_STREAM, figure=STREAM_IOPS),
]
DIGESTS = [
    Row(RAM, f"{size} {name} with digests", f"{shape} {mix} -d")
    for size, shape in {"4 KiB": SMALL, "128 KiB": LARGE}.items()
    for name, mix in READ_AND_WRITE.items()
]
TLS = [
    *(
        Row(SECURE_RAM, f"{size} {name} over TLS", f"{shape} {mix} -T", 1.0)
        for size, shape in {"4 KiB": SMALL, "128 KiB": LARGE}.items()
        for name, mix in READ_AND_WRITE.items()
    ),
    Row(SECURE_RAM, "4 KiB read at depth 1 over TLS, median", "-q 1 -T", 1.0, MEDIAN),
]
# SPDK's window is 64 commands.
ISCSI = [
    Row(ISCSI_NULL, "4 KiB read over iSCSI", "-c 4 -q 64", 1.3),
    Row(ISCSI_RAM, "4 KiB read over iSCSI", "-c 4 -q 64", 1.3),
    Row(ISCSI_RAM, "4 KiB write over iSCSI", "-c 4 -q 64 -M 0"),
    Row(ISCSI_RAM, "128 KiB read over iSCSI", LARGE),
    Row(ISCSI_RAM, "4 KiB read at depth 1 over iSCSI", "-q 1"),
]
FILE_LOADS = {f"4 KiB {name}": f"-c 4 -q 32 {mix}" for name, mix in READ_AND_WRITE.items()}
DISK_LOADS = {
    **FILE_LOADS,
    "4 KiB read at depth 1": "-q 1",
    **{f"128 KiB {name}": f"{LARGE} {mix}" for name, mix in READ_AND_WRITE.items()},
}
FILE_DEVICES = [
    Row(device, load, options, 1.0)
    for device in FILES
    for load, options in (DISK_LOADS if device.medium == "disk" else FILE_LOADS).items()
]

SECTIONS = [
    Section("throughput", THROUGHPUT),
    Section("latency", LATENCY),
    Section("digests", DIGESTS),
    Section("tls", TLS),
    Section("iscsi", ISCSI),
    Section("files", FILE_DEVICES),
]

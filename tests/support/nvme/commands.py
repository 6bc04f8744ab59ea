"""Commands and their statuses (NVMe 1.4, and NVMe over Fabrics 1.1 section 3)."""

import struct
from dataclasses import dataclass, replace
from enum import IntEnum

ALL_NAMESPACES = 0xFFFFFFFF
ANY_CONTROLLER = 0xFFFF
FABRICS = 0x7F
CONNECT = 0x01  # The type of a fabrics command.
FUA = 1 << 30  # In CDW12.
AUTHENTICATION_PROTOCOL = 0xE9010100
HOST_ID = b"\x11" * 16
SGL_IN_CAPSULE = 0x01
SGL_TRANSPORT = 0x5A


class Status(IntEnum):
    """The status code type, then the status code."""

    SUCCESS = 0x000
    INVALID_OPCODE = 0x001
    INVALID_FIELD = 0x002
    COMMAND_ID_CONFLICT = 0x003
    DATA_TRANSFER_ERROR = 0x004
    INTERNAL_ERROR = 0x006
    ABORT_REQUESTED = 0x007
    ABORTED_SQ_DELETION = 0x008
    FUSED_FAILED = 0x009
    FUSED_MISSING = 0x00A
    INVALID_NAMESPACE = 0x00B
    COMMAND_SEQUENCE_ERROR = 0x00C
    SGL_LENGTH_INVALID = 0x00F
    SGL_TYPE_INVALID = 0x011
    SGL_OFFSET_INVALID = 0x016
    ATOMIC_WRITE_UNIT_EXCEEDED = 0x014
    HOST_ID_FORMAT = 0x018
    PREEMPTED = 0x01B
    WRITE_PROTECTED = 0x020
    TRANSIENT_TRANSPORT_ERROR = 0x022
    LBA_OUT_OF_RANGE = 0x080
    CAPACITY_EXCEEDED = 0x081
    NAMESPACE_NOT_READY = 0x082
    RESERVATION_CONFLICT = 0x083
    ASYNC_EVENT_LIMIT = 0x105
    INVALID_LOG_PAGE = 0x109
    FEATURE_NOT_SAVEABLE = 0x10D
    FEATURE_NOT_CHANGEABLE = 0x10E
    CONNECT_INCOMPATIBLE_FORMAT = 0x180
    CONNECT_BUSY = 0x181
    CONNECT_INVALID_PARAMETERS = 0x182
    COPY_TOO_LARGE = 0x183
    CONNECT_INVALID_HOST = 0x184
    AUTHENTICATION_REQUIRED = 0x191
    WRITE_FAULT = 0x280
    UNRECOVERED_READ_ERROR = 0x281
    COMPARE_FAILURE = 0x285
    INTERNAL_PATH_ERROR = 0x300
    ANA_INACCESSIBLE = 0x302

    @classmethod
    def _missing_(cls, value):
        status = int.__new__(cls, value)
        status._name_, status._value_ = f"{value:#05x}", value
        return status


class Admin(IntEnum):
    GET_LOG_PAGE = 0x02
    IDENTIFY = 0x06
    ABORT = 0x08
    SET_FEATURES = 0x09
    GET_FEATURES = 0x0A
    ASYNC_EVENT = 0x0C
    KEEP_ALIVE = 0x18


class Io(IntEnum):
    FLUSH = 0x00
    WRITE = 0x01
    READ = 0x02
    COMPARE = 0x05
    WRITE_ZEROES = 0x08
    DATASET_MANAGEMENT = 0x09
    RESERVATION_REGISTER = 0x0D
    RESERVATION_REPORT = 0x0E
    RESERVATION_ACQUIRE = 0x11
    RESERVATION_RELEASE = 0x15
    COPY = 0x19


class Property(IntEnum):
    CAP = 0x00
    VS = 0x08
    CC = 0x14
    CSTS = 0x1C


class Cns(IntEnum):
    NAMESPACE = 0
    CONTROLLER = 1
    ACTIVE_NAMESPACES = 2
    DESCRIPTORS = 3


class Log(IntEnum):
    ERRORS = 0x01
    SMART = 0x02
    FIRMWARE = 0x03
    CHANGED_NAMESPACES = 0x04
    EFFECTS = 0x05
    ANA = 0x0C
    DISCOVERY = 0x70
    RESERVATIONS = 0x80


class Feature(IntEnum):
    ARBITRATION = 0x01
    POWER_MANAGEMENT = 0x02
    TEMPERATURE_THRESHOLD = 0x04
    ERROR_RECOVERY = 0x05
    WRITE_CACHE = 0x06
    QUEUE_COUNT = 0x07
    WRITE_ATOMICITY = 0x0A
    ASYNC_EVENTS = 0x0B
    KEEP_ALIVE_TIMER = 0x0F
    HOST_IDENTIFIER = 0x81
    RESERVATION_MASK = 0x82
    RESERVATION_PERSISTENCE = 0x83


@dataclass(frozen=True)
class Command:
    """A submission queue entry and its data. Use dataclasses.replace to spoil one."""

    opcode: int
    nsid: int = 0  # In a fabrics command, its type.
    dwords: tuple = ()  # From CDW10 on.
    data: bytes = b""  # For the controller.
    length: int = 0  # Bytes expected from the controller.
    flags: int = 0x40  # Data is described by an SGL.
    sgl: tuple | None = None  # (address, length, type), in place of the true ones.

    def encode(self, cid, in_capsule=False):
        kind = SGL_IN_CAPSULE if in_capsule else SGL_TRANSPORT
        sgl = self.sgl or (0, len(self.data) or self.length, kind)
        dwords = (*self.dwords, 0, 0, 0, 0, 0, 0)[:6]
        return struct.pack(
            "<BBHI16xQI3xB6I", self.opcode, self.flags, cid, self.nsid, *sgl, *dwords
        )


def _halves(value):
    return value & 0xFFFFFFFF, value >> 32


def connect(
    nqn,
    host_nqn,
    *,
    qid=0,
    entries=32,
    cntlid=ANY_CONTROLLER,
    host_id=HOST_ID,
    kato_ms=0,
    flow_control=True,
    record_format=0,
):
    data = struct.pack("<16sH238x256s256s256x", host_id, cntlid, nqn.encode(), host_nqn.encode())
    attributes = 0 if flow_control else 1 << 2
    dwords = (record_format | qid << 16, entries - 1 | attributes << 16, kato_ms)
    return Command(FABRICS, CONNECT, dwords, data)


def property_get(offset, wide=None):
    return Command(FABRICS, 0x04, (offset == Property.CAP if wide is None else wide, offset))


def property_set(offset, value, wide=False):
    return Command(FABRICS, 0x00, (wide, offset, *_halves(value)))


def authentication_send(message):
    return Command(FABRICS, 0x05, (AUTHENTICATION_PROTOCOL, len(message)), message)


def authentication_receive(length):
    return Command(FABRICS, 0x06, (AUTHENTICATION_PROTOCOL, length), length=length)


def identify(cns, nsid=0):
    return Command(Admin.IDENTIFY, nsid, (cns,), length=4096)


def get_log(page, length, *, offset=0, nsid=ALL_NAMESPACES, retain_event=False, specific=0):
    count = length // 4 - 1
    first = page | specific << 8 | retain_event << 15 | (count & 0xFFFF) << 16
    return Command(Admin.GET_LOG_PAGE, nsid, (first, count >> 16, *_halves(offset)), length=length)


def get_feature(feature, *, select=0, argument=0, length=0, nsid=0):
    return Command(Admin.GET_FEATURES, nsid, (feature | select << 8, argument), length=length)


def set_feature(feature, value, *, save=False, nsid=0):
    return Command(Admin.SET_FEATURES, nsid, (feature | save << 31, value))


def abort(qid, cid):
    return Command(Admin.ABORT, 0, (qid | cid << 16,))


def async_event():
    return Command(Admin.ASYNC_EVENT)


def keep_alive():
    return Command(Admin.KEEP_ALIVE)


def _extent(lba, blocks, bits=0):
    return (*_halves(lba), blocks - 1 | bits)


def read(nsid, lba, length, *, block_size=512, fua=False):
    return Command(Io.READ, nsid, _extent(lba, length // block_size, fua * FUA), length=length)


def write(nsid, lba, data, *, block_size=512, fua=False):
    return Command(Io.WRITE, nsid, _extent(lba, len(data) // block_size, fua * FUA), data)


def compare(nsid, lba, data, *, block_size=512):
    return Command(Io.COMPARE, nsid, _extent(lba, len(data) // block_size), data)


def write_zeroes(nsid, lba, blocks, *, deallocate=False):
    return Command(Io.WRITE_ZEROES, nsid, _extent(lba, blocks, deallocate << 25))


def deallocate(nsid, ranges, *, attributes=1 << 2):
    """Ranges are (lba, blocks)."""
    data = b"".join(struct.pack("<4xIQ", blocks, lba) for lba, blocks in ranges)
    return Command(Io.DATASET_MANAGEMENT, nsid, (len(ranges) - 1, attributes), data)


def flush(nsid):
    return Command(Io.FLUSH, nsid)


def compare_and_write(nsid, lba, expected, replacement):
    first, second = compare(nsid, lba, expected), write(nsid, lba, replacement)
    return replace(first, flags=first.flags | 1), replace(second, flags=second.flags | 2)


def copy(nsid, lba, ranges, *, descriptor_format=0, fua=False):
    """Ranges are (lba, blocks)."""
    data = b"".join(struct.pack("<8xQH14x", source, blocks - 1) for source, blocks in ranges)
    return Command(
        Io.COPY, nsid, _extent(lba, len(ranges), descriptor_format << 8 | fua * FUA), data
    )


def register(nsid, action, key=0, new_key=0, *, ignore_key=False, persistence=0):
    """The actions are register, unregister and replace. Persistence 2 is off, and 3 on."""
    selector = action | ignore_key << 3 | persistence << 30
    return Command(Io.RESERVATION_REGISTER, nsid, (selector,), struct.pack("<QQ", key, new_key))


def acquire(nsid, action, kind, key, victim_key=0):
    """The actions are acquire, preempt, and preempt and abort."""
    data = struct.pack("<QQ", key, victim_key)
    return Command(Io.RESERVATION_ACQUIRE, nsid, (action | kind << 8,), data)


def release(nsid, action, kind, key):
    """The actions are release and clear."""
    return Command(Io.RESERVATION_RELEASE, nsid, (action | kind << 8,), struct.pack("<Q", key))


def reservation_report(nsid, length=4096, *, extended=True):
    return Command(Io.RESERVATION_REPORT, nsid, (length // 4 - 1, extended), length=length)

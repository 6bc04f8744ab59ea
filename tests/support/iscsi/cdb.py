"""SCSI commands, for disks of 512-byte blocks unless they are told otherwise."""

import struct
from enum import IntEnum
from typing import NamedTuple

BLOCK = 512
FUA = UNMAP = 0x08
REGISTER, RESERVE, RELEASE, CLEAR, PREEMPT, PREEMPT_AND_ABORT, REGISTER_IGNORING_KEY = range(7)
READ_KEYS, READ_RESERVATION, CAPABILITIES, FULL_STATUS = range(4)
WRITE_EXCLUSIVE, EXCLUSIVE, WRITE_REGISTRANTS, REGISTRANTS, WRITE_ALL, ALL = TYPES = (
    1,
    3,
    5,
    6,
    7,
    8,
)


class Status(IntEnum):
    GOOD, CHECK_CONDITION, BUSY, CONFLICT, FULL, TASK_ABORTED = 0, 2, 8, 0x18, 0x28, 0x40


class Sense(IntEnum):
    WRITE_ERROR, READ_ERROR, INTERNAL_FAILURE = 0x030C00, 0x031100, 0x044400
    BAD_LIST_LENGTH, BAD_OPERATION, OUT_OF_RANGE = 0x051A00, 0x052000, 0x052100
    BAD_FIELD, NO_SUCH_UNIT, BAD_PARAMETER, BAD_RELEASE = 0x052400, 0x052500, 0x052600, 0x052604
    BECOMING_READY, CANNOT_SAVE = 0x020401, 0x053900
    POWER_ON, UNIT_RESET = 0x062900, 0x062903
    MODE_CHANGED, CAPACITY_CHANGED, LUNS_CHANGED = 0x062A01, 0x062A09, 0x063F0E
    RESERVATIONS_PREEMPTED, RESERVATIONS_RELEASED, REGISTRATIONS_PREEMPTED = range(
        0x062A03, 0x062A06
    )
    WRITE_PROTECTED, NO_SPACE = 0x072700, 0x072707
    ABORTED, LOST_DATA, MISCOMPARE = 0x0B0000, 0x0B4705, 0x0E1D00


class Command(NamedTuple):
    cdb: bytes
    room: int = 0
    out: bytes = b""


def blocks(opcode, first, count, flags=0):
    """The opcode's group gives the length."""
    if opcode < 0x20:
        return struct.pack(">IBx", opcode << 24 | first, count % 256)
    layout = {1: ">BBIxHx", 2: ">BBIxHx", 4: ">BBQIxx", 5: ">BBIIxx"}[opcode >> 5]
    return struct.pack(layout, opcode, flags, first, count)


def read(first, length, flags=0, opcode=0x88, block=BLOCK):
    return Command(blocks(opcode, first, length // block, flags), length)


def write(first, data, flags=0, opcode=0x8A, block=BLOCK):
    return Command(blocks(opcode, first, len(data) // block, flags), out=data)


def verify(first, count, data=b""):
    return Command(blocks(0x8F, first, count, 2 * bool(data)), out=data)


def compare_and_write(first, expected, data):
    return Command(blocks(0x89, first, len(data) // BLOCK), out=expected + data)


def write_same(first, count, data, flags=0):
    return Command(blocks(0x93, first, count, flags), out=data)


def unmap(*ranges):
    listed = b"".join(struct.pack(">QI4x", *each) for each in ranges)
    data = struct.pack(">HH4x", len(listed) + 6, len(listed)) + listed
    return Command(struct.pack(">B6xHx", 0x42, len(data)), out=data)


def flush():
    return Command(blocks(0x35, 0, 0))


def unit_ready():
    return Command(bytes(6))


def request_sense():
    return Command(bytes([0x03, 0, 0, 0, 252, 0]), 252)


def inquiry(page=None, room=1024):
    return Command(struct.pack(">BBBHx", 0x12, page is not None, page or 0, room), room)


def capacity():
    return Command(struct.pack(">BB8xIxx", 0x9E, 0x10, 32), 32)


def report_luns():
    return Command(struct.pack(">B5xIxx", 0xA0, 4096), 4096)


def mode_sense(page, control=0):
    """With no block descriptor."""
    return Command(bytes([0x1A, 0x08, control << 6 | page, 0, 255, 0]), 255)


def mode_select(page):
    return Command(bytes([0x15, 0x10, 0, 0, 4 + len(page), 0]), out=bytes(4) + page)


def reserve():
    return Command(bytes([0x16, 0, 0, 0, 0, 0]))


def release():
    return Command(bytes([0x17, 0, 0, 0, 0, 0]))


def reserve_out(action, key=0, other_key=0, kind=0, persist=False):
    data = struct.pack(">QQ4xB3x", key, other_key, persist)
    return Command(struct.pack(">BBBxxIx", 0x5F, action, kind, len(data)), out=data)


def reserve_in(action):
    return Command(struct.pack(">BB5xHx", 0x5E, action, 8192), 8192)

"""A well-framed but bad command gets its status, stores nothing, and its queue carries on."""

from dataclasses import replace

import pytest
from served import DISK_BLOCKS, KIB, noise

from support.nvme import Command, Status, commands
from support.nvme.commands import ALL_NAMESPACES, SGL_IN_CAPSULE, Feature, Log, Property

DATA = noise(1024, 1)
READ, WRITE = commands.read(1, 0, 1024), commands.write(1, 0, DATA)
OUT_OF_RANGE, BAD_FIELD = Status.LBA_OUT_OF_RANGE, Status.INVALID_FIELD
BAD_NAMESPACE, BAD_LENGTH = Status.INVALID_NAMESPACE, Status.SGL_LENGTH_INVALID

# The command, then each status that the specification allows.
IO_CASES = {
    "unknown opcode": (Command(0x7C, 1), Status.INVALID_OPCODE),
    "unknown opcode with data": (Command(0x81, 1, data=DATA), Status.INVALID_OPCODE),
    "namespace 0": (replace(READ, nsid=0), BAD_NAMESPACE),
    "inactive namespace": (replace(WRITE, nsid=2), BAD_NAMESPACE, BAD_FIELD),
    "namespace past the last": (replace(READ, nsid=33), BAD_NAMESPACE),
    "all namespaces": (replace(WRITE, nsid=ALL_NAMESPACES), BAD_NAMESPACE, BAD_FIELD),
    "read past the end": (commands.read(1, DISK_BLOCKS, 512), OUT_OF_RANGE),
    "write across the end": (commands.write(1, DISK_BLOCKS - 1, DATA), OUT_OF_RANGE),
    "large write past the end": (commands.write(1, DISK_BLOCKS, bytes(64 * KIB)), OUT_OF_RANGE),
    "block number wraps": (commands.write(1, 2**64 - 1, DATA), OUT_OF_RANGE),
    "byte offset wraps": (commands.write(1, 2**55, DATA), OUT_OF_RANGE),
    "compare past the end": (commands.compare(1, DISK_BLOCKS, DATA), OUT_OF_RANGE),
    "zeroes across the end": (commands.write_zeroes(1, DISK_BLOCKS - 1, 2), OUT_OF_RANGE),
    "deallocate across the end": (commands.deallocate(1, [(DISK_BLOCKS - 1, 2)]), OUT_OF_RANGE),
    "deallocate wraps": (commands.deallocate(1, [(2**64 - 1, 2)]), OUT_OF_RANGE),
    "ranges missing": (replace(commands.deallocate(1, [(0, 1)]), dwords=(255, 4)), BAD_LENGTH),
    "read past the limit": (commands.read(1, 0, 129 * KIB), BAD_FIELD, BAD_LENGTH),
    "write past the limit": (commands.write(1, 0, bytes(129 * KIB)), BAD_FIELD, BAD_LENGTH),
    "read into too little": (replace(READ, length=512), BAD_LENGTH),
    "read into nothing": (replace(READ, length=0), BAD_LENGTH),
    "write from too little": (replace(WRITE, data=DATA[:512]), BAD_LENGTH),
    "write from nothing": (replace(WRITE, data=b""), BAD_LENGTH),
    "sgl of 4 GiB": (replace(READ, sgl=(0, 2**32 - 1, 0x5A)), BAD_LENGTH, BAD_FIELD),
    "sgl longer than the capsule": (
        replace(WRITE, data=DATA[:512], sgl=(0, 1024, SGL_IN_CAPSULE)),
        BAD_LENGTH,
    ),
    "sgl offset outside the capsule": (
        replace(WRITE, sgl=(2**64 - 512, 1024, SGL_IN_CAPSULE)),
        Status.SGL_OFFSET_INVALID,
        BAD_LENGTH,
    ),
    "keyed sgl": (replace(READ, sgl=(0, 1024, 0x40)), Status.SGL_TYPE_INVALID),
    "read into the capsule": (
        replace(READ, sgl=(0, 1024, SGL_IN_CAPSULE)),
        Status.SGL_TYPE_INVALID,
        BAD_LENGTH,
        BAD_FIELD,
    ),
    "prp": (replace(WRITE, flags=0), BAD_FIELD),
    "reserved fuse": (replace(WRITE, flags=0x43), BAD_FIELD),
    "property": (commands.property_set(Property.CC, 0), Status.INVALID_OPCODE, BAD_FIELD),
}

ADMIN_CASES = {
    "unknown opcode": (Command(0xC0), Status.INVALID_OPCODE),
    "create queue": (Command(0x01), Status.INVALID_OPCODE),
    "unknown fabrics command": (Command(commands.FABRICS, 0x70), Status.INVALID_OPCODE, BAD_FIELD),
    "unknown cns": (commands.identify(0x7F), BAD_FIELD),
    "identify namespace 0": (commands.identify(0, 0), BAD_NAMESPACE),
    "identify past the last": (commands.identify(0, 33), BAD_NAMESPACE),
    "list after the last": (commands.identify(2, ALL_NAMESPACES), BAD_NAMESPACE),
    "descriptors of no namespace": (commands.identify(3, 2), BAD_NAMESPACE, BAD_FIELD),
    "identify into too little": (replace(commands.identify(1), length=512), BAD_LENGTH),
    "unknown log": (commands.get_log(0x6F, 512), Status.INVALID_LOG_PAGE, BAD_FIELD),
    "discovery log": (commands.get_log(Log.DISCOVERY, 1024), Status.INVALID_LOG_PAGE, BAD_FIELD),
    "log offset past the end": (commands.get_log(Log.SMART, 512, offset=2**64 - 4), BAD_FIELD),
    "log offset unaligned": (commands.get_log(Log.SMART, 4, offset=2), BAD_FIELD),
    "log past the limit": (commands.get_log(Log.SMART, 1 << 30), BAD_FIELD, BAD_LENGTH),
    "log into too little": (replace(commands.get_log(Log.EFFECTS, 4096), length=8), BAD_LENGTH),
    "get unknown feature": (commands.get_feature(0x7E), BAD_FIELD),
    "set unknown feature": (commands.set_feature(0x7E, 1), BAD_FIELD),
    "save a feature": (
        commands.set_feature(Feature.ASYNC_EVENTS, 0, save=True),
        Status.FEATURE_NOT_SAVEABLE,
        BAD_FIELD,
    ),
    "65536 queues": (commands.set_feature(Feature.QUEUE_COUNT, 0xFFFFFFFF), BAD_FIELD),
    "unknown property": (commands.property_get(0x1000), BAD_FIELD),
    "property of the wrong size": (commands.property_get(Property.CC, wide=True), BAD_FIELD),
    "read-only property": (commands.property_set(Property.VS, 1), BAD_FIELD),
}


@pytest.mark.parametrize("case", IO_CASES.values(), ids=IO_CASES)
def test_a_bad_io_command_gets_its_status(target, case):
    command, *allowed = case
    queue, ends = target.queue(), (0, DISK_BLOCKS - 2)
    for lba in ends:
        queue.write(1, lba, noise(1024))
    request = queue.execute(command)
    assert request.status in allowed
    assert request.do_not_retry
    assert request.data == b""
    assert [queue.read(1, lba, 1024) for lba in ends] == [noise(1024)] * 2


@pytest.mark.parametrize("case", ADMIN_CASES.values(), ids=ADMIN_CASES)
def test_a_bad_admin_command_gets_its_status(target, case):
    command, *allowed = case
    controller = target.controller()
    request = controller.admin.execute(command)
    assert request.status in allowed
    assert request.data == b""
    assert controller.identify() == controller.identity

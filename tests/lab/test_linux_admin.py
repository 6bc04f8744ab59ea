"""nvme-cli reads identities, logs and features, and resets a controller."""

import re

import pytest

MIB = 1 << 20
COMMAND_SUPPORTED, CHANGES_BLOCKS = 1, 2
LBA_OUT_OF_RANGE = 0x80


@pytest.fixture
def export(daemon, create_disk):
    return daemon.export(create_disk("ram"), serial_number="SN0042", model_number="Lab Disk")


@pytest.fixture
def controller(linux, export):
    name = linux.connect(export, "--keep-alive-tmo=20")
    linux.wait_for_disk(export.nsid)
    return f"/dev/{name}"


@pytest.fixture
def disk(linux, export, controller):
    return linux.disks()[export.nsid]


def test_identify_matches_the_configuration(daemon, linux, export, controller, disk):
    identity = linux.nvme(f"id-ctrl {controller}")
    assert (identity["sn"].strip(), identity["mn"].strip()) == ("SN0042", "Lab Disk")
    assert identity["subnqn"] == export.nqn

    (bdev,) = daemon.rpc.bdev_get_bdevs()
    assert linux.nvme(f"id-ns {disk}")["nsze"] == bdev["num_blocks"]
    assert linux.attribute(disk, "queue/logical_block_size") == "4096"
    assert linux.attribute(disk, "uuid") == bdev["uuid"]


def test_the_smart_log_counts_what_was_written(linux, controller, disk):
    linux.write_random(disk, 4 * MIB)
    log = linux.nvme(f"smart-log {controller}")
    assert log["critical_warning"] == 0
    # A unit is a thousand sectors, rounded up.
    assert int(log["data_units_written"]) == 9
    assert int(log["host_write_commands"]) >= 4


def test_the_error_log_records_a_failed_command(linux, controller, disk):
    def statuses():
        entries = linux.nvme(f"error-log {controller}")["errors"]
        return [entry["status_field"] & 0x7FF for entry in entries if entry["error_count"]]

    linux.expect_warnings("LBA Out of Range")
    assert LBA_OUT_OF_RANGE not in statuses()
    linux.attempt(f"nvme read {disk} --start-block=99999999 --data-size=4096 --data=/run/data")
    assert LBA_OUT_OF_RANGE in statuses()


def test_the_effects_log_tells_reads_from_writes(linux, controller):
    log = linux.run(f"nvme effects-log {controller} --csi=0")
    effects = {
        int(opcode): int(flags, 16) & (COMMAND_SUPPORTED | CHANGES_BLOCKS)
        for opcode, flags in re.findall(r"^IOCS(\d+) .*\] (\w{8})", log, re.MULTILINE)
    }
    read, compare, write, write_zeroes, deallocate = 2, 5, 1, 8, 9
    assert effects[read] == effects[compare] == COMMAND_SUPPORTED
    for opcode in (write, write_zeroes, deallocate):
        assert effects[opcode] == COMMAND_SUPPORTED | CHANGES_BLOCKS


def test_features_report_what_was_set(linux, controller):
    def feature(number):
        text = linux.run(f"nvme get-feature {controller} --feature-id={number}")
        return int(re.search(r"Current value:\s*(\w+)", text)[1], 16)

    queue_count, event_configuration, keep_alive = 0x07, 0x0B, 0x0F
    assert feature(keep_alive) == 20_000
    assert feature(queue_count) & 0xFFFF >= 1
    assert feature(event_configuration) & 0x100, "Linux asks to hear of namespace changes"
    linux.run(f"nvme set-feature {controller} --feature-id={keep_alive} --value=30000")
    assert feature(keep_alive) == 30_000


def test_a_reset_under_load_loses_nothing(linux, controller, disk):
    linux.expect_warnings("resetting controller|no usable path")
    load = linux.start_verified_load(disk)
    linux.run(f"nvme reset {controller}")
    assert linux.state(controller.removeprefix("/dev/")) == "live"
    linux.finish_verified_load(load)

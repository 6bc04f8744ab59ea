"""The fio engine on NVMe controllers, against the daemon."""

import errno
import socket
from contextlib import closing

import pytest
from fio_tool import VERIFIED, moved
from link import Link
from outcome import PATIENCE_SECONDS
from served import MIB, NQN, OTHER_HOST_NQN, noise

from support.config_file import call
from support.daemon import free_port
from support.nvme.commands import FUA, Io

OTHER_NQN = "nqn.2026-01.org.example:other"
ICREQ_DIGESTS_AT = 11
ENDLESS = {"rw": "randrw", "iodepth": 8, "time_based": 1, "runtime": 3600}


def named(port, **keys):
    """A filename. A key that is None is left out."""
    usual = {"trtype": "TCP", "adrfam": "IPv4", "traddr": "127.0.0.1", "trsvcid": port}
    keys = usual | {"subnqn": NQN, "ns": 1} | keys
    text = " ".join(f"{key}={value}" for key, value in keys.items() if value is not None)
    return text.replace(":", r"\:")


def attached(target, **params):
    return call(
        "bdev_nvme_attach_controller", name="Nvme0", subnqn=NQN, **target.export.address, **params
    )


@pytest.fixture
def port(target):
    return target.export.port


@pytest.fixture
def doomed(daemon, serve):
    return serve(daemon)


def test_what_fio_writes_another_host_reads_and_the_reverse(fio, target, port):
    queue = target.queue()
    (fio.folder / "data").write_bytes(data := noise(512))
    load = {"filename": named(port), "bs": 512, "size": 1024}
    fio.run(rw="write", offset=512, buffer_pattern="'data'", **load)
    assert queue.read(1, 0, 2048) == bytes(512) + 2 * data + bytes(512)

    load |= {"offset": 4096, "verify": "pattern", "verify_pattern": "'data'"}
    assert "bad pattern" in fio.fail(**load)
    queue.write(1, 8, 2 * data)
    assert moved(fio.run(**load)[0]) == (0, 1024)


def test_jobs_verify_several_namespaces_and_subsystems(fio, target, port, serve):
    target.add_ram_disk("Second", 4096)
    other = serve(target.daemon, OTHER_NQN, "Third")
    names = [named(port), named(port, ns=2), named(other.export.port, subnqn=OTHER_NQN)]
    jobs = fio.run(
        {"numjobs": 4, "offset_increment": "256k"},
        filename=":".join(names),
        size="768k",
        **VERIFIED,
    )
    assert [moved(job) for job in jobs] == [(768 << 10, 768 << 10)] * 4
    for bdev in ("Malloc0", "Second", "Third"):
        assert target.counters(bdev)["bytes_written"] == MIB


@pytest.mark.parametrize(
    "options",
    [{"bs": "2m", "iodepth": 2}, {"iodepth": 1024}, {"create_serialize": 0}, {"spdk_mem": 512}],
    ids=lambda options: "-".join(options),
)
def test_verify_passes(fio, target, port, options):
    assert moved(fio.run(filename=named(port), **VERIFIED | options)[0]) == (8 * MIB, 8 * MIB)
    assert target.counters()["bytes_read"] == 8 * MIB


def test_a_configuration_and_a_filename_reach_one_namespace(fio, target, port):
    fio.configure(attached(target, hostnqn=OTHER_HOST_NQN))
    writer = {"filename": "Nvme0n1", "do_verify": 0}
    reader = {"filename": named(port), "stonewall": 1, "verify_only": 1}
    assert fio.run(writer, reader, **VERIFIED)[1]["read"]["io_bytes"] == 8 * MIB


def test_a_trim_clears_its_range_alone(fio, target, port):
    queue = target.queue()
    queue.write(1, 0, b"x" * 8192)
    fio.run(filename=named(port), rw="trim", bs="1k", offset=512, size="3k", iodepth=2)
    assert queue.read(1, 0, 8192) == b"x" * 512 + bytes(3072) + b"x" * 4608


@pytest.mark.parametrize("sync", [0, 1])
def test_sync_sets_fua_on_writes_alone(fio, port, sync):
    with closing(Link(("127.0.0.1", port))) as link:
        fio.run(filename=named(link.address[1]), size="8k", sync=sync, **VERIFIED)
    assert [sent.dwords[2] & FUA for sent in link.io_commands(Io.WRITE)] == [sync * FUA] * 2
    assert [sent.dwords[2] & FUA for sent in link.io_commands(Io.READ)] == [0] * 2


def test_the_target_s_status_is_reported(fio, target, port):
    name = named(port, ns=target.add_faulty())
    target.inject("read", "nvme_failure", nvme_sct=2, nvme_sc=0x81, num=100)
    assert "(status 0x281)" in fio.fail(filename=name)
    target.inject("flush", "failure", num=100)
    assert "cannot flush" in fio.fail(filename=name, rw="write", size="4k", end_fsync=1)


def test_subnqn_and_ns_are_needed_only_where_there_is_a_choice(fio, target, port):
    brief = {"filename": named(port, adrfam=None, subnqn=None, ns=None), "size": "4k"}
    target.listen()
    fio.run(**brief)
    assert target.counters()["bytes_read"] == 4096

    target.add_null(nsid=7)
    assert "add ns=, since the controller has namespaces 1, 7" in fio.fail(**brief)
    target.rpc.bdev_null_create(name="Null1", num_blocks=64, block_size=512)
    target.daemon.export("Null1", nqn=OTHER_NQN, port=port)
    assert f"add subnqn=, since discovery lists {NQN}, {OTHER_NQN}" in fio.fail(**brief)


def test_the_host_s_name_is_the_filename_s_or_else_the_job_s(fio, target, port):
    target.call("allow_any_host", allow_any_host=False)
    target.call("add_host", host=OTHER_HOST_NQN)
    fio.run(filename=named(port), hostnqn=OTHER_HOST_NQN, size="4k")
    assert OTHER_NQN in fio.fail(filename=named(port, hostnqn=OTHER_NQN), hostnqn=OTHER_HOST_NQN)


@pytest.mark.parametrize(("choice", "bits"), [(None, 0), ("HEADER", 1), ("DATA", 2), ("BOTH", 3)])
def test_digests_are_asked_for_once_however_many_jobs_fail(fio, choice, bits):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE_SECONDS)
        name = named(listener.getsockname()[1])
        process = fio.start({"numjobs": 3}, filename=name, digest_enable=choice)
        with listener.accept()[0] as connection:
            assert connection.recv(128, socket.MSG_WAITALL)[ICREQ_DIGESTS_AT] == bits
        assert fio.finish(process).status != 0
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"ns": 2}, "there is no namespace 2; the controller has 1"),
        ({"ns": 0}, "not a namespace ID"),
        ({"subnqn": OTHER_NQN}, "no such subsystem"),
        ({"trtype": "FC"}, "use PCIe or TCP or RDMA"),
        ({"trtype": None}, "trtype is missing"),
        ({"trsvid": 1}, 'did you mean "trsvcid"'),
        ({"trtype": "PCIe", "traddr": None}, "traddr is missing"),
        ({"trtype": "PCIe", "traddr": "ffff.ff.1f.7"}, "ffff:ff:1f.7"),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
def test_mistakes_are_explained(fio, port, keys, complaint):
    assert complaint in fio.fail(filename=named(port, **keys))


def test_a_colon_that_cuts_the_filename_is_pointed_out(fio, port):
    assert r"write \: for one" in fio.fail(filename=named(port).replace("\\", ""))


def test_jobs_that_share_a_controller_share_its_options(fio, port):
    load = {"filename": named(port), "size": "64k", **VERIFIED}
    assert "different digest_enable" in fio.fail({"digest_enable": "BOTH"}, {}, **load)
    fio.run({"digest_enable": "BOTH", "hostnqn": OTHER_HOST_NQN}, {"offset": "1m"}, **load)


@pytest.mark.parametrize("subnqn", [NQN, None], ids=["named", "discovered"])
def test_an_unreachable_target_is_named(fio, subnqn):
    port = free_port()
    errors = fio.fail(filename=named(port, subnqn=subnqn))
    assert f"127.0.0.1:{port}" in errors and "refused" in errors


@pytest.mark.parametrize("configured", [False, True], ids=["filename", "configuration"])
def test_the_death_of_the_target_fails_every_job(fio, doomed, configured):
    if configured:
        fio.configure(attached(doomed))
    name = "Nvme0n1" if configured else named(doomed.export.port)
    process = fio.start({"numjobs": 3}, filename=name, ctrlr_loss_timeout_sec=1, **ENDLESS)
    doomed.wait_for_load()
    doomed.daemon.kill()
    outcome = fio.finish(process)
    assert outcome.status != 0 and f"{doomed.export.port} is down" in outcome.errors
    assert "its controller is lost" in outcome.errors
    assert [job["error"] for job in outcome.jobs] == [errno.ENODEV] * 3


def test_a_controller_that_is_never_given_up_does_not_hang_the_job(fio, doomed):
    fio.configure(attached(doomed, ctrlr_loss_timeout_sec=-1))
    process = fio.start(filename="Nvme0n1", stall_timeout=1, **ENDLESS)
    doomed.wait_for_load()
    doomed.daemon.kill()
    outcome = fio.finish(process)
    assert outcome.status != 0 and outcome.jobs[0]["error"] == errno.ETIMEDOUT


def test_verify_outlasts_a_cut_connection(fio, target, port):
    name = named(port, ns=target.add_delayed(write_us=2000))
    process = fio.start(filename=name, **VERIFIED | {"iodepth": 4})
    target.wait_for_load("Delay0")
    target.call("remove_listener", listen_address=target.export.address)
    target.listen(port=port)
    outcome = fio.finish(process)
    assert outcome.status == 0 and "is down" in outcome.errors
    assert moved(outcome.jobs[0]) == (8 * MIB, 8 * MIB)


def test_the_removal_of_a_namespace_fails_its_job(fio, target, port):
    process = fio.start(filename=named(port), **ENDLESS)
    target.wait_for_load()
    target.call("remove_ns", nsid=1)
    assert fio.finish(process).status != 0

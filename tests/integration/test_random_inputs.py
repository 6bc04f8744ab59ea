"""Properties over random input. The seed is fixed, so every run tries the same cases."""

import contextlib
import copy
import itertools
import json
import socket
import tomllib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from raw_rpc import RawRpc, request
from served import DIGESTS, NQN, catch_up, noise

from basalt import RpcError
from support import nvme
from support.builds import ROOT
from support.nvme import Command, Status, commands, pdu

pytestmark = pytest.mark.both_builds

BLOCKS = 96
NEGOTIATIONS = st.sampled_from([{}, DIGESTS, {"flow_control": False, "hpda": 3}])


def examples(count):
    return settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=[*HealthCheck],
    )


@st.composite
def operations(draw):
    kind = draw(st.sampled_from(["write", "write", "read", "compare", "zero", "deallocate"]))
    lba = draw(st.integers(0, BLOCKS - 1))
    return kind, lba, draw(st.integers(1, min(24, BLOCKS - lba))), draw(st.integers(0, 3))


@pytest.mark.parametrize("device", ["ram", "stacked"])
def test_random_io_matches_a_model(target, device):
    nsid = 1 if device == "ram" else target.add_delayed(read_us=1, write_us=1)

    @examples(40)
    @given(NEGOTIATIONS, st.lists(operations(), min_size=5, max_size=25))
    def check(negotiation, steps):
        with target.controller(**negotiation) as controller:
            queues = [controller.io_queue(), controller.io_queue()]
            queues[0].run(commands.write_zeroes(nsid, 0, BLOCKS))
            model = bytearray(BLOCKS * 512)
            for queue, (kind, lba, blocks, seed) in zip(itertools.cycle(queues), steps):
                span, data = slice(lba * 512, (lba + blocks) * 512), noise(blocks * 512, seed)
                if kind == "write":
                    queue.write(nsid, lba, data)
                    model[span] = data
                elif kind == "read":
                    assert queue.read(nsid, lba, len(data)) == model[span]
                elif kind == "compare":
                    data = data if seed else bytes(model[span])
                    expected = Status.SUCCESS if data == model[span] else Status.COMPARE_FAILURE
                    assert queue.execute(commands.compare(nsid, lba, data)).status == expected
                else:
                    zero = commands.write_zeroes(nsid, lba, blocks)
                    queue.run(
                        zero if kind == "zero" else commands.deallocate(nsid, [(lba, blocks)])
                    )
                    model[span] = bytes(len(data))
            assert queues[0].read(nsid, 0, len(model)) == model

    check()


def test_any_segmentation_of_the_stream_gives_the_same_result(target):
    pacer = target.controller()
    pacers = [pacer.io_queue() for _ in target.daemon.build.cores]
    seeds = itertools.count()

    @examples(30)
    @given(NEGOTIATIONS, st.lists(st.integers(1, 90) | st.integers(1, 5000), max_size=30))
    def check(negotiation, sizes):
        data = noise(12 * 1024, next(seeds))
        with target.controller(**negotiation) as controller:
            queue = controller.io_queue()
            large = queue.submit(commands.write(1, 0, data[:8192]), answers_r2t=False)
            tag = queue.wait_for_r2t(large)[0]
            first, first_pdu = queue.prepare(commands.write(1, 16, data[8192:8704]))
            flush, flush_pdu = queue.prepare(commands.flush(1))
            second, second_pdu = queue.prepare(commands.write(1, 17, data[8704:]))
            units = [
                first_pdu,
                pdu.h2c_data(large.cid, tag, 0, data[:100], last=False),
                flush_pdu,
                pdu.h2c_data(large.cid, tag, 100, data[100:8192]),
                second_pdu,
            ]
            wire = b"".join(unit.encode(queue.sending) for unit in units)
            for size in sizes:
                queue.send_bytes(wire[:size])
                wire = wire[size:]
                # Other traffic lets that piece be read alone, and overwrites any shared buffer.
                for other in pacers:
                    other.write(1, 100, b"\xee" * 4096)
            queue.send_bytes(wire)
            assert {queue.wait(r).status for r in (large, first, flush, second)} == {Status.SUCCESS}
            assert queue.read(1, 0, len(data)) == data

    check()


def mutate(wire, mutations):
    spoilt = bytearray(wire)
    for position, value in mutations:
        spoilt[position % len(spoilt)] = value
    return bytes(spoilt)


MUTATIONS = st.lists(st.tuples(st.integers(0, 127), st.integers(0, 255)), min_size=1, max_size=4)
ADMIN_SEEDS = [
    commands.identify(0, 1),
    commands.get_log(commands.Log.ANA, 512),
    commands.get_log(commands.Log.ERRORS, 512, offset=64),
    commands.set_feature(commands.Feature.ASYNC_EVENTS, 0),
    commands.get_feature(commands.Feature.HOST_IDENTIFIER, argument=1, length=16),
    commands.property_set(commands.Property.CC, 0x460001),
    commands.abort(1, 0),
    commands.async_event(),
    commands.connect(NQN, nvme.HOST_NQN),
]
IO_SEEDS = [
    commands.read(1, 0, 4096),
    commands.write(1, 0, noise(512)),
    commands.write(1, 0, noise(8192)),
    commands.deallocate(1, [(0, 8), (16, 8)]),
    commands.write_zeroes(1, 0, 8),
]


def test_mutated_pdus_never_harm_the_daemon(shared_daemon, serve):
    target = serve(shared_daemon, ana_reporting=True)
    bystander = target.queue()

    @examples(250)
    @given(st.sampled_from(["icreq", "connect", "data", *ADMIN_SEEDS, *IO_SEEDS]), MUTATIONS)
    def check(seed, mutations):
        with target.controller() as controller, contextlib.ExitStack() as stack:
            if seed == "icreq":
                victim, unit = stack.enter_context(target.connection()), pdu.ic_req()
            elif seed == "connect":
                victim = stack.enter_context(target.unconnected_queue())
                unit = victim.prepare(commands.connect(NQN, nvme.HOST_NQN))[1]
            elif seed == "data":
                victim = controller.io_queue()
                write = victim.submit(commands.write(1, 0, noise(8192)), answers_r2t=False)
                unit = pdu.h2c_data(write.cid, victim.wait_for_r2t(write)[0], 0, noise(64))
            else:
                victim = controller.io_queue() if seed in IO_SEEDS else controller.admin
                unit = victim.prepare(seed)[1]
            victim.send_bytes(mutate(unit.encode(), mutations) + unit.encode())
            with contextlib.suppress(OSError):  # The target may have been first to hang up.
                victim.socket.shutdown(socket.SHUT_WR)
            victim.wait_closed()
        catch_up(bystander)

    check()
    target.wait_for_queues(2)


def test_every_io_command_is_completed_whatever_its_fields(target):
    target.add_delayed()
    queue = target.queue()
    dword = st.sampled_from([0, 1, 7, 255, 16383, 16384, 0xFFFF, 1 << 25, 1 << 31, 0xFFFFFFFF])

    @examples(300)
    @given(
        st.sampled_from(commands.Io),
        st.sampled_from([1, 2, 3, commands.ALL_NAMESPACES]),
        st.tuples(*[dword] * 4),
        st.sampled_from([0, 4, 16, 512, 1024, 4096, 131072]),
    )
    def check(opcode, nsid, dwords, size):
        transfer = {"data": noise(size)} if opcode & 1 else {"length": size * (opcode & 2) // 2}
        queue.execute(Command(opcode, nsid, dwords, **transfer))

    check()
    catch_up(queue)


def schema_examples():
    """Each method's example, but none that would signal the daemon, open a file or bind a port."""
    methods = {}
    for path in sorted((ROOT / "rpc" / "schema").glob("*.toml")):
        methods |= tomllib.loads(path.read_text())["method"]
    safe = ("bdev_null", "bdev_malloc", "bdev_delay", "bdev_error", "bdev_get", "nvmf_", "sock_")
    return [
        (name, method.get("example", {}), sorted(method["params"]))
        for name, method in methods.items()
        if name.startswith(safe) and name != "nvmf_subsystem_add_listener" and "params" in method
    ]


ODD_VALUES = st.sampled_from(
    [
        *[None, True, -1, 0, 1, 511, 4097, 2**31, 2**32 - 1, 2**32, 2**63 - 1, -(2**63), 0.5],
        *["", " ", "%s%n", "\0", "\n\x1b", "é" * 200, "x" * 5000, "Malloc0", "Null0", "Delay0"],
        *[nvme.DISCOVERY_NQN, "00000000-0000-0000-0000-000000000000"],
        *[[], [None], ["Malloc0"] * 3, {}, {"": {}}],
    ]
)


def test_odd_parameters_never_harm_the_daemon(daemon, serve):
    nqn = "nqn.2026-01.org.example:disk1"
    bystander = serve(daemon, NQN, "Spared").queue()
    daemon.rpc.nvmf_create_subsystem(nqn=nqn, ana_reporting=True)

    @examples(600)
    @given(st.sampled_from(schema_examples()), st.integers(0, 255), ODD_VALUES)
    def check(call, choice, value):
        method, example, keys = call
        params = copy.deepcopy(example)
        if method == "bdev_malloc_create":
            params["num_blocks"] = 8
        places = [(params, key) for key in keys]
        places += [
            (inner, key) for inner in params.values() if type(inner) is dict for key in inner
        ]
        owner, key = places[choice % len(places)]
        owner[key] = value
        try:
            daemon.rpc.call(method, params)
        except RpcError as error:
            assert error.request_id is not None
            assert ": " in error.message or len(error.message) > 30, "more than a bare phrase"

    check()
    catch_up(bystander)


def test_mutated_json_never_harms_the_daemon(shared_daemon):
    query = request("bdev_get_iostat", params={"names": ["é\\", "b"], "per_channel": False})
    wire = json.dumps([query, request()]).encode()
    punctuation = st.sampled_from(b'{}[]",:\\\0\xff 0')

    @examples(200)
    @given(st.lists(st.tuples(st.integers(0, len(wire) - 1), punctuation), min_size=1, max_size=3))
    def check(mutations):
        with RawRpc(shared_daemon) as raw:
            raw.send(mutate(wire, mutations))
            raw.socket.shutdown(socket.SHUT_WR)
            raw.is_at_end()
        assert shared_daemon.rpc.bdev_get_bdevs() == []

    check()

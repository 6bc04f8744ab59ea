"""What the methods accept and report, and what their errors say."""

import socket

import pytest
from keeper import configuration
from served import KIB, NQN, noise

from basalt import RpcError
from support.daemon import free_port, tcp_address
from support.nvme import DISCOVERY_NQN, HOST_NQN, commands

PROMISED_METHODS = {
    "bdev_rbd_": "create delete resize register_cluster unregister_cluster get_clusters_info",
    "": "rpc_get_methods spdk_get_version spdk_kill_instance thread_get_stats iobuf_set_options",
    "framework_": "start_init wait_init get_subsystems get_config get_reactors",
    "log_": "set_level get_level set_print_level get_print_level",
    "sock_impl_": "set_options get_options",
    "bdev_": """set_options get_bdevs get_iostat reset_iostat examine wait_for_examine
        null_create null_delete null_resize malloc_create malloc_delete aio_create aio_delete
        aio_rescan uring_create uring_delete uring_rescan delay_create delay_delete
        delay_update_latency error_create error_delete error_inject_error""",
    "nvmf_": """set_config set_max_subsystems create_transport get_transports get_stats
        create_subsystem delete_subsystem get_subsystems""",
    "nvmf_subsystem_": """add_ns remove_ns add_listener remove_listener add_host remove_host
        allow_any_host get_listeners get_controllers get_qpairs listener_set_ana_state
        set_ns_ana_group""",
    "nvmf_discovery_": "add_referral remove_referral get_referrals",
}
SMALL = {"num_blocks": 8, "block_size": 512}
SECOND_NQN = "nqn.2026-01.org.example:second"


def test_every_promised_method_is_listed(rpc):
    promised = {
        prefix + name for prefix, names in PROMISED_METHODS.items() for name in names.split()
    }
    assert promised <= set(rpc.rpc_get_methods())


def test_old_spellings_are_aliases(rpc):
    assert "nvmf_subsystem_create" not in rpc.rpc_get_methods()
    assert "nvmf_subsystem_create" in rpc.rpc_get_methods(include_aliases=True)
    rpc.call("nvmf_subsystem_create", {"nqn": NQN})
    assert [subsystem["nqn"] for subsystem in rpc.nvmf_get_subsystems()] == [DISCOVERY_NQN, NQN]
    for name in "AB":
        rpc.bdev_null_create(name=name, **SMALL)
    assert [bdev["name"] for bdev in rpc.bdev_get_iostat(name="B")["bdevs"]] == ["B"]


def test_a_transport_matches_in_any_case_and_a_port_may_be_a_number(target):
    port = free_port()
    loose = {"trtype": "tCp", "adrfam": "IPV4", "traddr": "127.0.0.1", "trsvcid": port}
    target.call("add_listener", listen_address=loose)
    assert tcp_address(port) in [listener["address"] for listener in target.call("get_listeners")]
    target.controller(("127.0.0.1", port))
    target.call("remove_listener", listen_address=tcp_address(port))
    assert target.rpc.nvmf_get_transports(trtype="tcp")[0]["trtype"] == "TCP"


@pytest.mark.parametrize("name", ["pool/volume:1", "my disk", "диск"])
def test_names_may_hold_punctuation_and_spaces(target, name):
    nsid = target.add_null(name)
    [subsystem] = target.rpc.nvmf_get_subsystems(nqn=NQN)
    assert subsystem["namespaces"][-1]["bdev_name"] == name
    assert target.queue().read(nsid, 0, 512) == bytes(512)


def test_a_bdev_is_found_by_its_uuid(rpc):
    uuid = "0a0b0c0d-1111-4222-8333-444455556666"
    rpc.bdev_null_create(name="Null0", uuid=uuid, **SMALL)
    assert rpc.bdev_get_bdevs(name=uuid)[0]["name"] == "Null0"


def test_unused_tuning_is_accepted_and_so_is_protection_that_is_off(daemon):
    rpc = daemon.rpc
    rpc.iobuf_set_options(small_pool_count=16384, large_bufsize=135168)
    rpc.bdev_set_options(bdev_io_pool_size=65535, bdev_io_cache_size=256)
    rpc.nvmf_create_transport(trtype="TCP", num_shared_buffers=8192, dif_insert_or_strip=False)
    assert rpc.call("bdev_malloc_create", {**SMALL, "dif_type": 0, "md_size": 0}) == "Malloc0"


def test_early_options_are_taken_at_any_time(daemon):
    rpc = daemon.rpc
    rpc.call("sock_impl_set_options", {"impl_name": "posix", "enable_zerocopy_send": True})
    rpc.sock_impl_set_options(impl_name="posix", recv_buf_size=1 << 20)
    options = rpc.sock_impl_get_options(impl_name="posix")
    assert (options["enable_zerocopy_send_server"], options["recv_buf_size"]) == (True, 1 << 20)

    rpc.nvmf_set_max_subsystems(max_subsystems=3)
    with pytest.raises(RpcError, match="nvmf_set_max_subsystems"):
        for i in range(4):
            rpc.nvmf_create_subsystem(nqn=f"{NQN}{i}")
    assert len(rpc.nvmf_get_subsystems()) >= 3

    rpc.bdev_set_options(bdev_auto_examine=False)
    rpc.bdev_examine(name=rpc.bdev_malloc_create(**SMALL))
    rpc.bdev_wait_for_examine()


def test_iostat_counts_io_until_it_is_reset(target):
    queue = target.queue()
    queue.write(1, 0, noise(8 * KIB))
    queue.read(1, 0, 512)
    queue.read(1, 0, 1024)
    queue.run(commands.deallocate(1, [(0, 8)]))
    expected = {
        "num_write_ops": 1,
        "bytes_written": 8 * KIB,
        "num_read_ops": 2,
        "bytes_read": 1536,
        "num_unmap_ops": 1,
        "bytes_unmapped": 4 * KIB,
    }
    assert expected.items() <= target.counters().items()
    channels = target.rpc.bdev_get_iostat(name="Malloc0", per_channel=True)["channels"]
    assert sum(channel["bytes_read"] for channel in channels) == 1536
    target.rpc.bdev_reset_iostat(name="Malloc0")
    assert dict.fromkeys(expected, 0).items() <= target.counters().items()


def test_controllers_queues_and_threads_are_reported(target):
    def completed():
        return sum(g["completed_nvme_io"] for g in target.rpc.nvmf_get_stats()["poll_groups"])

    controller = target.controller()
    queue = controller.io_queue()
    before = completed()
    queue.execute_all([commands.read(1, 0, 512)] * 5)
    assert completed() == before + 5

    [listed] = target.call("get_controllers")
    assert (listed["cntlid"], listed["hostnqn"]) == (controller.cntlid, HOST_NQN)
    assert listed["num_io_qpairs"] == 1
    qpairs = {qpair["qid"]: qpair for qpair in target.call("get_qpairs")}
    assert qpairs.keys() == {0, 1}
    assert qpairs[1]["listen_address"] == target.export.address
    assert qpairs[1]["peer_address"] == tcp_address(queue.socket.getsockname()[1])

    threads = target.rpc.thread_get_stats()["threads"]
    assert len(threads) >= len(target.daemon.build.cores)
    assert any(thread["busy"] for thread in threads)


def add_ns(bdev, nqn=NQN, **fields):
    return "nvmf_subsystem_add_ns", {"nqn": nqn, "namespace": {"bdev_name": bdev, **fields}}


def add_listener(**changes):
    address = {**tcp_address(free_port()), **changes}
    return "nvmf_subsystem_add_listener", {"nqn": NQN, "listen_address": address}


# The method, its parameters, the code, and what the message must hold.
ERRORS = {
    "misspelt method": ("bdev_maloc_create", {}, -32601, ["Method not found", "malloc_create"]),
    "misspelt key": (
        "bdev_malloc_create",
        {"num_blocks": 8, "block_size": 512, "nmae": "X"},
        -32602,
        ['"nmae"', 'did you mean "name"'],
    ),
    "misspelt nested key": (*add_ns("Free", nsdi=4), -32602, ["namespace", "nsdi", '"nsid"']),
    "missing key": ("bdev_malloc_create", {"num_blocks": 8}, -32602, ["block_size", "required"]),
    "wrong type": ("bdev_malloc_create", {**SMALL, "num_blocks": "8x"}, -32602, ["num_bl", "8x"]),
    "negative": ("bdev_malloc_create", {**SMALL, "num_blocks": -8}, -32602, ["num_blocks", "-8"]),
    "out of range": (
        "nvmf_create_subsystem",
        {"nqn": SECOND_NQN, "max_namespaces": 5000},
        -32602,
        ["max_namespaces", "5000", "4096"],
    ),
    "not a choice": ("log_set_level", {"level": "LOUD"}, -32602, ["LOUD", "WARNING"]),
    "protection": ("bdev_malloc_create", {**SMALL, "dif_type": 1}, -32602, ["dif_type", "leave"]),
    "metadata": ("bdev_null_create", {"name": "N", **SMALL, "md_size": 8}, -32602, ["md_size"]),
    "bad uuid": ("bdev_malloc_create", {**SMALL, "uuid": "12-34"}, -32602, ["uuid", "12-34"]),
    "misspelt bdev": (
        "bdev_get_bdevs",
        {"name": "Maloc0"},
        -19,
        ["No such device", '"Maloc0"', 'did you mean "Malloc0"'],
    ),
    "name taken": ("bdev_malloc_create", {**SMALL, "name": "Free"}, -17, ["File exists", "Free"]),
    "block size": ("bdev_malloc_create", {**SMALL, "block_size": 1000}, -22, ["1000", "512"]),
    "too much memory": (
        "bdev_malloc_create",
        {**SMALL, "num_blocks": 1 << 45},
        -12,
        ["MiB", "available"],
    ),
    "wrong kind": ("bdev_null_delete", {"name": "Malloc0"}, -19, ["Malloc0", "bdev_malloc_"]),
    "second transport": (
        "nvmf_create_transport",
        {"trtype": "TCP"},
        -32603,
        ["Transport type 'TCP' already exists"],
    ),
    "unknown transport": ("nvmf_create_transport", {"trtype": "FC"}, -32602, ["FC", "TCP"]),
    "bad nqn": ("nvmf_create_subsystem", {"nqn": "disk1"}, -32603, ["disk1", "nqn."]),
    "nqn taken": ("nvmf_create_subsystem", {"nqn": NQN}, -32603, [NQN, "exists"]),
    "long serial": (
        "nvmf_create_subsystem",
        {"nqn": SECOND_NQN, "serial_number": "S" * 21},
        -32602,
        ["S" * 21, "20"],
    ),
    "misspelt subsystem": (*add_ns("Free", NQN + "x"), -32602, [NQN + "x", f'mean "{NQN}"']),
    "missing bdev": (*add_ns("Frea"), -32602, ['"Frea"', '"Free"']),
    "claimed": (*add_ns("Malloc0"), -32602, ["Malloc0", "claimed", NQN]),
    "claimed base": ("bdev_error_create", {"base_name": "Malloc0"}, -1, ["claimed", NQN]),
    "nsid taken": (*add_ns("Free", nsid=1), -32602, [NQN, "Malloc0"]),
    "nsid too high": (*add_ns("Free", nsid=33), -32602, ["33", "32"]),
    "bad nguid": (*add_ns("Free", nguid="xyz"), -32602, ["xyz", "32"]),
    "no such nsid": ("nvmf_subsystem_remove_ns", {"nqn": NQN, "nsid": 17}, -32602, [NQN, "17"]),
    "bad address": (*add_listener(traddr="127.0.0.256"), -32602, ["127.0.0.256"]),
    "bad port": (*add_listener(trsvcid="70000"), -32602, ["70000", "65535"]),
    "wrong family": (*add_listener(adrfam="IPv6"), -32602, ["127.0.0.1", "IPv6"]),
    "bad host": ("nvmf_subsystem_add_host", {"nqn": NQN, "host": "me"}, -32603, ['"me"', "nqn."]),
    "delete discovery": ("nvmf_delete_subsystem", {"nqn": DISCOVERY_NQN}, -32602, ["discovery"]),
    "bad signal": ("spdk_kill_instance", {"sig_name": "SIGFOO"}, -32602, ["SIGFOO", "SIGTERM"]),
    "bad section": ("framework_get_config", {"name": "bdevs"}, -32602, ["bdevs"]),
}


@pytest.mark.parametrize(("method", "params", "code", "phrases"), ERRORS.values(), ids=ERRORS)
def test_an_error_explains_itself_and_changes_nothing(target, method, params, code, phrases):
    rpc = target.rpc
    rpc.bdev_null_create(name="Free", **SMALL)
    before = configuration(rpc), rpc.bdev_get_bdevs()
    with pytest.raises(RpcError) as refused:
        rpc.call(method, params)
    assert refused.value.code == code, refused.value
    for phrase in phrases:
        assert phrase in refused.value.message
    assert (configuration(rpc), rpc.bdev_get_bdevs()) == before


def test_a_port_in_use_is_named_and_can_be_tried_again(target):
    port = free_port()
    with socket.create_server(("127.0.0.1", port)), pytest.raises(RpcError) as refused:
        target.listen(port=port)
    assert str(port) in refused.value.message
    assert "in use" in refused.value.message
    target.controller(target.listen(port=port))


def test_a_listener_without_a_transport_names_the_missing_call(daemon):
    daemon.rpc.nvmf_create_subsystem(nqn=NQN)
    with pytest.raises(RpcError, match="nvmf_create_transport"):
        daemon.rpc.call(*add_listener())

"""No acknowledged change is lost: not to a kill, a torn write, a full disk or a failing one."""

import json
import random
import re
import resource
import shutil
import threading
import tomllib
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from keeper import bdev_names, configuration, crash, create_null, missing, sealed, state_file
from served import NQN, latencies

from basalt import Client, ConnectionLost, RpcError
from support.builds import ROOT
from support.daemon import DaemonExited, free_port, tcp_address
from support.keys import Key, write_private
from support.storage import image
from support.waiting import wait_until

ENOSPC, INTERNAL_ERROR = -28, -32603
AWKWARD_NAME = 'a b/c%20\td\né\\"\x7f'


def outcome(rpc, method, params):
    try:
        return rpc.call(method, params)
    except RpcError as error:
        return error.code


def random_calls(seed, file, port):
    """Over so few names that most calls meet what others have made. Many are refused."""
    rng, key = random.Random(seed), Key.chap("a").write(file.with_name("key"))
    while True:
        name, base = rng.sample(["A", "B", "C", "D", "E", "F", AWKWARD_NAME], 2)
        new = {"name": name, "uuid": str(uuid.UUID(int=rng.getrandbits(128)))}
        size = {"num_blocks": 2048, "block_size": 512}
        nqn = {"nqn": f"{NQN}/{rng.randrange(3)}"}
        host = {**nqn, "host": f"{NQN}-host{rng.randrange(3)}"}
        address = tcp_address(port, f"127.0.0.{rng.randrange(1, 3)}")
        listener = {**nqn, "listen_address": address}
        number, flag = rng.randrange(4), rng.random() < 0.5
        hidden = {"bdev_name": name, "no_auto_visible": True}
        ana_state = rng.choice(["optimized", "non_optimized", "inaccessible"])
        yield rng.choice(
            [
                ("bdev_null_create", new | size),
                ("bdev_malloc_create", new | size),
                ("bdev_aio_create", new | {"filename": str(file), "readonly": True}),
                ("bdev_delay_create", new | latencies(1, 1) | {"base_bdev_name": base}),
                ("bdev_null_delete", {"name": name}),
                ("bdev_malloc_delete", {"name": name}),
                ("bdev_aio_delete", {"name": name}),
                ("bdev_delay_delete", {"name": name}),
                ("bdev_null_resize", {"name": name, "new_size": number}),
                ("bdev_enable_histogram", {"name": name, "enable": flag}),
                ("nvmf_create_subsystem", nqn | {"ana_reporting": True}),
                ("nvmf_delete_subsystem" if flag and not number else "nvmf_create_subsystem", nqn),
                ("nvmf_subsystem_add_ns", nqn | {"namespace": {"bdev_name": name}}),
                ("nvmf_subsystem_add_ns", nqn | {"namespace": {"bdev_name": base}}),
                ("nvmf_subsystem_remove_ns", nqn | {"nsid": number}),
                ("nvmf_subsystem_set_ns_ana_group", nqn | {"nsid": 1, "anagrpid": number}),
                ("nvmf_subsystem_add_ns", nqn | {"namespace": hidden}),
                ("nvmf_ns_add_host", host | {"nsid": 1}),
                ("nvmf_ns_remove_host", host | {"nsid": 1}),
                ("keyring_file_add_key", {"name": base, "path": key}),
                ("keyring_file_remove_key", {"name": base}),
                ("nvmf_subsystem_set_keys", host | {"dhchap_key": name}),
                ("nvmf_subsystem_add_host", host),
                ("nvmf_subsystem_remove_host", host),
                ("nvmf_subsystem_allow_any_host", nqn | {"allow_any_host": flag}),
                ("nvmf_subsystem_add_listener", listener),
                ("nvmf_subsystem_remove_listener", listener),
                (
                    "nvmf_subsystem_listener_set_ana_state",
                    listener | {"anagrpid": number, "ana_state": ana_state},
                ),
                ("nvmf_discovery_add_referral", {"address": address, "secure_channel": flag}),
                ("nvmf_discovery_remove_referral", {"address": address}),
            ]
        )


@pytest.mark.timeout(400)
@pytest.mark.both_builds
def test_kills_at_random_moments_lose_no_acknowledged_change(keeper, daemon, tmp_path):
    """The other daemon is never killed. It gets the same calls, but for its port."""
    ports, file = [free_port(), free_port()], image(tmp_path)
    calls, rng, acknowledged = random_calls(1, file, ports[0]), random.Random(2), 0

    def on_other_port(value):
        return json.loads(json.dumps(value).replace(f'"{ports[0]}"', f'"{ports[1]}"'))

    keeper.ensure_transport()
    daemon.ensure_transport()
    least, kills = 20 if keeper.build.sanitized else 200, 0
    # A busy machine gets through fewer calls before each kill.
    while kills < least or acknowledged <= 40:
        kills += 1
        assert kills <= least + 100, "too few calls are answered between kills"
        killer = threading.Timer(rng.uniform(0, 0.03), keeper.process.kill)
        answers = []
        keeper.rpc.spdk_get_version()
        killer.start()
        with pytest.raises(ConnectionLost):
            for unanswered in calls:
                answers.append((unanswered, outcome(keeper.rpc, *unanswered)))
        killer.join()
        crash(keeper)

        for call, answer in answers:
            assert outcome(daemon.rpc, *on_other_port(call)) == answer, call
        restored = on_other_port(configuration(keeper.rpc))
        if restored != configuration(daemon.rpc):
            outcome(daemon.rpc, *on_other_port(unanswered))
        assert restored == configuration(daemon.rpc)
        assert missing(keeper.rpc) == {}
        acknowledged += len(answers)


def iscsi_changes(folder):
    write_private(secret := folder / "secret", b"secret")
    tag, node, maps = {"tag": 1}, {"name": "disk"}, {"pg_ig_maps": [{"pg_tag": 1, "ig_tag": 1}]}
    portals, guard = [{"host": "127.0.0.1", "port": free_port()}], {"require_chap": True}
    yield "iscsi_set_options", {"max_sessions": 9}
    yield "iscsi_set_discovery_auth", guard
    yield "iscsi_create_auth_group", tag
    yield "iscsi_auth_group_add_secret", tag | {"user": "host", "secret_file": str(secret)}
    yield "iscsi_auth_group_remove_secret", tag | {"user": "host"}
    yield "iscsi_delete_auth_group", tag
    yield "iscsi_create_portal_group", tag | {"portals": portals, "wait": True}
    yield "iscsi_portal_group_set_auth", tag | guard
    yield "iscsi_start_portal_group", tag
    yield "iscsi_create_initiator_group", tag | {"initiators": [], "netmasks": ["ANY"]}
    yield "iscsi_initiator_group_add_initiators", tag | {"initiators": ["ANY"]}
    yield "iscsi_initiator_group_remove_initiators", tag | {"initiators": ["ANY"]}
    yield "iscsi_create_target_node", node | maps | {"alias_name": "", "luns": [], "queue_depth": 8}
    yield "iscsi_target_node_set_auth", node | guard
    yield "iscsi_target_node_add_lun", node | {"bdev_name": "Malloc0"}
    yield "iscsi_target_node_remove_lun", node | {"lun_id": 0}
    yield "iscsi_target_node_remove_pg_ig_maps", node | maps
    yield "iscsi_target_node_add_pg_ig_maps", node | maps
    yield "iscsi_delete_initiator_group", tag
    yield "iscsi_delete_portal_group", tag
    yield "iscsi_delete_target_node", node


def vhost_changes():
    block, scsi = {"ctrlr": "block"}, {"ctrlr": "scsi"}
    yield "vhost_create_blk_controller", block | {"dev_name": "Malloc0"}
    yield "vhost_controller_set_coalescing", block | {"delay_base_us": 50, "iops_threshold": 1000}
    yield "vhost_delete_controller", block
    yield "vhost_create_scsi_controller", scsi | {"delay": True}
    yield "vhost_scsi_controller_add_target", scsi | {"scsi_target_num": 0, "bdev_name": "Malloc0"}
    yield "vhost_start_scsi_controller", scsi
    yield "vhost_scsi_controller_remove_target", scsi | {"scsi_target_num": 0}


def one_change_by_each_method(folder, target):
    nqn, address = {"nqn": NQN}, {"listen_address": tcp_address(free_port())}
    size, host = {"num_blocks": 2048, "block_size": 512}, {"host": NQN + "-host"}
    yield "state_forget", {"name": "bdev/Lost"}
    yield "log_set_level", {"level": "ERROR"}
    yield "log_set_print_level", {"level": "NOTICE"}
    yield "sock_impl_set_options", {"impl_name": "posix", "enable_quickack": True}
    for module in ("ioat", "dsa", "skeleton"):
        yield f"{module}_scan_accel_module", {}
    yield "accel_disable_module", {"module": "skeleton"}
    yield "bdev_set_options", {"bdev_auto_examine": False}
    yield "bdev_examine", {"name": "Null0"}
    yield "bdev_nvme_set_options", {"timeout_us": 5_000_000}
    yield "nvmf_set_config", {"discovery_filter": "transport"}
    yield "nvmf_set_max_subsystems", {"max_subsystems": 7}
    yield "nvmf_create_transport", {"trtype": "TCP"}
    yield "bdev_malloc_create", size
    yield "bdev_null_create", size | {"name": "Null0"}
    yield "bdev_null_resize", {"name": "Null0", "new_size": 2}
    yield "bdev_enable_histogram", {"name": "Null0", "enable": True}
    for kind in ("aio", "uring"):
        yield f"bdev_{kind}_create", {"name": kind, "filename": str(image(folder, name=kind))}
        image(folder, 32 << 20, kind)
        yield f"bdev_{kind}_rescan", {"name": kind}
        yield f"bdev_{kind}_delete", {"name": kind}
    yield "bdev_set_qos_limit", {"name": "Null0", "rw_ios_per_sec": 1000}
    yield "bdev_split_create", {"base_bdev": "Null0", "split_count": 2}
    yield "bdev_split_delete", {"base_bdev": "Null0"}
    store = {"bdev_name": "Malloc0", "lvs_name": "pool", "cluster_sz": 4096}
    yield "bdev_lvol_create_lvstore", store
    yield "bdev_lvol_create", {"lvs_name": "pool", "lvol_name": "a", "size": 1}
    yield "bdev_set_qos_limit", {"name": "pool/a", "rw_ios_per_sec": 1000}
    yield "bdev_lvol_delete", {"name": "pool/a"}
    yield "bdev_lvol_create", {"lvs_name": "pool", "lvol_name": "a", "size": 1}
    yield "bdev_set_qos_limit", {"name": "pool/a", "rw_ios_per_sec": 1000}
    yield "bdev_lvol_delete_lvstore", {"lvs_name": "pool"}
    yield "bdev_delay_create", latencies(1, 1) | {"name": "Delay0", "base_bdev_name": "Null0"}
    latency = {"latency_type": "avg_read", "latency_us": 2}
    yield "bdev_delay_update_latency", latency | {"delay_bdev_name": "Delay0"}
    yield "bdev_error_create", {"base_name": "Delay0"}
    remote = {
        "name": "Nvme0",
        "subnqn": target.nqn,
        "hostnqn": host["host"],
        **target.export.address,
    }
    yield "bdev_nvme_attach_controller", remote
    yield "bdev_nvme_set_multipath_policy", {"name": "Nvme0n1", "policy": "active_active"}
    yield "keyring_file_add_key", {"name": "key", "path": Key.chap("a").write(folder / "key")}
    Key.chap("a").add(target.rpc, folder, "key")
    target.call("add_host", **host, dhchap_key="key")
    yield "bdev_nvme_set_keys", {"name": "Nvme0", "dhchap_key": "key"}
    yield "bdev_nvme_detach_controller", {"name": "Nvme0"}
    yield "nvmf_create_subsystem", nqn | {"ana_reporting": True}
    yield (
        "nvmf_subsystem_add_ns",
        nqn | {"namespace": {"bdev_name": "Malloc0", "no_auto_visible": True}},
    )
    yield "nvmf_ns_add_host", nqn | host | {"nsid": 1}
    yield "nvmf_ns_remove_host", nqn | host | {"nsid": 1}
    yield "nvmf_subsystem_set_ns_ana_group", nqn | {"nsid": 1, "anagrpid": 2}
    yield "nvmf_subsystem_add_host", nqn | host
    yield "nvmf_subsystem_set_keys", nqn | host | {"dhchap_key": "key"}
    yield "keyring_file_remove_key", {"name": "key"}
    yield "nvmf_subsystem_allow_any_host", nqn | {"allow_any_host": True}
    yield "nvmf_subsystem_add_listener", nqn | address
    yield "nvmf_subsystem_listener_set_ana_state", nqn | address | {"ana_state": "inaccessible"}
    yield "nvmf_subsystem_remove_listener", nqn | address
    yield "nvmf_subsystem_remove_host", nqn | host
    yield "nvmf_subsystem_remove_ns", nqn | {"nsid": 1}
    yield "nvmf_delete_subsystem", nqn
    yield "nvmf_discovery_add_referral", {"address": tcp_address(8009)}
    yield "nvmf_discovery_remove_referral", {"address": tcp_address(8009)}
    yield from iscsi_changes(folder)
    yield from vhost_changes()
    yield "bdev_error_delete", {"name": "EE_Delay0"}
    yield "bdev_delay_delete", {"name": "Delay0"}
    yield "bdev_null_delete", {"name": "Null0"}
    yield "bdev_malloc_delete", {"name": "Malloc0"}


def methods_that_change_settings():
    return {
        name
        for path in (ROOT / "rpc" / "schema").glob("*.toml")
        for name, method in tomllib.loads(path.read_text())["method"].items()
        if not method.get("transient", "_get_" in name)
    }


def traced(start_daemon, folder, trace):
    calls = "trace=pwrite64,fdatasync,fsync,renameat,renameat2,write,writev"
    return start_daemon(
        *("--state-dir", folder),
        prefix=["strace", "-f", "-y", "-s", "40", "--seccomp-bpf", "-e", calls, "-o", trace],
        # LeakSanitizer cannot work under a tracer.
        env={"ASAN_OPTIONS": "detect_leaks=0"},
    )


def steps(trace):
    """A letter each: line Written, file Flushed, file Renamed, Directory flushed, Answer."""
    patterns = {
        "W": r'pwrite64\(\d+<.*/state(\.new)?>, "[0-9a-f]{8} ',
        "F": r"fdatasync\(\d+<.*/state(\.new)?>",
        "R": r"renameat",
        "D": r"fsync\(\d+<.*/folder>",
        "A": r'writev?\(.*\\"jsonrpc\\"',
    }
    lines = trace.read_text().splitlines()
    return "".join(
        k for line in lines for k, pattern in patterns.items() if re.search(pattern, line)
    )


def test_each_change_is_flushed_before_its_answer(start_daemon, target, tmp_path):
    folder = tmp_path / "folder"
    folder.mkdir()
    lost = json.dumps({"name": "Lost", "filename": str(tmp_path / "absent")})
    (folder / "state").write_text(sealed(f"set bdev/Lost bdev_aio_create {lost}"))
    daemon = traced(start_daemon, folder, tmp_path / "trace")

    methods = []
    for method, params in one_change_by_each_method(tmp_path, target):
        daemon.rpc.call(method, params)
        methods.append(method)
    daemon.stop()
    saving = methods_that_change_settings()
    needing_ceph = {method for method in saving if method.startswith("bdev_rbd_")}
    assert set(methods) == saving - needing_ceph | {"bdev_lvol_create"}
    assert steps(tmp_path / "trace") == "FD" + "".join(
        "WFA" if m in saving else "A" for m in methods
    )


def test_a_new_file_is_flushed_with_its_name_before_any_answer(start_daemon, tmp_path):
    daemon = traced(start_daemon, tmp_path / "folder", tmp_path / "trace")
    create_null(daemon.rpc, "Null0")
    daemon.rpc.bdev_get_bdevs()
    daemon.stop()
    assert steps(tmp_path / "trace") == "WFRD" + "WFA" + "A"


def test_a_torn_write_loses_only_the_change_that_was_not_acknowledged(keeper):
    file = state_file(keeper)
    create_null(keeper.rpc, "Acknowledged")
    before = file.read_bytes()
    create_null(keeper.rpc, "Torn")
    start, whole = len(before.rstrip(b" ")), file.read_bytes()
    end = len(whole.rstrip(b" "))
    middle = (start + end) // 2
    tears = [
        whole[: start + 1],
        whole[: end - 1],
        whole[:middle] + before[middle:],
        before[:middle] + whole[middle:],
        whole[:middle] + bytes(9) + whole[middle + 9 :],
        before[:start] + random.Random(0).randbytes(4096),
    ]
    warning = "ends with an unfinished change"
    for count, torn in enumerate(tears, 1):
        keeper.kill()
        file.write_bytes(torn)
        keeper.start()
        assert bdev_names(keeper.rpc) == ["Acknowledged"]
        assert file.with_suffix(".torn").read_bytes() == torn[start:].rstrip(b" ")
        wait_until(lambda count=count: keeper.log().count(warning) == count, "the warning")
        create_null(keeper.rpc, "N")
        crash(keeper)
        assert bdev_names(keeper.rpc) == ["Acknowledged", "N"]
    assert keeper.log().count(warning) == len(tears)


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda text: text.replace("First", "Firsd"), "state:3: the file is damaged"),
        (
            lambda text: text.replace("\n", "\r\n"),
            "state:1: the file is damaged, or has been edited",
        ),
        (lambda text: text.replace("null_create", "null_cr8te"), "state:3: the file is damaged"),
        (lambda text: text[:25], "state:2: the file is damaged"),
        (lambda text: "", "state:1: the file is damaged"),
        (lambda text: text.replace("format 1", "format 27"), "it has format 27"),
        (lambda text: sealed("rename a b"), "state:2: this release does not know"),
        (lambda text: sealed("set bdev/A"), "state:2: this release does not know"),
    ],
    ids=["flipped", "CRLF", "last two", "cut", "empty", "newer", "unknown change", "short change"],
)
def test_a_damaged_file_stops_the_start_and_is_left_alone(keeper, spoil, complaint):
    file = state_file(keeper)
    create_null(keeper.rpc, "First")
    create_null(keeper.rpc, "Second")
    keeper.kill()
    spoilt = spoil(file.read_text()).encode()
    file.write_bytes(spoilt)
    with pytest.raises(DaemonExited, match=complaint) as exited:
        keeper.start()
    assert exited.value.status == 1
    assert file.read_bytes() == spoilt


def test_settings_that_make_no_sense_are_missing_and_can_be_forgotten(keeper):
    create_null(keeper.rpc, "Null0")
    keeper.kill()
    null = 'bdev_null_create {"name":"%s","num_blocks":8,"block_size":512}'
    state_file(keeper).write_text(
        sealed(
            "set bdev/Ring1 needs bdev/Ring2 " + null % "Ring1",
            "set bdev/Ring2 needs bdev/Ring1 " + null % "Ring2",
            "set bdev/Later bdev_future_create {}",
            "set bdev/Cut bdev_null_create {",
            "set subsystem/x nvmf_create_subsystem {}",
            "set option/wait framework_wait_init {}",
            "drop bdev/Never\tset bdev/Good " + null % "Good",
        )
    )
    keeper.start()
    assert bdev_names(keeper.rpc) == ["Good"]
    assert "Method not found" in missing(keeper.rpc)["bdev/Later"]
    for name in ["bdev/Ring1", "bdev/Later", "bdev/Cut", "option/wait"]:
        keeper.rpc.state_forget(name=name)
    keeper.rpc.nvmf_delete_subsystem(nqn="x")
    crash(keeper)
    assert (bdev_names(keeper.rpc), missing(keeper.rpc)) == (["Good"], {})
    with pytest.raises(RpcError, match="no missing setting"):
        keeper.rpc.state_forget(name="bdev/Good")


def test_on_a_full_disk_a_call_changes_nothing_and_the_daemon_still_starts(start_daemon, storage):
    folder = storage.mount("-t", "tmpfs", "-o", "size=256k", "tmpfs")
    daemon = start_daemon("--state-dir", folder)
    names = [create_null(daemon.rpc, "First")]
    (folder / "filler").write_bytes(bytes(shutil.disk_usage(folder).free))

    with pytest.raises(RpcError, match=r"has changed nothing.*free some space") as refusal:
        for index in range(10000):
            names.append(create_null(daemon.rpc, f"Null{index}"))
    assert refusal.value.code == ENOSPC
    assert bdev_names(daemon.rpc) == names
    crash(daemon)
    assert bdev_names(daemon.rpc) == names

    (folder / "filler").unlink()
    names.append(create_null(daemon.rpc, "Last"))
    crash(daemon)
    assert bdev_names(daemon.rpc) == names


def test_a_change_whose_write_fails_is_not_acknowledged_and_is_saved_later(keeper):
    rpc, unlimited = keeper.rpc, resource.RLIM_INFINITY
    create_null(rpc, "First")
    resource.prlimit(keeper.pid, resource.RLIMIT_FSIZE, (100, unlimited))
    with pytest.raises(RpcError, match="has taken effect, but a restart would undo it") as failure:
        create_null(rpc, "Unsaved")
    assert failure.value.code == INTERNAL_ERROR
    with pytest.raises(RpcError, match="has changed nothing"):
        create_null(rpc, "Refused")
    assert "File too large" in rpc.state_get_status()["unsaved"]
    assert [path.name for path in state_file(keeper).parent.iterdir()] == ["state"]

    resource.prlimit(keeper.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    wait_until(lambda: "unsaved" not in rpc.state_get_status(), "the change to be saved")
    crash(keeper)
    assert bdev_names(keeper.rpc) == ["First", "Unsaved"]


def bytes_written(daemon):
    return int(re.search(r"wchar: (\d+)", Path(f"/proc/{daemon.pid}/io").read_text())[1])


def test_the_file_stays_small_and_a_call_writes_little_however_much_is_kept(start_daemon, storage):
    daemon = start_daemon("--state-dir", storage.folder("/dev/shm"))
    size = {"num_blocks": 8, "block_size": 512}
    daemon.rpc.batch([("bdev_null_create", size | {"name": f"Null{n}"}) for n in range(1000)])
    kept, before = len(state_file(daemon).read_bytes().rstrip()), bytes_written(daemon)

    name = {"name": "n" * 200}
    churn = [("bdev_null_create", size | name), ("bdev_null_delete", name)] * 1500
    daemon.rpc.batch(churn)
    assert (bytes_written(daemon) - before) / len(churn) < 2000 < kept
    assert state_file(daemon).stat().st_size < 2 * kept + (400 << 10)
    expected = configuration(daemon.rpc)
    crash(daemon)
    assert configuration(daemon.rpc) == expected


def test_clients_at_once_lose_nothing(keeper):
    def work(index):
        with Client(keeper.socket) as rpc:
            for step in range(30):
                create_null(rpc, f"{index}-{step}")
                if step % 3:
                    rpc.bdev_null_delete(name=f"{index}-{step}")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    expected = configuration(keeper.rpc)
    crash(keeper)
    assert configuration(keeper.rpc) == expected
    assert len(bdev_names(keeper.rpc)) == 80


def test_a_folder_serves_one_daemon(keeper, start_daemon):
    with pytest.raises(DaemonExited, match="if another daemon keeps its state there"):
        start_daemon("--state-dir", state_file(keeper).parent)


def test_a_folder_that_cannot_be_made_stops_the_start(start_daemon, tmp_path):
    with pytest.raises(DaemonExited, match=r"cannot keep the state in .*No such file"):
        start_daemon("--state-dir", tmp_path / "absent" / "state")

"""What apply changes, what it leaves alone, and what it refuses."""

import json
import re

import pytest
from declarations import (
    HOST,
    NQN,
    UUID,
    controller,
    delay,
    file,
    host,
    listener,
    namespace,
    namespaces_of,
    null,
    ram_disk,
    served,
    subsystem,
    transport,
)
from keeper import bdev_names, configuration, crash, missing, namespaces
from served import noise

from support import nvme
from support.builds import SAMPLES
from support.config_file import call
from support.daemon import free_port, tcp_address
from support.waiting import wait_until

DATA = noise(512)


def connect(port, **options):
    return nvme.Controller(("127.0.0.1", port), NQN, **options)


def test_a_dry_run_shows_what_a_real_one_does_and_a_second_does_nothing(apply, rpc):
    port = free_port()
    config = [ram_disk(), *served("Malloc0", port), host()]
    changes = [
        "+  bdev Malloc0: kind malloc, num_blocks 2048, block_size 512",
        f"+  subsystem {NQN}: allow_any_host true",
        f"+  host {HOST} of {NQN}",
        f"+  namespace 1 of {NQN}: bdev_name Malloc0",
        f"+  listener TCP 127.0.0.1:{port} of {NQN}",
    ]
    summary = "5 changes to make; this was a dry run."
    assert apply(config, "--dry-run") == (0, "\n".join([*changes, summary, ""]), "")
    assert bdev_names(rpc) == []
    assert apply(config) == (0, "\n".join([*changes, "Made 5 changes.", ""]), "")
    assert namespaces_of(rpc) == {1: "Malloc0"}
    for flags in ([], ["--prune"], ["--dry-run"]):
        assert apply(config, *flags) == (0, "No changes.\n", "")


def test_the_global_dry_run_flag_changes_nothing_either(rpc_py, shared_daemon, rpc):
    text = json.dumps({"subsystems": [{"config": [null()]}]})
    assert rpc_py("-s", shared_daemon.socket, "--dry-run", "apply", "-", stdin=text).changes
    assert bdev_names(rpc) == []


def test_dma_engines_stay_until_they_are_pruned(apply, rpc):
    config = [call("skeleton_scan_accel_module")]
    assert apply(config).changes == ["+  skeleton DMA engines"]
    assert apply(config, "--prune").changes == apply([]).changes == []
    assert rpc.accel_get_opc_assignments() == {"copy": "skeleton"}
    assert apply([], "--prune").changes == ["-  skeleton DMA engines"]
    assert rpc.accel_get_opc_assignments() == {"copy": "software"}


def test_a_saved_configuration_is_unchanged_here_and_the_same_elsewhere(
    start_daemon, apply_to, image
):
    first, second, port = start_daemon(), start_daemon(), free_port()
    for each in [
        call("bdev_nvme_set_options", timeout_us=5_000_000),
        call("sock_impl_set_options", impl_name="posix", enable_quickack=True),
        call("nvmf_set_config", discovery_filter="address"),
        ram_disk(),
        file(image()),
        delay("Slow", "Disk0", 5),
        call("bdev_error_create", base_name="Slow"),
        call("bdev_enable_histogram", name="Slow", enable=True),
        *served("Malloc0", port, ana_reporting=True),
        namespace("EE_Slow", nsid=7, anagrpid=2, eui64="0123456789abcdef"),
        controller("Self", port),
        call("nvmf_discovery_add_referral", address=tcp_address(port)),
    ]:
        first.rpc.call(**each)
    saved = first.saved_config()
    assert apply_to(first, saved, "--prune") == (0, "No changes.\n", "")
    first.rpc.bdev_nvme_detach_controller(name="Self")
    first.stop()
    assert apply_to(second, saved).changes
    assert second.saved_config() == saved
    assert apply_to(second, saved, "--prune").changes == []


def test_a_file_that_spdk_saved(start_daemon, apply_to):
    daemon = start_daemon()
    text = (SAMPLES / "spdk-26.05.json").read_text()
    text = text.replace('"4420"', f'"{free_port()}"')
    first = apply_to(daemon, text)
    assert first.changes
    assert "skipped the tuning of parts that only SPDK has" in first.errors
    assert apply_to(daemon, text, "--prune").changes == []


def test_hosts_carry_on_while_other_things_change(apply, rpc):
    port = free_port()
    base = [ram_disk(), *served("Malloc0", port)]
    apply([*base, null(), namespace("Null0"), listener(free_port())])
    with connect(port) as host_:
        queue = host_.io_queue()
        queue.write(1, 0, DATA)
        assert (
            len(apply([*base, null("Other"), namespace("Other"), host()], "--prune").changes) == 6
        )
        assert queue.read(1, 0, 512) == DATA
    assert namespaces_of(rpc) == {1: "Malloc0", 3: "Other"}


def test_without_prune_what_is_left_out_stays(apply, rpc):
    apply([null(), *served("Null0", free_port(), serial_number="KEPT"), host()])
    before = configuration(rpc)
    assert apply([]).changes == []
    assert apply([subsystem(allow_any_host=True)]).changes == []
    assert configuration(rpc) == before


def test_leaving_out_allow_any_host_closes_a_subsystem(apply):
    port = free_port()
    apply([null(), *served("Null0", port)])
    with connect(port):
        outcome = apply([subsystem()])
    assert outcome.changes == [f"~  subsystem {NQN}: allow_any_host true -> false"]
    assert "will stay connected but cannot connect again" in outcome.errors


def test_pruning_keeps_the_data_of_ram_disks_and_files(apply, rpc, image):
    path, port = image(), free_port()
    config = [ram_disk(), delay("Slow", "Malloc0"), file(path), *served("Slow", port)]
    config += [namespace("Disk0")]
    apply(config)
    with connect(port) as host_:
        queue = host_.io_queue()
        queue.write(1, 0, DATA)
        queue.write(2, 0, DATA * 8)
        pruned = apply([transport()], "--prune")
    assert "-  bdev Disk0" in pruned.changes
    assert "kept bdev Malloc0: it is a RAM disk" in pruned.errors
    assert "cuts off" in pruned.errors
    assert bdev_names(rpc) == ["Malloc0"]
    assert path.read_bytes()[:4096] == DATA * 8
    assert apply([transport()], "--prune").changes == []
    apply(config)
    with connect(port) as host_:
        assert host_.io_queue().read(1, 0, 512) == DATA


@pytest.mark.parametrize(
    "other", [ram_disk(num_blocks=4096), ram_disk(uuid=UUID), null("Malloc0")], ids=str
)
def test_a_ram_disk_is_never_replaced(apply, rpc, other):
    apply([ram_disk()])
    before = configuration(rpc)
    for flags in ([], ["--prune"], ["--prune", "--dry-run"]):
        assert "would lose its data" in apply([null(), other], *flags).complaint
    assert configuration(rpc) == before


def test_cutting_off_a_host_needs_prune(apply, rpc):
    port = free_port()
    apply([ram_disk(), *served("Malloc0", port, serial_number="OLD")])
    identity = namespaces(rpc)
    renamed = [ram_disk(), *served("Malloc0", port, serial_number="NEW")]
    with connect(port) as host_:
        queue = host_.io_queue()
        assert "disconnect them first, or give --prune" in apply(renamed).complaint
        queue.write(1, 0, DATA)
        changes = apply(renamed, "--prune").changes
    assert changes[0] == f"-+ subsystem {NQN}: serial_number OLD -> NEW"
    assert namespaces(rpc) == identity
    with connect(port) as host_:
        assert host_.io_queue().read(1, 0, 512) == DATA


def test_a_refusal_names_the_change_that_would_cut_off_a_host(apply, image):
    path, port = image(), free_port()
    apply([file(path, block_size=512), delay("Slow", "Disk0"), *served("Slow", port)])
    with connect(port):
        complaint = apply([file(path, block_size=4096)]).complaint
    assert "removed for this (bdev Disk0: block_size 512 -> 4096), which would cut" in complaint


def test_a_refusal_names_the_options_that_take_a_controller_along(start_daemon, apply_to):
    target, daemon, port = start_daemon(), start_daemon(), free_port()
    target.rpc.call(**null())
    remote = target.export("Null0")
    apply_to(daemon, [controller("Nvme0", remote.port, remote.nqn), *served("Nvme0n1", port)])
    with connect(port):
        complaint = apply_to(daemon, [call("bdev_nvme_set_options", timeout_us=5)]).complaint
    assert "(NVMe options: timeout_us 30000000 -> 5), which would cut" in complaint


def test_another_block_size_for_the_same_data_gets_a_note(apply, image):
    path, warning = image(), "hosts may not find the partitions"
    apply([file(path, block_size=512), null(), ram_disk()])
    assert warning not in apply([ram_disk(block_size=4096)]).errors
    assert warning in apply([file(path, block_size=4096)], "--dry-run").errors
    for harmless in (file(image("other.img"), block_size=4096), null(block_size=4096)):
        outcome = apply([harmless])
        assert outcome.changes and warning not in outcome.errors


def test_a_namespace_keeps_its_identity_only_with_its_data(apply, rpc, image):
    path = image()
    apply([file(path), *served("Disk0", free_port())])
    identity = namespaces(rpc)[1]
    assert len(apply([file(path, readonly=True)]).changes) == 2
    assert namespaces(rpc)[1] == identity
    apply([file(image("other.img"))])
    assert namespaces(rpc)[1]["uuid"] != identity["uuid"]
    assert namespaces(rpc)[1]["nguid"] != identity["nguid"]


def test_reordering_unnumbered_namespaces_moves_none(apply, rpc):
    disks = [null("A"), null("B"), null("C"), subsystem()]
    apply([*disks, namespace("A"), namespace("B")])
    apply([*disks, namespace("C"), namespace("B")], "--prune")
    assert namespaces_of(rpc) == {2: "B", 3: "C"}


def test_a_failed_replacement_is_put_back(apply, rpc, image, tmp_path):
    apply([file(image()), *served("Disk0", free_port())])
    before = configuration(rpc)
    complaint = apply([file(tmp_path / "typo.img")]).complaint
    assert "No such file" in complaint
    assert "put back as they were: 2" in complaint
    assert configuration(rpc) == before


def test_a_failure_says_how_far_it_came_and_the_next_run_goes_on(apply, image, tmp_path):
    config = [null(), file(tmp_path / "disk.img"), subsystem()]
    assert "made 1 of 3 changes" in apply(config).complaint
    image()
    assert len(apply(config).changes) == 2


MISTAKES = {
    'there is no method "bdev_nul_create" (did you mean': [call("bdev_nul_create")],
    "is an action": [call("bdev_null_delete", name="Null0")],
    'unknown key "blocksize" (did you mean "block_size"?)': [null(blocksize=1)],
    'lacks "filename"': [call("bdev_aio_create", name="Disk0")],
    "must be a multiple of 512": [null(block_size=500)],
    "block_size can be at most": [null(block_size=1 << 20)],
    "at most 255 bytes": [null("é" * 128)],
    "longer than 4095 bytes": [file("/" * 4096)],
    "holds a NUL": [null("a\0b")],
    "surrogate": [null("a\ud800")],
    "is declared otherwise": [null(), null(num_blocks=8)],
    '(did you mean "Null0"?)': [null(), subsystem(), namespace("Nul0")],
    "can have only one user": [null(), subsystem(), namespace("Null0"), delay("D", "Null0")],
    "need each other": [delay("A", "B"), delay("B", "A")],
    "beyond its subsystem's max_namespaces": [null(), subsystem(), namespace("Null0", nsid=33)],
    "is not an NQN": [subsystem("disk0")],
    "is not a port": [subsystem(), listener(70000)],
    "give its subsystem ana_reporting": [subsystem(), listener(1, ana_state="inaccessible")],
    "cannot change it once it is made": [transport(max_queue_depth=64)],
    "stores no metadata": [null(md_size=8)],
}


@pytest.mark.parametrize("complaint", MISTAKES)
def test_a_mistake_anywhere_changes_nothing(apply, rpc, complaint):
    said = apply([null("First"), *MISTAKES[complaint]]).complaint
    assert complaint in said
    assert bdev_names(rpc) == []


def test_names_cannot_steer_the_terminal(apply):
    name = "a\x1b[2J\nb"
    outcomes = [apply([ram_disk(name)]), apply([], "--prune"), apply([null(name)])]
    for outcome in outcomes:
        assert "\x1b" not in outcome.output + outcome.errors
        assert r"a\x1b[2J\nb" in outcome.output + outcome.errors


def test_a_daemon_that_waits_for_rpc(start_daemon, apply_to):
    assert "framework_start_init" in apply_to(start_daemon("--wait-for-rpc"), []).complaint


@pytest.fixture
def bereft(keeper, apply_to, image):
    """Restarts a daemon without its file. Gives the calls that serve the file's bdev."""
    path, serving = image(), served("Disk0", free_port())
    apply_to(keeper, [file(path), *serving])
    path.unlink()
    crash(keeper)
    assert len(missing(keeper.rpc)) == 2
    return serving


def test_a_missing_device_that_is_declared_keeps_its_place(keeper, bereft, apply_to, tmp_path):
    outcome = apply_to(keeper, [file(tmp_path / "disk.img"), *bereft], "--prune")
    assert outcome.changes == []
    assert "bdev Disk0 is missing" in outcome.errors
    assert len(missing(keeper.rpc)) == 2


def test_a_missing_device_can_be_given_another_file(keeper, bereft, apply_to, image):
    config = [file(image("other.img")), *bereft]
    assert apply_to(keeper, config).changes
    assert (missing(keeper.rpc), namespaces_of(keeper.rpc)) == ({}, {1: "Disk0"})
    assert apply_to(keeper, config, "--prune").changes == []


def test_a_change_to_a_missing_bdev_does_not_serve_a_stub_of_its_file(
    keeper, bereft, apply_to, image
):
    path = image()
    path.write_bytes(bytes(4096))
    changed = [file(path, fallocate=False, block_size=4096), *bereft]
    assert "fewer than the 256 blocks" in apply_to(keeper, changed).complaint
    assert len(missing(keeper.rpc)) == 2


def test_a_backup_is_no_change_while_the_file_under_a_stack_is_missing(keeper, apply_to, image):
    path = image()
    apply_to(keeper, [file(path), delay("Delay0", "Disk0"), *served("Delay0", free_port())])
    backup = keeper.saved_config()
    path.unlink()
    crash(keeper)
    assert apply_to(keeper, backup, "--prune").changes == []


def test_a_missing_namespace_takes_another_bdev_but_no_other_change(keeper, bereft, apply_to):
    eui64 = namespace("Disk0", nsid=1, eui64="0123456789ABCDEF")
    assert "cannot be changed while it is missing" in apply_to(keeper, [eui64]).complaint
    assert apply_to(keeper, [null(), namespace("Null0", nsid=1)]).changes
    assert namespaces_of(keeper.rpc) == {1: "Null0"}


def test_a_path_that_is_down_is_not_given_up_for_a_change(start_daemon, apply_to):
    target, daemon = start_daemon(), start_daemon()
    target.rpc.call(**null())
    remote = target.export("Null0")
    apply_to(
        daemon, [controller("Nvme0", remote.port, remote.nqn), *served("Nvme0n1", free_port())]
    )
    before = configuration(daemon.rpc)
    target.kill()
    paths = daemon.rpc.bdev_nvme_get_controllers
    wait_until(lambda: paths()[0]["ctrlrs"][0]["state"] != "enabled", "the path to go down")
    digests = [controller("Nvme0", remote.port, remote.nqn, hdgst=True)]
    assert "it is down" in apply_to(daemon, digests).complaint
    assert configuration(daemon.rpc) == before

    elsewhere = [controller("Nvme0", free_port(), remote.nqn), *served("Nvme0n1", free_port())]
    [was] = namespaces(daemon.rpc).values()
    complaint = apply_to(daemon, elsewhere, "--prune").complaint
    assert "could not be put back; nvmf_subsystem_add_ns" in complaint and was["uuid"] in complaint


def test_an_ini_file_is_sent_to_import(apply):
    assert "rpc.py import" in apply("[Global]\n  ReactorMask 0x1\n[Nvmf]\n").complaint


def test_pruning_gives_up_a_missing_device(keeper, bereft, apply_to):
    assert apply_to(keeper, [transport()], "--prune").changes
    crash(keeper)
    assert missing(keeper.rpc) == {}


def test_a_controller_takes_new_options_and_new_paths(start_daemon, apply_to, shared_daemon):
    shared_daemon.rpc.call(**ram_disk())
    remote, second_port, port = shared_daemon.export("Malloc0"), free_port(), free_port()
    shared_daemon.rpc.call(**listener(second_port, remote.nqn))
    old, new = (controller("Nvme0", each, remote.nqn) for each in (remote.port, second_port))
    daemon, serving = start_daemon(), served("Nvme0n1", port)
    apply_to(daemon, [old, *serving])
    identity = namespaces(daemon.rpc)
    assert apply_to(daemon, [call("bdev_nvme_set_options", timeout_us=10**7)]).changes == [
        "~  NVMe options: timeout_us 30000000 -> 10000000",
        f"-+ path TCP 127.0.0.1:{remote.port} of controller Nvme0: with NVMe options",
        f"-+ namespace 1 of {NQN}: with bdev Nvme0n1",
    ]
    assert namespaces(daemon.rpc) == identity
    with connect(port) as host_:
        queue = host_.io_queue()
        queue.write(1, 0, DATA)
        assert len(apply_to(daemon, [new, *serving]).changes) == 1
        assert len(apply_to(daemon, [new, *serving], "--prune").changes) == 1
        assert queue.read(1, 0, 512) == DATA


def test_a_saved_file_cannot_pass_a_blank_ram_disk_off_as_the_old(keeper, apply_to):
    apply_to(keeper, [ram_disk(), *served("Malloc0", free_port())])
    saved = keeper.saved_config()
    crash(keeper)
    assert "it is a RAM disk" in apply_to(keeper, saved).complaint
    anonymous = re.sub(r',\s*"(uuid|nguid)": "[\w-]+"', "", saved)
    assert apply_to(keeper, anonymous, "--prune").changes == []

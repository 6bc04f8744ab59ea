"""The methods, and what they make: saved, restored, and passed to a successor."""

import json
import os
import socket
import stat
import subprocess
import threading
from pathlib import Path

import pytest
from disks import far, ram, slow
from keeper import configuration, crash, missing
from scsi_disks import refusal, resume, stalled
from served import NQN, noise

from basalt import RpcError
from support.config_file import call, write_config
from support.daemon import tcp_address
from support.iscsi import IQN, Chap, Closed, LoginRefused, LoginStatus, Status, cdb
from support.keys import write_private
from support.ports import free_port
from support.storage import image
from support.waiting import wait_until

CHAP = Chap("host", "s3cret of the host", "disk", "s3cret of the disk")
SECRET = {"user": "host", "secret": CHAP.secret, "muser": "disk", "msecret": CHAP.target_secret}
NODE = {"name": "new", "alias_name": "", "luns": [], "pg_ig_maps": [], "queue_depth": 8}


def furnish(daemon, serve_on):
    rpc = daemon.rpc
    rpc.iscsi_set_options(node_base="iqn.2026-01.org.example", first_burst_length=8192)
    rpc.iscsi_set_discovery_auth(require_chap=True, chap_group=7)
    rpc.iscsi_create_auth_group(tag=7, secrets=[SECRET, {"user": "a/b c", "secret": "s3cret two"}])
    target = serve_on(daemon, ram(rpc), require_chap=True, mutual_chap=True, chap_group=7)
    rpc.iscsi_target_node_add_lun(name="disk", bdev_name=ram(rpc, "other"), lun_id=9)
    rpc.iscsi_initiator_group_add_initiators(tag=1, initiators=["!iqn.bad"], netmasks=["[::1]/128"])
    rpc.iscsi_create_portal_group(tag=2, portals=[{"host": "*", "port": free_port()}], wait=True)
    rpc.iscsi_portal_group_set_auth(tag=2, disable_chap=True)
    rpc.iscsi_target_node_add_pg_ig_maps(name=IQN, pg_ig_maps=[{"pg_tag": 2, "ig_tag": 1}])
    return target


def assert_serves(target):
    assert target.session(chap=CHAP, luns=(0, 9)).agreed["FirstBurstLength"] == "8192"
    assert refusal(target.log_in) == refusal(target.log_in, "") == LoginStatus.NOT_PROVED


@pytest.mark.parametrize("way", ["crash", "file", "upgrade", "upgrade with a state"])
def test_everything_comes_back_and_no_secret_shows(start_daemon, serve_on, tmp_path, way):
    daemon = start_daemon(
        *["--state-dir", tmp_path / "state"] * (way in ("crash", "upgrade with a state"))
    )
    target = furnish(daemon, serve_on)
    before, saved = daemon.rpc.framework_get_config(name="iscsi"), daemon.saved_config()
    if way == "file":
        (tmp_path / "saved.json").write_text(saved)
        daemon.restart("-c", tmp_path / "saved.json")
    elif way == "crash":
        crash(daemon)
    else:
        daemon.upgrade()
    assert daemon.rpc.framework_get_config(name="iscsi") == before
    assert_serves(target)
    groups = daemon.rpc.iscsi_get_auth_groups()
    state = "".join(path.read_text() for path in tmp_path.glob("state/state*"))
    assert "s3cret" not in saved + json.dumps(groups) + daemon.log() + state
    file = Path(groups[0]["secrets"][0]["secret_file"])
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o600, 0o700]


def test_what_is_deleted_stays_deleted(keeper, serve_on):
    furnish(keeper, serve_on)
    rpc = keeper.rpc
    folder = Path(rpc.iscsi_get_auth_groups()[0]["secrets"][0]["secret_file"]).parent
    rpc.iscsi_auth_group_remove_secret(tag=7, user="host")
    assert len(list(folder.iterdir())) == 1
    rpc.iscsi_delete_auth_group(tag=7)
    rpc.iscsi_delete_portal_group(tag=2)
    rpc.bdev_malloc_delete(name="ram")
    crash(keeper)
    (node,) = rpc.iscsi_get_target_nodes()
    assert (node["luns"], node["pg_ig_maps"]) == (
        [{"bdev_name": "other", "lun_id": 9}],
        [{"pg_tag": 1, "ig_tag": 1}],
    )
    assert (list(folder.iterdir()), rpc.iscsi_get_auth_groups(), missing(rpc)) == ([], [], {})


def test_a_lost_secret_or_port_keeps_out_only_its_own(keeper, serve_on):
    target = furnish(keeper, serve_on)
    lost = Path(keeper.rpc.iscsi_get_auth_groups()[0]["secrets"][1]["secret_file"])
    port = int(keeper.rpc.iscsi_get_portal_groups()[1]["portals"][0]["port"])
    keeper.kill()
    lost.unlink()
    with socket.create_server(("127.0.0.1", port)):
        keeper.start()
        assert sorted(missing(keeper.rpc)) == [
            "iscsi_auth_group/7/user/a%2Fb%20c",
            "iscsi_portal_group/2",
        ]
        assert_serves(target)
    keeper.rpc.iscsi_auth_group_remove_secret(tag=7, user="a/b c")
    assert keeper.rpc.state_retry()["missing"] == []
    keeper.rpc.iscsi_start_portal_group(tag=2)
    assert target.log_in("", ("127.0.0.1", port)).discover()[IQN][1] == f"127.0.0.1:{port},2"


@pytest.mark.parametrize("text", [b"%s", b"%s\n", b"%s\r\n\r\n", b"\xef\xbb\xbf %s \n"])
def test_a_secret_file_is_read_as_editors_save_it(target, tmp_path, text):
    write_private(path := tmp_path / "secret", text % CHAP.secret.encode())
    rpc = target.rpc
    rpc.iscsi_create_auth_group(tag=1, secrets=[{"user": "host", "secret_file": str(path)}])
    rpc.iscsi_target_node_set_auth(name=IQN, require_chap=True, chap_group=1)
    target.log_in(chap=Chap("host", CHAP.secret))
    same = [
        rpc.iscsi_auth_group_has_secret(tag=1, user="host", secret=each)
        for each in (CHAP.secret, "other")
    ]
    rpc.iscsi_delete_auth_group(tag=1)
    assert (same, path.exists()) == ([True, False], True)


@pytest.mark.parametrize(
    ("content", "mode", "cause"),
    [
        (b"s3cret", 0o644, "chmod it to 600"),
        (b"\n", 0o600, "it is empty"),
        (b"s3cret\nmore", 0o600, "line break"),
        ("s3cret".encode("utf-16"), 0o600, "save it as UTF-8"),
        (b"s3cret" * 50, 0o600, "the limit is 255"),
    ],
)
def test_a_bad_secret_file_is_refused(rpc, tmp_path, content, mode, cause):
    write_private(path := tmp_path / "secret", content)
    path.chmod(mode)
    with pytest.raises(RpcError, match=cause) as failure:
        rpc.iscsi_create_auth_group(tag=1, secrets=[{"user": "host", "secret_file": str(path)}])
    assert "s3cret" not in str(failure.value)


@pytest.mark.parametrize(
    ("method", "params", "cause"),
    [
        ("create_target_node", NODE | {"name": IQN.upper()}, "exists already"),
        ("create_target_node", NODE | {"name": "a b"}, "has a space"),
        ("create_target_node", NODE | {"name": "a" * 220}, "give 1 to 223"),
        ("create_target_node", NODE | {"mutual_chap": True}, "needs require_chap"),
        (
            "create_target_node",
            NODE | {"pg_ig_maps": [{"pg_tag": 5, "ig_tag": 1}]},
            "no portal group 5",
        ),
        (
            "create_target_node",
            NODE | {"pg_ig_maps": [{"pg_tag": 1, "ig_tag": 5}]},
            "no initiator group 5",
        ),
        (
            "create_target_node",
            NODE | {"luns": [{"bdev_name": "spare", "lun_id": 0}] * 2},
            "LUN 0 is bdev",
        ),
        (
            "create_target_node",
            NODE | {"luns": [{"bdev_name": "ram", "lun_id": 0}]},
            f"claimed by LUN 0 of {IQN}",
        ),
        ("target_node_add_lun", {"name": IQN, "bdev_name": "spar"}, 'did you mean "spare"'),
        ("target_node_remove_lun", {"name": IQN, "lun_id": 3}, "has no LUN 3"),
        ("delete_target_node", {"name": IQN[:-1]}, "did you mean"),
        (
            "target_node_add_pg_ig_maps",
            {"name": IQN, "pg_ig_maps": [{"pg_tag": 1, "ig_tag": 1}]},
            "there already",
        ),
        (
            "create_portal_group",
            {"tag": 2, "portals": [{"host": "localhost", "port": "1"}]},
            "not an IP address",
        ),
        (
            "create_portal_group",
            {"tag": 2, "portals": [{"host": "::1", "port": "0"}]},
            "not a port",
        ),
        ("create_portal_group", {"tag": 2, "portals": []}, "give 1 to 64"),
        (
            "create_initiator_group",
            {"tag": 2, "initiators": ["a"], "netmasks": ["10.0.0.0/33"]},
            "not a network",
        ),
        (
            "initiator_group_add_initiators",
            {"tag": 1, "initiators": ["a"], "netmasks": ["any"]},
            "in the group already",
        ),
        (
            "initiator_group_remove_initiators",
            {"tag": 1, "initiators": ["ANY", "a"]},
            "not in the group",
        ),
        ("create_auth_group", {"tag": 1, "secrets": [SECRET, SECRET]}, "has the user"),
        (
            "create_auth_group",
            {"tag": 1, "secrets": [SECRET | {"msecret": CHAP.secret}]},
            "two different",
        ),
        (
            "create_auth_group",
            {"tag": 1, "secrets": [{"user": "host"}]},
            "either secret or secret_file",
        ),
        ("set_options", {"require_chap": True, "disable_chap": True}, "not both"),
        ("set_options", {"node_base": "example"}, "must start with iqn."),
        ("set_options", {"auth_file": "/etc/auth.conf"}, "iscsi_create_auth_group"),
    ],
)
def test_a_bad_call_says_why_and_changes_nothing(target, method, params, cause):
    ram(target.rpc, "spare")
    before = configuration(target.rpc)
    with pytest.raises(RpcError, match=cause):
        target.rpc.call(f"iscsi_{method}", params)
    assert configuration(target.rpc) == before
    assert not target.rpc.bdev_get_bdevs(name="spare")[0]["claimed"]
    assert not list(target.daemon.folder.glob("*.secrets/*"))


def test_no_acknowledged_write_is_lost_through_upgrades(daemon, serve_on):
    target = serve_on(daemon, slow(daemon.rpc, 200))
    written, stop = [0], threading.Event()

    def write_on():
        while not stop.is_set():
            try:
                session = target.session(isid=1)
                while not stop.is_set():
                    assert session.run(cdb.read(0, 512)) in [
                        (written[0] + i).to_bytes(512) for i in (0, 1)
                    ]
                    session.run(cdb.write(0, (written[0] + 1).to_bytes(512)))
                    written[0] += 1
            except (Closed, BrokenPipeError, ConnectionResetError):
                continue

    writer = threading.Thread(target=write_on)
    writer.start()
    try:
        for _ in range(3):
            daemon.upgrade()
            goal = written[0] + 20
            wait_until(lambda goal=goal: written[0] > goal, "writes to go on")
    finally:
        stop.set()
        writer.join()


def test_a_session_goes_on_when_an_upgrade_cannot_drain(daemon, serve_on):
    daemon.rpc.bdev_error_create(base_name=ram(daemon.rpc))
    target = serve_on(daemon, "EE_ram")
    session = target.session()
    task = stalled(target, session, cdb.write(0, noise(512)))
    with pytest.raises(RpcError, match=f"I/O to {IQN} has not drained"):
        daemon.rpc.framework_upgrade()
    resume(target)
    assert (session.wait(task).outcome, session.run(cdb.read(0, 512))) == (Status.GOOD, noise(512))


def test_a_login_waits_for_a_remote_disk_after_an_upgrade(start_daemon, serve_on):
    remote, daemon = start_daemon(), start_daemon()
    export = remote.export(ram(remote.rpc), nqn=NQN)
    target = serve_on(daemon, far(daemon.rpc, export))
    target.session().run(cdb.write(0, noise(512)))

    def first_read():
        try:
            return target.session().run(cdb.read(0, 512))
        except LoginRefused as refused:
            assert refused.status == LoginStatus.TRY_LATER
        except (Closed, ConnectionResetError):
            return None

    old = target.session()
    upgrade = threading.Thread(target=daemon.upgrade)
    upgrade.start()
    try:
        assert old.connection.last_words() == []
        assert wait_until(first_read, "a login", interval=0) == noise(512)
    finally:
        upgrade.join()


def test_a_secret_that_is_copied_by_its_file_outlasts_the_first(keeper):
    rpc = keeper.rpc
    rpc.iscsi_create_auth_group(tag=1, secrets=[SECRET])
    rpc.iscsi_create_auth_group(tag=11, secrets=rpc.iscsi_get_auth_groups()[0]["secrets"])
    rpc.iscsi_delete_auth_group(tag=1)
    crash(keeper)
    assert rpc.iscsi_auth_group_has_secret(tag=11, **SECRET)


def test_secrets_go_in_no_folder_that_others_can_reach(daemon):
    Path(f"{daemon.socket}.secrets").symlink_to(daemon.folder)
    with pytest.raises(RpcError, match="must be a folder of user"):
        daemon.rpc.iscsi_create_auth_group(tag=1, secrets=[SECRET])


def test_a_target_keeps_its_name_whatever_the_base(daemon):
    for base in "iqn.a", "iqn.b":
        daemon.rpc.iscsi_set_options(node_base=base)
        daemon.rpc.iscsi_create_target_node(**NODE | {"queue_depth": 5000})
    daemon.rpc.iscsi_delete_target_node(name="iqn.a:new")
    assert [
        (each["name"], each["queue_depth"]) for each in daemon.rpc.iscsi_get_target_nodes()
    ] == [("iqn.b:new", 1024)]


def test_no_one_gets_in_while_a_file_is_being_loaded(daemon, serve_on, tmp_path):
    target = serve_on(daemon, ram(daemon.rpc))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        attach = {"name": "far", "subnqn": NQN, **tcp_address(silent.getsockname()[1])}
        config = write_config(
            tmp_path, *configuration(daemon.rpc), call("bdev_nvme_attach_controller", **attach)
        )
        daemon.kill()
        with subprocess.Popen([*daemon.command, "-c", config]) as starting:
            try:
                silent.settimeout(20)
                with silent.accept()[0]:
                    assert (
                        refusal(target.log_in)
                        == refusal(target.log_in, "")
                        == LoginStatus.TRY_LATER
                    )
            finally:
                starting.kill()


def test_a_missing_lun_is_not_ready_until_it_is_given_up(keeper, serve_on, tmp_path):
    keeper.rpc.bdev_aio_create(name="file", filename=str(path := image(tmp_path)), block_size=512)
    target = serve_on(keeper, "file")
    keeper.kill()
    os.unlink(path)
    keeper.start()
    session = target.log_in()
    assert session.outcome(cdb.unit_ready()) == cdb.Sense.BECOMING_READY
    keeper.rpc.state_forget(name="bdev/file")
    wait_until(lambda: session.outcome(cdb.unit_ready()) == cdb.Sense.NO_SUCH_UNIT, "the LUN to go")

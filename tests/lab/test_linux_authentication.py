"""Linux's DH-HMAC-CHAP, with keys from nvme-cli."""

import pytest

from linux_host import AUTHENTICATION, CONNECTION_LOSS, HOST_NQN, fabric_options
from support.keys import Key


@pytest.fixture
def guard(linux, tmp_path):
    """Gives an export that wants both proofs, and the options that Linux needs for it."""
    linux.expect_warnings(f"{AUTHENTICATION}|{CONNECTION_LOSS}")

    def set_up(daemon):
        daemon.rpc.bdev_malloc_create(name="Disk", num_blocks=4096, block_size=4096)
        export = daemon.export("Disk", allow_any_host=False)
        host = linux.generate_key(tmp_path / "host", HOST_NQN)
        controller = linux.generate_key(tmp_path / "controller", export.nqn, 3)
        for name in ("host", "controller"):
            daemon.rpc.keyring_file_add_key(name=name, path=str(tmp_path / name))
        daemon.rpc.nvmf_subsystem_add_host(
            nqn=export.nqn, host=HOST_NQN, dhchap_key="host", dhchap_ctrlr_key="controller"
        )
        return export, f"-S {host}", f"-C {controller}"

    return set_up


def terms(daemon, export):
    queues = daemon.rpc.nvmf_subsystem_get_qpairs(nqn=export.nqn)
    return {tuple(queue["auth"].values()) for queue in queues}


def test_linux_authenticates_with_each_hash_and_group(daemon, linux, guard):
    export, host, controller = guard(daemon)
    for digest, group, keys in [
        ("sha256", "null", [host, controller]),
        ("sha384", "ffdhe2048", [host]),
        ("sha512", "ffdhe3072", [host, controller]),
        ("sha256", "ffdhe4096", [host, controller]),
        ("sha384", "ffdhe6144", [host, controller]),
        ("sha512", "ffdhe8192", [host, controller]),
    ]:
        daemon.rpc.nvmf_set_config(dhchap_digests=[digest], dhchap_dhgroups=[group])
        name = linux.connect(export, "--nr-io-queues=1", *keys)
        assert terms(daemon, export) == {("completed", digest, group)}
        linux.run(f"nvme disconnect -d {name}")
    assert linux.run("dmesg").count("controller authenticated") == 5


def test_linux_is_refused_with_a_wrong_key_or_none(daemon, linux, guard):
    export, host, controller = guard(daemon)
    wrong = Key.chap("wrong").text
    for keys in ["", f"-S {wrong}", f"-S {wrong} {controller}", f"{host} -C {wrong}"]:
        assert linux.attempt(
            f"nvme connect {fabric_options(export.port)} -n {export.nqn} {keys}"
        ).status
        assert not linux.controllers()
    assert "its key is not its dhchap_key" in daemon.log()
    assert "it rejects the subsystem's dhchap_ctrlr_key" in daemon.log()


def test_linux_changes_its_key_under_load(daemon, linux, guard, tmp_path):
    export, *keys = guard(daemon)
    controller = linux.connect(export, *keys)
    load = linux.start_verified_load(linux.wait_for_disk(1))
    before = daemon.rpc.nvmf_subsystem_get_controllers(nqn=export.nqn)

    new = Key.chap("new", 2, 48)
    daemon.rpc.nvmf_set_config(dhchap_digests=["sha256"])
    daemon.rpc.nvmf_subsystem_set_keys(
        nqn=export.nqn,
        host=HOST_NQN,
        dhchap_key=new.add(daemon.rpc, tmp_path, "new"),
        dhchap_ctrlr_key="controller",
    )
    linux.run(f"echo -n {new.text} >/sys/class/nvme/{controller}/dhchap_secret")
    again = {("completed", "sha256", "ffdhe3072")}
    linux.wait_until(lambda: terms(daemon, export) == again, "each queue to authenticate again")
    linux.finish_verified_load(load)
    assert daemon.rpc.nvmf_subsystem_get_controllers(nqn=export.nqn) == before

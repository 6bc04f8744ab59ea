"""Key files, and that no secret gets out."""

import json
import os

import pytest
from guarded import (
    CONTROLLER_KEY,
    ENOKEY,
    HOST_KEY,
    INVALID_PARAMS,
    MUTUAL,
    PSK,
    WRONG_KEY,
    admit,
    admit_mutually,
    connect_status,
)
from keeper import configuration, crash, missing, state_file
from refusals import refusal

from support import nvme
from support.keys import Key, write_private
from support.nvme import HOST_NQN, Status

EPERM, ENOENT, EEXIST, EINVAL = -1, -2, -17, -22
TEXT = HOST_KEY.text


def test_keys_are_listed_with_their_users(target, add_key, tmp_path):
    add_key(target, "a", HOST_KEY)
    add_key(target, "b", PSK)
    target.call("add_host", host=HOST_NQN, dhchap_key="a")
    common = {"module": "keyring_file", "removed": False, "probed": False}
    assert target.rpc.keyring_get_keys() == [
        {"name": "a", "refcnt": 2, "path": str(tmp_path / "a"), "kind": "dhchap", **common},
        {"name": "b", "refcnt": 1, "path": str(tmp_path / "b"), "kind": "tls", **common},
    ]
    assert refusal(add_key, target, "a", WRONG_KEY).code == EEXIST
    assert refusal(add_key, target, ":a", WRONG_KEY).code == EEXIST
    assert refusal(add_key, target, "::a", WRONG_KEY).code == EINVAL
    assert refusal(target.rpc.keyring_file_remove_key, name="c").code == ENOKEY


@pytest.mark.parametrize("mode", [0o644, 0o640, 0o604, 0o620, 0o602], ids=oct)
def test_a_file_that_others_can_reach_is_refused(rpc, tmp_path, mode):
    path = HOST_KEY.write(tmp_path / "key")
    os.chmod(path, mode)
    (tmp_path / "link").symlink_to(path)
    for given in (path, str(tmp_path / "link")):
        error = refusal(rpc.keyring_file_add_key, name="key", path=given)
        assert error.code == EPERM
        assert f"its mode is {mode:04o}" in error.message
    assert rpc.keyring_get_keys() == []


@pytest.mark.skipif(os.geteuid() != 0, reason="to give a file away needs root")
def test_another_users_file_is_refused(rpc, tmp_path):
    path = HOST_KEY.write(tmp_path / "key")
    os.chown(path, 4321, -1)
    assert "belongs to user 4321" in refusal(rpc.keyring_file_add_key, name="k", path=path).message


def test_paths_that_lead_to_no_key_file_are_refused(rpc, tmp_path):
    os.mkfifo(tmp_path / "pipe", 0o600)
    for path, code in [
        ("key", EPERM),
        (tmp_path / "no", ENOENT),
        (tmp_path, EINVAL),
        (tmp_path / "pipe", EINVAL),
    ]:
        assert refusal(rpc.keyring_file_add_key, name="key", path=str(path)).code == code


@pytest.mark.parametrize("text", [TEXT, f"{TEXT}\r\n", f"\ufeff{TEXT}\n\n", f"\n  {TEXT} \t"])
def test_a_key_works_however_an_editor_has_saved_it(target, tmp_path, text):
    target.rpc.keyring_file_add_key(name="k", path=write_private(tmp_path / "k", text.encode()))
    target.call("add_host", host=HOST_NQN, dhchap_key="k")
    target.controller(keys=[HOST_KEY]).keep_alive()


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "is empty"),
        (TEXT.encode("utf-16"), "UTF-16"),
        (HOST_KEY.encoded.encode(), "begins with neither"),
        (TEXT[:-1].encode(), "lacks the last colon"),
        (f"{TEXT}\n{TEXT}\n".encode(), "one key in each file"),
        (TEXT.replace(":01:", ":04:").encode(), "from 00 to 03"),
        (f"DHHC-1:01:{HOST_KEY.encoded[::-1]}:".encode(), "fails its checksum"),
        (Key.chap("a", 0, 20).text.encode(), "not 32, 48 or 64"),
        (Key.tls("a", 2, 32).text.encode(), "48 with hash 02"),
        (Key.tls("a", 0, 64).text.encode(), "has 64 bytes"),
        (b" " * 5000, "far too many"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_key_is_explained_and_not_quoted(rpc, tmp_path, contents, cause):
    error = refusal(
        rpc.keyring_file_add_key, name="k", path=write_private(tmp_path / "k", contents)
    )
    assert (error.code, cause in error.message) == (EINVAL, True), error.message
    assert HOST_KEY.encoded[:12] not in error.message


def test_a_host_needs_keys_that_exist_and_fit(target, add_key):
    add_key(target, "chap", HOST_KEY)
    add_key(target, "tls", PSK)
    error = refusal(target.call, "add_host", host=HOST_NQN, psk="tls", dhchap_key="chapp")
    assert (error.code, 'did you mean "chap"' in error.message) == (INVALID_PARAMS, True)
    for keys, cause in [
        ({"psk": "chap"}, "name a TLS key"),
        ({"dhchap_key": "tls"}, "name a DH-HMAC-CHAP key"),
        ({"dhchap_ctrlr_key": "chap"}, "needs dhchap_key"),
    ]:
        assert cause in refusal(target.call, "add_host", host=HOST_NQN, **keys).message
    assert [key["refcnt"] for key in target.rpc.keyring_get_keys()] == [1, 1]
    assert target.rpc.nvmf_get_subsystems(nqn=target.nqn)[0]["hosts"] == []


def test_a_removed_key_admits_no_one_until_its_name_is_used_again(keeper, serve, add_key):
    target = admit(serve(keeper), dhchap_key=HOST_KEY)
    before = target.queue(keys=[HOST_KEY])
    keeper.rpc.keyring_file_remove_key(name="dhchap_key-host")
    before.read(1, 0, 512)
    for _ in range(2):
        ((key,),) = [keeper.rpc.keyring_get_keys()]
        assert (key["removed"], key["refcnt"], "path" in key) == (True, 1, False)
        assert connect_status(target.controller, keys=[HOST_KEY]) == Status.CONNECT_BUSY
        crash(keeper)
    assert "in use as a DH" in refusal(add_key, keeper, "dhchap_key-host", PSK).message
    add_key(keeper, "dhchap_key-host", WRONG_KEY)
    target.queue(keys=[WRONG_KEY]).read(1, 0, 512)


@pytest.mark.parametrize("fault", ["gone", "exposed", "of another kind"])
def test_a_key_that_is_not_back_after_a_restart_opens_no_door(keeper, serve, fault):
    target = admit(serve(keeper, allow_any_host=True), dhchap_key=HOST_KEY)
    path = keeper.folder / "dhchap_key-host"
    if fault == "gone":
        path.unlink()
    elif fault == "exposed":
        path.chmod(0o644)
    else:
        PSK.write(path)
    crash(keeper)
    assert missing(keeper.rpc)
    assert connect_status(target.controller) == Status.CONNECT_BUSY

    HOST_KEY.write(path)
    path.chmod(0o600)
    crash(keeper)
    assert missing(keeper.rpc) == {}
    target.queue(keys=[HOST_KEY]).read(1, 0, 512)


def test_all_is_saved_and_restored_and_no_secret_is_shown(keeper, serve, start_daemon, tmp_path):
    keeper.rpc.log_set_print_level(level="DEBUG")
    keeper.rpc.nvmf_set_config(
        dhchap_digests=["sha384"], dhchap_dhgroups=["null"], max_unadmitted=99
    )
    target = admit_mutually(serve(keeper), psk=PSK)
    secure, psk = target.listen(secure_channel=True), nvme.tls.derive(PSK, HOST_NQN, target.nqn)
    nsid = target.add_null(no_auto_visible=True)
    keeper.rpc.nvmf_ns_add_host(nqn=target.nqn, nsid=nsid, host=HOST_NQN)
    errors = [
        refusal(keeper.rpc.keyring_file_add_key, name="k", path=TEXT),
        refusal(keeper.rpc.keyring_file_add_key, name=TEXT, path="/k"),
        refusal(target.call, "set_keys", host=HOST_NQN, dhchap_key=TEXT),
    ]
    assert all("is given in place of" in error.message for error in errors)

    def check():
        controller = target.controller(secure, psk=psk, keys=MUTUAL)
        controller.io_queue().read(nsid, 0, 512)
        with pytest.raises(nvme.Closed):
            target.controller(secure, keys=MUTUAL)
        with pytest.raises(nvme.chap.Refused):
            target.controller(keys=(*MUTUAL, [1, 3]))

    check()
    saved = keeper.saved_config()
    replies = [configuration(keeper.rpc), keeper.rpc.keyring_get_keys(), target.call("get_qpairs")]
    crash(keeper)
    check()
    shown = [
        json.dumps(replies),
        saved,
        state_file(keeper).read_text(),
        keeper.log(),
        *map(str, errors),
    ]
    for key in (HOST_KEY, CONTROLLER_KEY, PSK):
        assert not any(key.encoded[:12] in text or key.secret.hex()[:16] in text for text in shown)

    keeper.stop()
    (tmp_path / "saved.json").write_text(saved)
    assert start_daemon("-c", tmp_path / "saved.json").saved_config() == saved
    check()

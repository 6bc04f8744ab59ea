"""What import carries over, and what it says of the rest."""

import copy
import json
import re
from pathlib import Path

import pytest
from declarations import HOST, NQN, UUID, namespaces_of
from imported import left_out, params_of
from keeper import connect_status

from support import nvme
from support.builds import SAMPLES
from support.config_file import call
from support.daemon import free_port
from support.keys import Key

KERNEL = (SAMPLES / "nvmetcli.json").read_text()
SPDK = (SAMPLES / "spdk-18.04.conf").read_text()
OPEN, WEB, SSDS = (f"nqn.2026-01.org.example:{name}" for name in ("open", "web", "ssds"))


@pytest.fixture
def move(convert, start_daemon, apply_to):
    """Imports to a new daemon. Gives its client, and the notes."""

    def run(source):
        imported, daemon = convert(source), start_daemon()
        assert imported.status == 0, imported.errors
        assert apply_to(daemon, imported.output).changes
        assert apply_to(daemon, imported.output, "--prune").changes == []
        return daemon.rpc, imported.errors

    return run


def test_the_kernel_target_sample(move, image):
    port = free_port()
    text = KERNEL.replace("4420", str(port))
    rpc, notes = move(re.sub(r"/dev/(\w+)", lambda found: str(image(found[1])), text))
    assert [each.split(" (")[0] for each in left_out(notes)] == [
        "attr.version",
        f"namespace 20 of {WEB}",
        "attr.version",
    ]
    assert "nvmetcli may not save them" in notes
    assert (namespaces_of(rpc, OPEN), namespaces_of(rpc, WEB)) == ({1: "nullb0"}, {10: "nvme0n1"})
    [web] = rpc.nvmf_get_subsystems(nqn=WEB)
    assert (web["serial_number"], web["model_number"]) == ("WEB0001", "Linux")
    assert web["namespaces"][0]["uuid"] == "e84b20d6-71c9-4f35-b0a7-96d3c5e81f42"
    assert connect_status(port, OPEN)[0] == nvme.Status.SUCCESS
    assert connect_status(port, WEB)[0] != nvme.Status.SUCCESS
    with nvme.Controller(("127.0.0.1", port), WEB, host_nqn=HOST) as web1:
        assert web1.io_queue().read(10, 0, 4096, block_size=4096).startswith(b"nvme0n1 ")


def test_the_spdk_sample(convert):
    outcome = convert(SPDK)
    assert params_of(outcome, "bdev_nvme_attach_controller") == [
        {"name": "Nvme1", "trtype": "PCIe", "traddr": "0000:00:10.0"},
        {"name": "Nvme2", "trtype": "PCIe", "traddr": "0000:00:11.0"},
    ]
    assert params_of(outcome, "nvmf_create_transport") == [
        {"trtype": "RDMA", "max_queue_depth": 512, "max_io_qpairs_per_ctrlr": 64}
    ]
    dropped = ["ReactorMask", "AcceptorPollRate", "RetryCount", "AdminPollRate", "HotplugEnable"]
    assert left_out(outcome.errors) == dropped
    assert "<stdin>:3: left out ReactorMask: start basaltd with -m 0x3" in outcome.errors


def test_costly_defaults_that_spdk_saved_are_kept_with_a_note(convert):
    saved = json.loads((SAMPLES / "spdk-26.05.json").read_text())
    outcome = convert(saved)
    assert json.loads(outcome.output) == saved
    assert outcome.errors.count("recv_buf_size can slow long writes") == 1
    assert "timeouts are off" not in outcome.errors

    ssd = call("bdev_nvme_attach_controller", name="Nvme0", trtype="PCIe", traddr="0000:00:10.0")
    saved["subsystems"].append({"subsystem": "bdev", "config": [ssd]})
    assert "timeouts are off" in convert(saved).errors


def test_the_spdk_sample_with_remote_disks_for_ssds(move, shared_daemon):
    text = SPDK.replace("RDMA 127.0.0.1:4421", f"TCP 127.0.0.1:{free_port()}")
    for slot in ("10", "11"):
        shared_daemon.rpc.bdev_null_create(name=slot, num_blocks=8, block_size=512)
        export = shared_daemon.export(slot)
        remote = f"trtype:TCP traddr:127.0.0.1 trsvcid:{export.port} subnqn:{export.nqn}"
        text = text.replace(f"trtype:PCIe traddr:0000:00:{slot}.0", remote)
    rpc, _ = move(text)
    assert namespaces_of(rpc, SSDS) == {1: "Nvme1n1", 2: "Nvme2n1"}
    [made] = rpc.nvmf_get_subsystems(nqn=SSDS)
    assert (made["serial_number"], made["allow_any_host"]) == ("EXAMPLE0001", True)


def test_a_later_ini_file(move, image):
    rpc, notes = move(f"""
[Malloc]
  NumberOfLuns 2
  LunSizeInMB 1
[AIO]
  AIO "{image("my disk")}" AIO0 4096  # a comment
[Null]
  Dev Null0 8 512
[Split]
  Split Malloc1 2
[Ioat]
  Disable No
[Idxd]
  Enable No
[Transport]
  Type tcp
  MaxQueueDepth 99999
  InCapsuleDataSize 8192
[Subsystem1]
  NQN {NQN}
  Listen TCP [::1]:{free_port()}
  Listen FC nn-0x1:pn-0x2
  Host {HOST}
  Namespace Malloc1p0
  Namespace Malloc0
  Namespace AIO0 \\
    100 {UUID}
  Namespace Null0 5000
""")
    assert namespaces_of(rpc) == {2: "Malloc0", 100: "AIO0"}
    assert rpc.framework_get_config(name="accel") == [{"method": "ioat_scan_accel_module"}]
    [made] = rpc.nvmf_get_subsystems(nqn=NQN)
    assert (made["allow_any_host"], made["hosts"]) == (False, [{"nqn": HOST}])
    assert [each["traddr"] for each in made["listen_addresses"]] == ["::1"]
    assert rpc.nvmf_get_transports()[0]["in_capsule_data_size"] == 8192
    assert left_out(notes) == [
        "MaxQueueDepth",
        f"namespace 1 of {NQN}",
        f"namespace 5000 of {NQN}",
        "the listener",
        "[Split]",
    ]


def test_an_ini_file_names_its_ceph_images_in_turn(convert):
    assert params_of(convert("[Ceph]\nCeph rbd a\nCeph fast b 4096\n"), "bdev_rbd_create") == [
        {"name": "Ceph0", "pool_name": "rbd", "rbd_name": "a", "block_size": 512},
        {"name": "Ceph1", "pool_name": "fast", "rbd_name": "b", "block_size": 4096},
    ]


def test_a_recent_kernel_with_two_paths(move, image):
    ports = [free_port(), free_port()]

    def port(index, state):
        return {
            "portid": index,
            "addr": {"trtype": "tcp", "traddr": "127.0.0.1", "trsvcid": str(ports[index])},
            "param": {"inline_data_size": "16384", "max_queue_size": "1024", "pi_enable": "0"},
            "ana_groups": [{"grpid": 2, "ana": {"state": state}}],
            "subsystems": [NQN],
        }

    def space(nsid, group, nguid):
        device = {"path": str(image(f"{nsid}/disk")), "nguid": nguid}
        return {"nsid": nsid, "enable": 1, "ana_grpid": group, "device": device}

    attributes = {"serial": "S1    ", "cntlid_min": "100", "qid_max": "128", "pi_enable": "0"}
    spaces = [space(1, 1, UUID), space(200, 2, re.sub(r"\w", "0", UUID))]
    rpc, notes = move(
        {
            "ports": [port(0, "non-optimized"), port(1, "change")],
            "subsystems": [{"nqn": NQN, "attr": attributes, "namespaces": spaces}],
        }
    )
    assert left_out(notes) == ["attr.qid_max"]
    assert namespaces_of(rpc) == {1: "disk", 200: "disk_2"}
    [made], [tcp] = rpc.nvmf_get_subsystems(nqn=NQN), rpc.nvmf_get_transports()
    assert (made["serial_number"], made["min_cntlid"]) == ("S1", 100)
    assert made["namespaces"][0]["nguid"] == UUID.replace("-", "").upper()
    assert (tcp["in_capsule_data_size"], tcp["max_queue_depth"]) == (16384, 1024)
    states = {
        int(each["address"]["trsvcid"]): [group["ana_state"] for group in each["ana_states"][:2]]
        for each in rpc.nvmf_subsystem_get_listeners(nqn=NQN)
    }
    assert states == {
        ports[0]: ["optimized", "non_optimized"],
        ports[1]: ["optimized", "inaccessible"],
    }


def test_keys_go_to_files_and_tls_to_listeners(rpc_py, start_daemon, apply_to, image, tmp_path):
    port, folder, daemon = free_port(), tmp_path / "keys", start_daemon()
    chap, psk = [Key.chap("host"), Key.chap("controller")], Key.tls("host")
    text = re.sub(r"/dev/(\w+)", lambda found: str(image(found[1])), KERNEL)
    source = json.loads(text.replace("4420", str(port)))
    secrets = {"key": chap[0].text, "ctrl_key": chap[1].text}
    source["hosts"][0]["dhchap"] = secrets | {"hash": "hmac(sha256)", "dhgroup": "ffdhe2048"}
    source["ports"][0]["addr"] |= {"treq": "required", "tsas": "tls1.3"}
    unwritten = rpc_py("import", "-", stdin=json.dumps(source))
    assert "apply needs 2 key files here; give --key-dir" in unwritten.errors
    for _ in range(2):
        outcome = rpc_py("import", "-", "--key-dir", folder, stdin=json.dumps(source))
    assert "dhchap.dhgroup" in left_out(outcome.errors)
    assert f"{OPEN} lists no host" in outcome.errors
    assert not any(key.encoded in str([outcome, unwritten]) for key in chap)

    assert "No such file" in apply_to(daemon, outcome.output).complaint
    assert daemon.rpc.nvmf_get_transports() == []
    psk.write(Path(re.search(r"write it to (\S+)", outcome.errors)[1]))
    assert apply_to(daemon, outcome.output).changes
    with pytest.raises(nvme.Closed):
        connect_status(port, OPEN)
    secured = {"keys": chap, "psk": nvme.tls.derive(psk, HOST, WEB)}
    with nvme.Controller(("127.0.0.1", port), WEB, host_nqn=HOST, **secured) as web1:
        assert web1.admin.must_authenticate and web1.active_namespaces() == [10]
    finder = {"host_nqn": HOST, "psk": nvme.tls.derive(psk, HOST, nvme.DISCOVERY_NQN)}
    nvme.Controller(("127.0.0.1", port), nvme.DISCOVERY_NQN, **finder).close()

    source["hosts"][0]["dhchap"]["key"] = chap[1].text
    clash = rpc_py("import", "-", "--key-dir", folder, stdin=json.dumps(source))
    assert "does not hold this key" in clash.complaint and clash.output == ""


@pytest.mark.parametrize(
    "keys",
    [{"dhchap_key": "hunter2"}, {"dhchap": {"ctrl_key": "DHHC-1:00:hunter2:"}}, {"key": "hunter2"}],
)
def test_access_is_never_widened(convert, keys):
    source = json.loads(KERNEL)
    source["hosts"][0] |= keys
    source["ports"][0]["addr"] |= {"trtype": "rdma", "treq": "required"}
    source["subsystems"][1]["attr"]["allow_any_host"] = "1"
    outcome = convert(source)
    assert params_of(outcome, "nvmf_subsystem_add_host") == []
    assert params_of(outcome, "nvmf_subsystem_add_listener") == []
    assert not params_of(outcome, "nvmf_create_subsystem")[1]["allow_any_host"]
    dropped = {"the port RDMA 127.0.0.1:4420", "allow_any_host", f"host {HOST}"}
    assert dropped < set(left_out(outcome.errors))
    assert "hunter2" not in outcome.output + outcome.errors


def test_what_only_the_kernel_takes_is_noted(convert):
    source = json.loads(KERNEL.replace(OPEN, "testnqn"))
    spare = {"addr": {"trtype": "tcp", "traddr": "::1", "trsvcid": "8009"}}
    source["ports"] += [{"addr": {"trtype": "loop"}}, spare]
    source["subsystems"][1]["passthru"] = [{"enable": 1}]
    assert {
        "subsystem testnqn",
        'the port of type "loop"',
        "the port TCP [::1]:8009",
        "the passthru controller",
    } < set(left_out(convert(source).errors))


BAD_FILES = {
    "is empty": "",
    ":1: expected a [Section]": "NQN x",
    "a key itself": '{"subsystems": [{"subsystem": "DHHC-1:00:hunter2:", "config": []}]}',
    "save it with nvmetcli": "{}",
    "invalid JSON": KERNEL[:300],
    ":18: " + '"127.0.0.1" lacks a port': SPDK.replace(":4421", ""),
    "takes Yes or No": SPDK.replace("Yes", "Ja"),
    "the ID 1 is taken": SPDK.replace("n1 2", "n1 1"),
    "in decimal": SPDK.replace("n1 2", "n1 010"),
    "put plain quotes": SPDK.replace('"', "“"),
    "SN has another value": SPDK + "  SN OTHER\n",
    "lacks NQN": SPDK.replace("NQN", "NAME"),
}


@pytest.mark.parametrize("complaint", BAD_FILES)
def test_a_bad_file_prints_no_configuration(convert, complaint):
    outcome = convert(BAD_FILES[complaint])
    assert complaint in outcome.complaint
    assert outcome.output == ""


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("sample", [KERNEL, SPDK], ids=["kernel", "spdk"])
def test_a_file_from_windows(convert, sample, encoding):
    assert convert(sample.rstrip().replace("\n", "\r\n").encode(encoding)) == convert(sample)


def test_whole_numbers_with_a_point(convert):
    assert convert(KERNEL.replace('"nsid": 10', '"nsid": 10.0')) == convert(KERNEL)


def mutations(value):
    """Copies of it, each with one member of another type."""
    for key in value if isinstance(value, dict) else range(len(value)):
        inner = mutations(value[key]) if isinstance(value[key], dict | list) else []
        for other in [None, -1, "x\x1b", [[]], {"a": {}}, *inner]:
            changed = copy.copy(value)
            changed[key] = other
            yield changed


def test_no_misshapen_file_gives_a_traceback(convert):
    lines = SPDK.splitlines()
    texts = [
        "\n".join([*lines[:index], other, *lines[index + 1 :]])
        for index, line in enumerate(lines)
        for other in ("", line.split()[0], f"{line} 0", line.rpartition(" ")[0] + " \x1b")
    ]
    for source in [*mutations(json.loads(KERNEL)), *texts]:
        outcome = convert(source)
        assert (outcome.status, bool(outcome.output)) in [(0, True), (1, False)]
        assert "\x1b" not in outcome.errors

"""Files as people write and save them mean what the daemon's own spelling means."""

import json

import pytest
from declarations import NQN, UUID, document, file, namespace, null, subsystem, transport
from keeper import bdev_names, configuration

from basalt import declared
from support.config_file import call
from support.daemon import free_port

YAML = """\
# One disk, für alle.
subsystems:
  - subsystem: bdev
    config:
      - method: bdev_null_create
        params: {name: Nüll, num_blocks: 2048, block_size: 512}
"""


def one_call(method, params):
    return f"subsystems:\n- config:\n  - method: {method}\n    params: {params}\n"


def listening(**address):
    return call("nvmf_subsystem_add_listener", nqn=NQN, listen_address=address)


def pairs(port, path):
    """By hand, and as the daemon would say it."""
    proper = {"trtype": "TCP", "adrfam": "IPv4", "traddr": "127.0.0.1", "trsvcid": str(port)}
    six = {**proper, "adrfam": "IPv6", "traddr": "2001:db8::1"}
    nguid = UUID.replace("-", "").upper()
    refer = "nvmf_discovery_add_referral"
    return [
        (
            call(
                "nvmf_create_transport", transport="tcp", io_unit_size=1, max_qpairs_per_ctrlr=128
            ),
            transport(max_io_qpairs_per_ctrlr=127),
        ),
        (null(uuid=UUID.upper(), physical_block_size=512, md_size=0), null(uuid=UUID)),
        (null("Null1", num_blocks="0x800", block_size=512.0), null("Null1")),
        (file(f"{path.parent}//./{path.name}", block_size=0, uuid=None), file(path)),
        (
            call("nvmf_subsystem_create", nqn=NQN, max_namespaces=0, max_discard_size_kib=4),
            subsystem(max_namespaces=32, allow_any_host=False, min_cntlid=1, dmrsl=8),
        ),
        (namespace(UUID.upper(), nsid=0, nguid=UUID), namespace("Null0", nsid=1, nguid=nguid)),
        (listening(transport="Tcp", traddr="127.0.0.1", trsvcid=port), listening(**proper)),
        (
            call(refer, address=six | {"adrfam": "ipv6", "traddr": "[2001:DB8:0::1]"}),
            call(refer, address=six, subnqn="nqn.2014-08.org.nvmexpress.discovery"),
        ),
    ]


@pytest.mark.parametrize("first", [0, 1], ids=["by hand", "proper"])
def test_every_spelling_is_the_same_setting(apply, rpc, image, first):
    spellings = [list(each) for each in zip(*pairs(free_port(), image()), strict=True)]
    assert len(apply(spellings[first]).changes) == 7
    made = configuration(rpc)
    for config in spellings:
        assert apply(config).changes == []
        assert apply(config, "--prune").changes == []
    assert configuration(rpc) == made


def test_a_ram_disk_without_a_name_is_made_once(apply, rpc):
    config = [call("bdev_malloc_create", num_blocks=2048, block_size=512)] * 2
    assert [len(apply(config).changes) for _ in range(2)] == [2, 0]
    assert bdev_names(rpc) == ["Malloc0", "Malloc1"]


def test_a_file_named_through_a_link_is_made_once(apply, image, tmp_path):
    (tmp_path / "link").symlink_to(image())
    assert [len(apply([file(tmp_path / "link")]).changes) for _ in range(2)] == [1, 0]


@pytest.mark.parametrize(
    "text", ["no", "on", "0123", "1e3", "1_000", "12:30", "2026-01-01", "1.10"]
)
def test_yaml_text_stays_as_it_was_typed(apply, rpc, text):
    params = f"\n      nqn: {NQN}\n      serial_number: {text}\n      allow_any_host: no"
    assert apply(one_call("nvmf_create_subsystem", params)).changes
    [made] = rpc.nvmf_get_subsystems(nqn=NQN)
    assert (made["serial_number"], made["allow_any_host"]) == (text, False)


@pytest.mark.parametrize("address", ["0000:00:10.0", "00:10.0", "0000.00.10.0"])
def test_a_pci_address_is_no_sexagesimal_number(apply, address):
    params = f"\n      name: Nvme0\n      trtype: pcie\n      traddr: {address}"
    changes = apply(one_call("bdev_nvme_attach_controller", params), "--dry-run").changes
    assert changes == ["+  path 0000:00:10.0 of controller Nvme0"]


def test_yaml_anchors_and_merges(apply, rpc):
    apply("""
subsystems:
- config:
  - {method: bdev_null_create, params: &disk {name: A, num_blocks: 8, block_size: 4096}}
  - {method: bdev_null_create, params: {name: B, <<: *disk}}
""")
    assert [(b["name"], b["block_size"]) for b in rpc.bdev_get_bdevs()] == [
        ("A", 4096),
        ("B", 4096),
    ]


def bomb(merge):
    levels = (f"l{n}: &l{n} {merge % ', '.join([f'*l{n - 1}'] * 9)}" for n in range(1, 30))
    return "\n".join(["l0: &l0 {a: b}", *levels, "subsystems: []"])


BAD_FILES = {
    "with no leading zero": YAML.replace("2048", "02048"),
    "must be an integer": YAML.replace("2048", "1:30"),
    ':6: the key "name" comes twice': YAML.replace("{name", "{name: A, name"),
    'start a new item with "- "': YAML + "        method: bdev_null_create\n",
    "indented with a tab": YAML.replace("    config", "\tconfig"),
    'belongs inside "params"': YAML + "        uuid: x\n",
    "is {{ }} left in?": YAML.replace("2048", "{{ blocks }}"),
    "the tag !vault is unknown": YAML.replace("Nüll", "!vault x"),
    "python/name:os.getpid is unknown": YAML.replace("Nüll", "!!python/name:os.getpid x"),
    "a single document": f"{YAML}---\n{YAML}",
    ":7: aliases repeat more than 1,000,000 values": bomb("[%s]"),
    "values; use fewer": bomb("{<<: [%s]}"),
    "*a must come after the end of &a": "subsystems: &a [*a]",
    "nested more than 32 deep": "- " * 200_000,
    "nested too deeply": '{"subsystems": ' + "[" * 200_000,
    "thousands of digits": '{"subsystems": ' + "1" * 5000 + "}",
    'the key "subsystems" twice': '{"subsystems": [], "subsystems": []}',
    ":1:19: invalid JSON": '{"subsystems": [],}',
    "remove the comma": '{"subsystems": [{"config": []},]}',
    "JSON has no comments": '{"subsystems": [] // none\n}',
    "no-break spaces": YAML.replace("subsystem: ", "subsystem:\xa0"),
    "Markdown": f"```yaml\n{YAML}```\n",
    "is empty": "# nothing\n",
    'a list "subsystems"': "subsystems:\n",
    "rpc.py import converts it": json.dumps({"subsystems": [{"nqn": NQN}]}),
    "save the file as UTF-8": YAML.encode("latin-1"),
}


@pytest.mark.parametrize("complaint", BAD_FILES)
def test_a_bad_file_prunes_nothing(apply, rpc, complaint):
    rpc.call(**null())
    assert complaint in apply(BAD_FILES[complaint], "--prune").complaint
    assert bdev_names(rpc) == ["Null0"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "text", [YAML, json.dumps(document([null("Nüll")]), indent=1, ensure_ascii=False)], ids=len
)
def test_encodings_and_line_endings(text, encoding, newline):
    [entry] = declared.read_entries("file", text.rstrip().replace("\n", newline).encode(encoding))
    assert (entry.method, entry.params["name"]) == ("bdev_null_create", "Nüll")

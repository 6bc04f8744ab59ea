"""The collection's modules for iSCSI and vhost."""

from declarations import IQN, WEB1, WEB2, luns_of, null, vhost_disks

from support.daemon import free_port
from support.iscsi import Chap


def test_a_target_from_its_groups_to_its_deletion(converge, task, rpc, log_in):
    for each in (null("A"), null("B")):
        rpc.call(**each)
    port, users = free_port(), [{"user": "web1", "secret": "first sesame"}]
    disk = {"name": IQN, "luns": [{"bdev_name": "A"}], "pg_ig_maps": [{"pg_tag": 1, "ig_tag": 1}]}
    assert "needs portal group 1" in str(task("iscsi_target", check=True, **disk)["warnings"])
    made = converge("iscsi_auth_group", tag=1, secrets=users)
    assert made["diff"]["after"].endswith("CHAP user web1 of auth group 1\n  secret (hidden)\n")
    converge("iscsi_portal_group", tag=1, portals=[{"host": "127.0.0.1", "port": port}])
    converge("iscsi_initiator_group", tag=1, initiators=[WEB1], netmasks=["127.0.0.0/8"])
    converge("iscsi_target", **disk, require_chap=True, chap_group=1)
    log_in(port, chap=Chap("web1", "first sesame"))

    added = task("iscsi_target", name=IQN.upper(), luns=[{"bdev_name": "B"}], append=True)
    assert added["changes"] == [f"+  LUN 1 of {IQN}: bdev_name B"]
    added = task("iscsi_initiator_group", tag=1, initiators=[WEB2], append=True)
    assert added["changes"] == [f"+  initiator {WEB2} of initiator group 1"]
    assert task("iscsi_auth_group", tag=1, secrets=[{"user": "web2", "secret": "sesame"}])[
        "changed"
    ]
    facts = task("facts")["ansible_facts"]["basalt"]["iscsi"]
    assert [each["user"] for each in facts["auth_groups"][0]["secrets"]] == ["web2"]
    assert [each["initiator_name"] for each in facts["connections"]] == [WEB1]
    assert "sesame" not in str(facts)

    for module, options, complaint in [
        ("iscsi_target", {"name": IQN, "luns": [{"bdev_name": "B"}]}, "would cut off"),
        ("iscsi_initiator_group", {"tag": 1, "initiators": [WEB2]}, "would cut off"),
        ("iscsi_portal_group", {"tag": 1, "state": "absent"}, "in use by map 1:1"),
        ("iscsi_auth_group", {"tag": 1, "state": "absent"}, f"in use by target {IQN}"),
        ("bdev", {"name": "A", "state": "absent"}, "in use by LUN 0"),
    ]:
        refusal = task(module, **options)["msg"]
        assert complaint in refusal and "force: true" in refusal
    assert task("iscsi_target", name=IQN, luns=[{"bdev_name": "B"}], force=True)["changed"]
    assert luns_of(rpc) == {1: "B"}
    assert task("iscsi_target", name=IQN, state="absent", force=True)["changed"]
    for kind in ("portal", "initiator", "auth"):
        assert task(f"iscsi_{kind}_group", tag=1, state="absent")["changed"]
    assert rpc.framework_get_config(name="iscsi") == []


def test_vhost_controllers(converge, task, rpc, attach_guest):
    for each in (null("A"), null("B"), null("C")):
        rpc.call(**each)
    converge("vhost_controller", name="vm1", type="blk", bdev="A", coalescing={"delay_base_us": 80})
    scsi = {"name": "vm2", "type": "scsi"}
    converge("vhost_controller", **scsi, targets=[{"bdev_name": "B"}])
    attach_guest("vm2")
    assert "give force: true" in task("vhost_controller", **scsi, targets=[])["msg"]
    assert task("vhost_controller", **scsi, targets=[{"bdev_name": "C"}], append=True)["changed"]
    assert "stop that guest" in task("vhost_controller", **scsi, state="absent", force=True)["msg"]
    assert "takes no bdev" in task("vhost_controller", **scsi, bdev="A")["msg"]
    assert task("vhost_controller", name="vm1", state="absent")["changed"]
    assert vhost_disks(rpc) == {"vm2": {0: "B", 1: "C"}}
    assert task("facts")["ansible_facts"]["basalt"]["vhost_controllers"][0]["sessions"]


def test_the_options_and_a_short_name(task, start_daemon):
    daemon = start_daemon()
    options = {"socket": str(daemon.socket), "node_base": "iqn.2026-01.org.example"}
    assert task("iscsi_options", **options, options={"max_sessions": 8})["changed"]
    assert not task("iscsi_options", **options)["changed"]
    assert daemon.rpc.iscsi_get_options()["max_sessions"] == 8
    assert task("iscsi_target", socket=str(daemon.socket), name="disk")["changes"] == [
        f'+  target {IQN}: alias_name "", queue_depth 128'
    ]

"""The discovery controller and its log."""

import pytest
from served import DISCOVERY_CHANGED, NQN, OTHER_HOST_NQN

from support import nvme
from support.daemon import free_port, tcp_address
from support.nvme import DISCOVERY_NQN, HOST_NQN, Status, commands, structures
from support.nvme.commands import Log

TCP, IPV4 = 3, 1
REFERRAL, NVM_SUBSYSTEM = 1, 2
# Reported to hosts, and never connected to.
ELSEWHERE = tcp_address(8009, "127.0.0.2")


def offered(address, **options):
    entries = nvme.discover(address, **options)
    return [(e.subnqn, e.traddr, int(e.trsvcid)) for e in entries if e.subtype == NVM_SUBSYSTEM]


def referrals(address):
    entries = nvme.discover(address)
    return [(e.subnqn, e.traddr, e.trsvcid) for e in entries if e.subtype == REFERRAL]


def test_an_entry_holds_all_that_a_host_needs_to_connect(target):
    [entry] = [e for e in nvme.discover(target.address) if e.subtype == NVM_SUBSYSTEM]
    assert (entry.trtype, entry.adrfam, entry.cntlid) == (TCP, IPV4, 0xFFFF)
    assert entry.asqsz >= 32
    assert entry.treq & 4, "SQ flow control may be turned off"
    controller = target.controller((entry.traddr, int(entry.trsvcid)), entry.subnqn)
    assert controller.identity.subnqn == NQN


def test_each_listener_has_an_entry_with_its_own_port_id(target):
    second = target.listen()
    assert offered(second) == [(NQN, *target.address), (NQN, *second)]
    assert len({e.portid for e in nvme.discover(second) if e.subtype == NVM_SUBSYSTEM}) == 2


def test_discovery_may_have_a_port_of_its_own(target):
    port = free_port()
    target.rpc.nvmf_subsystem_add_listener(nqn=DISCOVERY_NQN, listen_address=tcp_address(port))
    assert offered(("127.0.0.1", port)) == [(NQN, *target.address)]


def test_a_subsystem_is_hidden_from_hosts_that_it_does_not_admit(shared_daemon, serve):
    target = serve(shared_daemon, allow_any_host=False)
    assert offered(target.address) == []
    target.call("add_host", host=HOST_NQN)
    assert offered(target.address) == [(NQN, *target.address)]
    assert offered(target.address, host_nqn=OTHER_HOST_NQN) == []
    target.call("remove_host", host=HOST_NQN)
    assert offered(target.address) == []


def test_a_wildcard_listener_reports_the_address_that_the_host_used(target):
    _, port = target.listen("0.0.0.0")
    for host in ("127.0.0.1", "127.0.0.2"):
        assert (NQN, host, port) in offered((host, port))
    assert (NQN, "127.0.0.1", port) in offered(target.address)
    target.queue(address=("127.0.0.2", port)).read(1, 0, 512)


def test_a_filter_hides_listeners_on_other_ports(daemon, serve):
    daemon.rpc.nvmf_set_config(discovery_filter="transport,svcid")
    second = serve(daemon).listen()
    assert offered(second) == [(NQN, *second)]


def test_referrals_are_offered_until_withdrawn(target):
    rpc = target.rpc
    rpc.nvmf_discovery_add_referral(address=ELSEWHERE)
    assert referrals(target.address) == [(DISCOVERY_NQN, "127.0.0.2", "8009")]
    assert [referral["address"] for referral in rpc.nvmf_discovery_get_referrals()] == [ELSEWHERE]
    rpc.nvmf_discovery_remove_referral(address=ELSEWHERE)
    assert referrals(target.address) == []


def test_a_referral_may_point_straight_at_a_subsystem(target):
    target.rpc.nvmf_discovery_add_referral(address=ELSEWHERE, subnqn=NQN + "-far")
    assert (NQN + "-far", "127.0.0.2", 8009) in offered(target.address)


def test_each_change_sends_a_notice_and_advances_the_generation(target, serve):
    rpc = target.rpc
    closed = serve(target.daemon, NQN + "2", "Malloc1", allow_any_host=False)
    controller = target.controller(nqn=DISCOVERY_NQN, kato_ms=60_000)
    controller.enable_notices()
    changes = [
        target.listen,
        lambda: closed.call("add_host", host=HOST_NQN),
        lambda: closed.call("remove_host", host=HOST_NQN),
        lambda: closed.call("allow_any_host", allow_any_host=True),
        lambda: rpc.nvmf_discovery_add_referral(address=ELSEWHERE),
        lambda: rpc.nvmf_discovery_remove_referral(address=ELSEWHERE),
        lambda: rpc.nvmf_delete_subsystem(nqn=closed.nqn),
    ]
    log = controller.discovery_log()
    for change in changes:
        event = controller.request_event()
        assert not event.done
        change()
        assert controller.wait_for_event(event) == DISCOVERY_CHANGED
        before, log = log, controller.discovery_log()
        assert log.genctr > before.genctr
        assert log.numrec != before.numrec


def test_the_log_reads_the_same_in_any_pieces(target):
    for i in range(20):
        target.rpc.nvmf_create_subsystem(nqn=f"{NQN}{i}", allow_any_host=True)
        target.rpc.nvmf_subsystem_add_listener(
            nqn=f"{NQN}{i}", listen_address=target.export.address
        )
    controller = target.controller(nqn=DISCOVERY_NQN)
    header = structures.discovery_log(controller.log(Log.DISCOVERY, 20, nsid=0))
    assert header.numrec >= 21
    size = 1024 * (1 + header.numrec)
    whole = controller.log(Log.DISCOVERY, size, nsid=0)
    assert len({entry.subnqn for entry in structures.discovery_log(whole).entries}) >= 21
    for step in (1024, 700, 4096):
        pieces = [
            controller.log(Log.DISCOVERY, step, offset=offset, nsid=0)
            for offset in range(0, size, step)
        ]
        assert b"".join(pieces) == whole + bytes(-size % step)
    # A host that reads on through a log that has shrunk learns of it from the generation.
    assert controller.log(Log.DISCOVERY, 1024, offset=size + 4, nsid=0) == bytes(1024)


def test_a_discovery_controller_offers_no_storage(target):
    controller = target.controller(nqn=DISCOVERY_NQN)
    assert (controller.identity.cntrltype, controller.identity.subnqn) == (2, DISCOVERY_NQN)
    for command in [commands.identify(0, 1), commands.get_log(Log.SMART, 512)]:
        assert controller.admin.execute(command).status != Status.SUCCESS
    with pytest.raises(nvme.CommandFailed):
        controller.io_queue()


def test_notices_go_on_after_libnvme_has_read_an_empty_discovery_log(shared_daemon, serve):
    """libnvme 1.3 reads the header with RAE set, and stops there if there are no records."""
    target = serve(shared_daemon, allow_any_host=False)
    target.call("add_host", host=HOST_NQN)
    controller = target.controller(nqn=DISCOVERY_NQN, kato_ms=60_000)
    controller.enable_notices()
    event = controller.request_event()
    target.call("remove_host", host=HOST_NQN)
    assert controller.wait_for_event(event) == DISCOVERY_CHANGED
    header = controller.log(Log.DISCOVERY, 1024, nsid=0, retain_event=True)
    assert structures.discovery_log(header).numrec == 0
    event = controller.request_event()
    target.call("add_host", host=HOST_NQN)
    assert controller.wait_for_event(event) == DISCOVERY_CHANGED

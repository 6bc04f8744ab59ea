"""Hosts that share namespace 1."""

from support.nvme import HOST_NQN, commands, structures
from support.nvme.commands import Log

REGISTER, UNREGISTER, REPLACE = range(3)
ACQUIRE, PREEMPT, PREEMPT_AND_ABORT = range(3)
RELEASE, CLEAR = range(2)
FORGET, PERSIST = 2, 3
WRITE_EXCLUSIVE, EXCLUSIVE, WRITE_REGISTRANTS, REGISTRANTS, WRITE_ALL, ALL = TYPES = range(1, 7)
REGISTRATION_PREEMPTED, RELEASED, PREEMPTED = 1, 2, 3


class Member:
    """Its number is in its NQN, its ID and its key. Each command gives its status."""

    def __init__(self, target, number, nsid=1):
        self.nsid, self.key, self.id = nsid, 0xF00D << 48 | number, number.to_bytes(16, "big")
        self.controller = target.controller(host_nqn=f"{HOST_NQN}{number}", host_id=self.id)
        self.queue = self.controller.io_queue()

    def status(self, build, *arguments, **fields):
        return self.queue.execute(build(self.nsid, *arguments, **fields)).status

    def register(self, **fields):
        return self.status(commands.register, REGISTER, 0, self.key, **fields)

    def unregister(self, **fields):
        return self.status(commands.register, UNREGISTER, self.key, **fields)

    def acquire(self, kind, action=ACQUIRE, victim_key=0):
        return self.status(commands.acquire, action, kind, self.key, victim_key)

    def release(self, kind, action=RELEASE):
        return self.status(commands.release, action, kind, self.key)

    def read(self):
        return self.status(commands.read, 0, 512)

    def write(self):
        return self.status(commands.write, 0, bytes(512))

    def report(self, length=4096):
        raw = self.queue.run(commands.reservation_report(self.nsid, length)).data
        return structures.reservation_report(raw)

    def standing(self):
        """The type, and by each registrant's number whether it holds the reservation."""
        report = self.report()
        return report.rtype, {int.from_bytes(it.hostid): it.holds for it in report.registrants}

    def notice(self):
        return structures.reservation_notice(self.controller.log(Log.RESERVATIONS, 64))

    def news(self):
        return list(iter(lambda: self.notice().type, 0))


def registered(target, count, nsid=1, **fields):
    members = [Member(target, number, nsid) for number in range(1, count + 1)]
    assert not any(member.register(**fields) for member in members)
    return members

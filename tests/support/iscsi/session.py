"""A session. It checks the numbering and the limits of every PDU that it receives."""

import itertools
from dataclasses import dataclass, field

from support.iscsi import cdb, pdu
from support.iscsi.cdb import Status
from support.iscsi.login import FULL_FEATURE, INITIATOR, OPERATIONAL, Login
from support.iscsi.pdu import FINAL, IMMEDIATE, NO_TAG, Connection, Opcode, Pdu, words

SIMPLE, ORDERED, HEAD_OF_QUEUE = 1, 2, 3
ABORT_TASK, ABORT_TASK_SET, CLEAR_ACA, CLEAR_TASK_SET, UNIT_RESET, WARM_RESET, COLD_RESET = range(
    1, 8
)
OFFERS = {
    "HeaderDigest": "None",
    "DataDigest": "None",
    "InitialR2T": "No",
    "ImmediateData": "Yes",
    "MaxRecvDataSegmentLength": 262144,
    "MaxBurstLength": 262144,
    "FirstBurstLength": 65536,
}
DIGESTS = {"HeaderDigest": "CRC32C", "DataDigest": "CRC32C"}
ISIDS = itertools.count(1000)


@dataclass
class Task:
    command: Pdu
    out: bytes
    data: bytes = b""
    last: Pdu | None = None
    asked: list[Pdu] = field(default_factory=list)  # its R2Ts
    data_pdus: int = 0

    @property
    def status(self):
        return Status(self.last.status)

    @property
    def sense_data(self):
        return self.last.data[2:] if self.last.opcode == Opcode.RESPONSE else b""

    @property
    def outcome(self):
        """The status, or for CHECK CONDITION the sense key, the ASC and the ASCQ."""
        if self.status != Status.CHECK_CONDITION:
            return self.status
        return cdb.Sense(self.sense_data[2] << 16 | int.from_bytes(self.sense_data[12:14]))

    @property
    def residual(self):
        """Above 0 for an overflow."""
        flags = self.last.flags
        return self.last.count * (bool(flags & pdu.OVERFLOW) - bool(flags & pdu.UNDERFLOW))


def lun_to_wire(lun):
    return lun if isinstance(lun, bytes) else lun.to_bytes(2) + bytes(6)


class Session:
    """Logs in at once; with no target's name, for discovery. Keywords in capitals are offers."""

    def __init__(
        self,
        address,
        target=None,
        *,
        name=INITIATOR,
        chap=None,
        source=None,
        receive_buffer=None,
        isid=None,
        tsih=0,
        cid=0,
        cmd_sn=1,
        **offers,
    ):
        self.connection = Connection(address, source, receive_buffer)
        self.offers, self.isid = OFFERS | offers, isid or next(ISIDS)
        names = {"InitiatorName": name, "SessionType": "Normal" if target else "Discovery"}
        login = Login(self.connection, self.isid, tsih, cid, cmd_sn)
        try:
            login.authenticate(names | ({"TargetName": target} if target else {}), chap)
            login.step(OPERATIONAL, self.offers, FULL_FEATURE)
        except BaseException:
            self.close()
            raise
        self.agreed, self.tsih = login.answers, int.from_bytes(login.last.lun[6:])
        self.connection.digests = tuple(self.agreed[key] == "CRC32C" for key in DIGESTS)
        self.cmd_sn, self.max_cmd_sn = cmd_sn, login.last.max_cmd_sn
        self.stat_sn = login.last.sn + 1
        self.tasks, self.ended, self.others = {}, [], []
        self.answers_r2t = True
        self._tags = itertools.count(1)

    def close(self):
        self.connection.close()

    def number(self, request):
        request.tag, request.sn, request.expected_sn = next(self._tags), self.cmd_sn, self.stat_sn
        self.cmd_sn = (self.cmd_sn + (not request.opcode & IMMEDIATE)) % 2**32
        return request

    def data_out(self, task, start, end, transfer_tag=NO_TAG, segment=None):
        segment = segment or int(self.agreed["MaxRecvDataSegmentLength"])
        return [
            Pdu(
                Opcode.DATA_OUT,
                FINAL * (at + segment >= end),
                lun=task.command.lun,
                tag=task.command.tag,
                transfer_tag=transfer_tag,
                tail=words(0, number, at),
                data=task.out[at : min(at + segment, end)],
            )
            for number, at in enumerate(range(start, end, segment))
        ]

    def prepare(self, command, lun=0, attribute=SIMPLE, immediate=None, segment=None):
        """The task, and the PDUs that may go unasked."""
        out, burst = command.out, min(len(command.out), int(self.agreed["FirstBurstLength"]))
        if immediate is None:
            immediate = burst * (self.agreed["ImmediateData"] == "Yes")
        unasked = burst if self.agreed["InitialR2T"] == "No" else immediate
        flags = FINAL * (unasked <= immediate) | attribute
        flags |= pdu.WRITES if out else pdu.READS * bool(command.room)
        request = Pdu(Opcode.COMMAND, flags, lun=lun_to_wire(lun), data=out[:immediate])
        request.transfer_tag, request.tail = len(out) or command.room, command.cdb.ljust(16, b"\0")
        task = self.tasks[request.tag] = Task(self.number(request), out)
        return task, [request, *self.data_out(task, immediate, unasked, segment=segment)]

    def submit(self, command, **options):
        while (self.max_cmd_sn - self.cmd_sn) % 2**32 >= 2**31:
            self.receive()
        task, pdus = self.prepare(command, **options)
        self.connection.send(*pdus)
        return task

    def answer(self, task, r2t, **options):
        return self.data_out(task, r2t.offset, r2t.offset + r2t.count, r2t.transfer_tag, **options)

    def _check_numbers(self, answer):
        is_ping = answer.opcode == Opcode.NOP_IN and answer.tag == NO_TAG
        if answer.opcode != Opcode.DATA_IN or answer.flags & pdu.HAS_STATUS:
            assert answer.sn == self.stat_sn
            self.stat_sn += not (is_ping or answer.opcode == Opcode.R2T)
        assert (answer.max_cmd_sn - self.max_cmd_sn) % 2**32 < 2**31, "the window has shrunk"
        assert len(answer.data) <= int(self.offers["MaxRecvDataSegmentLength"])
        self.max_cmd_sn = answer.max_cmd_sn

    def receive(self):
        answer = self.connection.receive()
        self._check_numbers(answer)
        if answer.opcode not in (Opcode.DATA_IN, Opcode.R2T, Opcode.RESPONSE):
            self.others.append(answer)
            return
        task, burst = self.tasks[answer.tag], int(self.agreed["MaxBurstLength"])
        if answer.opcode == Opcode.R2T:
            assert answer.data_sn == len(task.asked) and 0 < answer.count <= burst
            task.asked.append(answer)
            if self.answers_r2t:
                self.connection.send(*self.answer(task, answer))
            return
        if answer.opcode == Opcode.DATA_IN:
            assert (answer.data_sn, answer.offset) == (task.data_pdus, len(task.data))
            task.data += answer.data
            task.data_pdus += 1
            ends_burst = len(task.data) % burst == 0 or answer.flags & pdu.HAS_STATUS
            assert bool(answer.flags & FINAL) == bool(ends_burst)
        if answer.opcode == Opcode.RESPONSE or answer.flags & pdu.HAS_STATUS:
            task.last = answer
            self.ended.append(self.tasks.pop(answer.tag))

    def wait(self, task):
        while not task.last:
            self.receive()
        return task

    def wait_for_r2t(self, task):
        count = len(task.asked)
        while len(task.asked) == count:
            self.receive()
        return task.asked[-1]

    def next_other(self):
        while not self.others:
            self.receive()
        return self.others.pop(0)

    def ask(self, request):
        self.connection.send(self.number(request))
        return self.next_other()

    def execute(self, command, **options):
        return self.wait(self.submit(command, **options))

    def outcome(self, command, **options):
        return self.execute(command, **options).outcome

    def run(self, command, **options):
        task = self.execute(command, **options)
        assert task.outcome == Status.GOOD, task.outcome
        return task.data

    def attentions(self, lun=0):
        """Clears them."""
        return list(iter(lambda: self.outcome(cdb.unit_ready(), lun=lun), Status.GOOD))

    def ping(self, data=b""):
        """Since requests are taken in order, all that were sent before it have then begun."""
        return self.ask(Pdu(Opcode.NOP_OUT | IMMEDIATE, transfer_tag=NO_TAG, data=data)).data

    def start_managing(self, function, task=None, lun=0):
        request = Pdu(Opcode.MANAGEMENT | IMMEDIATE, FINAL | function, lun=lun_to_wire(lun))
        request.transfer_tag = task.command.tag if task else NO_TAG
        self.connection.send(self.number(request))

    def manage(self, *arguments, **options):
        self.start_managing(*arguments, **options)
        return self.next_other().response

    def text(self, **pairs):
        """The answer's pairs, and how many PDUs it took."""
        request = Pdu(Opcode.TEXT, transfer_tag=NO_TAG, data=pdu.pairs_to_wire(pairs))
        answers = [self.ask(request)]
        while not answers[-1].flags & FINAL:
            answers.append(self.ask(Pdu(Opcode.TEXT, transfer_tag=answers[-1].transfer_tag)))
        return pdu.pairs_from_wire(b"".join(each.data for each in answers)), len(answers)

    def discover(self, which="All"):
        """Each target's addresses."""
        found, addresses = {}, []
        for key, value in self.text(SendTargets=which)[0]:
            if key == "TargetName":
                addresses = found[value] = []
            else:
                addresses.append(value)
        return found

    def log_out(self, reason=0, cid=0):
        return self.ask(Pdu(Opcode.LOGOUT, FINAL | reason, transfer_tag=cid << 16)).response

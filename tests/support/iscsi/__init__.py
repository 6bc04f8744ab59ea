"""An iSCSI initiator that can also misbehave, written from RFC 7143 and the SCSI standards."""

from support.iscsi import cdb
from support.iscsi.cdb import Status
from support.iscsi.login import INITIATOR, Chap, LoginRefused, LoginStatus
from support.iscsi.pdu import Closed, Connection, Opcode, Pdu
from support.iscsi.session import Session, Task
from support.iscsi.target import IQN, Target

__all__ = [
    "INITIATOR",
    "IQN",
    "Chap",
    "Closed",
    "Connection",
    "LoginRefused",
    "LoginStatus",
    "Opcode",
    "Pdu",
    "Session",
    "Status",
    "Target",
    "Task",
    "cdb",
]

"""A daemon's iSCSI target, with a portal and an initiator group that admits anyone."""

from support.iscsi.session import Session
from support.ports import free_port

IQN = "iqn.2026-01.org.example:disk"


class Target:
    def __init__(self, daemon, *bdevs, name=IQN, tag=1, **options):
        self.daemon, self.name, self.tag = daemon, name, tag
        self.address = "127.0.0.1", free_port()
        self._sessions = []
        portal = {"host": self.address[0], "port": str(self.address[1])}
        daemon.rpc.iscsi_create_portal_group(tag=tag, portals=[portal])
        daemon.rpc.iscsi_create_initiator_group(tag=tag, initiators=["ANY"], netmasks=["ANY"])
        self.add_node(name, *bdevs, **options)

    @property
    def rpc(self):
        return self.daemon.rpc

    @property
    def url(self):
        return f"iscsi://{self.address[0]}:{self.address[1]}/{self.name}/0"

    def add_node(self, name, *bdevs, **options):
        usual = {
            "alias_name": "disk",
            "luns": [{"bdev_name": bdev, "lun_id": lun} for lun, bdev in enumerate(bdevs)],
            "pg_ig_maps": [{"pg_tag": self.tag, "ig_tag": self.tag}],
            "queue_depth": 64,
        }
        self.rpc.iscsi_create_target_node(name=name, **usual | options)

    def log_in(self, target=None, address=None, **options):
        """Takes Session's options. Give "" for discovery."""
        target = self.name if target is None else target
        self._sessions.append(Session(address or self.address, target, **options))
        return self._sessions[-1]

    def session(self, luns=(0,), **options):
        """With those LUNs' first unit attention cleared."""
        session = self.log_in(**options)
        for lun in luns:
            session.attentions(lun)
        return session

    def close(self):
        for session in self._sessions:
            session.close()

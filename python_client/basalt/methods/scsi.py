# Generated from rpc/schema by generate.py. Do not edit.
from .. import types
from ..connection import Connection


class ScsiMethods(Connection):
    """SCSI."""

    def scsi_get_devices(self) -> list[types.ScsiDevice]:
        """List the SCSI targets, of iSCSI and of vhost alike."""
        result: list[types.ScsiDevice] = self._call_with("scsi_get_devices", locals())
        return result

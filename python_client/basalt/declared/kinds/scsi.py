"""What an iSCSI LUN and a vhost-scsi target have in common."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..calls import Values, checked_items
from ..parameter import Parameter
from ..setting import Kind

REGISTRANT = {
    "initiator_port": Parameter("string", required=True),
    "target_port": Parameter("integer", required=True, range=(0, 65535)),
    "key": Parameter("string", required=True),
    "holder": Parameter("bool", required=True),
}


@dataclass(frozen=True, eq=False)
class Disk(Kind):
    subject: tuple[str, ...] = ("bdev_name",)
    incidental: tuple[str, ...] = ("bdev_uuid", "reservations")
    reference: str | None = "bdev_name"
    keeps_place: bool = True
    reservable: bool = True

    def tidy(self, values: Values) -> None:
        super().tidy(values)
        if table := values.get("reservations"):
            table["registrants"] = checked_items(REGISTRANT, table["registrants"], "registrants")

    def claims(self, values: Values) -> Iterable[str]:
        return [f"bdev {values['bdev_name']}"]

"""The stores and volumes that a daemon has found. Its configuration does not list them."""

from typing import TYPE_CHECKING

from .calls import Daemon, query
from .kinds.volumes import STORE, VOLUME
from .setting import Setting, Settings

if TYPE_CHECKING:
    from ..types import Lvol, LvolFault, Lvstore


class Holdings:
    def __init__(self, daemon: Daemon) -> None:
        stores: list[Lvstore] = query(daemon, "bdev_lvol_get_lvstores")
        volumes: list[Lvol] = query(daemon, "bdev_lvol_get_lvols")
        faults: list[LvolFault] = query(daemon, "bdev_lvol_get_status")["faults"]
        self.stores = {store["name"]: store for store in stores}
        self.aliases = {volume["uuid"]: volume["alias"] for volume in volumes}
        # Why a bdev's store is not loaded.
        self.faults = {
            self._name(fault["base_bdev"]): fault["reason"]
            for fault in faults
            if "lvs_name" not in fault
        }
        found = [self._store(store) for store in stores]
        found += [self._volume(each) for each in volumes if each["lvs"]["name"] in self.stores]
        self.settings: Settings = {setting.key: setting for setting in found}

    def _name(self, bdev: str) -> str:
        return self.aliases.get(bdev, bdev)

    def _store(self, store: "Lvstore") -> Setting:
        values = {
            "lvs_name": store["name"],
            "bdev_name": self._name(store["base_bdev"]),
            "cluster_sz": store["cluster_size"],
        }
        return Setting(STORE, values)

    def _volume(self, volume: "Lvol") -> Setting:
        unit = self.stores[volume["lvs"]["name"]]["cluster_size"]
        role = "snapshot" if volume["is_snapshot"] else "clone" if volume["is_clone"] else "volume"
        values = {
            "lvs_name": volume["lvs"]["name"],
            "lvol_name": volume["name"],
            "size": volume["num_clusters"] * unit,
            "thin_provision": volume["is_thin_provisioned"],
            "bdev_uuid": volume["uuid"],
            "role": role,
            "unit": unit,
        }
        return Setting(VOLUME, values)

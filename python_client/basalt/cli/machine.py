"""What /proc and /sys say. Any of it may be absent or unreadable, as in a container."""

import math
import re
from pathlib import Path
from typing import NamedTuple

NVME_CLASS = "0x010802"
VFIO, UIO = "vfio-pci", "uio_pci_generic"
CAP_IPC_LOCK = 1 << 14
EVERY_USER = ["0", "0", "4294967295"]


class Ssd(NamedTuple):
    address: str
    driver: str
    has_iommu: bool
    is_translated: bool


class Machine(NamedTuple):
    root: Path

    def has(self, path: str) -> bool:
        return bool(self.find(path))

    def find(self, pattern: str) -> list[str]:
        try:
            return sorted(str(path.relative_to(self.root)) for path in self.root.glob(pattern))
        except OSError:
            return []

    def text(self, path: str) -> str:
        try:
            return (self.root / path).read_text(errors="replace").strip()
        except OSError:
            return ""

    def numbers(self, path: str) -> list[int]:
        return [int(word) for word in self.text(path).split() if word.isdecimal()]

    def ssds(self) -> list[Ssd]:
        return [
            Ssd(
                Path(device).name,
                (self.root / device / "driver").resolve().name,
                self.has(f"{device}/iommu_group")
                and self.text(f"{device}/iommu_group/name") != "vfio-noiommu",
                self.text(f"{device}/iommu_group/type").startswith("DMA"),
            )
            for device in self.find("sys/bus/pci/devices/*")
            if self.text(f"{device}/class") == NVME_CLASS
        ]

    def daemons(self) -> list[str]:
        """Their process IDs."""
        processes = self.find("proc/[0-9]*")
        return [Path(each).name for each in processes if self.text(f"{each}/comm") == "basaltd"]

    def lockable_bytes(self, process: str) -> float | None:
        limit = re.search(
            r"Max locked memory +(\d+|unlimited)", self.text(f"proc/{process}/limits")
        )
        if not limit:
            return None
        powers = re.search(r"CapEff:\s+([0-9a-f]+)", self.text(f"proc/{process}/status"))
        # The root of a user namespace has the capability, yet is held to the limit.
        is_confined = self.text(f"proc/{process}/uid_map").split() not in ([], EVERY_USER)
        is_exempt = powers and int(powers[1], 16) & CAP_IPC_LOCK and not is_confined
        return math.inf if is_exempt or limit[1] == "unlimited" else int(limit[1])

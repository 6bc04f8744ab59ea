# Generated from rpc/schema by generate.py. Do not edit.
from .. import types
from ..connection import Connection


class AccelMethods(Connection):
    """DMA engines."""

    def ioat_scan_accel_module(self) -> bool:
        """Have the I/OAT engines that are bound to vfio-pci make RAM disks' long copies. If there
        is none, the call succeeds and the CPU copies. If there are some and none can be used, it
        fails.
        """
        result: bool = self._call_with("ioat_scan_accel_module", locals())
        return result

    def dsa_scan_accel_module(self, *, config_kernel_mode: bool | None = None) -> bool:
        """As ioat_scan_accel_module, for DSA engines.

        Args:
            config_kernel_mode: Must be off: Basalt drives an engine through vfio-pci, and not
                through the kernel's work queues.
        """
        result: bool = self._call_with("dsa_scan_accel_module", locals())
        return result

    def skeleton_scan_accel_module(self) -> bool:
        """As ioat_scan_accel_module, for DPDK's software engine, which is a thread that never
        rests. It is for tests. SPDK lacks this.
        """
        result: bool = self._call_with("skeleton_scan_accel_module", locals())
        return result

    def accel_disable_module(self, *, module: types.AccelModule) -> bool:
        """Undo a scan, and let go of its engines. I/O goes on. SPDK lacks this.

        Args:
            module: The kind of engine.
        """
        result: bool = self._call_with("accel_disable_module", locals())
        return result

    def accel_get_opc_assignments(self) -> types.AccelAssignments:
        """Report what makes long copies."""
        result: types.AccelAssignments = self._call_with("accel_get_opc_assignments", locals())
        return result

    def accel_get_stats(self) -> types.AccelStats:
        """Report what the DMA engines have done since they were found."""
        result: types.AccelStats = self._call_with("accel_get_stats", locals())
        return result

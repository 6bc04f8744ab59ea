"""The kinds of DMA engine. I/O goes on while one comes or goes."""

from ..calls import Call, Values
from ..setting import Kind


class Module(Kind):
    def remove(self, values: Values) -> list[Call]:
        assert self.remover
        return [Call(self.remover, {"module": self.method.partition("_")[0]})]


KINDS = tuple(
    Module(f"{name}_scan_accel_module", f"{name} DMA engines", "accel_disable_module")
    for name in ("ioat", "dsa", "skeleton")
)

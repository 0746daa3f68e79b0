"""How long a launch takes on a simulated device. Its numbers come from the host's own code.

Products that an NPU's array can multiply take what the balance model says of one dispatch. All else
takes the longer of its operations and its bytes at the CPU's rates, as `npu-place` reckons too.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

from ...dialects.task.workload import Products
from ...passes.aie.costs.balance import Problem, Sizes, estimate
from ...passes.aie.costs.tiling_search import shared_tilings
from ...support.devices.cluster import Device
from ...support.devices.npu import NPUS, npu_named
from ...support.tensors.elements import Element
from ..runtime.report import Launch


class Cost(NamedTuple):
    """`unit` is `cpu` or an NPU."""

    unit: str
    seconds: float
    operations: int
    bytes: int

    def describing(self, launch: Launch) -> Launch:
        counts = {"operations": self.operations, "bytes": self.bytes}
        return dataclasses.replace(launch, device=self.unit, instructions=(), **counts)


def cost_of(launch: Launch, products: Products | None, used: int, device: Device) -> Cost:
    """Of the `products`, only so many are `used` in this run. What is fused to them is all done."""
    whole, each = (products.batch, products.operations_each) if products else (used, 0)
    rest, cpu = max(launch.operations - whole * each, 0), device.cpu
    operations, touched = rest + used * each, launch.bytes * used // whole
    if products and device.kind in NPUS and (on_array := _on_array(products, device.kind)):
        seconds = on_array(used) + rest / cpu.operations_per_second
        return Cost(device.kind, seconds, operations, touched)
    seconds = max(operations / cpu.operations_per_second, touched / cpu.bytes_per_second)
    return Cost("cpu", seconds, operations, touched)


@functools.lru_cache(maxsize=256)
def _on_array(products: Products, kind: str) -> Callable[[int], float] | None:
    npu = npu_named(kind)
    if not (mac := npu.instruction_for(Element.named(products.element))):
        return None
    most = Problem(products.m, products.k, products.n, mac, mac.accumulator, "col", products.batch)
    tile = Sizes.of(shared_tilings([most], npu)[mac])

    @functools.cache
    def seconds(used: int) -> float:
        return used and float(estimate(dataclasses.replace(most, batch=used), tile, npu).seconds)

    return seconds

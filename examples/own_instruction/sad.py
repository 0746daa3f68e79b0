"""An instruction of your own: the sum of absolute differences, which video encoders live on.

Run this file, or give it to `tegula-opt --load`.
"""

import numpy as np

from tegula import kernel
from tegula.passes import register


def meaning(a, b, accumulator):
    for k in kernel.loop("k", 16):
        accumulator[...] += abs(a[k].astype(np.int32) - b[k].astype(np.int32))


def on_x86(code, a, b, accumulator):
    halves = code.call("llvm.x86.sse2.psad.bw", a.load(16), b.load(16), returns="2xi64")
    accumulator.store(accumulator.load() + (halves.shuffle([0]) + halves.shuffle([1])).cast("i32"))


def on_arm(code, a, b, accumulator):
    distances = code.call("llvm.aarch64.neon.uabd.v16i8", a.load(16), b.load(16), returns="16xui8")
    added = code.call("llvm.aarch64.neon.uaddlv.i32.v16i8", distances, returns="i32")
    accumulator.store(accumulator.load() + added)


SAD = kernel.Instruction(
    "sad.ui8",
    kernel.trace(meaning, "16xui8", "16xui8", "i32"),
    [kernel.Form("sse2", on_x86, rate=16), kernel.Form("neon", on_arm, rate=8)],
)
register(SAD)


def motion_search(block, area, costs):
    """How much a block differs from each place in an area."""
    for y, x, i, j in kernel.grid(y=len(costs), x=len(costs), i=16, j=16):
        costs[y, x] += abs(block[i, j].astype(np.int32) - area[y + i, x + j].astype(np.int32))


if __name__ == "__main__":
    area = np.random.default_rng(0).integers(0, 256, (47, 47), np.uint8)
    block, costs = area[5:21, 9:25].copy(), np.zeros((32, 32), np.int32)
    search = kernel.trace(motion_search, block, area, costs).tensorize("j", SAD).unroll("i")
    search(block, area, costs)
    y, x = np.unravel_index(costs.argmin(), costs.shape)
    print(f"found the block at ({y}, {x}) with {', '.join(search.instructions())}")

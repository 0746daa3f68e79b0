"""Calls C++ kernels on the simulator, through a design that is written for the call."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from ml_dtypes import bfloat16

import tegula

BF16 = np.dtype(bfloat16)


class Call(NamedTuple):
    function: str
    arguments: tuple
    """Arrays, of which a core's BDs allow 8, NumPy integers, and Python's as i32."""

    @property
    def arrays(self) -> list[np.ndarray]:
        return [x for x in self.arguments if isinstance(x, np.ndarray)]


def mlir_type(argument) -> str:
    dtype = np.dtype(np.int32) if isinstance(argument, int) else argument.dtype
    bits = 8 * dtype.itemsize
    if not isinstance(argument, np.ndarray):
        return f"i{bits}"
    element = "bf16" if dtype == BF16 else f"{dtype.kind.replace('u', 'ui')}{bits}"
    return f"memref<{argument.size}x{element}>"


def _column(n: int, call: Call) -> tuple[str, str]:
    """A core that receives its arrays, calls, and sends them all back; and the host's part."""
    types = [mlir_type(x) for x in call.arguments]
    named = [(f"%x{n}_{i}", x, types[i]) for i, x in enumerate(call.arguments)]
    buffers = [entry for entry in named if isinstance(entry[1], np.ndarray)]
    scalars = [entry for entry in named if not isinstance(entry[1], np.ndarray)]

    def chain(acquired: str, released: str) -> str:
        return ", ".join(
            f"""{{
              aie.use_lock(%{acquired}{n}, AcquireGreaterEqual, 1)
              aie.dma_bd({name} : {type}, 0, {x.size})
              aie.use_lock(%{released}{n}, Release, 1)
            }}"""
            for name, x, type in buffers
        )

    tile = [
        f"%shim{n} = aie.tile({n}, 0)",
        f"%tile{n} = aie.tile({n}, 2)",
        f"aie.flow(%shim{n}, DMA : 0, %tile{n}, DMA : 0)",
        f"aie.flow(%tile{n}, DMA : 0, %shim{n}, DMA : 0)",
        f"aie.shim_dma_allocation @in{n}(%shim{n}, MM2S, 0)",
        f"aie.shim_dma_allocation @out{n}(%shim{n}, S2MM, 0)",
        f"func.func private @{call.function}({', '.join(types)})",
        *(f"{name} = aie.buffer(%tile{n}) : {type}" for name, _, type in buffers),
        f"%empty{n} = aie.lock(%tile{n}) {{init = {len(buffers)} : i32}}",
        *(f"%{x}{n} = aie.lock(%tile{n}) {{init = 0 : i32}}" for x in ("filled", "done")),
        f"aie.mem(%tile{n}) {{",
        f"%receive = aie.dma(S2MM, 0) [{chain('empty', 'filled')}]",
        f"%send = aie.dma(MM2S, 0) [{chain('done', 'empty')}]",
        "aie.end }",
        f"aie.core(%tile{n}) {{",
        *(f"{name} = arith.constant {x} : {type}" for name, x, type in scalars),
        f"aie.use_lock(%filled{n}, AcquireGreaterEqual, {len(buffers)})",
        f"func.call @{call.function}({', '.join(x for x, *_ in named)}) : ({', '.join(types)}) -> ()",
        f"aie.use_lock(%done{n}, Release, {len(buffers)})",
        "aie.end }",
    ]
    whole = f"[0, 0, 0, 0][1, 1, 1, {_words(call).size}][0, 0, 0, 1]"
    host = (
        f"aiex.npu.dma_memcpy_nd(%{way}{n}{whole}) {{id = {bd} : i64, metadata = @{way}{n}}} : {mlir_type(_words(call))}"
        for bd, way in enumerate(("in", "out"))
    )
    return "\n".join(tile), "\n".join(host)


def _words(call: Call) -> np.ndarray:
    return np.frombuffer(b"".join(x.tobytes() for x in call.arrays), np.int32)


def _design(device: str, calls: tuple[Call, ...]) -> str:
    tiles, transfers = zip(*(_column(n, call) for n, call in enumerate(calls)), strict=True)
    parameters = [
        f"%{way}{n}: {mlir_type(_words(call))}"
        for n, call in enumerate(calls)
        for way in ("in", "out")
    ]
    lines = [
        f"aie.device({device}) {{",
        *tiles,
        *(f"aie.cascade_flow(%tile{a}, %tile{b})" for a, b in pairwise(range(len(calls)))),
        f"aie.runtime_sequence({', '.join(parameters)}) {{",
        *transfers,
        *(f"aiex.npu.dma_wait {{symbol = @out{n}}}" for n in range(len(calls))),
        "}}",
    ]
    return "\n".join(lines)


def call_kernels(device: str, sources: list[str], *calls: Call) -> list[np.ndarray]:
    """Every array after its call. Each call has a core, whose cascade goes to the next one."""
    inputs = {f"arg{2 * n}": _words(call) for n, call in enumerate(calls)}
    outputs = tegula.simulate(_design(device, calls), inputs, sources).outputs
    results = []
    for n, call in enumerate(calls):
        ends = np.cumsum([x.nbytes for x in call.arrays])
        parts = np.split(outputs[f"arg{2 * n + 1}"].view(np.uint8), ends[:-1])
        pairs = zip(parts, call.arrays, strict=True)
        results += [part.view(x.dtype).reshape(x.shape) for part, x in pairs]
    return results

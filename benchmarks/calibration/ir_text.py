"""Pieces of designs in mlir-aie's text format, and how one is run for its time."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tegula.backends.npu.simulator.settings import Settings
from tegula.dialects.aie.sequence import SequenceOp
from tegula.driver.npu.designs import Design, Simulation
from tegula.driver.text import read_text
from tegula.support.devices.npu import changes_text
from tegula.support.ir.rewriting import ops_in

Changes = Mapping[tuple[str, ...], float]  # By the path of a key in a device's file.
Dims = Sequence[tuple[int, int]]  # Sizes and strides, the outermost first.


def toml_of(changes: Changes) -> str:
    table: dict = {"timing": {"kernel_rate": 0}}  # Never empty, which would keep earlier changes.
    for (*path, key), value in changes.items():
        functools.reduce(lambda inner, name: inner.setdefault(name, {}), path, table)[key] = value
    return changes_text(table)


def timed(design: Design, changes: Changes, **settings) -> Simulation:
    design.device.change(toml_of(changes))
    return design.run({}, Settings(timing_only=True, **settings))


def parsed(text: str) -> Design:
    return Design(ops_in(read_text(text, "<calibration>", Path()), SequenceOp)[0])


def tile_name(column: int, row: int) -> str:
    return f"%tile_{column}_{row}"


def device(
    name: str,
    tiles: Iterable[tuple[int, int]],
    body: Iterable[str],
    arguments: Mapping[str, str],
    sequence: Iterable[str],
) -> str:
    """`arguments` has the sequence's memrefs by name."""
    signature = ", ".join(f"%{argument}: {type}" for argument, type in arguments.items())
    return "\n".join([
        f"aie.device({name}) {{",
        *(f"{tile_name(column, row)} = aie.tile({column}, {row})" for column, row in tiles),
        *body,
        f"aie.runtime_sequence({signature}) {{", *sequence, "}",
        "}",
    ])  # fmt: skip


def fifo(name: str, producer: str, consumers: Iterable[str], type: str, dims: Dims = ()) -> str:
    """Of two objects, which the producer sends in the order of `dims`."""
    pattern = ", ".join(f"<size = {size}, stride = {stride}>" for size, stride in dims)
    source = f"{producer} dimensionsToStream [{pattern}]" if dims else producer
    ends = f"{source}, {{{', '.join(consumers)}}}"
    return f"aie.objectfifo @{name}({ends}, 2 : i32) : !aie.objectfifo<{type}>"


def link(inputs: Sequence[str], outputs: Sequence[str], part: int = 0) -> str:
    """Several inputs are joined, and several outputs split, in parts of so many elements."""
    names = (", ".join(f"@{name}" for name in side) for side in (inputs, outputs))
    offsets = (
        [n * part for n in range(len(side))] if len(side) > 1 else [] for side in (inputs, outputs)
    )
    return "aie.objectfifo.link [{}] -> [{}]({} {})".format(*names, *offsets)


def memcpy(
    argument: str, type: str, channel: str, bd: int, offset: int, dims: Dims, token: bool = False
) -> str:
    sizes, strides = map(list, zip(*[(1, 0)] * (4 - len(dims)), *dims, strict=True))
    attributes = f"id = {bd}, metadata = @{channel}" + (", issue_token = true" if token else "")
    access = f"%{argument}[0, 0, 0, {offset}]{sizes}{strides}"
    return f"aiex.npu.dma_memcpy_nd({access}) {{{attributes}}} : {type}"


def wait(channel: str) -> str:
    return f"aiex.npu.dma_wait {{symbol = @{channel}}}"

"""Probes: small programs that check an instruction's text against its meaning, on the device.

A probe holds seeded operands and the results that the interpreter gives for them. It is saved with
the program that uses the instruction, so each device runs it before it runs that.
"""

import base64
import functools
import zlib
from collections.abc import Mapping, Sequence

from ...dialects.tile.instructions.checking import mismatch_message, uses_to_check
from ...dialects.tile.instructions.meaning import WindowLayout
from ...dialects.tile.instructions.selection import Use
from ...support.devices.gpu import LOCAL, PRIVATE
from ...support.devices.gpu_abi import PROBE_SYMBOL, GpuProbe
from ...support.errors import TegulaError
from ...support.maths.shapes import round_up
from ...support.tensors.elements import F64, Array
from .expressions import integer, stored_type
from .frame import INDENT, CBuffer
from .instructions import lines_of
from .memory import WIDEST_ACCESS, Address

_UNSIGNED = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong"}
_SLACK = 64  # Elements after each operand, so that a store that is too wide spoils nothing.
_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"
_PROBES_KEPT = 64


def probes_for(uses: Sequence[Use]) -> list[GpuProbe]:
    """Of uses in GPU IR."""
    side_by_side = [use._replace(layouts=tuple(map(_side_by_side, use.layouts))) for use in uses]
    return list(map(_probe, uses_to_check(side_by_side)))


def _side_by_side(layout: WindowLayout) -> WindowLayout:
    """With the threads' parts of a fragment one after another."""
    own = layout.own_part
    return layout._replace(strides=(own.span, *own.strides)) if layout.is_dealt_out else layout


@functools.lru_cache(_PROBES_KEPT)
def _probe(use: Use) -> GpuProbe:
    """A work-group is the threads that issue the instruction once, and takes one sample."""
    from ...dialects.tile.instructions.samples import samples_for  # Imports the interpreter.

    samples, nest, threads = samples_for(use), use.instruction.nest, use.instruction.threads
    operands = [_ProbedOperand(use, number) for number in range(len(use.layouts))]
    results = {"masks": samples.masks, "lowest": samples.lowest, "ranges": samples.ranges}
    tables = {x.table: bits for x, bits in zip(operands, samples.operands, strict=True)} | results
    dealt_out = use._replace(layouts=tuple(operand.layout for operand in operands))
    data, declarations = _packed(tables)
    body = [
        *declarations,
        "const int sample = get_group_id(0), thread = get_local_id(0);",
        *(operand.declaration for operand in operands),
        *(operand.fill for operand in operands),
        _BARRIER,
        *lines_of(dealt_out, [operand.start for operand in operands]),
        _BARRIER,
        *(operand.check for operand in operands),
    ]
    lines = [
        "#pragma OPENCL FP_CONTRACT OFF",
        *(["#pragma OPENCL EXTENSION cl_khr_fp64 : enable"] if F64 in nest.elements else []),
        f"__kernel __attribute__((reqd_work_group_size({threads}, 1, 1)))",
        f"void {PROBE_SYMBOL}(__global const uchar *tables, volatile __global int *is_wrong) {{",
        *(INDENT + line for line in body),
        "}",
    ]
    mismatch = mismatch_message(use, "compile with device=generic")
    source, text = "\n".join(lines), base64.b64encode(zlib.compress(data)).decode()
    return GpuProbe(use.instruction.name, source, text, len(samples.masks), threads, mismatch)


def _packed(tables: Mapping[str, Array]) -> tuple[bytes, list[str]]:
    """Their bytes, and the declaration of each. They may exceed a device's constant memory."""
    data, declarations = bytearray(), list[str]()
    for name, bits in tables.items():
        type, row = f"__global const {_UNSIGNED[bits.itemsize]}", f"[{bits.shape[1]}]"
        declarations.append(f"{type} (*{name}){row} = ({type} (*){row})(tables + {len(data)});")
        data += bits.tobytes().ljust(round_up(bits.nbytes, WIDEST_ACCESS), b"\0")
    return bytes(data), declarations


class _ProbedOperand:
    """An array of the probe. What the threads share is in local memory, and the rest private."""

    def __init__(self, use: Use, number: int) -> None:
        instruction, layout = use.instruction, use.layouts[number]
        needs, element = instruction.operand(number), instruction.nest.elements[number]
        if needs.memory not in (None, PRIVATE, LOCAL):
            reason = f"an operand's memory must be '{PRIVATE}', '{LOCAL}' or any"
            raise TegulaError(f"cannot check the instruction '{instruction.name}': {reason}")
        self.table, self._is_output = f"operand{number}", number == instruction.nest.output
        self.layout = (
            layout._replace(strides=(0, *layout.strides[1:])) if needs.fragment else layout
        )
        is_shared = not needs.fragment and (instruction.threads > 1 or needs.memory == LOCAL)
        space, count = "__local" if is_shared else "__private", self.layout.span
        memory = CBuffer(f"window{number}", space, stored_type(element), element.size)
        self.start = Address(memory, element, integer(0))
        first, step = ("thread", instruction.threads) if is_shared else (0, 1)
        self._loop = f"for (int at = {first}; at < {count}; at += {step})"
        self._cell = f"[sample][{f'thread * {layout.strides[0]} + ' if needs.fragment else ''}at]"

    @property
    def declaration(self) -> str:
        memory, aligned = self.start.memory, f"__attribute__((aligned({WIDEST_ACCESS})))"
        return f"{memory.space} {memory.type} {memory.name}[{self.layout.span + _SLACK}] {aligned};"

    @property
    def fill(self) -> str:
        memory = self.start.memory
        return f"{self._loop} {memory.name}[at] = as_{memory.type}({self.table}{self._cell});"

    @property
    def check(self) -> str:
        """The output must be within its ranges, and any other operand as it was."""
        unsigned, cell = _UNSIGNED[self.start.element.size], self._cell
        bits = f"as_{unsigned}({self.start.memory.name}[at])"
        outside = f"({unsigned})(({bits} & masks{cell}) - lowest{cell}) > ranges{cell}"
        is_wrong = outside if self._is_output else f"{bits} != {self.table}{cell}"
        return f"{self._loop} if ({is_wrong}) atomic_or(is_wrong, 1);"

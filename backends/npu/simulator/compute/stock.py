"""Stand-ins for mlir-aie's stock kernels: those of `mm.cc`, `zero.cc` and `passThrough.cc`.

Like those, they take their sizes and layouts from defines, and know nothing of the memrefs' shapes.
"""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np
from xdsl.dialects import func

from .....dialects.program.npu_tiling import instruction_for
from .....support.devices.npu import MatrixInstruction, Npu
from .....support.errors import DesignFault, TegulaError
from .....support.ir.ir_types import spec_of
from .....support.tensors import bfp16
from .....support.tensors.arrays import raw_bytes
from .....support.tensors.elements import BF16, I8, Array, Element, TensorSpec, convert
from .stand_ins import StandIn, streaming_cycles

BFP16_DEFINE = "AIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16"
_DEFAULT_SIDE = 64
_TYPES = "(i8|i16|i32|bf16|f32)"
_I16_SHAPES = {"npu1": (4, 4, 4), "npu2": (4, 4, 8)}  # Xilinx/aie_api; Tegula never uses these.


def _sides(defines: Mapping[str, str]) -> list[int]:
    texts = [str(defines.get(f"DIM_{side}", _DEFAULT_SIDE)) for side in "MKN"]
    if not all(text.isdecimal() and int(text) for text in texts):
        raise TegulaError(f"needs positive DIM_M, DIM_K and DIM_N, but has {', '.join(texts)}")
    return list(map(int, texts))


def _require(function: func.FuncOp, expected: Sequence[TensorSpec], defines: str) -> None:
    given = [spec_of(type) for type in function.function_type.inputs]
    if [x.nbytes for x in given] != [x.nbytes for x in expected]:
        has, takes = (", ".join(map(str, specs)) for specs in (given, expected))
        message = (
            f"passes ({has}) to @{function.sym_name.data}, which with {defines} takes ({takes})"
        )
        raise TegulaError(
            message, notes=["give the defines that it is built with, as --define DIM_M=32"]
        )


def _matrix(buffer: Array, spec: TensorSpec, block: Sequence[int], by_columns: bool) -> Array:
    """A view as [row of blocks, row, column of blocks, column]. Blocks are stored whole."""
    (rows, columns), (height, width) = spec.shape, block
    flat = buffer.reshape(-1).view(spec.element.dtype)
    if by_columns:
        return flat.reshape(columns // width, rows // height, width, height).transpose(1, 3, 0, 2)
    return flat.reshape(rows // height, columns // width, height, width).transpose(0, 2, 1, 3)


def _product(a: Array, b: Array, c: Array) -> Array:
    """C + A B. Integers wrap. Floats are added in f32 in the order of K, and then rounded."""
    if Element.of(c.dtype).is_integer:
        return c + (a.astype(np.float64) @ b.astype(np.float64)).astype(np.int64)
    accumulator, a, b = (x.astype(np.float32) for x in (c, a, b))
    for column, row in zip(a.T, b, strict=True):
        accumulator += np.outer(column, row)
    return accumulator


def _floored_to_bf16(x: Array) -> Array:
    """As a core narrows unless told otherwise. Only the kernel through bfp16 sets another mode."""
    truncated = (x.view(np.uint32) & 0xFFFF_0000).view(np.float32)
    away_from_zero = (truncated.view(np.uint32) + 0x1_0000).view(np.float32)
    return np.where(truncated > x, away_from_zero, truncated)


def _instruction(npu: Npu, input: Element, defines: Mapping[str, str]) -> MatrixInstruction | None:
    """The one that the vector kernel is built with, if the device's file lists it."""
    macs = {each.name: each for each in npu.instructions}
    plain = macs.get(f"mac.{input}")
    return macs.get(f"mac.{input}.bfp16", plain) if BFP16_DEFINE in defines else plain


def instruction_shape(npu: Npu, input: Element, defines: Mapping[str, str]) -> tuple[int, int, int]:
    """The blocks in which the vector kernel takes its matrices: r x s, s x t and r x t."""
    mac = _instruction(npu, input, defines)
    return mac.shape if mac else _I16_SHAPES[npu.name.partition("_")[0]]


def _cycles_per_output(npu: Npu, mac: MatrixInstruction | None, k: int, output: Element) -> float:
    """Without `mac` the factors are i16, whose products take four times as long as those of i8."""
    like, widths = (mac, 1) if mac else (instruction_for(npu, I8), 4)
    return k * widths / like.macs_per_cycle + npu.output_cycles(like, output)


def _matmul(
    function: func.FuncOp, match: re.Match[str], npu: Npu, defines: Mapping[str, str]
) -> StandIn:
    (m, k, n), (input, output) = _sides(defines), map(Element.named, match.group(2, 3))
    specs = TensorSpec((m, k), input), TensorSpec((k, n), input), TensorSpec((m, n), output)
    _require(function, specs, f"DIM_M={m}, DIM_K={k} and DIM_N={n}")
    is_scalar = bool(match[1])
    mac = None if is_scalar else _instruction(npu, input, defines)
    r, s, t = (m, k, n) if is_scalar else instruction_shape(npu, input, defines)
    if m % r or k % s or n % t:
        raise TegulaError(f"needs a tile that is a multiple of {r}x{s}x{t}, but has {m}x{k}x{n}")
    layouts = ((r, s), False), ((s, t), "B_COL_MAJ" in defines), ((r, t), "C_COL_MAJ" in defines)

    def matmul(*buffers: Array) -> None:
        views = [
            _matrix(x, spec, *how) for x, spec, how in zip(buffers, specs, layouts, strict=True)
        ]
        a, b, c = (view.reshape(spec.shape) for view, spec in zip(views, specs, strict=True))
        if mac and mac.is_bfp16:
            a, b = bfp16.rounded(a, 1), bfp16.rounded(b, 0)
        product = _product(a, b, c)
        if mac and not mac.is_bfp16 and output == BF16:
            product = _floored_to_bf16(product)
        views[2][...] = convert(product, output).reshape(views[2].shape)

    modelled = k if is_scalar else _cycles_per_output(npu, mac, k, output)
    each = k / npu.timing.kernel_rate if npu.timing.kernel_rate else modelled
    return StandIn(match[0], matmul, m * n * each, [2], {mac.name: m * k * n} if mac else {})


def _zero(function: func.FuncOp, element: Element, npu: Npu, defines: Mapping[str, str]) -> StandIn:
    m, _, n = _sides(defines)
    _require(function, [TensorSpec((m, n), element)], f"DIM_M={m} and DIM_N={n}")

    def zero(buffer: Array) -> None:
        buffer[...] = 0

    return StandIn(function.sym_name.data, zero, streaming_cycles(function, npu))


def _pass_through(function: func.FuncOp, npu: Npu, defines: Mapping[str, str]) -> StandIn:
    """Without `BIT_WIDTH`, elements are taken to be as wide as the memref's."""
    width = str(defines.get("BIT_WIDTH", ""))

    def pass_through(source: Array, destination: Array, *extents: int) -> None:
        size = {"8": 1, "16": 2}.get(width, 4) if width else source.itemsize
        count = size * math.prod(extents)
        if not 0 <= count <= min(source.nbytes, destination.nbytes):
            has = f"{source.nbytes} and {destination.nbytes}"
            raise DesignFault(f"this copies {count} bytes, but its buffers have {has}")
        raw_bytes(destination)[:count] = raw_bytes(source)[:count]

    return StandIn(function.sym_name.data, pass_through, streaming_cycles(function, npu))


def stock_kernel(function: func.FuncOp, npu: Npu, defines: Mapping[str, str]) -> StandIn | None:
    name = function.sym_name.data
    if match := re.fullmatch(f"matmul_(scalar_)?(i8|i16|bf16)_{_TYPES}", name):
        return _matmul(function, match, npu, defines)
    if match := re.fullmatch(f"zero_(?:scalar_)?{_TYPES}", name):
        return _zero(function, Element.named(match[1]), npu, defines)
    is_copy = name in ("passThroughLine", "passThroughTile")
    return _pass_through(function, npu, defines) if is_copy else None

"""Does at compile time the packing that a schedule asks for, where the operand is a weight.

A schedule stages an operand without knowing what it is. If the kernel starts by copying an argument
and then reads only the copy, a launch that passes a constant can pass the copy instead.
"""

import math
import operator
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import NamedTuple, TypeAlias

from xdsl.context import Context
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.ccuo.constants import WeightAttr, constant_attribute
from ...dialects.program.module import symbol_names
from ...dialects.program.unpacking import PACKED_FROM, Unpacking
from ...dialects.task.ops import ConstantOp, LaunchOp, launches_by_callee
from ...dialects.tile.interpreter import interpret_ops
from ...dialects.tile.levels import first_lowered_op
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import BufferOp, LoadOp, StoreOp
from ...dialects.tile.ops import CheckedIndexOp
from ...support.ir.ir_types import spec_of
from ...support.ir.labels import label_of, set_label
from ...support.ir.records import get_record, set_record
from ...support.ir.rewriting import free_values, fresh_name, ops_in
from ...support.ir.size_attributes import size_names
from ...support.ir.watching import each_rewrite
from ...support.ir.weights import Weight
from ...support.tensors.arrays import empty, have_same_bits, raw_bytes
from ...support.tensors.elements import Array, TensorSpec
from ..loop.editing import insert_before, stores_zero
from .strided_copy import copy_strided

_Holders: TypeAlias = Counter[Weight | None]
"""The number of constants that have each weight."""


class _Packing(NamedTuple):
    """A nest that fills a local buffer from one argument, alike in every call, and does no more."""

    nest: ForOp
    source: SSAValue
    buffer: BufferOp
    clearings: list[ForOp]
    """The nests before it that only store zeros to the buffer."""


def _users(buffer: SSAValue) -> Iterator[Operation]:
    return (use.operation for use in buffer.uses)


def _packings(kernel: func.FuncOp) -> dict[int, _Packing]:
    """Those that are an argument's only use and a buffer's only source, by argument."""
    found: dict[int, _Packing] = {}
    if first_lowered_op(kernel):
        return found
    for nest in (op for op in kernel.body.block.ops if isinstance(op, ForOp)):
        inputs = [x for x in free_values([nest]) if not isinstance(x.owner, arith.ConstantOp)]
        sources = [x for x in inputs if isinstance(x, BlockArgument)]
        buffers = [x.owner for x in inputs if isinstance(x.owner, BufferOp)]
        if not len(sources) == len(buffers) == len(inputs) - 1 == 1:
            continue
        packs = all(isinstance(op, LoadOp) and nest.is_ancestor(op) for op in _users(sources[0]))
        earlier = takewhile(partial(operator.is_not, nest), kernel.body.block.ops)
        clearings = [x for x in earlier if isinstance(x, ForOp) and _clears(x, buffers[0])]
        others = (
            x for x in _users(buffers[0].result) if not any(c.is_ancestor(x) for c in clearings)
        )
        fills = all(isinstance(op, StoreOp) == nest.is_ancestor(op) for op in others)
        if packs and fills and not ops_in(nest, CheckedIndexOp) and not size_names(nest):
            found[sources[0].index] = _Packing(nest, sources[0], buffers[0], clearings)
    return found


def _clears(nest: ForOp, buffer: BufferOp) -> bool:
    leaves = [op for op in nest.walk() if not isinstance(op, ForOp | arith.ConstantOp)]
    return bool(leaves) and all(
        isinstance(op, StoreOp) and op.buffer is buffer.result and stores_zero(op) for op in leaves
    )


def _packed(plain: Array, packing: _Packing) -> Array:
    packed = packing.buffer.result
    array = empty(spec_of(packed))
    array.fill(0)  # What tails leave out must not vary, for the weight's name is its hash.
    if not copy_strided(packing.nest, plain, array):
        numbers = (x.owner for x in free_values([packing.nest]))
        ops = [*(op for op in numbers if isinstance(op, arith.ConstantOp)), packing.nest]
        interpret_ops(ops, {packing.source: plain, packed: array})
    return array


def _packed_constant(plain: ConstantOp, packing: _Packing) -> ConstantOp:
    """It says how to unpack it, unless a conversion has lost something, such as a NaN's payload."""
    array = _packed(plain.array, packing)
    packed = ConstantOp(constant_attribute(array), packing.buffer.result.type)
    if (weight := _weight_of(plain)) and (unpacking := _inverse(packing, weight.digest)):
        unpacked = unpacking.applied(raw_bytes(array), TensorSpec.of(array))
        if have_same_bits(unpacked, plain.array):
            set_record(packed, PACKED_FROM, unpacking)
    return packed


def _weight_of(constant: ConstantOp) -> Weight | None:
    return constant.value.data if isinstance(constant.value, WeightAttr) else None


def _inverse(packing: _Packing, digest: str) -> Unpacking | None:
    """If each plain axis is cut into some of the packed ones, like a number into its digits."""
    loads, stores = ops_in(packing.nest, LoadOp), ops_in(packing.nest, StoreOp)
    if len(loads) != 1 or len(stores) != 1:
        return None
    plain, packed = spec_of(packing.source), spec_of(packing.buffer.result)
    axes = {atom: n for n, index in enumerate(stores[0].expressions) for atom in index.terms}
    digits = [[axes.get(atom, -1) for atom in index.terms] for index in loads[0].expressions]
    order = [axis for group in digits for axis in group]
    order += [axis for axis, size in enumerate(packed.shape) if size == 1 and axis not in order]
    if sorted(order) != list(range(packed.rank)):
        return None
    padded = tuple(math.prod(packed.shape[axis] for axis in group) for group in digits)
    return Unpacking(digest, tuple(order), padded, plain.shape, plain.element.name)


def _taking_packed(kernel: func.FuncOp, positions: tuple[int, ...], name: str) -> func.FuncOp:
    variant = kernel.clone()
    variant.sym_name = StringAttr(name)
    block, packings = variant.body.block, _packings(variant)
    for position in positions:
        nest, _, buffer, clearings = packings[position]
        for op in nest, *clearings:
            Rewriter.erase_op(op)
        block.erase_arg(block.args[position])
        set_label(packed := block.insert_arg(buffer.result.type, position), label_of(buffer.result))
        Rewriter.replace_op(buffer, [], [packed])
    variant.update_function_type()
    return variant


def prepack(
    kernel: func.FuncOp, launches: list[LaunchOp], names: set[str], holders: _Holders
) -> None:
    packings = _packings(kernel)
    by_weights: dict[tuple[int, ...], list[LaunchOp]] = {}
    for launch in launches:
        weights = tuple(n for n in packings if isinstance(launch.operands[n].owner, ConstantOp))
        by_weights.setdefault(weights, []).append(launch)
    unchanged = by_weights.pop((), None)
    for positions, group in by_weights.items():
        names.add(name := fresh_name(kernel.sym_name.data + "_packed", names))
        Rewriter.insert_op(_taking_packed(kernel, positions, name), InsertPoint.before(kernel))
        for launch in group:
            _pass_packed(
                launch, {position: packings[position] for position in positions}, name, holders
            )
    if not unchanged:
        Rewriter.erase_op(kernel)


def _pass_packed(
    launch: LaunchOp, packings: dict[int, _Packing], callee: str, holders: _Holders
) -> None:
    launch.callee = SymbolRefAttr(callee)
    for position, packing in packings.items():
        plain = launch.operands[position].owner
        assert isinstance(plain, ConstantOp)
        insert_before(launch, packed := _packed_constant(plain, packing))
        launch.operands[position] = packed.result
        if not plain.result.uses:
            _erase(plain, packed, holders)


def _erase(plain: ConstantOp, packed: ConstantOp, holders: _Holders) -> None:
    """A weight that the module now has only packed is freed, whatever else still names it."""
    Rewriter.erase_op(plain)
    holders[weight := _weight_of(plain)] -= 1
    holders[_weight_of(packed)] += 1
    if weight and not holders[weight] and (how := get_record(packed, PACKED_FROM, Unpacking)):
        weight.forget(partial(how.applied, raw_bytes(packed.array), spec_of(packed.result)))


@dataclass(frozen=True)
class PrepackWeights(ModulePass):
    """Pack constant operands now, and take the packing out of their kernels."""

    name = "prepack-weights"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        launches, names = launches_by_callee(op), symbol_names(op)
        holders = Counter(map(_weight_of, ops_in(op, ConstantOp)))
        packing = (k for k in launches if isinstance(k, func.FuncOp) and _packings(k))
        for kernel in each_rewrite("kernel", packing):
            prepack(kernel, launches[kernel], names, holders)

"""Bringing a kernel's nests under one set of outer loops."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects import arith, func
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from ...dialects.tile.dependence import is_parallel
from ...dialects.tile.indexed import variable
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import AccessOp, StoreOp
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import move, ops_in
from ...support.maths.affine import Affine, Var
from ...support.sizes import is_static
from .body import Body
from .editing import accesses_to, clone, insert_before, nest, require_unmarked, substitute
from .flattening import free_label, perfected_nest
from .merging import merge_rows
from .primitive import Primitive
from .sweep_nest import is_independent
from .tiling import tile

_LONG_ROW = 1024  # Elements. Pieces keep their own loops over a shorter last axis.


@dataclass(frozen=True)
class OneNest(Primitive):
    """Make the kernel one nest, with as many loops around all of its work as there can be.

    Loops of one iteration or none go, and loops are split where a reshape breaks their run. A nest
    that feeds the next is merged with it. Nests that each write a piece of a result, as those of
    padding and concatenation do, run under conditions in loops over the whole result:

        for i to 2: for j: c[i, j] = a[i, j]              for i to 5
        for i to 3: for j: c[i + 2, j] = b[i, j]    ->      where i < 2: for j: c[i, j] = a[i, j]
                                                            where i > 1: for j: c[i, j] = ...
    """

    name = "loop-one-nest"

    def rewrite(self, kernel: Body) -> None:
        function = kernel.function
        for loop in ops_in(function, ForOp):
            require_unmarked(loop, "rearrange")
        for loop in reversed(ops_in(function, ForOp)):
            _drop_if_trivial(loop)
        merge_rows(function.body.block)
        while any(map(_split_at_seam, ops_in(function, ForOp))):
            pass
        _align_pieces(function)
        list(perfected_nest(_wrapped(function)))


def _statements(function: func.FuncOp) -> list[Operation]:
    return [op for op in function.body.ops if not isinstance(op, arith.ConstantOp | func.ReturnOp)]


def _wrapped(function: func.FuncOp) -> ForOp:
    """The only statement of the kernel, which may be a new loop of one iteration."""
    match statements := _statements(function):
        case [ForOp() as only] if is_independent(only):
            return only
        case _:
            end = function.body.block.last_op
            assert end is not None
            insert_before(end, whole := ForOp(free_label("whole", [function]), 1))
            move(statements, InsertPoint.at_end(whole.block))
            return whole


def _drop_if_trivial(loop: ForOp) -> None:
    if loop.trips == 1 and not loop.conditions:
        substitute(loop, {loop.index: Affine()})
        move(list(loop.block.ops), InsertPoint.before(loop))
    if loop.trips == 0 or loop.block.is_empty:
        Rewriter.erase_op(loop)


def _seams(index: Affine, loop: ForOp) -> Iterator[int]:
    """After how many iterations a division in the index may step."""
    for atom in (atom for atom in index.terms if not isinstance(atom, Var)):
        stride = atom.operand.stride(loop.index)
        if stride is None:
            yield from _seams(atom.operand, loop)
        elif stride and is_static(stride, atom.divisor):
            yield atom.divisor // math.gcd(stride, atom.divisor)


def _split_at_seam(loop: ForOp) -> bool:
    if loop.conditions or not is_static(loop.trips):
        return False
    seams = (seam for access in ops_in(loop, AccessOp) for seam in _seams(access.position, loop))
    if runs := [n for n in seams if 1 < n < loop.trips and loop.trips % n == 0]:
        with suppress(TegulaError):
            return bool(tile(loop, [max(runs)]))
    return False


class _NestPiece(NamedTuple):
    """Statements, with the parallel loops around them."""

    loops: tuple[ForOp, ...]
    ops: list[Operation]

    @property
    def accesses(self) -> list[AccessOp]:
        return [access for op in self.ops for access in ops_in(op, AccessOp)]


def _pieces(ops: Sequence[Operation], around: tuple[ForOp, ...]) -> Iterator[_NestPiece]:
    """Those that loop distribution would give."""
    if not all(isinstance(op, ForOp | StoreOp) for op in ops):
        yield _NestPiece(around, list(ops))
        return
    for op in ops:
        if isinstance(op, ForOp) and not op.conditions and is_parallel(op):
            yield from _pieces(list(op.block.ops), (*around, op))
        else:
            yield _NestPiece(around, [op])


class _PiecePlace(NamedTuple):
    """On an axis of the result, a piece writes at the index of `loop`, if any, plus `start`."""

    loop: ForOp | None
    start: int


def _placement(piece: _NestPiece, results: Sequence[SSAValue], axis: int) -> _PiecePlace | None:
    index, *others = {x.expressions[axis] for x in piece.accesses if x.buffer in results}
    if others or not index.terms:
        return None if others else _PiecePlace(None, index.constant)
    loops = (loop for loop in piece.loops if index - index.constant == variable(loop.index))
    return next((_PiecePlace(loop, index.constant) for loop in loops), None)


def _common_results(pieces: Sequence[_NestPiece], function: func.FuncOp) -> list[SSAValue]:
    """The buffers that pieces share, if those are results of one shape that all only write."""
    written = {store.buffer for store in ops_in(function, StoreOp)}
    touched = [{access.buffer for access in piece.accesses} & written for piece in pieces]
    shared = [x for x in written if sum(x in each for each in touched) > 1]
    are_results = all(
        x in function.args
        and spec_of(x).shape == spec_of(shared[0]).shape
        and all(x in each for each in touched)
        and all(isinstance(access, StoreOp) for access in accesses_to(x, function))
        for x in shared
    )
    return shared if are_results else []


def _align_pieces(function: func.FuncOp) -> None:
    statements = _statements(function)
    pieces = list(_pieces(statements, ()))
    if len(pieces) < 2 or not (results := _common_results(pieces, function)):
        return
    shape = spec_of(results[0]).shape
    axes = [axis for axis, extent in enumerate(shape) if extent != 1]
    if not axes or not is_static(*shape):
        return
    placements: dict[int, list[_PiecePlace]] = {}
    for axis in axes if shape[axes[-1]] > _LONG_ROW else axes[:-1]:
        found = [x for piece in pieces if (x := _placement(piece, results, axis))]
        if len(found) == len(pieces):
            placements[axis] = found
    if not placements:
        return
    shared = nest((free_label(f"axis{axis}", [function]), shape[axis]) for axis in placements)
    insert_before(statements[0], shared[0])
    label = free_label("piece", [function])
    for piece, *own in zip(pieces, *placements.values(), strict=True):
        guard = _run_within(shared, piece, own, label)
        for store in (x for x in ops_in(guard, StoreOp) if x.buffer in results):
            index = dict(zip(placements, (variable(x.index) for x in shared), strict=True))
            store.set_expressions([index.get(n, x) for n, x in enumerate(store.expressions)])
        _drop_if_trivial(guard)
    for op in statements:
        Rewriter.erase_op(op)


def _run_within(
    shared: Sequence[ForOp], piece: _NestPiece, placements: Sequence[_PiecePlace], label: str
) -> ForOp:
    """Copy the piece into the shared loops. Gives the loop of one iteration that guards it."""
    indices: dict[SSAValue, Affine] = {}
    conditions: list[Affine] = []
    for outer, (loop, start) in zip(shared, placements, strict=True):
        index = variable(outer.index) - start
        if loop and loop.index in indices:  # It writes a diagonal.
            index, loop = index - indices[loop.index], None
        conditions += [-index - 1, index - (loop.trips if loop else 1)]
        if loop:
            indices[loop.index] = index
    rest = [loop for loop in piece.loops if loop.index not in indices]
    guard, *own = loops = nest([(label, 1), *((loop.label.data, loop.trips) for loop in rest)])
    guard.set_expressions([condition for condition in conditions if condition.maximum() >= 0])
    guard.location = piece.ops[-1].location
    shared[-1].block.add_op(guard)
    indices |= {old.index: variable(new.index) for old, new in zip(rest, own, strict=True)}
    clone(piece.ops, InsertPoint.at_end(loops[-1].block), indices)
    return guard

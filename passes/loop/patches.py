"""Staging the patch of an image that some windows read, with its halo and its padding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np
from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from ...dialects.tile.dependence import describe_access, is_defined_in
from ...dialects.tile.footprints import is_fixed_in
from ...dialects.tile.indexed import variable
from ...dialects.tile.indexing import value_of
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.masks import equivalent_conditions
from ...dialects.tile.memory import BufferOp, LoadOp, StoreOp
from ...dialects.tile.ops import is_pure
from ...dialects.tile.scalars import constant_op, constant_value, evaluator
from ...support.errors import TegulaError
from ...support.ir.ir_types import element_of, spec_of
from ...support.maths.affine import Affine
from ...support.maths.patches import PatchAxis, in_whole_words, patch_axes
from ...support.maths.row_major import delinearize
from ...support.maths.shapes import row_major
from ...support.sizes import is_static
from ...support.tensors.elements import Array, Element, TensorSpec
from .body import Body
from .editing import (
    accesses_to,
    attach,
    facts_at,
    insert_before,
    nest,
    refusal,
    require_label,
    require_plain_scope,
    within,
)
from .primitive import Primitive

_ACTION = "stage a patch in"
_EXTENSIONS = arith.ExtFOp | arith.ExtSIOp | arith.ExtUIOp


@dataclass(frozen=True)
class StagePatch(Primitive):
    """Copy the elements that one load reads in each iteration of `at`, each once, into `into`.

    Loops whose windows overlap share an axis of the copy, and strides leave no gaps. The load's
    mask becomes conditions of the copy, over a buffer that is first filled with the padding. The
    copy also does the `conversions` of an element, with `narrow` but for a final extension. Its
    runs are widened to multiples of `word` elements, and its loops are `INTO.0`, `INTO.1`, ....

        for x.0                                     for x.0
          for x.1 to 8: for k to 3                    for p.0 to 10: p[p.0] = 0
            ... a[x.0 * 8 + x.1 + k - 1] if ...  ->   for p.0 to 10 where ...: p[p.0] = a[...]
                                                      for x.1: for k: ... p[x.1 + k]
    """

    name = "loop-stage-patch"
    buffer: str | int
    at: str
    into: str
    level: str | None = None
    narrow: bool = False
    word: int = 1

    def rewrite(self, kernel: Body) -> None:
        require_label(self.into)
        if not is_static(self.word) or self.word < 1:
            raise TegulaError(f"cannot {_ACTION} words of {self.word} elements")
        loops, buffers = kernel.loops(self.at), kernel.buffers(self.buffer)
        sites = [(loop, x) for loop in loops for x in buffers if accesses_to(x, loop)]
        if not sites:
            raise refusal(loops[0], _ACTION, f"nothing there touches {self.buffer!r}")
        for scope, buffer in sites:
            require_plain_scope(scope, _ACTION)
            load, *others = accesses_to(buffer, scope)
            if others or not isinstance(load, LoadOp) or is_defined_in(buffer, scope):
                raise refusal(scope, _ACTION, "that needs just one load, of a buffer from outside")
            self._stage(scope, load)

    def _stage(self, scope: ForOp, load: LoadOp) -> None:
        if (padding := equivalent_conditions(load.mask)) is None:
            raise refusal(scope, _ACTION, "the load's mask does not just compare indices")
        sides = zip(load.expressions, spec_of(load.buffer).shape, strict=True)
        if not all(index.is_within(n, [*facts_at(load), *padding]) for index, n in sides):
            raise refusal(scope, _ACTION, f"{describe_access(load)} may be out of range")
        patch, ops = _Patch(scope, load, self.word), conversions(load, narrow=self.narrow)
        spec = TensorSpec(tuple(axis.length for axis in patch.axes), converted_element(ops))
        buffer = BufferOp(self.into, spec, self.level)
        loops = nest((f"{self.into}.{n}", extent) for n, extent in enumerate(spec.shape or (1,)))
        index = [variable(loop.index) for loop in loops[: spec.rank]]

        source = [patch.at(index, expression) for expression in load.expressions]
        facts, conditions = [*facts_at(scope), *scope.conditions], list[Affine]()
        for position, extent in zip(source, spec_of(load.buffer).shape, strict=True):
            conditions += within(position, extent, facts)
        holes = [patch.at(index, condition) for condition in padding]
        attach([*holes, *conditions], loops)
        body = _unmasked(ops, LoadOp(load.buffer, source))
        loops[-1].block.add_ops([*body, StoreOp(body[-1].results[0], buffer.result, index)])
        fill = _fill(buffer, f"{self.into}.fill", _padding_value(ops)) if holes else []
        insert_before(next(iter(scope.block.ops)), buffer, *fill, loops[0])

        insert_before(ops[-1], read := LoadOp(buffer.result, patch.reads()))
        ops[-1].results[0].replace_all_uses_with(read.result)
        _erase_unused(ops[-1])


class _Patch:
    """The axes are in the order of their innermost loops."""

    def __init__(self, scope: ForOp, load: LoadOp, word: int) -> None:
        self._scope, self._load = scope, load
        loops, shape = loops_around(load, scope), spec_of(load.buffer).shape
        self._units = {loop.index: 0 for loop in loops if loop.trips == 1}
        self._loops = {x.index: x for x in loops if x.trips != 1 and not load.is_invariant_in(x)}
        self._pitches = row_major(shape)
        sizes = *shape, *(x.trips for x in self._loops.values()), *load.position.numbers()
        if not is_static(*sizes) or not all(loop.trips for loop in loops):
            raise refusal(scope, _ACTION, "its nest needs fixed, positive extents")
        indices = [list(self._terms(axis)) for axis in range(len(shape))]
        if sorted(map(id, self._loops)) != sorted(id(x.members[0]) for y in indices for x in y):
            reason = f"each loop must move {describe_access(load)} along one axis, in even steps"
            raise refusal(scope, _ACTION, reason)
        depth = {index: number for number, index in enumerate(self._loops)}
        axes = in_whole_words(patch_axes(indices), load.position.constant, word)
        self.axes = sorted(axes, key=lambda axis: max(depth[key] for key in axis.members))

    def _terms(self, axis: int) -> Iterator[PatchAxis]:
        for key, loop in self._loops.items():
            if stride := self._load.expressions[axis].stride(key):
                yield PatchAxis.of(key, stride * self._pitches[axis], loop.trips)

    def reads(self) -> list[Affine]:
        """Where the load's element is in the patch."""
        return [self._coordinate(axis) for axis in self.axes]

    def _coordinate(self, axis: PatchAxis) -> Affine:
        strides = ((key, self._load.position.stride(key) or 0) for key in axis.members)
        terms = (variable(key) * (stride // axis.step) for key, stride in strides)
        return sum(terms, Affine.of(-axis.first // axis.step))

    def at(self, index: Sequence[Affine], expression: Affine) -> Affine:
        """An expression in the load's loops, for the element of the patch at `index`."""
        expression = expression.substitute(self._units)
        for coordinate, own in zip(self.reads(), index, strict=True):
            atom, coefficient = next(iter(coordinate.terms.items()))
            expression += (own - coordinate) * (expression.terms.get(atom, 0) // coefficient)
        variables = set(expression.variables()).difference(*(x.variables() for x in index))
        if not all(is_fixed_in(value_of(var), self._scope) for var in variables):
            reason = "the load's index or mask depends on more than the element that it reads"
            raise refusal(self._scope, _ACTION, reason)
        return expression


def conversions(load: LoadOp, *, narrow: bool = False) -> list[Operation]:
    """The load, and the ops that make one value of its element, its mask and constants.

    With `narrow`, a final extension is left out.
    """
    ops: list[Operation] = [load]
    closed, op = [1], load.next_op
    while op:
        own = [x for x in op.operands if not isinstance(x.owner, arith.ConstantOp)]
        own = own[1:] if _selects_by(op, load.mask) else own
        if own and is_pure(op) and all(x.owner in ops for x in own):
            ops.append(op)
            users = (use.operation for each in ops[:-1] for use in each.results[0].uses)
            closed += [len(ops)] if all(user in ops for user in users) else []
        op = op.next_op
    if narrow and isinstance(ops[closed[-1] - 1], _EXTENSIONS):
        closed.pop()
    return ops[: closed[-1]]


def converted_element(ops: Sequence[Operation]) -> Element:
    """The type of the value of some `conversions`, with the sign that its user takes it to have."""
    value = ops[-1].results[0]
    if isinstance(ops[-1], LoadOp):
        return spec_of(ops[-1].buffer).element
    element = element_of(value.type)
    is_unsigned = any(isinstance(use.operation, arith.ExtUIOp) for use in value.uses)
    return Element.named(f"ui{element.bits}") if is_unsigned and element.bits > 1 else element


def _selects_by(op: Operation, mask: SSAValue | None) -> bool:
    return isinstance(op, arith.SelectOp) and op.cond is mask


def _unmasked(ops: Sequence[Operation], load: LoadOp) -> list[Operation]:
    """Copies of the conversions for where the mask holds, with their constants."""
    original, *others = ops
    assert isinstance(original, LoadOp)
    values: dict[SSAValue, SSAValue] = {original.result: load.result}
    body: list[Operation] = [load]
    for op in others:
        operands = op.operands[1:2] if _selects_by(op, original.mask) else op.operands
        missing = dict.fromkeys(x.owner for x in operands if x not in values)
        body += (each.clone(values) for each in missing if isinstance(each, Operation))
        if _selects_by(op, original.mask):
            values[op.results[0]] = values[operands[0]]
        else:
            body.append(op.clone(values))
    return body


def _padding_value(ops: Sequence[Operation]) -> Array:
    """What the conversions give where the mask fails."""
    load, *others = ops
    assert isinstance(load, LoadOp) and load.mask
    values = {
        load.mask: np.array(False),
        load.result: np.zeros((), element_of(load.result.type).dtype),
    }

    def known(value: SSAValue) -> Array:
        owner = value.owner
        return constant_value(owner) if isinstance(owner, arith.ConstantOp) else values[value]

    with np.errstate(all="ignore"):
        for op in others:
            values[op.results[0]] = evaluator(op)(*map(known, op.operands))
    return values[ops[-1].results[0]]


def _fill(buffer: BufferOp, label: str, value: Array) -> list[Operation]:
    spec = spec_of(buffer.result)
    (loop,), constant = nest([(label, spec.count)]), constant_op(value, spec.element.signless)
    index = delinearize(variable(loop.index), spec.shape)
    loop.block.add_ops([constant, StoreOp(constant.result, buffer.result, index)])
    return [loop]


def _erase_unused(last: Operation) -> None:
    """This op, and those of its block that only it needed."""
    waiting, block = [last], last.parent
    while waiting:
        if (op := waiting.pop()).parent is block and not op.results[0].uses:
            waiting += (x.owner for x in op.operands if _is_arithmetic(x.owner))
            Rewriter.erase_op(op)


def _is_arithmetic(owner: object) -> TypeGuard[Operation]:
    return isinstance(owner, LoadOp) or (isinstance(owner, Operation) and is_pure(owner))

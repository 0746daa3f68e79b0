"""Translates a kernel by vectorising it whole, which serves every operator that has no pattern.

A loop that carries no dependence but reductions becomes an axis of each value within it, and any
other a `stablehlo.while`. A buffer becomes a tensor that each store replaces. One that is made
within loops has their axes too.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce

from xdsl.dialects import arith, func
from xdsl.ir import Block, Operation, SSAValue

from ...dialects.tile import dsl
from ...dialects.tile.dependence import carried
from ...dialects.tile.indexed import variable
from ...dialects.tile.indexing import value_of
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import AccessOp, BufferOp, LoadOp, StoreOp
from ...dialects.tile.ops import ApplyOp, CheckedIndexOp, CheckOp
from ...dialects.tile.scalars import KERNEL_OPS, constant_value
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ops_in
from ...support.ir.size_attributes import size_in
from ...support.maths.affine import Affine, Atom, FloorDivision, FloorMod, Var
from ...support.sizes import larger
from ...support.tensors.elements import I64, TensorSpec
from .builder import HloBuilder, HloValue
from .lanes import Axes, Lanes, LaneStore, LoopAxis, Subscript, axes_of, load, shape_of
from .scalars import on_tensors


def translate_kernel(
    builder: HloBuilder, kernel: func.FuncOp, operands: Sequence[HloValue]
) -> list[HloValue]:
    """The results, which are the kernel's arguments after the operands."""
    results = kernel.args[len(operands) :]
    contents = [*operands, *(builder.full(0, spec_of(result)) for result in results)]
    scope = _Scope(builder, contents=dict(zip(kernel.args, contents, strict=True)))
    scope.run(kernel.body.block)
    return [scope.contents[result] for result in results]


def translate_traced(
    builder: HloBuilder,
    body: Callable[..., None],
    operands: Sequence[HloValue],
    results: Sequence[TensorSpec],
) -> list[HloValue]:
    """Of a function in the kernel language, which takes a buffer for each operand and result."""
    specs = *(operand.spec for operand in operands), *results
    kernel = dsl.trace("exported", body, [("buffer", spec) for spec in specs])
    return translate_kernel(builder, kernel, operands)


def _is_vectorised(loop: ForOp) -> bool:
    """A loop that data cuts short may have an extent far beyond its iterations."""
    bounds = (value_of(var) for condition in loop.conditions for var in condition.variables())
    if any(isinstance(bound.owner, Operation) for bound in bounds):
        return False
    return all(dependence.is_reduction for dependence in carried(loop))


@dataclass(frozen=True)
class _Scope:
    """Where a block of the kernel is translated."""

    builder: HloBuilder
    contents: dict[SSAValue, HloValue]
    """What each buffer holds so far."""
    private: dict[SSAValue, Axes] = field(default_factory=dict[SSAValue, Axes])
    """The leading axes of the contents of the kernel's own buffers."""
    scalars: dict[SSAValue, Lanes] = field(default_factory=dict[SSAValue, Lanes])
    loops: dict[SSAValue, LoopAxis] = field(default_factory=dict[SSAValue, LoopAxis])
    """The vectorised loops around it, by their indices."""
    mask: Lanes | None = None
    """Which of their iterations run, if not all do."""

    @property
    def axes(self) -> Axes:
        return tuple(self.loops.values())

    def run(self, block: Block) -> None:
        for op in block.ops:
            match op:
                case ForOp():
                    self._loop(op)
                case BufferOp():
                    spec = spec_of(op.result)
                    self.private[op.result] = self.axes
                    whole = spec.reshaped(shape_of(self.axes) + spec.shape)
                    self.contents[op.result] = self.builder.full(0, whole)
                case StoreOp():
                    mask = self._masked([self._scalar(op.mask)] if op.mask else []).mask
                    store = LaneStore(self._scalar(op.value), self.axes, op.combiner, mask)
                    self.contents[op.buffer] = store.into(*self._accessed(op))
                case func.ReturnOp() | CheckOp():
                    pass
                case _:
                    self.scalars[op.results[0]] = self._computed(op)

    def _computed(self, op: Operation) -> Lanes:
        match op:
            case arith.ConstantOp():
                return Lanes(self.builder.constant(constant_value(op)))
            case LoadOp(mask=SSAValue() as mask):
                parts = self._scalar(mask), load(*self._accessed(op))
                return self._combined(lambda both: both[0].select(both[1], 0), parts)
            case LoadOp():
                return load(*self._accessed(op))
            case ApplyOp():
                return self._index(op.expressions[0])
            case CheckedIndexOp():
                return self._map(lambda x: _from_the_start(x, op), self._scalar(op.value))
            case _ if op.name in KERNEL_OPS:
                return self._combined(partial(on_tensors, op), list(map(self._scalar, op.operands)))
            case _:
                raise TegulaError(f"has '{op.name}' in its kernel, which StableHLO lacks")

    def _scalar(self, value: SSAValue) -> Lanes:
        if axis := self.loops.get(value):
            return Lanes(self.builder.iota((axis.extent,), 0), (axis,))
        return self.scalars[value]

    def _map(self, function: Callable[[HloValue], HloValue], operand: Lanes) -> Lanes:
        return Lanes(function(operand.value.within(self.builder)), operand.axes)

    def _combined(
        self, function: Callable[[list[HloValue]], HloValue], parts: Sequence[Lanes]
    ) -> Lanes:
        axes = axes_of(parts)
        return Lanes(function([part.spread(axes, self.builder) for part in parts]), axes)

    def _index(self, expression: Affine) -> Lanes:
        terms = [self._term(atom, factor) for atom, factor in expression.terms.items()]
        if expression.constant or not terms:
            terms.append(Lanes(self.builder.scalar(expression.constant)))
        return self._combined(lambda values: reduce(HloValue.__add__, values), terms)

    def _term(self, atom: Atom, factor: int) -> Lanes:
        if isinstance(atom, Var):
            lanes = self._scalar(value_of(atom))
        else:
            lanes = self._map(lambda x: _divided(x, atom), self._index(atom.operand))
        return lanes if factor == 1 else self._map(lambda x: x * factor, lanes)

    def _accessed(self, access: AccessOp) -> tuple[HloValue, list[Subscript]]:
        subscripts: list[Subscript] = list(self.private.get(access.buffer, ()))
        loops = {(variable(index), axis.extent): axis for index, axis in self.loops.items()}
        for index, extent in zip(access.expressions, spec_of(access.buffer).shape, strict=True):
            subscripts.append(loops.get((index, extent)) or self._index(index))
        return self.contents[access.buffer].within(self.builder), subscripts

    def _masked(self, masks: Sequence[Lanes]) -> "_Scope":
        if not masks:
            return self
        parts = [self.mask, *masks] if self.mask else masks
        return replace(
            self, mask=self._combined(lambda each: reduce(HloValue.__and__, each), parts)
        )

    def _where(self, conditions: Sequence[Affine]) -> "_Scope":
        return self._masked([self._map(lambda x: x < 0, self._index(x)) for x in conditions])

    def _loop(self, loop: ForOp) -> None:
        if not loop.trips:
            return
        if loop.trips == 1 and loop.conditions:
            self.scalars[loop.index] = Lanes(self.builder.scalar(0))
            self._where(loop.conditions).run(loop.block)
        elif _is_vectorised(loop):
            loops = {**self.loops, loop.index: LoopAxis(len(self.loops), loop.trips)}
            replace(self, loops=loops)._where(loop.conditions).run(loop.block)
        else:
            self._iterate(loop)

    def _iterate(self, loop: ForOp) -> None:
        written = dict.fromkeys(store.buffer for store in ops_in(loop, StoreOp))
        buffers = [buffer for buffer in written if not loop.is_ancestor(buffer.owner)]

        def entered(builder: HloBuilder, index: HloValue, contents: Sequence[HloValue]) -> _Scope:
            self.scalars[loop.index] = Lanes(index)
            carried_in = dict(zip(buffers, contents, strict=True))
            return replace(self, builder=builder, contents=self.contents | carried_in)

        def goes_on(builder: HloBuilder, index: HloValue, *contents: HloValue) -> list[HloValue]:
            final = [x for x in loop.conditions if x.stride(loop.index) in (0, 1)]  # Once false.
            is_within = index < loop.trips
            if mask := entered(builder, index, contents)._where(final).mask:
                is_within &= mask.value.within(builder).reduce("max", range(len(mask.axes)))
            return [is_within]

        def body(builder: HloBuilder, index: HloValue, *contents: HloValue) -> list[HloValue]:
            scope = entered(builder, index, contents)
            scope._where(loop.conditions).run(loop.block)
            return [index + 1, *(scope.contents[buffer] for buffer in buffers)]

        state = [self.builder.scalar(0), *(self.contents[buffer] for buffer in buffers)]
        specs = [x.spec for x in state]
        regions = [self.builder.region(specs, part) for part in (goes_on, body)]
        _, *after = self.builder.op("while", state, specs, regions)
        self.contents.update(zip(buffers, after, strict=True))


def _from_the_start(index: HloValue, op: CheckedIndexOp) -> HloValue:
    index = index.bitcast(index.element.signless).convert(I64)
    if not op.nonnegative:
        index = (index < 0).select(index + size_in(op.extent), index)
    # IREE's scatter would write outside the buffer.
    return index.combine("min", size_in(op.extent) - 1).combine("max", 0)


def _divided(x: HloValue, atom: FloorDivision | FloorMod) -> HloValue:
    divisor, is_quotient = larger(atom.divisor, 1), isinstance(atom, FloorDivision)
    if atom.operand.minimum() >= 0:
        return x.map("divide" if is_quotient else "remainder", divisor)
    quotient = x.floor_divide(divisor)
    return quotient if is_quotient else x - quotient * divisor

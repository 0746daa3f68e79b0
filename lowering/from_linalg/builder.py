"""What the patterns are written with: a builder of `tile` ops, and their table."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypeVar, cast

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IndexType,
    IntegerAttr,
    MemRefType,
    ModuleOp,
    TensorType,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint
from xdsl.utils.hints import isa

from ...dialects.tile.indexed import variable
from ...dialects.tile.indexing import value_of
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import BufferOp, LoadOp, StoreOp
from ...dialects.tile.ops import ApplyOp
from ...dialects.tile.scalars import constant_op
from ...dialects.vector.ops import op_class
from ...support.errors import TegulaError
from ...support.ir.ir_types import element_of, scalar_type
from ...support.ir.locations import naming
from ...support.ir.rewriting import ancestors, move
from ...support.maths.affine import Affine
from ...support.maths.shapes import ceil_div
from ...support.sizes import is_static, larger, smaller
from ...support.sizes.size import magnitude
from ...support.tensors.elements import Element, TensorSpec
from .indices import Index, index_of, least_of
from .sizes import equate
from .views import MemrefView, view_of

OpT = TypeVar("OpT", bound=Operation)

UNBOUNDED = 1 << 31
"""The extent of a loop that data alone bound, until `tidying` finds a better one."""
_LETTERS = "ijklmnpqrs"


@dataclass
class FunctionScope:
    """What the patterns of one function share."""

    labels: set[str] = field(default_factory=set[str])
    has_several_nests: bool = False
    destinations: dict[Operation, Sequence[SSAValue]] = field(default_factory=dict)
    """For a terminator, the buffers that take its operands."""
    last_uses: set[tuple[Operation, int]] = field(default_factory=lambda: set())
    """The operands, each a tensor, whose buffers their ops may overwrite."""

    def label(self, wanted: str) -> str:
        """`wanted`, or else the first of `wanted2`, `wanted3`, ... that is free."""
        numbered = (f"{wanted}{number}" for number in itertools.count(2))
        label = next(x for x in itertools.chain([wanted], numbered) if x not in self.labels)
        self.labels.add(label)
        return label


def letters() -> Iterator[str]:
    """Labels for loops that have none, outermost first."""
    return itertools.chain(_LETTERS, (f"d{depth}" for depth in itertools.count(len(_LETTERS))))


def _greatest(expressions: Iterable[Affine]) -> int | None:
    """An upper bound on the least of these."""
    bounds = [x for x in (each.greatest() for each in expressions) if not isinstance(x, float)]
    return functools.reduce(smaller, bounds) if bounds else None


@dataclass(frozen=True)
class NestBuilder:
    """Inserts ops at one point, on behalf of the op `matched`."""

    scope: FunctionScope
    rewriter: PatternRewriter
    matched: Operation
    point: InsertPoint

    @property
    def module(self) -> ModuleOp:
        return next(op for op in ancestors(self.matched) if isinstance(op, ModuleOp))

    def add(self, op: OpT) -> OpT:
        return self.rewriter.insert(op, self.point)

    def replace(self, *values: SSAValue) -> None:
        """Erase the matched op, whose results these become. They must fit the declared types."""
        for old, new in zip(self.matched.results, values, strict=True):
            if isa(old.type, TensorType | MemRefType):
                self._fit(new, old.type.get_shape())
        for old, new in zip(self.matched.results, values, strict=True):
            old.replace_all_uses_with(new)
        self.rewriter.erase(self.matched)

    def _fit(self, value: SSAValue, declared: Sequence[int]) -> None:
        if (rank := len(view_of(value).shape)) != len(declared):
            raise TegulaError(f"has a result of {rank} axes, but its type has {len(declared)}")
        for axis, extent in enumerate(declared):
            if extent != DYNAMIC_INDEX:
                what = f"axis {axis} of its result and of that one's type"
                self.equate(view_of(value).shape[axis], Affine.of(extent), what)

    def inline(self, block: Block, arguments: Sequence[SSAValue]) -> Operation:
        """Move a block's ops here. Returns its terminator, which comes along."""
        for old, new in zip(block.args, arguments, strict=True):
            old.replace_all_uses_with(new)
        move(ops := list(block.ops), self.point)
        return ops[-1]

    def op(self, name: str, *operands: SSAValue, type: Attribute | None = None) -> SSAValue:
        types = [type or operands[-1].type]
        return self.add(op_class(name).create(operands=operands, result_types=types)).results[0]

    def number(self, number: Any, type: Attribute) -> SSAValue:
        if isinstance(type, IndexType):
            return self.add(arith.ConstantOp(IntegerAttr(number, type))).result
        return self.add(constant_op(number, element_of(type))).result

    def cast(self, value: SSAValue, type: Attribute) -> SSAValue:
        """Between `index` and an integer, if just one of the two types is `index`."""
        is_alike = isinstance(type, IndexType) == isinstance(value.type, IndexType)
        return value if is_alike else self.op("arith.index_cast", value, type=type)

    def value(self, index: Affine) -> SSAValue:
        for var in (var for var in index.variables() if index == Affine.of(var)):
            return value_of(var)
        return self.add(ApplyOp(index)).result

    def extreme(self, name: str, indices: Index) -> Affine:
        """The `arith.minsi` or the `arith.maxsi` of these."""
        if not any(index.terms for index in indices):
            choose = smaller if name == "arith.minsi" else larger
            return Affine.of(functools.reduce(choose, (index.constant for index in indices)))
        values = map(self.value, indices)
        return index_of(functools.reduce(lambda a, b: self.op(name, a, b), values))

    def equate(self, a: Affine, b: Affine, what: str) -> None:
        """Under a condition, or of extents that vary, it is left to the checks of the accesses."""
        is_certain = not any(loop.conditions for loop in loops_around(self.matched))
        if not (a.terms or b.terms) and (is_certain or is_static(a.constant, b.constant)):
            equate(self.matched, a.constant, b.constant, what)

    def _inside(self, label: str, extent: int) -> tuple["NestBuilder", ForOp]:
        loop = self.add(ForOp(self.scope.label(label), extent))
        return replace(self, point=InsertPoint.at_end(loop.block)), loop

    def loop(
        self, label: str, start: Affine, stop: Affine, step: int = 1
    ) -> tuple["NestBuilder", Affine]:
        """A builder for its body, and its induction variable."""
        starts, stops = [-x for x in least_of(-start)], least_of(stop)
        base = _origin(starts, stops) if step == 1 else start
        span = _greatest(x - base for x in stops)
        inside, loop = self._inside(
            label, UNBOUNDED if span is None else larger(ceil_div(span, step), 0)
        )
        index = base + variable(loop.index) * step
        conditions = [index - x for x in stops if (x - base).terms]
        conditions += [x - index - 1 for x in starts if step == 1]
        loop.set_expressions([x for x in conditions if x.maximum() >= 0])
        return inside, index

    def grid(self, labels: Iterable[str], extents: Index) -> tuple["NestBuilder", Index]:
        inside, index = self, list[Affine]()
        for label, extent in zip(labels, extents, strict=False):
            inside, position = inside.loop(label, Affine(), extent)
            index.append(position)
        return inside, index

    def points(self, prefix: str, shape: Index) -> tuple["NestBuilder", Index]:
        prefix = self.scope.label(prefix)
        return self.grid((f"{prefix}.{letter}" for letter in letters()), shape)

    def when(self, label: str, conditions: Index) -> "NestBuilder":
        """A loop of one iteration, which runs if all of these are negative."""
        inside, loop = self._inside(label, 1)
        loop.set_expressions([x for x in conditions if x.maximum() >= 0])
        return inside

    def allocate(self, label: str, shape: Index, element: Element) -> SSAValue:
        """If an extent varies, this is a view of a buffer with room for the greatest."""
        room = [_greatest(least_of(extent)) for extent in shape]
        if None in room:
            raise TegulaError("needs a buffer whose size depends on data")
        spec = TensorSpec(tuple(larger(cast(int, n), 0) for n in room), element)
        buffer = self.add(BufferOp(self.scope.label(label), spec)).result
        if not any(extent.terms for extent in shape):
            return buffer
        rank, sizes = len(shape), [self.value(extent) for extent in shape]
        type = MemRefType(scalar_type(element), unknown := [DYNAMIC_INDEX] * rank)
        view = memref.SubviewOp(buffer, [], sizes, [], [0] * rank, unknown, [1] * rank, type)
        return self.add(view).result

    def load(self, view: MemrefView, index: Index, type: Attribute = i64) -> SSAValue:
        """Buffers hold an `index` as an i64, so say if that is the `type` wanted."""
        return self.cast(self.add(LoadOp(view.buffer, _located(view, index))).result, type)

    def store(
        self, value: SSAValue, view: MemrefView, index: Index, combiner: str | None = None
    ) -> None:
        self.add(StoreOp(self.cast(value, i64), view.buffer, _located(view, index), combiner))

    def copy(self, source: MemrefView, target: MemrefView) -> None:
        inside, index = self.points("copy", source.shape)
        inside.store(inside.load(source, index), target, index)

    def duplicate(self, label: str, source: MemrefView) -> SSAValue:
        buffer = self.allocate(label, source.shape, source.element)
        self.copy(source, view_of(buffer))
        return buffer

    def writable(self, operand: int, *, keeps_contents: bool = True) -> SSAValue:
        """A buffer in which the matched op can update the tensor that is this operand."""
        if (self.matched, operand) in self.scope.last_uses:
            return self.matched.operands[operand]
        old = view_of(self.matched.operands[operand])
        if keeps_contents:
            return self.duplicate("updated", old)
        return self.allocate("updated", old.shape, old.element)


def _located(view: MemrefView, index: Index) -> Index:
    if len(index) != len(view.shape):
        raise TegulaError(f"needs an index for each of {len(view.shape)} axes, not {len(index)}")
    return view.locate(index)


def _origin(starts: Index, stops: Index) -> Affine:
    """The value from which a loop with these lower bounds counts.

    A tile, `ii` to `ii + 32`, counts from `ii`. A triangle, `i` to `n`, gains nothing by that, so
    it counts from a constant and keeps its indices plain.
    """

    def length(base: Affine) -> float:
        span = _greatest(stop - base for stop in stops)
        return math.inf if span is None else magnitude(span)

    lowest = ((-start).greatest() for start in starts)
    constants = [Affine.of(-x) for x in lowest if not isinstance(x, float)]
    return min([*constants, *starts], key=length)


Lower: TypeAlias = Callable[[Any, NestBuilder], None]


@dataclass
class Pattern(RewritePattern):
    """A function that lowers the ops of these names. Without names it is offered every op."""

    lower: Lower
    op_names: Sequence[str] | None
    scope: FunctionScope = field(default_factory=FunctionScope)

    def __post_init__(self) -> None:
        self.name = self.lower.__name__.strip("_").replace("_", "-")

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if op.parent and op.name != "func.func":
            with naming(op):
                self.lower(op, NestBuilder(self.scope, rewriter, op, InsertPoint.before(op)))


class Patterns(list[Pattern]):
    def of(self, *op_names: str) -> Callable[[Lower], Lower]:
        """A decorator that adds a pattern."""

        def add(lower: Lower) -> Lower:
            self.append(Pattern(lower, op_names or None))
            return lower

        return add


def sharing(scope: FunctionScope, *tables: Patterns) -> list[Pattern]:
    return [replace(pattern, scope=scope) for table in tables for pattern in table]

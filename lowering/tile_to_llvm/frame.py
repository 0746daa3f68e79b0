"""The state of one LLVM function while it is written, and its indices and memory accesses."""

from dataclasses import dataclass, field

from xdsl.ir import Operation, SSAValue

from ...dialects.tile.indexed import IndexedOp
from ...dialects.tile.indexing import value_of
from ...dialects.tile.loops import loops_around
from ...dialects.tile.memory import AccessOp
from ...support.affine import Affine, Var
from ...support.ir_types import spec_of
from ...support.locations import place_of
from .builder import Builder, Value
from .formats import from_memory, memory_type, to_memory

LANE = "lane"  # The key of the variable that counts a vector's lanes.
CHECK_BITS = 20  # A failed check returns its number in these bits, and the index in the others.


@dataclass(frozen=True)
class Check:
    """A run-time test that an index is within `extent`."""

    place: str | None
    extent: int


@dataclass
class Unit:
    """What the functions of one LLVM module share."""

    definitions: list[str] = field(default_factory=list[str])
    declarations: dict[str, str] = field(default_factory=dict[str, str])
    checks: list[Check] = field(default_factory=list[Check])
    _expressions: dict[IndexedOp, tuple[Affine, ...]] = field(default_factory=dict)
    _accesses: dict[AccessOp, tuple[Affine, list[int]]] = field(default_factory=dict)

    def expressions(self, op: IndexedOp) -> tuple[Affine, ...]:
        if op not in self._expressions:
            self._expressions[op] = op.expressions
        return self._expressions[op]

    def analysis(self, access: AccessOp) -> tuple[Affine, list[int]]:
        """The access's position, and the axes on which it is not proved to be within bounds."""
        if access not in self._accesses:
            facts = [c for loop in loops_around(access) for c in self.expressions(loop)]
            axes = enumerate(zip(access.expressions, spec_of(access.buffer).shape, strict=True))
            unproved = [axis for axis, (e, extent) in axes if not e.is_within(extent, facts)]
            self._accesses[access] = access.position, unproved
        return self._accesses[access]


class Frame:
    """Loop indices are kept as expressions over LLVM values, so unrolling folds them."""

    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        self.builder = Builder(unit.declarations)
        self.values: dict[SSAValue, Value] = {}
        self.indices: dict[SSAValue, Affine] = {}
        self.lanes = 1
        self.mask: Value | None = None

    def value(self, value: SSAValue) -> Value:
        return self.compute(self.indices[value]) if value in self.indices else self.values[value]

    def resolve(self, expression: Affine) -> Affine:
        """`expression` in terms of LLVM values and the lane."""

        def binding(var: Var) -> Affine:
            value = value_of(var)
            if value in self.indices:
                return self.indices[value]
            return Affine.of(Var(self.values[value], var.extent))

        return Affine.of(expression.evaluate(binding))

    def compute(self, resolved: Affine) -> Value:
        def in_register(var: Var) -> Value:
            return var.key if isinstance(var.key, Value) else self.builder.lane_numbers(self.lanes)

        result: Value | int = resolved.evaluate(in_register)
        return result if isinstance(result, Value) else self.builder.literal(result, "i64")

    def check(self, op: Operation, index: Value, extent: int, shown: Value | None = None) -> None:
        """Leave the kernel with an error unless `index` is in `range(extent)` in each live lane."""
        self.unit.checks.append(Check(place_of(op), extent))
        number = len(self.unit.checks)
        outside = index.compare("uge", extent)
        if self.mask is not None:
            outside = outside.op("and", self.mask)

        def status() -> Value:
            worst = outside.select(shown or index, -(2**63)).reduced("smax")
            limit = 2 ** (63 - CHECK_BITS) - 1
            clamped = worst.intrinsic("smin", limit).intrinsic("smax", -limit)
            return clamped.op("shl", CHECK_BITS).op("or", number)

        self.builder.return_if(outside.reduced("or"), status)

    def address(self, access: AccessOp) -> tuple[Value, int]:
        """The address of the first lane and how many lanes follow it, or an address for each."""
        position, unproved = self.unit.analysis(access)
        spec = spec_of(access.buffer)
        for axis in unproved:
            index = self.compute(self.resolve(self.unit.expressions(access)[axis]))
            self.check(access, index, spec.shape[axis])
        position = self.resolve(position)
        scattered = any(isinstance(v.key, Value) and v.key.lanes > 1 for v in position.variables())
        contiguous = position.stride(LANE) == 1 and not scattered
        first = self.compute(position.substitute({LANE: 0}) if contiguous else position)
        address = self.builder.offset(self.values[access.buffer], memory_type(spec.element), first)
        return address, self.lanes if contiguous else address.lanes

    def load(self, access: AccessOp, address: Value, lanes: int) -> Value:
        element = spec_of(access.buffer).element
        scalar = memory_type(element)
        if address.lanes == 1 and (lanes == 1 or self.mask is None):
            return from_memory(self.builder.load(address, scalar, lanes), element)
        zeros = Value(self.builder, "zeroinitializer", scalar, lanes)
        name = f"llvm.masked.{'load' if address.lanes == 1 else 'gather'}.{zeros.suffix}"
        operands = [address, self._live_lanes(), zeros]
        loaded = self.builder.call(f"{name}.{address.suffix}", operands, scalar, lanes)
        return from_memory(loaded, element)

    def store(self, access: AccessOp, value: Value, address: Value, lanes: int) -> None:
        stored = to_memory(value, spec_of(access.buffer).element).widened(max(lanes, value.lanes))
        if stored.lanes > lanes:
            address = address.widened(stored.lanes)
        if address.lanes == 1 and (lanes == 1 or self.mask is None):
            self.builder.store(stored, address)
            return
        name = f"llvm.masked.{'store' if address.lanes == 1 else 'scatter'}.{stored.suffix}"
        self.builder.call(f"{name}.{address.suffix}", [stored, address, self._live_lanes()], "void")

    def _live_lanes(self) -> Value:
        return (self.mask or self.builder.literal(1, "i1")).widened(self.lanes)

"""The state of one LLVM function while it is written, and its indices and memory accesses."""

from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import cast

from xdsl.ir import Operation, SSAValue

from ...dialects.tile.indexed import IndexedOp
from ...dialects.tile.indexing import value_of
from ...dialects.tile.loops import loops_around
from ...dialects.tile.memory import AccessOp, LoadOp
from ...support.devices.abi import CHECK_BITS, Check
from ...support.devices.cpu import Cpu
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import place_of
from ...support.ir.records import get_text
from ...support.maths.affine import Affine, Var
from ...support.tensors.arrays import ALIGNMENT
from .builder import Builder, Value
from .formats import from_memory, memory_type, to_memory
from .prefetching import L1, L2, spread_over_turn

LANE = "lane"  # The key of the variable that counts a vector's lanes.
SLACK = 16  # Elements after each buffer on the stack.
NEAR_BYTES = 16  # Up to this stride, loading what lies between the lanes beats a gather.


@dataclass(frozen=True)
class Place:
    """The lowest address of lanes that are `stride` elements apart, or with None one for each.

    If it `is_whole`, lanes that are not live may be touched too.
    """

    access: AccessOp
    address: Value
    stride: int | None
    is_whole: bool = False
    is_last: bool = False
    """Whether it ends a buffer on the stack, after which there is room for a vector."""
    offsets: tuple[int, ...] = ()
    """For a load without a stride whose lanes are near all the same: theirs, from one address."""


@dataclass
class Unit:
    """What the functions of one LLVM module share."""

    cpu: Cpu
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
        self.builder = Builder(unit.declarations, unit.cpu)
        self.values: dict[SSAValue, Value] = {}
        self.indices: dict[SSAValue, Affine] = {}
        self.lanes = 1
        self.mask: Value | None = None
        self.private: set[SSAValue] = set()  # Buffers on this function's stack.
        self._prefetched: set[tuple[SSAValue, Affine]] = set()
        self._spreads: dict[LoadOp, list[Affine]] = {}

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
            return (
                var.key
                if isinstance(var.key, Value)
                else self.builder.vector(range(self.lanes), "i64")
            )

        result: Value | int = resolved.evaluate(in_register)
        return result if isinstance(result, Value) else self.builder.literal(result, "i64")

    def check(self, op: Operation, index: Value, extent: int, shown: Value | None = None) -> None:
        """Leave the kernel with an error unless `index` is in `range(extent)` in each live lane."""
        self.unit.checks.append(Check(place_of(op), extent, get_text(op, "message")))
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

    @contextmanager
    def masked(self, access: AccessOp) -> Generator[None]:
        """Within it, the lanes that the access's own mask rules out are not live."""
        outer = self.mask
        if access.mask:
            own = self.values[access.mask].widened(self.lanes)
            self.mask = own if outer is None else own.op("and", outer)
        yield
        self.mask = outer

    def place(self, access: AccessOp) -> Place:
        """Where each lane's element is, after the checks that this needs."""
        position, unproved = self.unit.analysis(access)
        spec = spec_of(access.buffer)
        for axis in unproved:
            index = self.compute(self.resolve(self.unit.expressions(access)[axis]))
            self.check(access, index, spec.shape[axis])
        position = self.resolve(position)
        scattered = any(isinstance(v.key, Value) and v.key.lanes > 1 for v in position.variables())
        stride = None if scattered else position.stride(LANE)
        is_own = access.buffer in self.private and not unproved
        is_near = (isinstance(access, LoadOp) or is_own) and self.mask is None
        if stride is None and is_near and not scattered and isinstance(access, LoadOp):
            return self._irregular(access, position)
        if stride is None or not (
            abs(stride) * spec.element.size <= NEAR_BYTES if is_near else stride in (0, 1)
        ):
            return Place(access, self.address(access, position), None)
        lowest = position.substitute({LANE: self.lanes - 1 if stride < 0 else 0})
        address = self.address(access, lowest)
        if isinstance(access, LoadOp) and access.attributes:
            self._prefetch(access, lowest, abs(stride) * self.lanes)
        if stride == 0 and access.mask and self.mask:  # No lane need be live, nor the index valid.
            address = self.mask.reduced("or").select(address, self.builder.stack("i64"))
        is_whole = is_own and position.is_within(spec.count)
        is_last = is_own and stride == 1 and lowest == Affine.of(spec.count - self.lanes)
        return Place(access, address, stride, self.mask is None or is_whole, is_last)

    def _irregular(self, access: LoadOp, position: Affine) -> Place:
        """Lanes such as those of `i // 2` are read as one vector, if their pattern is fixed."""
        first, steps = position.substitute({LANE: 0}), list[int]()
        for lane in range(self.lanes):
            step = position.substitute({LANE: lane}) - first
            if step.terms or abs(step.constant) >= 2 * self.lanes:
                return Place(access, self.address(access, position), None)
            steps.append(step.constant)
        offsets = tuple(step - min(steps) for step in steps)
        return Place(access, self.address(access, first + min(steps)), None, offsets=offsets)

    def _prefetch(self, load: LoadOp, first: Affine, count: int) -> None:
        """Once for each cache line, also among the copies that unrolling makes."""
        line, wanted = ALIGNMENT // spec_of(load.buffer).element.size, list[tuple[Affine, int]]()
        if load.prefetch is not None:
            ahead = first + load.prefetch.value.data
            wanted += ((ahead + offset, L1) for offset in range(0, count or 1, line))
        if load.prefetch_next is not None:
            if load not in self._spreads:
                self._spreads[load] = list(spread_over_turn(load, load.prefetch_next.data, line))
            wanted += ((self.resolve(position), L2) for position in self._spreads[load])
        for position, cache in wanted:
            key = load.buffer, Affine(position.terms, position.constant // line)
            if key not in self._prefetched:
                self._prefetched.add(key)
                hints = (self.builder.literal(n, "i32") for n in (0, cache, 1))  # Data, to read.
                self.builder.call(
                    "llvm.prefetch.p0", [self.address(load, position), *hints], "void"
                )

    def address(self, access: AccessOp, position: Affine) -> Value:
        """LLVM would leave a division in the innermost loop, so that part is found outside it."""
        scalar, base = memory_type(spec_of(access.buffer).element), self.values[access.buffer]
        divided = Affine({x: c for x, c in position.terms.items() if not isinstance(x, Var)})
        keys = [var.key for var in divided.variables()]
        if keys and all(isinstance(key, Value) and key.lanes == 1 for key in keys):
            depth = self.builder.depth([base, *cast(list[Value], keys)])
            with self.builder.hoisted(depth):
                base = self.builder.offset(base, scalar, self.compute(divided))
            position = position - divided
        return self.builder.offset(base, scalar, self.compute(position))

    def load(self, place: Place) -> Value:
        value = self.read(place)
        return self.mask.select(value, 0) if place.access.mask and self.mask else value

    def read(self, place: Place) -> Value:
        """The elements, of which those in lanes that are not live mean nothing."""
        return from_memory(self._stored_at(place), spec_of(place.access.buffer).element)

    def _stored_at(self, place: Place) -> Value:
        address, stride = place.address, place.stride
        scalar = memory_type(spec_of(place.access.buffer).element)
        if place.offsets:
            return self.builder.load(address, scalar, max(place.offsets) + 1).shuffled(
                place.offsets
            )
        if stride == 0 or (stride and place.is_whole):
            span = abs(stride) * (self.lanes - 1) + 1
            lanes = range(span)[::stride] if stride else [0]
            return self.builder.load(address, scalar, span).shuffled(lanes)
        zeros = Value(self.builder, "zeroinitializer", scalar, self.lanes)
        name = f"llvm.masked.{'load' if stride else 'gather'}.{zeros.suffix}.{address.suffix}"
        return self.builder.call(name, [address, self._live_lanes(), zeros], scalar, self.lanes)

    def store(self, place: Place, value: Value) -> None:
        address, stride = place.address, place.stride
        stored = to_memory(value, spec_of(place.access.buffer).element)
        if stride == 0 and stored.lanes == 1:
            self.builder.store(stored, address)
            return
        stored = stored.widened(self.lanes)
        if stride and stride != 1 and place.is_whole:  # What lies between the lanes is put back.
            span = range(abs(stride) * (self.lanes - 1) + 1)
            kept = self.builder.load(address, stored.scalar, len(span))
            self.builder.store(kept.overlaid(stored, span[::stride]), address)
            return
        if place.is_last and self.mask is None:  # A wider load that follows can then be forwarded.
            self.builder.store(stored.shuffled(range(1 << (self.lanes - 1).bit_length())), address)
            return
        if stride and place.is_whole:  # Unlike a masked store, this can stay in a register.
            kept = self.mask.select(stored, self._stored_at(place)) if self.mask else stored
            self.builder.store(kept, address)
            return
        address = address if stride else address.widened(self.lanes)
        name = f"llvm.masked.{'store' if stride else 'scatter'}.{stored.suffix}.{address.suffix}"
        self.builder.call(name, [stored, address, self._live_lanes()], "void")

    def _live_lanes(self) -> Value:
        return (self.mask or self.builder.literal(1, "i1")).widened(self.lanes)

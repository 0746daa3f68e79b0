"""Chooses the op for a load or a store, by where its lanes lie in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.ir import Operation, SSAValue

from ...dialects.tile.levels import is_mapped
from ...dialects.tile.loops import ForOp
from ...dialects.tile.memory import AccessOp
from ...dialects.vector.values import SCALAR
from ...passes.vector.builder import Expr, OpBuilder, bits_of
from ...support.devices.cpu import NEAR_BYTES
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ancestors
from ...support.maths.affine import Affine
from ...support.maths.row_major import linearize
from ...support.sizes import is_static, lower_bound, upper_bound
from ...support.tensors.elements import BOOL
from .indices import LANE, Indices, lanes_of, uniform_part


def is_private(access: AccessOp) -> bool:
    """Whether the buffer is on the stack of the thread that runs the access."""
    owner = access.buffer.owner
    if not isinstance(owner, Operation) or owner.name not in ("tile.buffer", "memref.alloca"):
        return False
    for outer in ancestors(access):
        if outer is owner.parent_op():
            break
        if outer.name == "scf.parallel" or (
            isinstance(outer, ForOp) and outer.binding == "threads"
        ):
            return False
    return True


@dataclass(frozen=True)
class Elements:
    """The elements of a buffer that one vector, or one scalar, reads or writes."""

    builder: OpBuilder
    indices: Indices
    buffer: SSAValue
    index: Sequence[Affine]
    mask: Expr | None = None
    """The lanes that are live."""
    is_private: bool = False

    @property
    def position(self) -> Affine:
        return linearize(self.index, spec_of(self.buffer).shape)

    @property
    def _is_on_gpu(self) -> bool:
        """A thread there skips an access at no cost, and must not touch what is another's."""
        return is_mapped(self.builder.kernel)

    @property
    def _branches_on_mask(self) -> bool:
        """Whether all lanes or none are live, and a jump is the way to tell."""
        return self.mask is not None and self._is_on_gpu and not self.mask.lanes

    def read(self) -> Expr:
        """The lanes that are not live hold anything. Where all read one element, it is a scalar."""
        return self._read(self.position)[0]

    def read_or_zero(self) -> Expr:
        value, is_zeroed = self._read(self.position)
        if self.mask is None or is_zeroed:
            return value
        return self.mask.select(value, self._zero(SCALAR))

    def write(self, value: Expr) -> None:
        position, mask = self.position, self.mask
        lanes = max(lanes_of(position), value.lanes)
        if mask is not None and (not lanes or self._branches_on_mask):
            self.builder.branch(mask.reduced("or"), lambda: replace(self, mask=None).write(value))
            return
        stored = value.broadcast(lanes).reinterpreted(spec_of(self.buffer).element)
        offsets = self._offsets(position) if lanes_of(position) else None
        is_dense = offsets == list(range(lanes))
        if not lanes:
            self.builder.create("memref.store", [stored, *self._address(position, 0)])
        elif is_dense and mask is None:
            self.builder.create("vector.store", [stored, *self._address(position, 0)])
        elif offsets and self._may_touch_all(position, offsets) and (is_dense or mask is None):
            self._update_span(position, offsets, value.broadcast(lanes))
        elif is_dense:
            operands = [*self._address(position, 0), self._live(lanes), stored]
            self.builder.create("vector.maskedstore", operands)
        else:
            operands = [*self._scattered(position, lanes), self._live(lanes), stored]
            self.builder.create("vector.scatter", operands)

    def _read(self, position: Affine) -> tuple[Expr, bool]:
        """The value, and whether it has 0 in the lanes that are not live."""
        lanes = lanes_of(position)
        if self.mask is not None and (self._branches_on_mask or (self._is_on_gpu and not lanes)):
            whole, zero = replace(self, mask=None), self._zero(lanes)
            value = self.builder.branch(
                self.mask.reduced("or"), lambda: [whole.read()], like=[zero]
            )
            return value[0], not self.mask.lanes
        if not lanes:
            return self._read_one(position), False
        offsets = self._offsets(position)
        is_dense = offsets == list(range(lanes))
        if offsets and (self.mask is None or (is_dense and self._may_touch_all(position, offsets))):
            span = self._load("vector.load", self._span(position, offsets), max(offsets) + 1)
            return span.shuffled(offsets), False
        if offsets and self.mask is not None and not is_dense and self._is_in_every_row(offsets):
            return self._read_span(position, offsets, self.mask), True
        zeros = self._zero(lanes).reinterpreted(spec_of(self.buffer).element)
        if is_dense:
            operands = [*self._address(position, 0), self._live(lanes), zeros]
            return self._load("vector.maskedload", operands, lanes), True
        operands = [*self._scattered(position, lanes), self._live(lanes), zeros]
        return self._load("vector.gather", operands, lanes), True

    def _is_in_every_row(self, offsets: list[int]) -> bool:
        """Rows whose length varies all end in a masked vector, which a gather would dominate."""
        is_close = len(set(offsets)) == len(offsets) and max(offsets) < 2 * len(offsets)
        return is_close and not spec_of(self.buffer).is_static

    def _read_span(self, position: Affine, offsets: list[int], mask: Expr) -> Expr:
        """One masked load of all that lies between the lanes."""
        lanes, span = len(offsets), max(offsets) + 1
        sources = (offsets.index(at) if at in offsets else lanes for at in range(span))
        live = mask.broadcast(lanes).shuffled(sources, self.builder.constant(0, BOOL, lanes))
        zeros = self._zero(span).reinterpreted(spec_of(self.buffer).element)
        address = self._address(position, offsets.index(0), is_flat=True)
        return self._load("vector.maskedload", [*address, live, zeros], span).shuffled(offsets)

    def _read_one(self, position: Affine) -> Expr:
        """If no lane is live, the first element is read instead, which saves a jump."""
        if self.mask is None:
            return self._load("memref.load", self._address(position, 0), SCALAR)
        if not (count := spec_of(self.buffer).count):
            return self._zero(SCALAR)
        if lower_bound(count) < 1:  # There may be no first element.
            zero = self._zero(1).reinterpreted(spec_of(self.buffer).element)
            live = self.mask.reduced("or").broadcast(1)
            operands = [*self._address(position, 0, is_flat=True), live, zero]
            return self._load("vector.maskedload", operands, 1).lane(0)
        at = self.mask.reduced("or").select(self.indices.compute(position), 0)
        return self._load("memref.load", [self.indices.flat(self.buffer), at], SCALAR)

    def _update_span(self, position: Affine, offsets: list[int], value: Expr) -> None:
        """Puts back what lies between the lanes. A masked store could not stay in registers."""
        address = self._span(position, offsets)
        kept = self._load("vector.load", address, max(offsets) + 1)
        value = (
            kept.overlaid(value, offsets) if self.mask is None else self.mask.select(value, kept)
        )
        stored = value.reinterpreted(spec_of(self.buffer).element)
        self.builder.create("vector.store", [stored, *address])

    def _offsets(self, position: Affine) -> list[int] | None:
        """Each lane's distance from the lowest, if that is fixed and small."""
        lanes, element = lanes_of(position), spec_of(self.buffer).element
        first = position.substitute({LANE: 0})
        if lanes_of(first):
            return None
        if (stride := position.stride(LANE)) is not None:
            if upper_bound(abs(stride) * element.size) > NEAR_BYTES:
                return None
            steps = [stride * lane for lane in range(lanes)]
        else:  # Such as the lanes of `i // 2`.
            distances = [position.substitute({LANE: lane}) - first for lane in range(lanes)]
            if any(x.terms or upper_bound(abs(x.constant)) >= 2 * lanes for x in distances):
                return None
            steps = [each.constant for each in distances]
        if not is_static(*steps):
            return None
        lowest = min(steps)
        has_gaps = len(set(steps)) <= max(steps) - lowest
        if has_gaps and self._is_on_gpu and not self.is_private:
            return None
        return [step - lowest for step in steps]

    def _may_touch_all(self, position: Affine, offsets: list[int]) -> bool:
        """Whether the whole span may be read and written back, live or not."""
        is_inside = self.mask is None or position.is_within(spec_of(self.buffer).count)
        return self.is_private and is_inside and len(set(offsets)) == len(offsets)

    def _span(self, position: Affine, offsets: list[int]) -> list[Expr | SSAValue]:
        """The address of an unmasked access, which must be in range on each axis that it names."""
        axes = zip(self.index, spec_of(self.buffer).shape, strict=True)
        is_flat = self.mask is not None and not all(x.is_within(extent) for x, extent in axes)
        return self._address(position, offsets.index(0), is_flat=is_flat)

    def _address(
        self, position: Affine, lane: int, *, is_flat: bool = False
    ) -> list[Expr | SSAValue]:
        """Of one lane: by axes, unless a flat view saves divisions or the lanes cross rows.

        Strides that vary are multiplied out here too, where the products can leave the loops.
        """
        is_flat = is_flat or not is_static(*spec_of(self.buffer).shape[1:])
        crosses_rows = any(each.uses(LANE) for each in self.index[:-1])
        if is_flat or crosses_rows or sum(each.size for each in self.index) > position.size:
            buffer, index = self.indices.flat(self.buffer), [position]
        else:
            buffer, index = self.buffer, self.index
        at_lane = (each.substitute({LANE: lane}) if each.uses(LANE) else each for each in index)
        return [buffer, *map(self.indices.compute, at_lane)]

    def _scattered(self, position: Affine, lanes: int) -> list[Expr | SSAValue]:
        base = uniform_part(position)
        start, offsets = self.indices.compute(base), self.indices.compute(position - base)
        return [self.indices.flat(self.buffer), start, offsets.broadcast(lanes)]

    def _load(self, name: str, operands: Sequence[Expr | SSAValue], lanes: int) -> Expr:
        element = spec_of(self.buffer).element
        return self.builder.make(name, operands, element, lanes).reinterpreted(element.signless)

    def _live(self, lanes: int) -> Expr:
        if self.mask is None:
            return self.builder.constant(1, BOOL, lanes)
        return self.mask.broadcast(lanes)

    def _zero(self, lanes: int) -> Expr:
        """All bits are 0, also in a float that has no zero."""
        element = spec_of(self.buffer).element.signless
        if element.encoding:
            return self.builder.constant(0, bits_of(element), lanes).reinterpreted(element)
        return self.builder.constant(0, element, lanes)

"""Divides operators into the groups that each become one loop nest. Nothing is changed.

The contracts' fusion classes decide. An anchor takes the pointwise operators and one-to-one views
after it into its final store, and whatever can be recomputed for free into its loads. A pad with a
constant counts as such a view, since the store can go to its interior. The operators that remain
form nests of their own in the same way. A value with a user outside its nest is a result of that
nest, unless it is only a view, of which each user gets a copy.
"""

import heapq
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsTerminator

from ...dialects.ccuo.bindings import Bindings
from ...dialects.ccuo.constants import ConstantOp
from ...dialects.ccuo.contract import Fusion
from ...dialects.ccuo.folding import constant_source
from ...dialects.ccuo.operators.borders import Pad
from ...dialects.ccuo.operators.casts import Cast
from ...dialects.ccuo.operators.reductions import Reduce
from ...dialects.ccuo.operators.shape import Transpose
from ...dialects.ccuo.ops import OperatorOp, contract_of
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import used_by
from ...support.ir.watching import explain
from ...support.sizes import Size, exact_quotient, typical

MAX_NEST_OPS = 64  # Operators; bounds a kernel's size and the depth of its tracing.
_MOST_READS = 16  # Different indices at which a nest may compute one value.

MASKED = "fuse.masked"
"""Of a pad: its users read its operand under a mask, as if it were a view. Of a cast or a
transposition: it is a view too, and that mask goes through it."""

VIEWS = Fusion.VIEW, Fusion.RELAYOUT
_INLINED = Fusion.POINTWISE, *VIEWS

Classifier = Callable[[Operation], Fusion | None]
"""None for an op that takes no part."""

Path = tuple[Operation, ...]
"""The views through which a value is read. It is computed once for each path."""


def fusion_class(op: Operation) -> Fusion | None:
    kind = op.CONTRACT.fusion if isinstance(op, OperatorOp) else None
    return Fusion.VIEW if _is_masked(op) else None if kind == Fusion.COMPOSITE else kind


def _is_masked(op: Operation) -> bool:
    if MASKED not in op.attributes or not isinstance(op, OperatorOp):
        return False
    return op.CONTRACT in (Cast, Transpose) or masked_pad(op) is not None


def masked_pad(op: Operation) -> Pad | None:
    """The contract of a pad that is part of its users' loads."""
    if MASKED not in op.attributes or not isinstance(op, OperatorOp):
        return None
    return op.contract if isinstance(op.contract, Pad) and op.contract.is_frame else None


def frame_of(op: Operation) -> Pad | None:
    """The contract of a pad that can be part of its operand's final store."""
    if not isinstance(op, OperatorOp) or op.annotations:
        return None
    return op.contract if isinstance(op.contract, Pad) and op.contract.is_frame else None


def reduces_windows(op: Operation) -> bool:
    """Whether it takes [N, *positions, *taps, C] to [N, *positions, C], as pooling does."""
    if not isinstance(op, OperatorOp) or not isinstance(reduce := op.contract, Reduce):
        return False
    channels = spec_of(op.operands[0]).rank - 1
    first = channels - len(reduce.axes)
    return 2 <= first < channels and reduce.axes == tuple(range(first, channels))


def _moves_last_axis(op: Operation) -> bool:
    view = contract_of(op.results[0])
    return isinstance(view, Transpose) and view.permutation[-1] != len(view.permutation) - 1


@dataclass(eq=False)
class Nest:
    """`own` are the anchor and its epilogue, or else the last operator. `inlined` are in loads."""

    own: list[Operation]
    kind: Fusion
    inlined: set[Operation] = field(default_factory=set[Operation])
    results: list[SSAValue] = field(default_factory=list[SSAValue])
    rereading: set[Operation] = field(default_factory=set[Operation])
    """Those that read each element of their operands more than once."""
    paths: dict[Operation, set[Path]] = field(default_factory=dict[Operation, set[Path]])
    """For each inlined op, the ways by which its operands are read."""

    @property
    def ops(self) -> set[Operation]:
        return {*self.own, *self.inlined}

    @property
    def inputs(self) -> set[SSAValue]:
        ops = self.ops
        return {x for op in ops for x in op.operands if x.owner not in ops}

    def paths_to(self, op: Operation) -> set[Path]:
        users = (user for user in self.ops if op.results[0] in user.operands)
        return {path for user in users for path in self.paths.get(user, [()])}

    def rereads(self, op: Operation) -> bool:
        """Whether it would compute an element of `op` more than once, as a norm would its scale."""
        first, users = self.own[0], _users(op)
        is_minor = first in users and _is_smaller(op.results[0], first.operands[0])
        return is_minor or not users.isdisjoint(self.rereading)


def _is_smaller(a: SSAValue, b: SSAValue) -> bool:
    """At typical sizes, or by a factor that is a size, even one that is typically 1."""
    few, many = spec_of(a).count, spec_of(b).count
    return typical(few) < typical(many) or isinstance(exact_quotient(many, few), Size)


def _is_scalar_constant(op: object) -> bool:
    return isinstance(op, ConstantOp) and spec_of(op.result).count == 1


def _buffer_count(own: Collection[Operation], inlined: Collection[Operation] = ()) -> int:
    """The most arguments that a kernel of these ops can have. Any of its own may be stored."""
    ops = {*own, *inlined}
    inputs = {x for op in ops for x in op.operands if x.owner not in ops}
    return sum(not _is_scalar_constant(x.owner) for x in inputs) + sum(len(x.results) for x in own)


def _users(op: Operation) -> set[Operation]:
    return {use.operation for result in op.results for use in result.uses}


class Nesting:
    """`ops` are in program order. The `escaping` values have users that are not among them."""

    def __init__(
        self,
        ops: Sequence[Operation],
        class_of: Classifier = fusion_class,
        escaping: Collection[SSAValue] = (),
        *,
        epilogues: bool = True,
        prologues: bool = True,
        pads: bool = True,
        max_buffers: int | None = None,
    ) -> None:
        self._max_buffers = max_buffers
        self._ops, self._escaping, self._prologues = ops, escaping, prologues
        self._position = {op: position for position, op in enumerate(ops)}
        self.bindings = Bindings(ops)
        self._classes = {op: class_of(op) for op in ops}
        self._frames = {op for op in ops if pads and self._classes[op] and frame_of(op)}
        self._owner: dict[Operation, Nest] = {}
        self._holders: dict[Operation, set[Nest | None]] = {}
        for op, kind in self._classes.items():
            if kind and kind not in _INLINED and op not in self._owner:
                grows = epilogues and kind != Fusion.REVISITING and len(op.results) == 1
                nest = Nest(self._with_epilogue(op) if grows else [op], kind)
                if kind == Fusion.CONTRACTION:
                    nest.rereading.add(op)
                self._owner.update(dict.fromkeys(nest.own, nest))
        for op in reversed(ops):
            self._place(op)

    @property
    def nests(self) -> list[Nest]:
        """In the order of their last operators."""
        return sorted(set(self._owner.values()), key=lambda nest: self._position[nest.own[-1]])

    def consumers(self, value: SSAValue) -> set[Nest | None]:
        """The nests that use it, and None if anything else does."""
        held = (self._holders.get(use.operation, {None}) for use in value.uses)
        outside: set[Nest | None] = {None} if value in self._escaping else set()
        return outside.union(*held)

    def fits(self, own: Collection[Operation], inlined: Collection[Operation] = ()) -> bool:
        """Whether one kernel may have all the buffers of these ops."""
        return self._max_buffers is None or _buffer_count(own, inlined) <= self._max_buffers

    def _with_epilogue(self, anchor: Operation) -> list[Operation]:
        """The users, in program order, as far as only the last value escapes.

        Those after that join too if they would otherwise need a pass over memory to themselves.
        """
        group, best = [anchor], 1
        # The views between the anchor and a value. Operands must agree, to be at the same index.
        views: dict[SSAValue, Path] = {anchor.results[0]: ()}
        waiting = sorted(self._position.get(op, -1) for op in _users(anchor))
        escapes, seen = anchor.results[0] in self._escaping, set(waiting)
        while waiting and len(group) < MAX_NEST_OPS // 2:
            position = heapq.heappop(waiting)
            op = self._ops[position]
            taken = {views[operand] for operand in op.operands if operand in views}
            obstacle = position >= 0 and self._obstacle(op, group, agree=len(taken) == 1)
            if obstacle and not escapes and (best < len(group) or not op.has_trait(IsTerminator)):
                ending = f"the fusion of this '{anchor.name}' ends at a '{group[best - 1].name}'"
                explain(anchor, f"{ending}: a '{op.name}' needs that result, and {obstacle}")
            if obstacle or position < 0:
                escapes = True
                continue
            is_view = self._classes[op] != Fusion.POINTWISE
            views[op.results[0]] = taken.pop() + ((op,) if is_view else ())
            group.append(op)
            best = best if waiting or escapes else len(group)
            escapes |= op.results[0] in self._escaping
            for user in {self._position.get(user, -1) for user in _users(op)} - seen:
                seen.add(user)
                heapq.heappush(waiting, user)
        best = self._narrowest_cut(group[:best])
        kept = set(group[:best])
        for op in reversed(group[best:]):
            if _users(op) & kept or op in self._frames or self._needs_storing(op):
                kept.add(op)
        return [op for op in group if op in kept]

    def _narrowest_cut(self, group: list[Operation]) -> int:
        """How many of an epilogue's ops stay, if a final store or a reduction could do the rest.

        So a shortcut is stored as bf16 or as codes, and is widened where it is added.
        """
        last = group[-1].results[0]
        users = list(_users(group[-1]))
        if not self._prologues or last in self._escaping or len(users) != 1:
            return len(group)
        cut, narrowest = len(group), spec_of(last).element.size
        can_widen = users[0] in self._owner or self._classes.get(users[0]) == Fusion.REDUCTION
        for count in range(len(group) - 1, 0, -1) if can_widen else ():
            op, before = group[count], group[count - 1].results[0]
            is_unary = all(x is before or constant_source(x) for x in op.operands)
            if self._classes[op] != Fusion.POINTWISE or not is_unary:
                break
            if _users(group[count - 1]) != {op}:
                break
            if (size := spec_of(before).element.size) < narrowest:
                cut, narrowest = count, size
        return cut

    def _obstacle(self, op: Operation, group: list[Operation], *, agree: bool) -> str | None:
        """Why `op` cannot be part of an anchor's final store."""
        if self._classes[op] not in (Fusion.POINTWISE, Fusion.RELAYOUT) and op not in self._frames:
            return "is neither pointwise nor a one-to-one view"
        if op in self._frames and not self._frames.isdisjoint(group):
            return "would be its second pad"
        if reduces_windows(group[0]) and _moves_last_axis(op):
            return "would scatter the channels, which is slower than a transposition"
        if op in self._owner:
            return "is in another fusion already"
        if not self.fits([*group, op]):
            return f"could give the kernel more than {self._max_buffers} buffers"
        others = [x.owner for x in op.operands if x.owner not in group]
        if not agree or any(each in group for each in self._upstream(others, group[0])):
            return "takes two different elements of it"
        if any(each in group for each in self._upstream(self.bindings.needed_by(op), group[0])):
            return "has a size that is computed from it"
        return None

    def _upstream(self, owners: Sequence[object], first: Operation) -> Iterator[Operation]:
        """What must run before these ops, with nests taken as a whole, as far back as `first`."""
        waiting, seen = list(owners), set[Operation]()
        while waiting:
            op = waiting.pop()
            if not isinstance(op, Operation) or op in seen or op not in self._position:
                continue
            together = self._owner[op].own if op in self._owner else [op]
            seen.update(together)
            if self._position[together[-1]] >= self._position[first]:
                yield from together
                waiting += (x.owner for each in together for x in used_by(each))
                waiting += (x for each in together for x in self.bindings.needed_by(each))

    def _needs_storing(self, op: Operation) -> bool:
        """Whether it is pointwise, and has a user that cannot take it into its loads."""
        waiting = [op] if self._classes[op] == Fusion.POINTWISE else []
        while waiting:
            if (last := waiting.pop()).results[0] in self._escaping:
                return True
            for user in _users(last):
                kind = self._classes.get(user)
                if kind in (None, Fusion.CONTRACTION) or masked_pad(user):
                    return True
                if kind in VIEWS:
                    waiting.append(user)
        return False

    def _place(self, op: Operation) -> None:
        """Its users are placed already."""
        kind, nest = self._classes[op], self._owner.get(op)
        consumers = {result: self.consumers(result) for result in op.results}
        everyone = set[Nest | None]().union(*consumers.values())
        takers = {each for each in everyone if each and not nest and self._takes(each, op)}
        if kind == Fusion.POINTWISE and len(everyone) > 1:
            takers.clear()
        if kind and not nest and (takers != everyone or not takers):
            nest = self._owner[op] = Nest([op], kind)
        for taker in takers:
            paths = taker.paths_to(op)
            taker.paths[op] = {(*path, op) for path in paths} if kind in VIEWS else paths
            taker.inlined.add(op)
        for holder in filter(None, [*takers, nest]):
            repeats = any(_is_smaller(x, op.results[0]) for x in op.operands)
            if (kind in VIEWS and repeats) or (holder in takers and holder.rereads(op)):
                holder.rereading.add(op)
        if nest:
            nest.results[:0] = (x for x in op.results if consumers[x] != {nest})
        self._holders[op] = {*takers, nest} if nest or not kind else set(takers)

    def _takes(self, nest: Nest, op: Operation) -> bool:
        if any(map(_is_masked, _users(op) & nest.ops)) and (masked_pad(op) or not _is_masked(op)):
            return False  # Only a load can have a mask.
        if isinstance(op, ConstantOp):
            return _is_scalar_constant(op)
        if len(nest.own) + len(nest.inlined) >= MAX_NEST_OPS or not self._prologues:
            return False
        if self._classes[op] not in _INLINED or len(nest.paths_to(op)) > _MOST_READS:
            return False  # With each `x + view(x)`, the paths would double.
        if not self.fits(nest.own, [*nest.inlined, op]):
            return False
        if reduces_windows(anchor := nest.own[0]) and _moves_last_axis(op):
            # That of an image would make each tap gather its channels. That of windows does not.
            return spec_of(op.results[0]).rank > spec_of(anchor.results[0]).rank
        return self._classes[op] in VIEWS or not nest.rereads(op)

"""The instructions that a nest can be marked as. Each is defined by the loops that it means."""

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from xdsl.dialects import arith, func
from xdsl.ir import Operation, SSAValue

from ...support.errors import TegulaError, unknown
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ops_in
from ...support.tensors.elements import BF16, F32, I8, I16, I32, U8, Element, TensorSpec
from . import dsl
from .copies import perfect_nest
from .dependence import describe_access
from .loops import ForOp
from .memory import AccessOp, LoadOp, StoreOp

_ANY = 1021  # In a meaning, an extent that is left open.
_WORD_BITS = 32


@dataclass(frozen=True)
class Instruction:
    """`meaning` is a kernel of one perfect nest. If `is_dense`, its strides count too."""

    name: str
    meaning: func.FuncOp
    is_dense: bool


def _dot(name: str, a: Element, b: Element, total: Element) -> Instruction:
    """A CPU's dot product: each lane of `c` takes one 32-bit word of `b`, and all one of `a`."""
    group = _WORD_BITS // a.bits

    def meaning(a: dsl.Buffer, b: dsl.Buffer, c: dsl.Buffer) -> None:
        for j, k in dsl.grid("jk", (_ANY, group)):
            c.update(j, "add", a[k].to(total) * b[j, k].to(total))

    specs = TensorSpec((group,), a), TensorSpec((_ANY, group), b), TensorSpec((_ANY,), total)
    return Instruction(name, dsl.trace(name, meaning, [*zip("abc", specs, strict=True)]), True)


def _mac(name: str, element: Element, total: Element) -> Instruction:
    """An NPU's matrix product. The device says which shape it has."""

    def meaning(a: dsl.Buffer, b: dsl.Buffer, c: dsl.Buffer) -> None:
        for i, k, j in dsl.grid("ikj", (_ANY, _ANY, _ANY)):
            c.update((i, j), "add", a[i, k].to(total) * b[k, j].to(total))

    specs = [TensorSpec((_ANY, _ANY), each) for each in (element, element, total)]
    return Instruction(name, dsl.trace(name, meaning, [*zip("abc", specs, strict=True)]), False)


_DEFINITIONS: dict[str, tuple[Callable[..., Instruction], tuple[Element, ...]]] = {
    "dot.i8": (_dot, (I8, I8, I32)),
    "dot.i8.ui8": (_dot, (I8, U8, I32)),
    "dot.ui8.i8": (_dot, (U8, I8, I32)),
    "dot.i16": (_dot, (I16, I16, I32)),
    "dot.bf16": (_dot, (BF16, BF16, F32)),
    "mac.i8": (_mac, (I8, I32)),
    "mac.bf16": (_mac, (BF16, F32)),
    "mac.bf16.bfp16": (_mac, (BF16, F32)),
}


@functools.cache
def instruction_named(name: str) -> Instruction:
    if name not in _DEFINITIONS:
        raise unknown("instruction", name, _DEFINITIONS)
    define, elements = _DEFINITIONS[name]
    return define(name, *elements)


def operands_of(loop: ForOp, instruction: Instruction) -> dict[str, AccessOp]:
    """The nest's access for each argument of the meaning. An error says how the two differ."""
    ours, theirs = perfect_nest(loop), perfect_nest(ops_in(instruction.meaning, ForOp)[0])
    pairs = list(zip(ours, theirs, strict=False))
    if len(ours) != len(theirs) or any(b.trips not in (a.trips, _ANY) for a, b in pairs):
        has = "x".join(str(op.trips) for op in ours)
        needs = "x".join("N" if op.trips == _ANY else str(op.trips) for op in theirs)
        raise TegulaError(f"the nest is {has}, but '{instruction.name}' is {needs}")
    if masked := [op for op in ours if op.conditions]:
        raise TegulaError(f"'{masked[0].label.data}' has a tail")
    is_as_long = len(ours[-1].block.ops) == len(theirs[-1].block.ops)
    if not is_as_long or _computation(ours) != _computation(theirs):
        raise TegulaError(f"the nest does not compute what '{instruction.name}' does")

    accesses = {_role(access, ours): access for access in ops_in(loop, AccessOp)}
    operands: dict[str, AccessOp] = {}
    for model in ops_in(instruction.meaning, AccessOp):
        access = operands[model.buffer.name_hint or ""] = accesses[_role(model, theirs)]
        for own, its in pairs if instruction.is_dense else ():
            has, needs = access.position.stride(own.index), model.position.stride(its.index)
            if has != needs and own.trips > 1:
                step = f"a stride of {needs} in '{own.label.data}'"
                raise TegulaError(f"{describe_access(access)} needs {step}; stage it so")
    *loads, store = operands.values()
    if any(load.buffer is store.buffer for load in loads):
        raise TegulaError(f"the nest reads %{store.buffer.name_hint}, which it also updates")
    return operands


def _role(access: AccessOp, loops: list[ForOp]) -> Hashable:
    """What an access does, wherever it is: its type, and which loops index it."""
    indexed_by = tuple(not access.is_invariant_in(loop) for loop in loops)
    kind = access.name, access.properties.get("combine"), access.mask is None
    return kind, spec_of(access.buffer).element.signless, indexed_by


def _computation(loops: list[ForOp]) -> Hashable:
    """The body's stores as expression trees, in which a product's operands have no order."""
    body = list(loops[-1].block.ops)

    def tree(value: SSAValue) -> Hashable:
        op = value.owner
        if not isinstance(op, Operation) or op not in body:
            return value
        if isinstance(op, LoadOp):
            return _role(op, loops)
        commutes = isinstance(op, arith.MulfOp | arith.MuliOp)
        return op.name, value.type, (frozenset if commutes else tuple)(map(tree, op.operands))

    return tuple((_role(op, loops), tree(op.value)) for op in body if isinstance(op, StoreOp))

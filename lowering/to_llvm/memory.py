"""`memref`, and the ops of `vector` that touch memory."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from ...dialects.vector.memory import PrefetchOp
from ...support.ir.ir_types import spec_of
from .builder import Value
from .frame import Entry, Frame, scalar_name, type_of


def _alloca(frame: Frame, op: Operation) -> Value:
    """The copies that unrolling makes of a buffer are never live together, so they are one."""
    if op not in frame.allocas:
        spec = spec_of(op.results[0])
        frame.allocas[op] = frame.builder.stack(f"[{spec.count} x {scalar_name(spec.element)}]")
    return frame.allocas[op]


def _view(frame: Frame, op: Operation) -> Value:
    return frame.value(op.operands[0])


def _load(frame: Frame, op: Operation) -> Value:
    buffer, *indices = op.operands
    return frame.builder.load(frame.address(buffer, indices), *type_of(op.results[0]))


def _store(frame: Frame, op: Operation) -> None:
    value, buffer, *indices = op.operands
    frame.builder.store(frame.value(value), frame.address(buffer, indices))


def _prefetch(frame: Frame, op: PrefetchOp) -> None:
    hints = bool(op.is_write.value.data), op.locality.value.data, bool(op.is_data.value.data)
    operands = (frame.builder.literal(hint, "i32") for hint in hints)
    frame.builder.call(
        "llvm.prefetch.p0", [frame.address(op.memref, op.indices), *operands], "void"
    )


def _addresses(frame: Frame, operands: Sequence[SSAValue]) -> Value:
    buffer, *indices, offsets = operands
    scalar = scalar_name(spec_of(buffer).element)
    return frame.builder.offset(frame.address(buffer, indices), scalar, frame.value(offsets))


def _read_where(frame: Frame, name: str, address: Value, mask: Value, others: Value) -> Value:
    builder = frame.builder
    if mask.lanes == 1:
        builder.store(others, slot := builder.stack(others.type))
        return builder.load(mask.select(address, slot), others.scalar)
    callee = f"llvm.masked.{name}.{others.suffix}.{address.suffix}"
    return builder.call(callee, [address, mask, others], others.scalar, others.lanes)


def _write_where(frame: Frame, name: str, address: Value, mask: Value, value: Value) -> None:
    builder = frame.builder
    if mask.lanes == 1:
        builder.store(value, mask.select(address, builder.stack(value.type)))
    else:
        callee = f"llvm.masked.{name}.{value.suffix}.{address.suffix}"
        builder.call(callee, [value, address, mask], "void")


def _masked_load(frame: Frame, op: Operation) -> Value:
    buffer, *indices, mask, others = op.operands
    address = frame.address(buffer, indices)
    return _read_where(frame, "load", address, frame.value(mask), frame.value(others))


def _masked_store(frame: Frame, op: Operation) -> None:
    buffer, *indices, mask, value = op.operands
    address = frame.address(buffer, indices)
    _write_where(frame, "store", address, frame.value(mask), frame.value(value))


def _gather(frame: Frame, op: Operation) -> Value:
    *where, mask, others = op.operands
    addresses = _addresses(frame, where)
    return _read_where(frame, "gather", addresses, frame.value(mask), frame.value(others))


def _scatter(frame: Frame, op: Operation) -> None:
    *where, mask, value = op.operands
    _write_where(frame, "scatter", _addresses(frame, where), frame.value(mask), frame.value(value))


ENTRIES: dict[str, Entry] = {
    "memref.alloca": _alloca,
    "memref.reinterpret_cast": _view,
    "memref.load": _load,
    "memref.store": _store,
    "memref.prefetch": _prefetch,
    "vector.load": _load,
    "vector.store": _store,
    "vector.maskedload": _masked_load,
    "vector.maskedstore": _masked_store,
    "vector.gather": _gather,
    "vector.scatter": _scatter,
}

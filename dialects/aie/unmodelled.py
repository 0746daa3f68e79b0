"""Refuses the attributes that nothing would read, so that none is dropped silently.

An op declares each attribute that is modelled, or that cannot change a result. A name with a dot
belongs to some dialect or pass, as in MLIR, and may stand anywhere.
"""

from functools import cache

from xdsl.dialects.builtin import IntegerAttr
from xdsl.ir import Operation
from xdsl.irdl import IRDLOperation

from ...support.errors import TegulaError, suggestion

_DIALECTS = {"aie", "aiex", "affine", "arith", "cf", "func", "math", "memref", "scf", "vector"}

_WITHOUT_EFFECT = {
    # They say where a function's code is, and how the compiler is to treat it.
    "func.func": {"link_with", "link_with_mode", "no_inline", "passthrough"},
    "func.call": {"no_inline"},
    # Hints for the core's compiler.
    "scf.for": {"loop_annotation"},
    "memref.load": {"alignment"},
    "memref.store": {"alignment"},
}
"""Of MLIR's own ops, which cannot declare them."""

_SHIM_PADDING = [f"d{n}_zero_{side}" for n in range(3) for side in ("before", "after")]
_OVERLAYS = [f"{verb}_ctrl_pkt_overlay" for verb in ("has", "needs", "is")]

_REASONS = {
    "elf_file": "the simulator runs a core's ops, and no machine code",
    "plio": "an NPU has no programmable logic",
    **dict.fromkeys(_OVERLAYS, "it belongs to mlir-aie's own routes for control packets"),
    "offset_state_table_idx": "it is what mlir-aie lowers 'offset_parameter' to",
    **dict.fromkeys(_SHIM_PADDING, "a ShimTile does not pad; pad in a MemTile's BD"),
}
"""Why one of mlir-aie's is not modelled."""

_OFF_AT_ZERO = {"plio", *_OVERLAYS, *_SHIM_PADDING}
"""Those for which 0 or false is the same as leaving them out."""


@cache
def _declared(kind: type[Operation]) -> frozenset[str] | None:
    """None for an op of a user's dialect, which is its own judge."""
    if not issubclass(kind, IRDLOperation) or kind.dialect_name() not in _DIALECTS:
        return None
    return frozenset({*kind.get_irdl_definition().attributes, *_WITHOUT_EFFECT.get(kind.name, ())})


def check_attributes(op: Operation) -> None:
    if not op.attributes or (declared := _declared(type(op))) is None:
        return
    for name, value in op.attributes.items():
        if name in declared or "." in name:
            continue
        if name in _OFF_AT_ZERO and isinstance(value, IntegerAttr) and not value:
            continue
        if name in _REASONS:
            raise TegulaError(
                f"has the attribute '{name}', which is not modelled: {_REASONS[name]}"
            )
        assert isinstance(op, IRDLOperation)
        if name in op.get_irdl_definition().properties:
            raise TegulaError(f"has '{name}' twice: in its own syntax, and among its attributes")
        hint = suggestion(name, sorted(declared))
        notes = [] if hint else [f"one of your own needs a prefix, such as 'my.{name}'"]
        raise TegulaError(f"has the unknown attribute '{name}'{hint}", notes=notes)

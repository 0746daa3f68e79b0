"""Which uses of instructions get a probe on any back end, and what one that fails says."""

from collections.abc import Sequence

from .catalog import is_own
from .meaning import WindowLayout
from .selection import Use


def uses_to_check(uses: Sequence[Use]) -> list[Use]:
    """One for each shape of a user's instruction. With ours only the machine is in doubt."""
    distinct = dict.fromkeys(_compacted(x) for x in uses if x.instruction.meaning is not None)
    chosen: dict[object, Use] = {}
    for use in sorted(distinct, key=lambda use: sum(layout.span for layout in use.layouts)):
        key = (use.instruction, use.form) if is_own(use.instruction) else use
        chosen.setdefault(key, use)
    return list(chosen.values())


def _compacted(use: Use) -> Use:
    """With gaps as wide as the rows in the place of any others, to keep probes small and few."""
    layouts: list[WindowLayout] = []
    for number, layout in enumerate(use.layouts):
        strided, strides, stride = use.instruction.operand(number).strided, list[int](), 1
        for axis in reversed(range(len(layout.shape))):
            if axis in strided and layout.strides[axis] != stride:
                stride *= 2
            strides.insert(0, stride)
            stride *= layout.shape[axis]
        layouts.append(WindowLayout(layout.shape, tuple(strides)))
    is_fit = use.form.fits is None or use.form.fits(*layouts)
    return use._replace(layouts=tuple(layouts)) if is_fit else use


def mismatch_message(use: Use, remedy_for_ours: str) -> str:
    name, shapes = use.instruction.name, [list(x.shape) for x in use.layouts]
    problem = f"on this machine, the instruction '{name}' does not compute its meaning"
    which = f"its form for '{use.form.hardware}', on operands of {shapes}"
    remedy = remedy_for_ours if is_own(use.instruction) else "correct the record"
    return f"{problem} ({which}); {remedy}"

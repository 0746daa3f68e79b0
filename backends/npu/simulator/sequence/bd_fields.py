"""Between a BD's access pattern and the fields that the hardware holds it in.

Dimension 0 is the innermost. A stride is stored less one. A dimension wraps after its size, unless
that is 0 or it is the tile's last: then it goes on until the length is reached.
"""

from collections.abc import Mapping
from typing import NamedTuple

from .....dialects.aie import addressing
from .....dialects.aie.addressing import AccessPattern, Dim
from .....support.errors import TegulaError
from .....support.maths.shapes import ceil_div

Padding = tuple[tuple[int, int], ...]


class BdShape(NamedTuple):
    """In words, outermost first. The `length` includes padding, and may end within the pattern."""

    pattern: AccessPattern
    padding: Padding
    length: int

    @property
    def reach(self) -> int:
        """One past the greatest offset."""
        if self.padding:
            return addressing.reach(self.pattern)
        parts = addressing.sections(self.pattern, 0, self.length)
        return max(start + addressing.reach(part) for start, part in parts)


def shape_fields(shape: BdShape, dimensions: int) -> dict[str, int]:
    """For a tile whose BDs have so many `dimensions`. An empty pattern is a contiguous run."""
    fields = {"buffer_length": shape.length}
    for n, (size, stride) in enumerate(reversed(shape.pattern)):
        fields[f"d{n}_stride"] = max(stride - 1, 0)
        if n < dimensions - 1:
            fields[f"d{n}_size"] = size
    for n, (before, after) in enumerate(reversed(shape.padding)):
        fields |= {f"d{n}_zero_before": before, f"d{n}_zero_after": after}
    return fields


def shape_of_fields(fields: Mapping[str, int]) -> BdShape:
    if not (length := fields["buffer_length"]):
        raise TegulaError("has a length of 0, which is not modelled")
    dims, pads, per_step = list[Dim](), list[tuple[int, int]](), 1
    while True:
        n, steps = len(dims), ceil_div(length, per_step)
        size, stride = fields.get(f"d{n}_size", 0), fields[f"d{n}_stride"] + 1
        before, after = (fields.get(f"d{n}_zero_{side}", 0) for side in ("before", "after"))
        pads.append((before, after))
        is_padded_outside = any(
            fields.get(f"d{outer}_zero_{side}")
            for outer in range(n + 1, n + 3)
            for side in ("before", "after")
        )
        if size and (steps > before + size + after or is_padded_outside):
            dims.append(Dim(size, stride))
            per_step *= before + size + after
            continue
        if is_padded_outside or (after and not size):
            raise TegulaError(f"has padding that dimension {n} never gets to, since it has no size")
        dims.append(Dim(min(steps - before, size or steps), stride))
        break
    if not any(map(any, pads)):
        return BdShape(addressing.merged(reversed(dims)), (), length)
    pattern, padding = tuple(reversed(dims)), tuple(reversed(pads))
    if pattern[0].size < 1 or addressing.padded_length(pattern, padding) != length:
        raise TegulaError(f"has a length of {length} words, which ends within its padded pattern")
    return BdShape(pattern, padding, length)

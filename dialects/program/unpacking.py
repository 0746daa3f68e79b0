"""How a packed weight gives back the plain one, so that a file needs only the first."""

import math
from dataclasses import dataclass

from ...support.errors import TegulaError
from ...support.tensors.arrays import from_bytes
from ...support.tensors.elements import Array, Element, TensorSpec, convert

PACKED_FROM = "task.packed_from"  # The attribute of a constant that has an `Unpacking`.


@dataclass(frozen=True)
class Unpacking:
    """Put the packed axes in `order`, merge them to `padded`, cut that to `shape`, and convert.

    The result is the weight whose digest is `plain`.
    """

    plain: str
    order: tuple[int, ...]
    padded: tuple[int, ...]
    shape: tuple[int, ...]
    element: str

    def applied(self, data: Array, packed: TensorSpec) -> Array:
        """`data` is the bytes of the packed weight."""
        fits = (
            sorted(self.order) == list(range(packed.rank))
            and len(self.padded) == len(self.shape)
            and min((*packed.shape, *self.padded), default=0) >= 0
            and math.prod(self.padded) == packed.count
            and packed.nbytes == data.size
        )
        if not fits:
            raise TegulaError(f"weight {self.plain} cannot be unpacked from {packed}")
        whole = from_bytes(data, packed).transpose(self.order).reshape(self.padded)
        return convert(whole[(*map(slice, self.shape), ...)], Element.named(self.element))

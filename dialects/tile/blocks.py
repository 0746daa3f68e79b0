"""How a kernel says that it may take an axis in blocks, of a size that a schedule chooses.

    tile.for %keys to 1 attributes {tile.blocks_of = "keys"} {
      tile.for %j to 512 attributes {tile.over = "keys"} { ... }
      ...
    }

The outer loop's only iteration takes the whole axis. Its author promises what no analysis could
prove, as of an online softmax: running it for one part of the axis after another gives the same
result but for rounding. A part may be empty, or be padded with elements that start as zeros.
"""

from collections.abc import Generator, Iterator
from contextlib import contextmanager

from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.ir import Attribute

from ...support.ir.records import to_attribute
from ...support.maths.affine import Affine
from .dsl import current_block, loop

BLOCKS_OF, OVER = "tile.blocks_of", "tile.over"
BAND = "tile.band"
UNPADDED = "tile.unpadded"  # Of a loop over the axis: it gets a tail, whatever it touches.


def _note(key: str, value: Attribute) -> None:
    op = current_block().parent_op()
    assert op is not None
    op.attributes[key] = value


@contextmanager
def in_blocks(name: str, axis: str) -> Generator[None]:
    """What is written within it may run for one block of `axis` at a time."""
    for _ in loop(name, 1):
        _note(BLOCKS_OF, StringAttr(axis))
        yield


def loop_over(axis: str, name: str, extent: int, below: Affine | None = None) -> Iterator[Affine]:
    """A loop that then takes just the block."""
    for index in loop(name, extent, below):
        _note(OVER, StringAttr(axis))
        yield index


def keep_tail() -> None:
    """Have the innermost open loop leave out the padding of a last block.

    Nothing may read the padding of what it writes, which does not start as zeros.
    """
    _note(UNPADDED, UnitAttr())


def limit_to_band(low: int, high: int) -> None:
    """Within `in_blocks` inside another: element j matters to i only if low <= j - i <= high."""
    _note(BAND, to_attribute([low, high]))

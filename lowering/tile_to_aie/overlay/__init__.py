"""Maps kernels onto an overlay, and joins their launches into one runtime sequence.

Every copy between DRAM and a core becomes a message on one of three channels of plain objects, so
one configuration serves kernels of any shape. The cores hold a program for each kind of kernel, and
a table of the launches. Only the ShimTiles' tasks know where the data is.
"""

from .chain_buffers import constant_positions
from .chains import lower_to_overlays
from .core_tables import OverlayPrograms
from .plan import PhasePlan

__all__ = ["OverlayPrograms", "PhasePlan", "constant_positions", "lower_to_overlays"]

"""A cycle-approximate simulator of the array. It sees nothing but a design's IR.

Bytes move through the BDs' address patterns, streams and locks, so a wrong stride gives wrong
numbers and a missing release hangs. Time comes from the same events.
"""

from .accounts import Unit
from .dispatches import Dispatch
from .settings import Settings
from .simulator import Simulator

__all__ = ["Dispatch", "Settings", "Simulator", "Unit"]

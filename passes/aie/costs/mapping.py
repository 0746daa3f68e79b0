"""What a family of schedules offers for a kernel, so that one overlay can be chosen for all."""

from collections.abc import Iterable
from typing import Protocol

from ....dialects.program.npu_overlay import Overlay
from ...loop.schedule import Kernel


class OverlayMapping(Protocol):
    """A kernel that a family has recognised. All but `scheduled` are plain maths, and quick."""

    def overlays(self) -> Iterable[Overlay]:
        """A few that suit it best."""
        ...

    def seconds(self, overlay: Overlay) -> float:
        """The estimate, without a dispatch. It is infinite if the kernel does not fit."""
        ...

    def scheduled(self, overlay: Overlay) -> Kernel:
        """An error says why the kernel cannot be scheduled after all."""
        ...

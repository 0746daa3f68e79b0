"""Which parts of a simulated time rest on measurements of hardware, and the error to expect."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...support.devices.npu import Npu, npu_named

_DISPATCH, _KERNEL_RATE = "timing.dispatch_seconds", "timing.kernel_rate"  # Users measure these.


@dataclass(frozen=True)
class Backing:
    """Shares of a simulated time by part, which add up to 1 over `backed` and `unbacked`."""

    backed: dict[str, float]
    errors: dict[str, float]
    """For each backed part, the simulator's mean relative error on the measurements of it."""
    unbacked: dict[str, float]
    """The error of these is unknown."""
    assumed: tuple[str, ...]
    """The cores' work whose cycles are assumed. It may take longer, and then be on the path."""
    changed: tuple[str, ...]
    """The keys of the device's description that the user changed. The errors are without that."""
    is_dispatch_given: bool

    @staticmethod
    def of(
        npu: Npu, parts: Mapping[str, float], guessed: Mapping[str, float], assumed: Sequence[str]
    ) -> "Backing":
        """`guessed` has the shares of the time, by part, that the part's error does not cover."""
        unbacked = dict(guessed) | {x: parts[x] for x in parts if x not in npu.errors}
        backed = {part: share - unbacked.get(part, 0) for part, share in parts.items()}
        backed, unbacked = _ranked(backed), _ranked(unbacked)
        errors = {part: npu.errors[part] for part in backed}
        keys = _changed_figures(npu)
        changed = tuple(key for key in keys if key not in (_DISPATCH, _KERNEL_RATE))
        return Backing(backed, errors, unbacked, tuple(assumed), changed, _DISPATCH in keys)

    @property
    def share(self) -> float:
        """Of the time, what measurements back."""
        return sum(self.backed.values())

    @property
    def expected_error(self) -> float | None:
        """The mean relative error of the backed time, or None if there is no such time."""
        weighted = sum(share * self.errors[part] for part, share in self.backed.items())
        return weighted / self.share if self.backed else None


def _ranked(shares: Mapping[str, float]) -> dict[str, float]:
    """The largest first, and without zeros."""
    ranked = sorted(shares.items(), key=lambda item: -item[1])
    return {part: share for part, share in ranked if round(share, 9) > 0}


def _changed_figures(npu: Npu) -> list[str]:
    """Those that time depends on."""
    shipped = npu_named(npu.name)
    before = vars(shipped.timing)
    keys = [f"timing.{key}" for key, value in vars(npu.timing).items() if value != before[key]]
    return keys + [x.name for x in npu.instructions if x not in shipped.instructions]

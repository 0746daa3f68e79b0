"""The errors of kernels whose checks have failed, on any device."""

from collections.abc import Mapping, Sequence

from ...support.devices.abi import CHECK_BITS, INDEX_LIMIT, RuntimeCheck
from ...support.errors import TegulaError, out_of_range
from ...support.sizes import evaluated
from ...support.sizes.text import parse_size
from .report import Launch


def failed_check(
    checks: Sequence[RuntimeCheck], status: int, sizes: Mapping[str, int]
) -> tuple[str, str | None]:
    """The message and the location that a kernel's status stands for."""
    check = checks[status % (1 << CHECK_BITS) - 1]
    extent = evaluated(parse_size(str(check.extent)), sizes)
    index = status >> CHECK_BITS
    shown = f"{index} or beyond" if abs(index) == INDEX_LIMIT else index
    return check.message or out_of_range(shown, extent), check.place


def launch_error(launch: Launch | None, message: str, place: str | None) -> TegulaError:
    """A kernel is shared, and its checks have the locations of the first launch to need it."""
    location = place or ""
    if launch is None or any(location == x or location.endswith(repr(x)) for x in launch.nodes):
        return TegulaError(message, place)
    is_fused = len(launch.nodes) > 1
    notes = [f"its kernel does the work of {', '.join(launch.nodes)}"] if is_fused else []
    return TegulaError(message, launch.origin or place, notes)

"""The grid of a `gpu.launch`, for those who should not wait for its dialect to load."""

from xdsl.ir import BlockArgument, Operation

from ...support.errors import TegulaError
from ...support.ir.records import get_text
from ...support.sizes.text import parse_size
from .values import constant_lanes

LAUNCH = "gpu.launch"
GROUPS = "tegula.groups"  # Of a launch whose number of work-groups varies: that size, as text.
# The positions of the ids among the arguments of the body, and of their counts among the operands.
GROUP_ID, THREAD_ID = 0, 3


def group_count(launch: Operation) -> int:
    if (numbers := constant_lanes(launch.operands[GROUP_ID])) is not None:
        return int(numbers[0])
    if (text := get_text(launch, GROUPS)) is None:
        raise TegulaError(f"needs a constant number of work-groups, or that size in '{GROUPS}'")
    return parse_size(text)


def thread_count(launch: Operation) -> int:
    if (numbers := constant_lanes(launch.operands[THREAD_ID])) is None:
        raise TegulaError("needs a constant number of threads")
    return int(numbers[0])


def id_extent(launch: Operation, argument: BlockArgument) -> int | None:
    """What an argument of the body is less than, if it is one of the two ids."""
    count = {GROUP_ID: group_count, THREAD_ID: thread_count}.get(argument.index)
    return count(launch) if count else None

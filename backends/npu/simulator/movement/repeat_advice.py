"""When a tile runs out of BDs: whether many of its tasks could be one that repeats."""

from collections.abc import Hashable, Iterator, Sequence

from .....dialects.aie.addressing import TASK_DIMENSIONS, Dim
from .....dialects.aie.chains import BdChain, chain_of_task
from .....dialects.aie.tasks import Configure
from .....support.devices.npu import Npu
from ..engine.hazards import located


def _but_for_offset(chain: BdChain) -> Hashable:
    link, *others = chain.links
    bd = link.bd
    if others or chain.loops_to is not None or bd.iteration_fields[0] > 1:
        return chain.start  # It is like no other.
    locks = tuple(
        use and (use.lock, use.action, use.amount) for use in (link.acquire, link.release)
    )
    return bd.buffer, bd.len, bd.dims, bd.padding, bd.packet, locks, chain.runs


def _offset(chain: BdChain) -> int:
    return chain.links[0].bd.offset.value.data


def _later_on_channel(first: BdChain) -> Iterator[BdChain]:
    """Also those that the sequence has not come to yet."""
    task, op = first.start, first.start.next_op
    while op is not None:
        is_alike = op.properties == task.properties and list(op.operands) == list(task.operands)
        if isinstance(op, Configure) and is_alike:
            yield chain_of_task(op, first.channel)
        op = op.next_op


def _series(first: BdChain) -> list[BdChain]:
    """The tasks from this one on that are equal, but for an offset that advances evenly."""
    series = [first]
    for chain in _later_on_channel(first):
        step = _offset((*series, chain)[1]) - _offset(first)
        is_even = step >= 0 and _offset(chain) == _offset(series[-1]) + step
        can_iterate = first.runs == 1 and len(first.links[0].bd.dims) < TASK_DIMENSIONS
        if _but_for_offset(chain) != _but_for_offset(first) or not is_even:
            break
        if step and not can_iterate:
            break
        series.append(chain)
    return series


def repeat_advice(live: Sequence[BdChain], npu: Npu) -> list[str]:
    """Notes on the longest series that begins at one of the tasks which hold BDs."""
    first, *rest = series = max(map(_series, live), key=len)
    if not rest:
        return []
    step, bd = _offset(rest[0]) - _offset(first), first.links[0].bd
    count = min(len(series), (npu.max_iteration if step else npu.max_repeat) // first.runs)
    if count < 2:
        return []
    found = f"{len(series)} tasks of {first.channel}, from this one on, are equal"
    cure = f"{{repeat_count = {count * first.runs - 1} : i32}}"
    if step:
        found += f" but for an offset that advances by {step}"
        inner = bd.dims or (Dim(bd.len.value.data, 1),)
        dims = (Dim(count, step), *[Dim(1, 0)] * (TASK_DIMENSIONS - 1 - len(inner)), *inner)
        listed = ", ".join(f"<size = {size}, stride = {stride}>" for size, stride in dims)
        cure += f" and the dimensions [{listed}]"
    replaced = "them all" if count == len(series) else f"{count} of them"
    return [located(first.start, found), f"one task with {cure} does the work of {replaced}"]

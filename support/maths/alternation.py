"""Orders steps so that work passes between a host and a device as seldom as it can."""

from collections.abc import Collection, Sequence


def fewest_alternations(
    on_device: Sequence[bool | None], after: Sequence[Collection[int]]
) -> list[int]:
    """Each step's number, in an order that begins with the host. None is a step for either side.

    `after` has, for each step, the earlier ones that it needs. A step for either side stands
    beside the device's if it can, so that a stretch of those may grow to include it.
    """
    turns: list[int] = []  # Even ones are the host's.
    for side, needed in zip(on_device, after, strict=True):
        turn = max((turns[step] for step in needed), default=0)
        turns.append(turn if side is None or side == turn % 2 else turn + 1)
    is_early = [side is False for side in on_device]
    for step in reversed(range(len(turns))):
        for earlier in after[step] if is_early[step] else ():
            is_early[earlier] |= turns[earlier] == turns[step]
    return sorted(range(len(turns)), key=lambda step: (turns[step], not is_early[step]))

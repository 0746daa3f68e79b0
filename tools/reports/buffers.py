"""A tile's buffers in the user's own names."""

import re
from collections import defaultdict
from collections.abc import Mapping

_OF_A_FIFO = re.compile(r"(.+)\.(?:prod|cons\d+)\.buf\d+")  # As `lower-objectfifos` names them.


def buffer_lines(sizes: Mapping[str, int]) -> list[str]:
    """Those that stand for one FIFO are listed as that FIFO."""
    groups = defaultdict[str, list[int]](list)
    for name, count in sizes.items():
        groups[f"@{match[1]}" if (match := _OF_A_FIFO.fullmatch(name)) else name].append(count)
    return [
        f"{name}: {f'{len(own)} x ' if own[1:] else ''}{own[0]} bytes"
        for name, own in groups.items()
    ]

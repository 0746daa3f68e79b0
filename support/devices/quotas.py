"""The CPU time that Linux's control groups allow this process, as a container's limits set it."""

import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def cpu_quota(root: Path = Path("/")) -> float:
    """In cores: the least that any group around this process has, and infinite without a limit."""
    try:
        return min(map(_quota_of, _groups(root)), default=math.inf)
    except (OSError, ValueError):  # Another system.
        return math.inf


def _groups(root: Path) -> Iterator[Path]:
    """The folders of this process's groups and of those above them, in versions 1 and 2."""
    own: dict[str, PurePosixPath] = {}
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        own |= dict.fromkeys(controllers.split(","), PurePosixPath(path))
    for line in (root / "proc/self/mountinfo").read_text().splitlines():
        mount, _, source = line.partition(" - ")
        (top, folder), (kind, *_, options) = mount.split()[3:5], source.split()
        is_first = kind == "cgroup" and "cpu" in options.split(",")
        if group := own.get("cpu") if is_first else own.get("") if kind == "cgroup2" else None:
            # A container may see only its own part of the tree, under a name from outside.
            within = group.relative_to(top) if group.is_relative_to(top) else PurePosixPath()
            yield from (root / folder.lstrip("/") / each for each in (within, *within.parents))


def _quota_of(group: Path) -> float:
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        try:
            quota, period = " ".join((group / name).read_text() for name in names).split()
        except OSError:
            continue
        if quota.isdecimal():  # No limit is `max`, or -1.
            return int(quota) / int(period)
    return math.inf

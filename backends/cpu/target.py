"""The declaration of `cpu`. It is every other back end's host, so it takes all operators."""

from pathlib import Path

from ...passes.targets.declaration import Schedules, Target, every_type
from ...support.storage.versions import SCHEMA_VERSION
from ..sources import CPU_SOURCES


def _schedules() -> Schedules:
    from .schedules import SCHEDULES

    return SCHEDULES


CPU = Target(
    name="cpu",
    schema_version=SCHEMA_VERSION,
    operators=every_type,
    stages={
        "partition": ["partition-experts"],
        "algorithms": ["winograd"],
        "streams": ["assign-streams", "order-exchanges"],
    },
    schedules=_schedules,
    takes_any_size=True,
    sources=CPU_SOURCES,
    certificate=Path(__file__).with_name("cpu.json"),
    priority=0,
)

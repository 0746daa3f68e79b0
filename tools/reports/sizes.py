"""Which sizes a program takes, as the commands print that."""

from collections.abc import Mapping, Sequence

from ...backends.runtime.guards import GuardText


def sizes_taken(dims: Mapping[str, int], typical: Mapping[str, int]) -> str:
    static = (f"{name}={size}" for name, size in dims.items())
    return ", ".join([*static, *(f"any {name} (typically {n})" for name, n in typical.items())])


def guard_rows(guards: Sequence[GuardText]) -> list[tuple[str, str]]:
    return [("needs", str(guard)) for guard in guards]

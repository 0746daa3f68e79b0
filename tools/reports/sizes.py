"""Which sizes a program takes, as the commands print that."""

from collections.abc import Mapping, Sequence

from ...backends.runtime.guards import GuardText
from ...dialects.program.signature import Port, dimension_names


def sizes_taken(dims: Mapping[str, int], typical: Mapping[str, int], given: Sequence[Port]) -> str:
    """`given` are a caller's inputs. Other names, as of sizes from data, are not its to choose."""
    names = dimension_names(given)
    static = (f"{name}={size}" for name, size in dims.items())
    general = (f"any {name} (typically {n})" for name, n in typical.items() if name in names)
    return ", ".join([*static, *general])


def guard_rows(guards: Sequence[GuardText]) -> list[tuple[str, str]]:
    return [("needs", str(guard)) for guard in guards]

"""A kernel's loops, buffers and dependences, by name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from xdsl.dialects import func
from xdsl.ir import SSAValue

from ...dialects.tile.dependence import Dependence, DependenceDirection, dependences
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import BufferOp
from ...support.corrections.printer import to_text
from ...support.errors import TegulaError, require, unknown
from ...support.ir.labels import label_of
from ...support.ir.locations import blaming, error_at
from ...support.ir.rewriting import ops_in


@dataclass(frozen=True, eq=False, repr=False)
class Body:
    """A kernel as a primitive gets it, with its loops and buffers by name."""

    function: func.FuncOp
    """The kernel's `func.func`."""

    def __str__(self) -> str:
        return to_text(self.function)

    @property
    def loop_names(self) -> list[str]:
        """The names of its loops, in the order of their first use."""
        return list(dict.fromkeys(loop.label.data for loop in ops_in(self.function, ForOp)))

    def loops(self, name: str) -> list[ForOp]:
        """The `tile.for` ops of this name, of which there must be one."""
        require(name, str, "a loop's name must be a string")
        if found := [loop for loop in ops_in(self.function, ForOp) if loop.label.data == name]:
            return found
        parts = [known for known in self.loop_names if known.rpartition(".")[0] == name]
        with blaming(self.function):
            if parts:
                raise TegulaError(f"the loop '{name}' has been split into {', '.join(parts)}")
            raise unknown("loop", name, self.loop_names)

    def buffers(self, key: int | str) -> Sequence[SSAValue]:
        """The argument at this position, or the buffers of this name."""
        require(key, int | str, "a buffer is given by its position or its name")
        arguments = self.function.args
        if isinstance(key, int):
            if key not in range(len(arguments)):
                raise error_at(self.function, f"there is no argument {key}, of {len(arguments)}")
            return [arguments[key]]
        buffers = [*arguments, *(op.result for op in ops_in(self.function, BufferOp))]
        if found := [buffer for buffer in buffers if label_of(buffer) == key]:
            return found
        with blaming(self.function):
            raise unknown(
                "buffer", key, dict.fromkeys(filter(None, (label_of(x) for x in buffers)))
            )

    def dependences(self, directions: str | Mapping[str, str]) -> list[Dependence]:
        """Those that a loop carries, or those with a direction for each of some nested loops.

        A direction says how the source's iteration compares with the sink's: `<`, `=`, `>`, or `*`
        for any way. So `{"i": "<", "j": ">"}` finds what forbids exchanging `i` and `j`.
        """
        require(directions, str | Mapping, "directions must be a loop, or map loops to them")
        asked = {directions: "<"} if isinstance(directions, str) else dict(directions)
        given = set(map(str, asked.values()))
        if not given <= set("<=>*") or not given & set("<>"):
            raise TegulaError(f"directions are <, =, > or *, and one must be < or >, not {asked}")
        nests = [[*loops_around(loop), loop] for name in asked for loop in self.loops(name)]
        nests = [[loop for loop in nest if loop.label.data in asked] for nest in nests]
        if not (nests := [nest for nest in nests if len(nest) == len(asked)]):
            raise error_at(self.function, f"the loops {', '.join(asked)} are not in one nest")
        return [
            dependence
            for nest in nests
            for dependence in dependences(
                {op: cast(DependenceDirection, asked[op.label.data]) for op in nest}
            )
        ]


def local_buffers(kernel: Body, name: str) -> list[BufferOp]:
    ops = [value.owner for value in kernel.buffers(name) if isinstance(value.owner, BufferOp)]
    if not ops:
        raise error_at(kernel.function, f"%{name} is an argument, not a buffer of the kernel's")
    return ops

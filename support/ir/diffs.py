"""Shows what has changed in a module."""

import difflib
import io
from collections import Counter

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.transforms.dead_code_elimination import would_be_trivially_dead

from ..corrections.printer import ExactPrinter

_CONTEXT_LINES = 2


class Snapshots:
    """Prints a module again and again. A value keeps its name, so only real changes show."""

    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        self._names: dict[SSAValue, str] = {}
        self._taken = Counter[str]()

    def name_of(self, value: SSAValue) -> str:
        if value not in self._names:
            hint = value.name_hint or ""
            count = self._taken[hint]
            self._names[value] = f"{hint}_{count}" if hint and count else hint or str(count)
            self._taken[hint] += 1
        return self._names[value]

    def take(self, *, with_dead_ops: bool = True, generic: bool = False) -> list[str]:
        stream, hidden = io.StringIO(), set[Operation]()
        for op in () if with_dead_ops else self._module.walk(reverse=True):
            users = (use.operation for result in op.results for use in result.uses)
            if op.results and hidden.issuperset(users) and would_be_trivially_dead(op):
                hidden.add(op)
        snapshots = self

        class Printer(ExactPrinter):
            def print_ssa_value(self, value: SSAValue) -> str:
                self.print_string(f"%{snapshots.name_of(value)}")
                return snapshots.name_of(value)

            def print_op(self, op: Operation) -> None:
                if op not in hidden:
                    super().print_op(op)

        Printer(stream, print_generic_format=generic).print_op(self._module)
        return [line for line in stream.getvalue().split("\n") if line.strip()]


def difference(before: list[str], after: list[str]) -> list[str]:
    """A unified diff, without its heading."""
    return list(difflib.unified_diff(before, after, n=_CONTEXT_LINES, lineterm=""))[2:]

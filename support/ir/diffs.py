"""Shows what has changed in a module."""

import difflib
import io
from collections import Counter

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.transforms.dead_code_elimination import would_be_trivially_dead

from ..corrections.printer import ExactPrinter

_CONTEXT_LINES = 2


class Snapshots:
    """Prints a module again and again. A value keeps its name, so only real changes show."""

    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        self._names: dict[SSAValue, str] = {}
        self._taken = Counter[str]()
        self._symbols: dict[Attribute, tuple[Operation, list[SSAValue]]] = {}

    def name_of(self, value: SSAValue) -> str:
        if value not in self._names:
            hint = value.name_hint or ""
            count = self._taken[hint]
            self._names[value] = f"{hint}_{count}" if hint and count else hint or str(count)
            self._taken[hint] += 1
        return self._names[value]

    def _follow_copies(self) -> None:
        """A pass may replace a function with an edited copy, whose values then take the names."""
        for op in self._module.ops:
            if (symbol := op.get_attr_or_prop("sym_name")) is None:
                continue
            values = _values_in(op)
            earlier, old = self._symbols.get(symbol, (op, values))
            self._symbols[symbol] = op, values
            if earlier is not op and earlier.parent is None:
                kept = set(values)
                gone = [x for x in old if x in self._names and x not in kept]
                new = [x for x in values if x not in self._names]
                matcher = difflib.SequenceMatcher(None, _looks(gone), _looks(new), autojunk=False)
                for a, b, count in matcher.get_matching_blocks():
                    for original, copy in zip(gone[a : a + count], new[b:], strict=False):
                        self._names[copy] = self._names.pop(original)

    def take(self, *, with_dead_ops: bool = True, generic: bool = False) -> list[str]:
        self._follow_copies()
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


def _values_in(root: Operation) -> list[SSAValue]:
    found: list[SSAValue] = []
    for op in root.walk():
        found += op.results
        found += (x for region in op.regions for block in region.blocks for x in block.args)
    return found


def _looks(values: list[SSAValue]) -> list[tuple[str | None, str]]:
    """What a value has in common with its copy."""
    return [(x.name_hint, x.owner.name if isinstance(x.owner, Operation) else "") for x in values]


def difference(before: list[str], after: list[str]) -> list[str]:
    """A unified diff, without its heading."""
    return list(difflib.unified_diff(before, after, n=_CONTEXT_LINES, lineterm=""))[2:]

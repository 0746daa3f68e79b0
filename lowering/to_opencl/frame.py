"""The state of one function of C while it is written."""

from collections.abc import Callable, Container, Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

from xdsl.ir import Block, Operation, SSAValue

from ...dialects.vector.values import value_type
from ...support.devices.abi import RuntimeCheck
from ...support.devices.gpu import Gpu
from ...support.ir.labels import label_of
from ...support.tensors.elements import BOOL
from .expressions import TRUTH, Code, narrowest
from .names import Identifiers

Lanes: TypeAlias = Sequence[Code]
"""A scalar has one."""
Entry: TypeAlias = Callable[["FunctionWriter", Any], Lanes | None]
"""Translates one op, and returns its result if it has just one."""

INDENT = "    "
_LONGEST_INLINED = 48  # Characters.


@dataclass(frozen=True)
class CBuffer:
    """A buffer: a pointer, or an array with one axis."""

    name: str
    space: str
    """`__global`, `__local` or `__private`."""
    type: str
    alignment: int
    """Of its start, in bytes."""


@dataclass
class KernelState:
    """What the functions of one kernel share."""

    gpu: Gpu
    entries: Mapping[str, Entry]
    checks: list[RuntimeCheck]
    kept: Container[SSAValue]
    """Values that an entry looks up although they are not its op's operands."""
    multiplies_integers: bool = False
    """Whether it has a product of integers that are no indices."""


class FunctionWriter:
    """A value with one use stays an expression until then, unless it reads what may be written."""

    def __init__(self, kernel: KernelState) -> None:
        self.kernel, self.identifiers = kernel, Identifiers()
        self.status = ""
        """The address of the status word."""
        self.buffers: dict[SSAValue, CBuffer] = {}
        self.values: dict[SSAValue, Lanes] = {}
        self.lines: list[str] = []
        self._depth = 1
        self._unread: dict[SSAValue, None] = {}  # Expressions that have yet to read memory.

    def run(self, block: Block) -> Sequence[SSAValue]:
        """Translate a block. Returns the operands of its terminator."""
        last = block.last_op
        self.translate(op for op in block.ops if op is not last)
        return last.operands if last else ()

    def translate(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            if (lanes := self.kernel.entries[op.name](self, op)) is not None:
                self.define(op.results[0], lanes)

    def define(self, value: SSAValue, lanes: Lanes) -> None:
        use = value.first_use
        is_used_once = use is None or (
            value.has_one_use() and use.operation.parent is _block(value)
        )
        may_wait = is_used_once and value not in self.kernel.kept
        # A store of one lane may change what another would read.
        is_safe = len(lanes) == 1 or not any(x.reads for x in lanes)
        if may_wait and is_safe and all(len(x.text) <= _LONGEST_INLINED for x in lanes):
            self.values[value] = lanes
            if use and lanes[0].reads:
                self._unread[value] = None
        else:
            self._name(value, lanes)

    def _name(self, value: SSAValue, lanes: Lanes) -> None:
        is_truth, label = value_type(value).element == BOOL, label_of(value)
        named = {x: self.named(x, label, is_truth=is_truth) for x in dict.fromkeys(lanes)}
        self.values[value] = [named[x] for x in lanes]

    def named(self, x: Code, label: str | None = None, *, is_truth: bool = False) -> Code:
        """An expression that may be repeated, and that keeps its value."""
        return x if x.is_plain else self.constant(x, label, is_truth=is_truth)

    def shortened(self, x: Code) -> Code:
        """By a name, if it is too long to be a part of another expression."""
        return x if len(x.text) <= _LONGEST_INLINED else self.named(x)

    def constant(self, x: Code, label: str | None = None, *, is_truth: bool = False) -> Code:
        """A new variable with this value, of the narrowest type that holds it."""
        type = x.type if x.is_float else narrowest(x.known) or x.type
        type = "bool" if is_truth and x.known == TRUTH else type
        name = self.identifiers.fresh(label)
        self.line(f"const {type} {name} = {x};")
        return Code(name, type, x.known)

    def lanes(self, value: SSAValue) -> Lanes:
        """Each may be written once, and before any further statement."""
        self._unread.pop(value, None)
        return self.values[value]

    def scalar(self, value: SSAValue) -> Code:
        return self.lanes(value)[0]

    def named_lanes(self, value: SSAValue) -> Lanes:
        """Each may be written anywhere, and any number of times."""
        self._name(value, self.lanes(value))
        return self.values[value]

    def line(self, text: str) -> None:
        """One that writes no memory."""
        self.lines.append(f"{INDENT * self._depth}{text}")

    def statement(self, text: str) -> None:
        """One that may write memory."""
        for value in list(self._unread):
            self.named_lanes(value)
        self.line(text)

    @contextmanager
    def braces(self, header: str) -> Generator[None]:
        """The header `else` continues the braces that were just closed."""
        if header == "else":
            header = f"{self.lines.pop().strip()} else"
        self.statement(f"{header} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")


def _block(value: SSAValue) -> Block | None:
    return value.owner if isinstance(value.owner, Block) else value.owner.parent

"""What every schedule primitive is: a step of a kernel's schedule, and a pass."""

import dataclasses
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ...dialects.task import ops as task
from ...dialects.tile.levels import first_lowered_op
from ...dialects.tile.spaces import check_kernel
from ...support.errors import TegulaError, unknown
from ...support.ir.locations import blaming, error_at
from ...support.ir.records import get_text
from ...support.ir.watching import each_rewrite
from ...support.python.annotations import expectation, fields_of
from .barriers import require_same_phases
from .body import Body

PREFIX = "loop-"  # Of our primitives' names as passes. A schedule leaves it out.
_WHEN = "schedule it before 'tile-to-vector', and a nest of MLIR's loops after 'convert-inputs'"


@dataclass(frozen=True)
class Primitive(ModulePass):
    """A rewrite of one kernel that keeps its meaning. Its fields are its options."""

    kernel: str = field(default="", kw_only=True)
    """As a pass, the name of the kernel or of its operator. By default it changes all kernels."""
    knows_barriers: ClassVar[bool] = False
    """If false, a rewrite is refused that moves an access across a barrier or changes its loops."""

    @abstractmethod
    def rewrite(self, kernel: Body) -> None:
        """Change a copy of the kernel, or raise a `TegulaError` that says why not."""

    def _changes(self, kernel: Body) -> bool:
        """False spares the copy, which is most of a step's cost."""
        return True

    def rewritten(self, function: func.FuncOp) -> func.FuncOp:
        """A rewritten copy of a kernel."""
        if lowered := first_lowered_op(function):
            problem = f"a schedule needs a kernel of tile IR, but this has '{lowered.name}'"
            raise error_at(lowered, problem, [_WHEN])
        with blaming(function):
            copy = function.clone() if self._changes(Body(function)) else function
            self.rewrite(Body(copy))
        if not self.knows_barriers:
            require_same_phases(self.name.removeprefix(PREFIX), function, copy)
        return copy

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        """Run as a pass, on each kernel that the option `kernel` names."""
        for function in each_rewrite(self.name, kernels_called(op, self.kernel)):
            rewritten = self.rewritten(function)
            check_kernel(rewritten, op, function)
            if rewritten is not function:
                Rewriter.replace_op(function, rewritten)

    @property
    def options(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        values = ((each, getattr(self, each.name)) for each in dataclasses.fields(self))
        return {each.name: value for each, value in values if value != each.default}

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """An instance, from options that a user wrote.

        :meta private:
        """
        step, fields = cls.name.removeprefix(PREFIX), fields_of(cls)
        values: dict[str, Any] = {}
        for name, value in options.items():
            if name not in fields:
                raise unknown(f"option of '{step}'", name, fields)
            expected = expectation(fields[name][0])
            is_lone_item = tuple in expected.classes and not isinstance(value, expected.classes)
            try:
                values[name] = expected.read([value] if is_lone_item else value)
            except TegulaError:
                needs = f"'{step}' needs '{name}' to be {expected.name}"
                raise TegulaError(f"{needs}, but it is {value!r}") from None
        for name, (_, default) in fields.items():
            if name not in values and default is dataclasses.MISSING:
                raise TegulaError(f"'{step}' needs the option '{name}'")
        return cls(**values)


def answers_to(kernel: func.FuncOp, name: str) -> bool:
    """Whether this is the kernel's own name, or that of the operator which brought its loops.

    `@NAME` means only the kernel of that name.
    """
    own = kernel.sym_name.data
    return name in (own, f"@{own}", get_text(kernel, task.ANCHOR))


def kernels_called(module: ModuleOp, name: str) -> list[func.FuncOp]:
    """With no name, all kernels. There must be one."""
    kernels = task.kernels(module)
    if not kernels:
        raise TegulaError("there are no kernels here; run 'ccuo-to-tile' first")
    if found := [kernel for kernel in kernels if not name or answers_to(kernel, name)]:
        return found
    raise unknown("kernel", name, (kernel.sym_name.data for kernel in kernels))

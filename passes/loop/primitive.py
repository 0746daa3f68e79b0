"""What every schedule primitive is: a step of a kernel's schedule, and a pass."""

import dataclasses
import functools
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, cast, get_origin, get_type_hints

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.utils.hints import isa

from ...dialects.task import ops as task
from ...support.errors import TegulaError, unknown
from ...support.ir.locations import blaming
from ...support.ir.records import get_text
from ...support.ir.watching import each_rewrite
from ...support.tensors.elements import is_whole_number
from .body import Body

PREFIX = "loop-"  # Of our primitives' names as passes. A schedule leaves it out.
_types_of = functools.cache(get_type_hints)


@dataclass(frozen=True)
class Primitive(ModulePass):
    """A rewrite of one kernel that keeps its meaning. Its fields are its options."""

    kernel: str = field(default="", kw_only=True)
    """As a pass, the name of the kernel or of its operator. By default it changes all kernels."""

    @abstractmethod
    def rewrite(self, kernel: Body) -> None:
        """Change a copy of the kernel, or raise a `TegulaError` that says why not."""

    def rewritten(self, function: func.FuncOp) -> func.FuncOp:
        copy = function.clone()
        with blaming(function):
            self.rewrite(Body(copy))
        return copy

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in each_rewrite(self.name, kernels_called(op, self.kernel)):
            Rewriter.replace_op(function, self.rewritten(function))

    @property
    def options(self) -> dict[str, Any]:
        """Those that differ from their defaults."""
        values = ((each, getattr(self, each.name)) for each in dataclasses.fields(self))
        return {each.name: value for each, value in values if value != each.default}

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """An instance, from options that a user wrote."""
        step, types = cls.name.removeprefix(PREFIX), _types_of(cls)
        fields = {each.name: each for each in dataclasses.fields(cls)}
        values = {name: _plain(value) for name, value in options.items()}
        for name, value in values.items():
            if name not in fields:
                raise unknown(f"option of '{step}'", name, fields)
            if get_origin(types[name]) is tuple and not isinstance(value, tuple):
                values[name] = (value,)
            is_stray_flag = "bool" not in str(types[name]) and _has_flag(value)
            if is_stray_flag or not isa(values[name], types[name]):
                needs = getattr(types[name], "__name__", types[name])
                needs = types[name] if needs == "tuple" else needs
                raise TegulaError(f"'{step}' needs '{name}' to be {needs}, but it is {value!r}")
        for name, each in fields.items():
            if name not in values and each.default is dataclasses.MISSING:
                raise TegulaError(f"'{step}' needs the option '{name}'")
        return cls(**values)


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple | range):
        return tuple(map(_plain, cast(Sequence[Any], value)))
    return int(value) if is_whole_number(value) else value


def _has_flag(value: Any) -> bool:
    """Python takes True for an integer, but NumPy does not take it for a size."""
    if isinstance(value, tuple):
        return any(map(_has_flag, cast(Sequence[Any], value)))
    return isinstance(value, bool)


def answers_to(kernel: func.FuncOp, name: str) -> bool:
    """Whether this is the kernel's own name, or that of the operator which brought its loops."""
    return name in (kernel.sym_name.data, get_text(kernel, task.ANCHOR))


def kernels_called(module: ModuleOp, name: str) -> list[func.FuncOp]:
    """With no name, all kernels. There must be one."""
    kernels = task.kernels(module)
    if not kernels:
        raise TegulaError("there are no kernels here; run 'ccuo-to-tile' first")
    if found := [kernel for kernel in kernels if not name or answers_to(kernel, name)]:
        return found
    raise unknown("kernel", name, (kernel.sym_name.data for kernel in kernels))

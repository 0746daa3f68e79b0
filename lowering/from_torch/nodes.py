"""What the nodes of an FX graph say about themselves."""

import hashlib
import operator
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias, cast

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols
from torch.utils._pytree import tree_leaves
from xdsl.dialects.builtin import FileLineColLoc, IntAttr, LocationAttr, NameLoc, StringAttr

from ...support.errors import TegulaError
from ...support.ir.locations import node_location
from ...support.tensors.arrays import raw_bytes
from ...support.tensors.elements import Array, TensorSpec

# PyTorch has no public name for the type of `torch.ops.aten.relu.default`.
Overload: TypeAlias = Any
_OVERLOAD: type[object] = cast(Any, torch.ops.aten).relu.default.__class__

_SIZES = {"aten::sym_size.int", "aten::sym_numel"}
_ITEMS = {"aten::item", "aten::_local_scalar_dense"}
_SYMBOLIC = torch.Tensor, torch.SymInt, torch.SymFloat, torch.SymBool
_FRAME = re.compile(r'File "(.+)", line (\d+)')
_TORCH = Path(torch.__file__).parent


def overload_of(node: fx.Node) -> Overload | None:
    return node.target if isinstance(node.target, _OVERLOAD) else None


def qualified(node: fx.Node) -> str:
    """Such as `aten::add.Tensor`."""
    if overload := overload_of(node):
        return overload.name()
    return getattr(node.target, "__name__", str(node.target))


def arguments_of(overload: Overload, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> list[Any]:
    """One for each parameter of the schema, in order."""
    rest = overload._schema.arguments[len(args) :]
    return [*args, *(kwargs.get(each.name, each.default_value) for each in rest)]


def is_item(node: fx.Node) -> bool:
    """Whether it picks one of an operator's results."""
    return node.target is operator.getitem


def is_assertion(node: fx.Node) -> bool:
    """Whether it checks the elements of a tensor."""
    return qualified(node) == "aten::_assert_async.msg"


def is_view(node: fx.Node) -> bool:
    return bool((overload := overload_of(node)) and overload.is_view)


def is_arithmetic(node: fx.Node) -> bool:
    """Whether it computes or checks plain numbers, from others or from the sizes of tensors."""
    values = (each.meta.get("val") for each in (node, *node.all_input_nodes))
    has_tensors = any(isinstance(value, torch.Tensor | list | tuple) for value in values)
    return node.op == "call_function" and (not has_tensors or qualified(node) in _SIZES)


def location_of(node: fx.Node, file: str) -> LocationAttr:
    """Its name after that of its module, and its line in the innermost code that is not torch's."""
    modules: dict[str, tuple[str, object]] = node.meta.get("nn_module_stack") or {}
    path = next(reversed(modules.values()), ("",))[0]
    path = ".".join(re.findall(r"\w+", re.sub(r"^L\['\w+'\]|\._modules", "", path)))
    name = f"{path}/{node.name}" if path else node.name
    frames: list[tuple[str, str]] = _FRAME.findall(node.meta.get("stack_trace") or "")
    for source, line in reversed(frames):
        if not Path(source).is_relative_to(_TORCH):
            location = FileLineColLoc(StringAttr(source), IntAttr(int(line)), IntAttr(1))
            return NameLoc(StringAttr(name), location)
    return node_location(file, name)


def digest_of_graph(nodes: Iterable[fx.Node], weights: Mapping[Any, Array]) -> str:
    whole = hashlib.sha256()
    for node in nodes:
        whole.update(f"{node.name} {qualified(node)} {node.args} {node.kwargs}\n".encode())
    for name, array in weights.items():
        whole.update(f"{name} {TensorSpec.of(array)}\n".encode())
        whole.update(raw_bytes(array).data)
    return whole.hexdigest()


def depends_on_data(node: fx.Node) -> bool:
    """Whether it is a number that only a run gives, or has such a size."""
    values: list[Any] = tree_leaves(node.meta.get("val"))
    return any(has_free_unbacked_symbols(x) for x in values if isinstance(x, _SYMBOLIC))


def is_read_as_size(node: fx.Node) -> bool:
    """Whether it is the `item()` of an integer that the program requires not to be negative."""
    number: Any = node.meta.get("val")
    if qualified(node) not in _ITEMS or not isinstance(number, torch.SymInt):
        return False
    symbolic = cast(Any, number).node
    return bool(symbolic.shape_env.bound_sympy(symbolic.expr).lower >= 0)


def traced(value: Any) -> Any:
    """A number, or the one that a symbol stood for when the graph was traced."""
    if not isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
        return value
    if (hint := cast(Any, value).node.hint) is None:
        raise TegulaError("it needs a size or a number that depends on data")
    return hint

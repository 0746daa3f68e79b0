"""Bindings and memory spaces are open sets: ops take any name, and a module says which exist."""

from collections.abc import Iterator

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr
from xdsl.ir import Operation
from xdsl.utils.hints import isa

from ...support.devices.spaces import HOST_SPACES, Spaces
from ...support.errors import suggestion
from ...support.ir.locations import error_at
from ...support.ir.records import get_text, to_attribute
from ...support.ir.rewriting import ops_in
from ..program.module import DEVICE, TARGET, functions
from .barrier import barriers_of
from .instructions.catalog import instruction_memories
from .loops import ForOp
from .memory import BufferOp

# Attributes of the module. Where one is absent, the target has the host's.
BINDINGS, MEMORY_SPACES = "tegula.bindings", "tegula.memory_spaces"


def declare(module: ModuleOp, spaces: Spaces) -> None:
    for key, names, default in (
        (BINDINGS, spaces.bindings, HOST_SPACES.bindings),
        (MEMORY_SPACES, spaces.memory_spaces, HOST_SPACES.memory_spaces),
    ):
        if set(names) == set(default):
            module.attributes.pop(key, None)
        else:
            module.attributes[key] = to_attribute(names)


def declared_in(module: ModuleOp) -> Spaces:
    def names(key: str) -> list[str] | None:
        if (attribute := module.attributes.get(key)) is None:
            return None
        if not isa(attribute, ArrayAttr[StringAttr]):
            raise error_at(module, f"'{key}' must be a list of strings, but it is {attribute}")
        return [name.data for name in attribute]

    bindings, memory_spaces = names(BINDINGS), names(MEMORY_SPACES)
    return Spaces(
        HOST_SPACES.bindings if bindings is None else bindings,
        HOST_SPACES.memory_spaces if memory_spaces is None else memory_spaces,
    )


def used_in(kernel: Operation) -> Spaces:
    return Spaces(
        [loop.bind.data for loop in ops_in(kernel, ForOp) if loop.bind],
        [buffer.level.data for buffer in ops_in(kernel, BufferOp) if buffer.level],
    )


def _undeclared(
    kernel: Operation, known: Spaces
) -> Iterator[tuple[Operation, str, str, list[str]]]:
    """Each op with a name that is not known, with the kind of name, the name and the choices."""
    for op in kernel.walk():
        if isinstance(op, ForOp) and op.bind and op.bind.data not in known.bindings:
            yield op, "binding", op.bind.data, list(known.bindings)
        if isinstance(op, BufferOp) and op.level and op.level.data not in known.memory_spaces:
            spaces = list(dict.fromkeys([*known.memory_spaces, *sorted(instruction_memories())]))
            if op.level.data not in spaces:
                yield op, "memory space", op.level.data, spaces


def keeps_to(kernel: Operation, known: Spaces) -> bool:
    return next(_undeclared(kernel, known), None) is None


def require_known(kernel: Operation, known: Spaces, owner: str) -> None:
    """`owner` says whose names these are, as in "the target 'cpu' declares"."""
    for op, kind, name, choices in _undeclared(kernel, known):
        notes = [f"{owner} {', '.join(choices) or 'none'}"]
        if kind == "binding" and isinstance(op, ForOp) and barriers_of(op):
            notes.append(f"a barrier binds its loops too; bind '{op.label.data}' to one of these")
        raise error_at(op, f"unknown {kind} '{name}'{suggestion(name, choices)}", notes)


def check_kernel(kernel: func.FuncOp, module: ModuleOp, original: Operation | None = None) -> None:
    """A kernel on a device has only the target's names. One on the host has the host's too.

    A step that made it from `original` is not blamed for the names that were there already.
    """
    known = declared_in(module)
    if DEVICE not in kernel.attributes:
        known |= HOST_SPACES
    if keeps_to(kernel, known):
        return
    if original:
        known |= used_in(original)
    target = get_text(module, TARGET)
    owner = f"the target '{target}' declares" if target else "until 'set-target' runs, there are"
    require_known(kernel, known, owner)


def check_module(module: ModuleOp) -> None:
    for function in functions(module):
        check_kernel(function, module)

"""Which ops of the vector level touch memory, and where their operands stand."""

from collections.abc import Iterator

from xdsl.dialects.builtin import StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.tensors.elements import Element, TensorSpec

LOADS = ("memref.load", "vector.load", "vector.maskedload", "vector.gather")
STORES = ("memref.store", "vector.store", "vector.maskedstore", "vector.scatter")

# Of an argument that is stored as signless integers: its true type, as text since MLIR lacks some.
ELEMENT = "tegula.element"


def data_position(access: Operation) -> int | None:
    """That of the value which is stored, or which a masked load gives in the other lanes."""
    if access.name in ("memref.load", "vector.load"):
        return None
    return 0 if access.name in ("memref.store", "vector.store") else len(access.operands) - 1


def users_of(buffer: SSAValue) -> Iterator[Operation]:
    """Its own, and those of its views."""
    for use in buffer.uses:
        if use.operation.name == "memref.reinterpret_cast":
            yield from users_of(use.operation.results[0])
        else:
            yield use.operation


def declared_spec(argument: BlockArgument) -> TensorSpec:
    """The buffer that a caller gives for an argument of a kernel."""
    spec, kernel = spec_of(argument), argument.block.parent_op()
    attributes = kernel.arg_attrs.data if isinstance(kernel, FuncOp) and kernel.arg_attrs else ()
    if argument.index >= len(attributes) or ELEMENT not in attributes[argument.index].data:
        return spec
    name = attributes[argument.index].data[ELEMENT]
    element = Element.named(name.data if isinstance(name, StringAttr) else str(name))
    if element.size != spec.element.size:
        raise TegulaError(
            f"an argument of {spec.element} cannot hold {element}, as '{ELEMENT}' says"
        )
    return spec.retyped(element)

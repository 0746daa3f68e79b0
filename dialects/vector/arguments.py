"""A kernel's arguments: those that a caller gives, and after them the values of its sizes."""

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IndexType, IntegerAttr, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, BlockArgument
from xdsl.utils.hints import isa

from ...support.errors import TegulaError
from ...support.ir.ir_types import UNNAMED, spec_of
from ...support.ir.labels import name_hint
from ...support.ir.size_attributes import size_names
from ...support.sizes import Size
from ...support.sizes.text import parse_sizes
from ...support.tensors.elements import Element, TensorSpec

# Of an argument that is stored as signless integers: its true type, as text since MLIR lacks some.
ELEMENT = "tegula.element"
SIZES = "tegula.sizes"  # Of a buffer: what its `?` stand for, such as "batch, tokens".
SIZE = "tegula.size"  # Of an index: the name whose value it is.
ALIGNED = "tegula.alignment"  # Of a buffer: it starts at a multiple of this many bytes.
NOALIAS = "tegula.noalias"  # Of a buffer: it shares no byte with another of which one is written.


def _attribute(argument: BlockArgument, key: str) -> Attribute | None:
    kernel = argument.block.parent_op()
    entries = kernel.arg_attrs.data if isinstance(kernel, FuncOp) and kernel.arg_attrs else ()
    return entries[argument.index].data.get(key) if argument.index < len(entries) else None


def _text(argument: BlockArgument, key: str) -> str | None:
    value = _attribute(argument, key)
    return value.data if isinstance(value, StringAttr) else value and str(value)


def alignment_of(argument: BlockArgument) -> int:
    """In bytes. A buffer is at least aligned to its element."""
    size = spec_of(argument).element.size
    if (given := _attribute(argument, ALIGNED)) is None:
        return size
    if not isa(given, IntegerAttr) or given.value.data < 1 or given.value.data.bit_count() != 1:
        raise TegulaError(f"'{ALIGNED}' must be a power of two, but is {given}")
    return max(size, given.value.data)


def is_noalias(argument: BlockArgument) -> bool:
    return _attribute(argument, NOALIAS) is not None


def annotate(
    kernel: FuncOp, argument: BlockArgument, attributes: Mapping[str, Attribute | None]
) -> None:
    """None removes an attribute."""
    entries = list(kernel.arg_attrs or ())
    entries += [DictionaryAttr({})] * (len(kernel.args) - len(entries))
    merged = {**entries[argument.index].data, **attributes}
    entries[argument.index] = DictionaryAttr({k: x for k, x in merged.items() if x is not None})
    kernel.arg_attrs = ArrayAttr(entries)


def declared_spec(argument: BlockArgument) -> TensorSpec:
    """The buffer that a caller gives for an argument of a kernel."""
    spec = spec_of(argument)
    if UNNAMED in spec.shape:
        axes = [axis for axis, extent in enumerate(spec.shape) if extent == UNNAMED]
        own = [Size.named(f"arg{argument.index}.{axis}") for axis in axes]
        sizes = parse_sizes(listed) if (listed := _text(argument, SIZES)) else own
        if len(sizes) != len(axes):
            raise TegulaError(f"'{SIZES}' needs a size for each '?' of {argument.type}")
        by_axis = dict(zip(axes, sizes, strict=True))
        spec = spec.reshaped(by_axis.get(axis, extent) for axis, extent in enumerate(spec.shape))
    if (name := _text(argument, ELEMENT)) is None:
        return spec
    if (element := Element.named(name)).size != spec.element.size:
        raise TegulaError(
            f"an argument of {spec.element} cannot hold {element}, as '{ELEMENT}' says"
        )
    return spec.retyped(element)


def size_arguments(kernel: FuncOp) -> dict[str, BlockArgument]:
    indices = (x for x in kernel.args if isinstance(x.type, IndexType))
    found = {name: x for x in indices if (name := _text(x, SIZE)) is not None}
    if list(found.values()) != list(kernel.args[len(kernel.args) - len(found) :]):
        raise TegulaError(f"the arguments with '{SIZE}' must come last, each with its own name")
    return found


def given_arguments(kernel: FuncOp) -> Sequence[BlockArgument]:
    return kernel.args[: len(kernel.args) - len(size_arguments(kernel))]


def size_argument(kernel: FuncOp, name: str) -> BlockArgument:
    """It is added if the kernel has none."""
    if (argument := size_arguments(kernel).get(name)) is None:
        argument = kernel.body.block.insert_arg(IndexType(), len(kernel.args))
        argument.name_hint = name_hint(name)
        annotate(kernel, argument, {SIZE: StringAttr(name)})
        kernel.update_function_type()
    return argument


def sizes_used(kernel: FuncOp) -> list[str]:
    """All names whose values it may need, at any stage of its lowering."""
    return sorted({*size_names(kernel), *size_arguments(kernel)})

"""How a module says which results a state keeps, and what it does with their memory."""

from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr, ModuleOp
from xdsl.ir import Attribute
from xdsl.utils.hints import isa

from ...support.ir.ir_types import spec_of
from ...support.ir.locations import blaming, error_at
from ...support.ir.records import from_attributes
from .module import entry_point, inputs_of, updated_inputs
from .state import Append, StateAccess

# Attributes of the entry point's results.
FEEDS = "tegula.feeds"  # The position of the argument that it is in the next call.
APPENDS = "tegula.appends"  # A `Filled`: it is that argument, with more written past its length.
KEEPS = "tegula.keeps"  # It is that argument, unchanged.
# Of an argument without elements, which is there for its first extent.
LENGTH = "tegula.length"
# Of a module of 0.1.0: how many positions a run appends.
_GROWTH = "tegula.growth"


@dataclass(frozen=True)
class Filled:
    """The leading part of a buffer that counts."""

    axis: int
    length: int


def with_entries(
    attributes: ArrayAttr[DictionaryAttr] | None, count: int, added: dict[int, dict[str, Attribute]]
) -> ArrayAttr[DictionaryAttr]:
    """The `arg_attrs` or `res_attrs` of so many arguments or results, with more at some."""
    old = {position: entry.data for position, entry in enumerate(attributes or ())}
    return ArrayAttr(DictionaryAttr({**old.get(n, {}), **added.get(n, {})}) for n in range(count))


def fed_inputs(function: func.FuncOp) -> dict[int, int]:
    """For each result that is an argument of the next call, that argument's position."""
    found: dict[int, int] = {}
    for output, entry in enumerate(function.res_attrs or ()):
        if (attribute := entry.data.get(FEEDS)) is None:
            continue
        position = attribute.value.data if isa(attribute, IntegerAttr) else -1
        if position not in range(len(function.args)) or position in found.values():
            rule = "the position of an argument that no other result feeds"
            raise error_at(function, f"'{FEEDS}' of result {output} must be {rule}")
        found[output] = position
    return found


def has_varying_state(function: func.FuncOp) -> bool:
    return not all(spec_of(function.args[at]).is_static for at in fed_inputs(function).values())


def state_access(module: ModuleOp) -> StateAccess:
    if isa(growth := module.attributes.get(_GROWTH), IntegerAttr):
        return StateAccess(growth=growth.value.data)
    entry = entry_point(module)
    names, results = list(inputs_of(entry)), list(entry.res_attrs or ())
    appends, keeps, overwrites = list[Append](), list[str](), list[str]()
    for output, position in updated_inputs(entry).items():
        if isinstance(record := results[output].data.get(APPENDS), DictionaryAttr):
            with blaming(entry):
                filled = from_attributes(Filled, record.data)
            appends.append(Append(names[position], filled.axis, str(filled.length)))
        else:
            (keeps if KEEPS in results[output].data else overwrites).append(names[position])
    arguments = zip(entry.args, entry.arg_attrs or (), strict=False)
    lengths = [str(spec_of(x).shape[0]) for x, marks in arguments if LENGTH in marks.data]
    return StateAccess(appends, keeps, overwrites, lengths)

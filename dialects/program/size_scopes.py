"""Where the names of sizes get their values: from the inputs' shapes, or from a binding."""

from xdsl.dialects.builtin import ModuleOp, StringAttr, SymbolRefAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from ...support.errors import suggestion
from ...support.ir.assumptions import BOUND_NAME
from ...support.ir.ir_types import has_named_sizes, spec_of
from ...support.ir.locations import error_at
from ...support.ir.size_attributes import size_names
from ...support.sizes import names_in
from .module import functions
from .state_attributes import has_varying_state


def verify_size_names(module: ModuleOp) -> None:
    """A kernel or a private function has its sizes from whichever function calls it."""
    by_symbol: dict[object, FuncOp] = {
        SymbolRefAttr(each.sym_name): each for each in functions(module)
    }
    for function in functions(module):
        if function.sym_visibility == StringAttr("private"):
            continue
        if not any(op.dialect_name() in ("ccuo", "task") for op in function.walk()):
            continue
        symbols = dict.fromkeys(op.properties.get("callee") for op in function.walk())
        used = [function, *(by_symbol[x] for x in symbols if x in by_symbol)]
        defined = _defined_in(function)
        for user in used:
            for name in (name for name in size_names(user) if name not in defined):
                message = f"the size '{name}' is in no input's type, and nothing binds it"
                raise error_at(_first_mention(user, name), message + suggestion(name, defined))


def _defined_in(function: FuncOp) -> list[str]:
    shapes = (spec_of(x).shape for x in function.args if has_named_sizes(x.type))
    bound = (op.properties.get(BOUND_NAME) for op in function.walk())
    given = names_in(extent for shape in shapes for extent in shape)
    return [*sorted(given), *(name.data for name in bound if isinstance(name, StringAttr))]


def _first_mention(op: Operation, name: str) -> Operation:
    inner = (each for region in op.regions for block in region.blocks for each in block.ops)
    found = next((each for each in inner if name in size_names(each)), None)
    return _first_mention(found, name) if found else op


def require_static(module: ModuleOp, who: str) -> None:
    """`who` is the subject of the message. With a state that grows, it must check each op."""
    for function in functions(module):
        if (names := size_names(function)) and not has_varying_state(function):
            message = f"{who} needs static shapes, but the size '{names[0]}' varies"
            raise error_at(function, message, ["give it a value with --dim, or dims= in Python"])

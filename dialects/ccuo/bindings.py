"""Sizes that depend on data."""

from collections.abc import Iterable

from xdsl.dialects.builtin import ModuleOp, StringAttr, TensorType
from xdsl.ir import Block, Operation, SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, prop_def
from xdsl.rewriter import Rewriter

from ...support.ir.assumptions import assumptions_of
from ...support.ir.ir_types import spec_of, tensor_type
from ...support.ir.locations import error_at
from ...support.ir.rewriting import ops_in
from ...support.ir.size_attributes import size_names
from ...support.sizes import Size, names_in
from ...support.tensors.elements import I64, TensorSpec

EXTENT = TensorSpec((), I64)
_SCOPE = "a name holds from its 'ccuo.size.bind' to the end of that block"


@irdl_op_definition
class BindSizeOp(IRDLOperation):
    """Gives a name to a tensor's value, as a size of the ops that follow in this block.

        ccuo.size.bind "n" = %count : tensor<i64>

    A negative value is an error at run time. In a loop's body, each iteration binds the name anew.
    """

    name = "ccuo.size.bind"  # With a dot, so that it is no name that a user's operator can have.
    size_name = prop_def(StringAttr)
    value = operand_def(tensor_type(EXTENT))
    assembly_format = "$size_name `=` $value attr-dict `:` type($value)"

    def __init__(self, name: str, value: SSAValue) -> None:
        super().__init__(operands=[value], properties={"size_name": StringAttr(name)})

    @property
    def size(self) -> int:
        return Size.named(self.size_name.data)


def bound_in(root: Operation | Block) -> dict[str, BindSizeOp]:
    """At any depth."""
    return {op.size_name.data: op for op in root.walk() if isinstance(op, BindSizeOp)}


class Bindings:
    """Those among some ops. An op depends on them as it does on the makers of its operands."""

    def __init__(self, ops: Iterable[Operation]) -> None:
        self._ops = {op.size_name.data: op for op in ops if isinstance(op, BindSizeOp)}

    def needed_by(self, op: Operation) -> list[BindSizeOp]:
        """Those of the names that it mentions."""
        names = size_names(op) if self._ops else ()
        return [self._ops[name] for name in names if name in self._ops]


def is_bound_after(op: Operation, extents: Iterable[int]) -> bool:
    """Whether one of these sizes is defined only further down the block of `op`."""
    names, later = names_in(extents), op.next_op
    while names and later:
        if isinstance(later, BindSizeOp) and later.size_name.data in names:
            return True
        later = later.next_op
    return False


def drop_unused_bindings(module: ModuleOp) -> bool:
    """Erase those that no op and no guard mentions, and say whether there were any."""
    if not (bindings := ops_in(module, BindSizeOp)):
        return False
    guarded = (guard.condition.difference.names for guard in assumptions_of(module).guards)
    mentioned = set(size_names(module)).union(*guarded)
    unused = [op for op in bindings if op.size_name.data not in mentioned]
    for op in unused:
        Rewriter.erase_op(op)
    return bool(unused)


def verify_bindings(module: ModuleOp) -> None:
    for function in module.ops:
        block = function.regions[0].first_block if function.regions else None
        is_graph = block and all(isinstance(type, TensorType) for type in block.arg_types)
        if block and is_graph and (bound := bound_in(block)):
            given = names_in(extent for x in block.args for extent in spec_of(x).shape)
            _verify_block(block, set(bound), set(given))


def _verify_block(block: Block, unbound: set[str], taken: set[str]) -> None:
    for op in block.ops:
        if isinstance(op, BindSizeOp):
            if (name := op.size_name.data) in taken:
                raise error_at(op, f"the size '{name}' is defined twice")
            taken.add(name)
            unbound = unbound - {name}
            continue
        regions = op.regions if bound_in(op) else ()
        extents = (extent for x in op.results for extent in spec_of(x).shape)
        mentioned = names_in(extents) if regions else size_names(op)
        if early := unbound.intersection(mentioned):
            cause = f"'{op.name}' mentions the size '{min(early)}' where it is not defined"
            raise error_at(op, cause, [_SCOPE])
        for region in regions:
            _verify_block(region.block, unbound, taken)

"""xDSL's own passes, which know nothing of the op classes that Tegula puts in place of xDSL's."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from ..support.ir.locations import inherit_location


def _use_own_classes(context: Context, module: ModuleOp) -> None:
    """Make each op what the parser would have made of it, so that it prints and verifies alike."""
    for op in list(module.walk()):
        kind = context.get_optional_op(op.name)
        if kind is None or isinstance(op, kind):
            continue
        own = kind.create(
            operands=op.operands,
            result_types=op.result_types,
            properties=op.properties,
            attributes=op.attributes,
            successors=op.successors,
            regions=[op.detach_region(region) for region in op.regions],
        )
        inherit_location(own, op.location)
        Rewriter.replace_op(op, own)


def adapted(stock: type[ModulePass], name: str) -> type[ModulePass]:
    """One of xDSL's passes, under this name."""

    def apply(self: ModulePass, ctx: Context, op: ModuleOp) -> None:
        stock.apply(self, ctx, op)
        _use_own_classes(ctx, op)

    members = {"name": name, "apply": apply, "__doc__": stock.__doc__}
    return type(stock.__name__, (stock,), members | {"__module__": stock.__module__})

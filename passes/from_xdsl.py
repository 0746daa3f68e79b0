"""xDSL's own passes, which know nothing of the op classes that Tegula puts in place of xDSL's."""

import warnings

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import PassFailedException

from ..support.errors import TegulaError
from ..support.ir.locations import inherit_location
from ..support.ir.watching import remark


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
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                stock.apply(self, ctx, op)
            except PassFailedException as error:  # One has the whole module before its message.
                cause = str(error).replace(f"{op}", "the module").partition("\n")[0]
                raise TegulaError(f"the pass '{name}' fails: {cause}") from None
        for warning in caught:
            remark(op, f"'{name}': {warning.message}")
        _use_own_classes(ctx, op)

    members = {"name": name, "apply": apply, "__doc__": stock.__doc__}
    return type(stock.__name__, (stock,), members | {"__module__": stock.__module__})

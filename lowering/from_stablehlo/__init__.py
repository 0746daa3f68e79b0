"""The pass `stablehlo-to-ccuo`.

An op's result types follow from the operators that it becomes, so a `?` in its own types is never
read. The body of a reduction, a scatter or a sort is written for scalars, and is applied to whole
tensors at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import RewritePattern

from ...passes.conversion import Conversion


@dataclass(frozen=True)
class StablehloToCcuo(Conversion):
    """Replace StableHLO and CHLO by operators, with calls inlined and each `?` named."""

    name = "stablehlo-to-ccuo"

    def patterns(self, root: Operation) -> Sequence[RewritePattern]:
        from .functions import patterns  # Every compile runs this pass, and few have need of them.

        return patterns()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if any(map(self.lowers, op.walk())):
            from .functions import convert_functions

            convert_functions(ctx, op, self.convert)

    def lowers(self, op: Operation) -> bool:
        """A terminator is left behind only with the op around it, which is the one to name."""
        return op.dialect_name() in ("stablehlo", "chlo", "sdy") and op.name != "stablehlo.return"

    def how_to_lower(self, op: Operation) -> str:
        if op.name == "stablehlo.custom_call":
            target = op.properties["call_target_name"]
            return (
                f"Tegula has no operator for the custom call {target}; {super().how_to_lower(op)}"
            )
        return super().how_to_lower(op)

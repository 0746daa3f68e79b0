"""Value numbering, for IR that is only added to."""

from collections.abc import Hashable, Iterable

from xdsl.ir import OpResult, SSAValue
from xdsl.traits import is_side_effect_free

from ..maths.walks import post_order
from .rewriting import signature_of


class ValueNumbers:
    """Values have one number if the same pure ops compute them from the same arguments."""

    def __init__(self) -> None:
        self._of_value: dict[SSAValue, int] = {}
        self._of_recipe: dict[Hashable, int] = {}

    def __getitem__(self, value: SSAValue) -> int:
        for each in post_order([value], self._unnumbered_operands):
            if each not in self._of_value:
                number = self._of_recipe.setdefault(self._recipe(each), len(self._of_recipe))
                self._of_value[each] = number
        return self._of_value[value]

    def _unnumbered_operands(self, value: SSAValue) -> Iterable[SSAValue]:
        if isinstance(value, OpResult) and value not in self._of_value:
            return value.op.operands
        return ()

    def _recipe(self, value: SSAValue) -> Hashable:
        if not isinstance(value, OpResult) or value.op.regions or not is_side_effect_free(value.op):
            return value
        operands = tuple(self._of_value[operand] for operand in value.op.operands)
        return signature_of(value.op), operands, value.index

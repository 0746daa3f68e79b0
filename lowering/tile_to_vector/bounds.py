"""No input crashes a kernel: an access that is not proved to be in bounds is checked as it runs."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from ...dialects.tile.loops import loops_around
from ...dialects.tile.masks import implied_by
from ...dialects.tile.memory import AccessOp
from ...dialects.tile.ops import CheckOp
from ...dialects.vector.grids import LAUNCH, group_count
from ...passes.vector.builder import OpBuilder
from ...passes.vector.rewriting import KernelConversion
from ...support.ir.ir_types import spec_of
from ...support.ir.rewriting import ancestors
from ...support.ir.size_attributes import size_in
from ...support.maths.affine import Affine, Atom, FloorDivision
from ...support.maths.constraints import stays_within
from ...support.sizes import Size, exact_quotient, lower_bound


def unchecked_indices(access: AccessOp) -> list[tuple[Affine, int]]:
    """Each index that has neither a proof nor a check just before the access, with its extent."""
    axes = zip(access.expressions, spec_of(access.buffer).shape, strict=True)
    unchecked = [(index, extent) for index, extent in axes if not index.is_within(extent)]
    facts: list[Affine] = []
    if unchecked:
        facts = [condition for loop in loops_around(access) for condition in loop.conditions]
        facts += implied_by(access.mask)
        unchecked = [(x, extent) for x, extent in unchecked if not _is_proved(x, extent, facts)]
    unchecked += [(Affine(), divisor) for divisor in _doubtful_divisors(access, facts)]
    check = access.prev_op
    while unchecked and isinstance(check, CheckOp) and check.mask is access.mask:
        checked = check.expressions[0], size_in(check.extent)
        unchecked, check = [axis for axis in unchecked if axis != checked], check.prev_op
    return unchecked


def _is_proved(index: Affine, extent: int, facts: Sequence[Affine]) -> bool:
    """A quotient by a size hides that it is 0, as the carry from a row into a batch often is."""

    def is_zero(atom: Atom) -> bool:
        if not (isinstance(atom, FloorDivision) and isinstance(atom.divisor, Size)):
            return False
        return stays_within(atom.operand, atom.divisor, facts)

    if stays_within(index, extent, facts):
        return True
    terms = {atom: factor for atom, factor in index.terms.items() if not is_zero(atom)}
    return terms != index.terms and stays_within(Affine(terms, index.constant), extent, facts)


def _doubtful_divisors(access: AccessOp, facts: Sequence[Affine]) -> list[int]:
    """The proofs take a size that divides to be positive, as the loops around mostly show it is."""
    premises = *access.expressions, *facts
    divisors = [x for each in premises for x in each.divisors() if isinstance(x, Size)]
    if not divisors:
        return []
    loops = loops_around(access)
    rooms = [(-condition).greatest() for loop in loops for condition in loop.conditions]
    positive = [loop.trips for loop in loops] + [x for x in rooms if not isinstance(x, float)]
    positive += [group_count(outer) for outer in ancestors(access) if outer.name == LAUNCH]
    known = [*(size - 1 for size in positive), *spec_of(access.buffer).shape]

    def is_positive(divisor: int) -> bool:
        least = lower_bound(divisor, known)
        return least > 0 or (least == 0 and any(exact_quotient(x, divisor) for x in positive))

    return [divisor for divisor in dict.fromkeys(divisors) if not is_positive(divisor)]


class CheckAccess(RewritePattern):
    name, op_names = "check-access", ("tile.load", "tile.store")

    @op_type_rewrite_pattern
    def match_and_rewrite(self, access: AccessOp, rewriter: PatternRewriter, /) -> None:
        for index, extent in unchecked_indices(access):
            rewriter.insert(CheckOp(index, extent, access.mask))


@dataclass(frozen=True)
class CheckBounds(KernelConversion):
    """Put a `tile.check` before each access that is not proved to be in bounds."""

    name = "check-bounds"

    def kernel_patterns(self, kernel: func.FuncOp, builder: OpBuilder) -> Sequence[RewritePattern]:
        return [CheckAccess()]

"""Einstein summation, as matrix products."""

import functools
import itertools
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ....support.errors import TegulaError
from ....support.maths.shapes import size_mismatch
from ....support.sizes import typical
from ....support.tensors.elements import NUMBERS, Array, Shape, TensorSpec
from ..bases import Summing
from ..composite import Composite
from ..contract import Arrays, Draw, Sample, Specs
from ..graph import Tensor
from ..ops import operator
from ..requirements import require_same
from .linear import Matmul, accumulator_for
from .rearranging import sliced
from .reductions import Reduce

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")


@dataclass(frozen=True)
class _Equation:
    """One character labels each axis. Those under an ellipsis get letters outside ASCII."""

    inputs: list[str]
    output: str
    extents: dict[str, int]

    def shape(self, labels: Sequence[str]) -> Shape:
        return tuple(self.extents[label] for label in labels)


def _ellipsis(count: int) -> str:
    """Its axes are matched from the last, as in broadcasting."""
    return "".join(chr(ord("\N{GREEK SMALL LETTER ALPHA}") + n) for n in reversed(range(count)))


def _parts(term: str) -> tuple[str, bool, str]:
    if not (match := _TERM.fullmatch(term)):
        raise TegulaError(f"needs terms of letters and at most one '...', but has '{term}'")
    return match[1], bool(match[2]), match[3]


def _parsed(text: str, shapes: Sequence[Shape]) -> _Equation:
    left, arrow, right = text.replace(" ", "").partition("->")
    if len(terms := left.split(",")) != len(shapes):
        raise TegulaError(f"has {len(terms)} terms in '{text}', but {len(shapes)} operands")
    inputs, extents = list[str](), dict[str, int]()
    for term, shape in zip(terms, shapes, strict=True):
        before, has_dots, after = _parts(term)
        dots = _ellipsis(len(shape) - len(before + after)) if has_dots else ""
        inputs.append(before + dots + after)
        if len(inputs[-1]) != len(shape):
            raise TegulaError(f"has the term '{term}' for an operand of the shape {list(shape)}")
        for label, extent in zip(inputs[-1], shape, strict=True):
            known = extents[label] = extent if extents.get(label, 1) == 1 else extents[label]
            if extent not in (1, known) or extent != shape[inputs[-1].index(label)]:
                named = f"'{label}'" if label.isascii() else "an axis under '...'"
                listed = " and ".join(str(list(each)) for each in shapes)
                message = f"has different extents for {named} in {listed}"
                raise size_mismatch(message, [extent], [known], may_broadcast=True)
    dots = _ellipsis(sum(not label.isascii() for label in extents))
    once = (label for label, count in Counter(left).items() if count == 1 and label.isalpha())
    before, has_dots, after = _parts(right if arrow else "..." + "".join(sorted(once)))
    output = before + dots + after if has_dots else before + after
    if len(set(output)) < len(output) or not set(output) <= extents.keys():
        raise TegulaError(f"needs the result's labels once each, from '{left}', but has '{right}'")
    return _Equation(inputs, output, extents)


@dataclass(frozen=True)
class _Term:
    """A tensor with distinct labels. It lacks those of axes that it is the same along."""

    tensor: Tensor
    labels: str

    @staticmethod
    def of(x: Tensor, labels: str) -> "_Term":
        labels = "".join(
            label for label, extent in zip(labels, x.shape, strict=True) if extent != 1
        )
        x = x.reshape(extent for extent in x.shape if extent != 1)
        while repeated := next((label for label in labels if labels.count(label) > 1), None):
            pair = labels.index(repeated), labels.rindex(repeated)
            others, side = [n for n in range(len(labels)) if n not in pair], x.shape[pair[0]]
            squares = x.transpose((*others, *pair)).reshape(
                [*(x.shape[n] for n in others), side**2]
            )
            x = sliced(squares, len(others), 0, side, side + 1)
            labels = "".join(labels[n] for n in others) + repeated
        return _Term(x, labels)

    def ordered(self, labels: Sequence[str]) -> Tensor:
        return self.tensor.transpose(map(self.labels.index, labels))

    def widened(self) -> "_Term":
        return _Term(self.tensor.cast(accumulator_for(self.tensor.element)), self.labels)

    def keeping(self, needed: Collection[str]) -> "_Term":
        """Summed over its other labels."""
        if not (axes := tuple(n for n, label in enumerate(self.labels) if label not in needed)):
            return self
        kept = "".join(label for label in self.labels if label in needed)
        return _Term(self.widened().tensor.apply(Reduce("add", axes)), kept)


def _contracted(a: _Term, b: _Term, needed: Collection[str], equation: _Equation) -> _Term:
    a, b = a.keeping({*needed, *b.labels}), b.keeping({*needed, *a.labels})
    if a.tensor.element != b.tensor.element:
        a, b = a.widened(), b.widened()
    batch = [label for label in a.labels if label in b.labels and label in needed]
    summed = [label for label in a.labels if label in b.labels and label not in needed]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]

    def matrices(term: _Term, *axes: list[str]) -> Tensor:
        ordered = term.ordered([*batch, *itertools.chain(*axes)])
        return ordered.reshape([*equation.shape(batch), *map(math.prod, map(equation.shape, axes))])

    labels = "".join(batch + rows + columns)
    if summed:
        product = a.tensor.graph.apply(
            Matmul(), matrices(a, rows, summed), matrices(b, summed, columns)
        )
    else:
        product = matrices(a.widened(), rows, []) * matrices(b.widened(), [], columns)
    return _Term(product.reshape(equation.shape(labels)), labels)


@operator
class Einsum(Summing, Composite):
    """Sums of products of the operands' elements, by an `equation` such as `bij,bjk->bik`.

    Letters label axes. The sum is over those that the result lacks, and one that repeats within a
    term takes a diagonal. `...` stands for the remaining axes, and axes of extent 1 broadcast.
    Without `->` the result has those of `...`, and then the letters that occur once, in the order
    of ASCII. Operands are joined in pairs, in any order, in `matmul`'s types, so integers wrap.
    """

    name = "einsum"
    operands = ("*terms",)
    elements = NUMBERS
    typed_operand = 0
    equation: str

    def _parsed(self, operands: Specs | Sequence[Tensor]) -> _Equation:
        return _parsed(self.equation, [operand.shape for operand in operands])

    def infer(self, operands: Specs) -> TensorSpec:
        require_same("element type", [operand.element for operand in operands])
        equation = self._parsed(operands)
        return operands[0].reshaped(equation.shape(equation.output))

    def reference(self, operands: Arrays) -> Array:
        left, arrow, right = self.equation.replace(" ", "").partition("->")
        if not arrow or "..." in right:
            return np.einsum(left + arrow + right, *operands, optimize=True)
        # NumPy does not sum over the axes under an ellipsis.
        y = np.asarray(np.einsum(f"{left}->...{right}", *operands, optimize=True))
        return y.sum(tuple(range(y.ndim - len(right))), y.dtype)

    def terms(self, shapes: Sequence[Shape]) -> int:
        equation = _parsed(self.equation, shapes)
        summed = [label for label in equation.extents if label not in equation.output]
        return math.prod(equation.shape(summed)) + len(shapes)

    def operations(self, operands: Specs) -> int:
        """Of the sum as it is written. Joining three or more operands in pairs may take fewer."""
        return len(operands) * math.prod(self._parsed(operands).extents.values())

    def decompose(self, operands: Sequence[Tensor]) -> Tensor:
        equation, element = self._parsed(operands), operands[0].element
        terms = list(map(_Term.of, operands, equation.inputs))

        def needed_after(pair: Sequence[int]) -> set[str]:
            others = (term.labels for n, term in enumerate(terms) if n not in pair)
            return functools.reduce(set[str].union, others, set(equation.output))

        def size_of(pair: Sequence[int]) -> int:
            labels = needed_after(pair) & {label for n in pair for label in terms[n].labels}
            return typical(math.prod(equation.shape(list(labels))))

        while len(terms) > 1:
            pair = min(itertools.combinations(range(len(terms)), 2), key=size_of)
            needed, second = needed_after(pair), terms.pop(pair[1])
            terms[pair[0]] = _contracted(terms[pair[0]], second, needed, equation)
        last = terms[0].keeping(equation.output)
        result = last.ordered([label for label in equation.output if label in last.labels])
        return result.reshape(equation.shape(equation.output)).cast(element)

    @classmethod
    def samples(cls, draw: Draw) -> Iterator[Sample]:
        yield cls("...ij, ...Kj"), [draw((2, 1, 3, 5)), draw((2, 7, 5))]
        yield cls("iij,j,kl->ki"), [draw((3, 3, 2)), draw((2,)), draw((5, 2))]
        yield cls("ij,i->ji"), [draw.special((3, 7)), draw.special((3,))]
        yield cls("ij->i"), [draw((2, 0))]
        yield cls("...i,i->i"), [draw((2, 3, 5)), draw((1,))]

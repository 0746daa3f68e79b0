"""`tegula.Precision`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeAlias

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from ..backends.runtime.report import Accuracy
from ..dialects.program.module import ROUNDED
from ..dialects.program.precisions import KEEP, LayerPrecision, precision_of_element
from ..passes.graph.precision import LowerPrecision
from ..support.errors import TegulaError, require
from ..support.ir.records import get_text
from ..support.ir.watching import Watch
from .single_pass import Instrument

Measure: TypeAlias = Callable[[Sequence[LayerPrecision]], Accuracy | None]
"""Gives the accuracy of a program whose layers have these precisions."""


@dataclass(frozen=True, eq=False)
class Precision:
    """Finer choices for `tegula.compile(precision=...)` than a name gives.

    Args:
        default: `keep`, `bf16`, `bfp16`, `int8`, `int4` or `auto`, for the layers that no override
            names.
        overrides: A precision for a kind of operator, a node's name, or a glob of names. The last
            that matches decides, and one that matches nothing is refused. A layer that one names
            is narrowed even where a CPU is then slower.
        activations: For int8: `dynamic` takes the range of each row as it comes, `calibrated` one
            for each layer from the samples, `grouped` one for each group of a row, and `float`
            leaves them. `auto` is `grouped` in a decoder, `float` for a matmul of few rows, and
            otherwise `dynamic`. For int4 they are `grouped`, unless they are `float`.
        group_size: How many int4 weights, or grouped activations and their weights, share a scale.
        samples: Inputs as for `Model.run`, of any sizes. `report.accuracy` then tells what the
            precision costs on them.
    """

    default: str
    _: KW_ONLY
    overrides: Mapping[str, str] = field(default_factory=dict[str, str])
    activations: str = "auto"
    group_size: int = 32
    samples: Sequence[Mapping[str, Any]] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        require(self.overrides, Mapping, "overrides must map names to precisions")
        for text in (self.default, self.activations, *self.overrides, *self.overrides.values()):
            require(text, str, "a precision, a kind of activations or an override must be a string")
        require(self.group_size, int, "a group's size must be an integer")
        require(self.samples, list | tuple, "samples must be a list of mappings of inputs")
        if as_pass(self).saturates and not self.samples:
            raise TegulaError("calibrated activations need samples to take their ranges from")


def as_pass(precision: Precision) -> LowerPrecision:
    """As yet without the calibrated ranges."""
    overrides = tuple(f"{pattern}={name}" for pattern, name in precision.overrides.items())
    return LowerPrecision(precision.default, overrides, precision.activations, precision.group_size)


def narrowing_of(asked: str | Precision | Iterable[ModulePass] | None) -> LowerPrecision | None:
    """The pass that a precision stands for, or the one in a pipeline."""
    if isinstance(asked, str | Precision):
        return LowerPrecision(asked) if isinstance(asked, str) else as_pass(asked)
    return next((each for each in asked or () if isinstance(each, LowerPrecision)), None)


class KeepPrecisions(Instrument):
    """What the layers got, from the last pass that says so."""

    def __init__(self, earlier: Sequence[LayerPrecision] = ()) -> None:
        self.layers = tuple(earlier)

    def after(self, current: ModulePass, module: ModuleOp, watch: Watch, seconds: float) -> None:
        if layers := tuple(x for x in watch.findings if isinstance(x, LayerPrecision)):
            self.layers = layers


def reported_precision(passes: Iterable[ModulePass], module: ModuleOp, earlier: str) -> str:
    """That of a module which had the precision `earlier`, now that `passes` have run on it.

    A pass that `notes_rounding` may round or not, and says in the module whether it did.
    """
    certain = (each for each in passes if not getattr(each, "notes_rounding", False))
    declared = (getattr(each, "lowers_precision", None) for each in certain)
    lowered = next(filter(None, declared), None if earlier == KEEP else earlier)
    return precision_of_element(lowered or get_text(module, ROUNDED) or KEEP)

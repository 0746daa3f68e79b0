"""A row for each op of StableHLO and CHLO: its syntax, its counts and its properties."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    DictionaryAttr,
    IntegerAttr,
    StringAttr,
    SymbolRefAttr,
)
from xdsl.ir import Attribute, OpTrait
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def, traits_def
from xdsl.traits import Commutative, IsTerminator, Pure, RecursiveMemoryEffect

from . import attributes as attr
from . import region_syntax, syntax
from .base import ChloOp, PrettyOp, SameTypeOp, StablehloOp

OPS: dict[str, type[StablehloOp]] = {}
"""By their whole names."""

_Kinds = Mapping[str, type[Attribute]]
_Count = int | range
_LIST, _NUMBER, _DENSE = DenseArrayBase, IntegerAttr, DenseIntOrFPElementsAttr


def _at_least(count: int) -> range:
    return range(count, sys.maxsize)


def _define(
    names: str,
    base: type[StablehloOp],
    operands: _Count = 1,
    required: _Kinds | None = None,
    optional: _Kinds | None = None,
    *,
    keywords: str = "",
    results: _Count = 1,
    regions: _Count = 0,
    traits: Sequence[OpTrait] | None = None,
) -> None:
    """`keywords` stand for the first properties, in order."""
    required, optional = required or {}, optional or {}
    effects = RecursiveMemoryEffect() if regions else Pure()
    counts = {"OPERANDS": operands, "RESULTS": results, "REGIONS": regions}
    for name in names.split():
        whole = f"{'chlo' if issubclass(base, ChloOp) else 'stablehlo'}.{name}"
        members: dict[str, Any] = {"name": whole, "PROPERTIES": {**required, **optional}}
        members["traits"] = traits_def(*([effects] if traits is None else traits))
        members |= {
            key: n if isinstance(n, range) else range(n, n + 1) for key, n in counts.items()
        }
        for kinds, define in (required, prop_def), (optional, opt_prop_def):
            members |= {f"{key}_attr": define(kind, prop_name=key) for key, kind in kinds.items()}
        if keywords:
            members["KEYWORDS"] = dict(zip(keywords.split(), members["PROPERTIES"], strict=False))
        members["__annotations__"] = dict.fromkeys(filter(str.isupper, members), ClassVar[Any])
        kind = type(f"{name.title().replace('_', '')}Op", (base,), members)
        OPS[whole] = irdl_op_definition(cast(type[StablehloOp], kind))


_ANY, _SOME = _at_least(0), _at_least(1)

# Elementwise.
_define("abs ceil convert count_leading_zeros floor imag negate not popcnt real", SameTypeOp)
_define("round_nearest_afz round_nearest_even sign", SameTypeOp)
_ACCURACY = {"result_accuracy": attr.ResultAccuracyAttr}
_define("exponential exponential_minus_one log log_plus_one", SameTypeOp, optional=_ACCURACY)
_define("cbrt cosine logistic rsqrt sine sqrt tan tanh", SameTypeOp, optional=_ACCURACY)
_define("add and maximum minimum multiply or xor", SameTypeOp, 2, traits=[Pure(), Commutative()])
_define("atan2 divide power remainder subtract", SameTypeOp, 2)
_define("shift_left shift_right_arithmetic shift_right_logical", SameTypeOp, 2)
_define("clamp", SameTypeOp, 3)
_define("bitcast_convert is_finite", PrettyOp)
_define("complex", syntax.ComplexSyntax, 2)
_define("select", syntax.SelectSyntax, 3)
_define(
    "compare",
    syntax.CompareSyntax,
    2,
    {"comparison_direction": attr.ComparisonDirectionAttr},
    {"compare_type": attr.ComparisonTypeAttr},
)
_FORMAT = {"exponent_bits": _NUMBER, "mantissa_bits": _NUMBER}
_define("reduce_precision", syntax.ReducePrecisionSyntax, 1, _FORMAT)
_define("acos acosh asin asinh atan atanh cosh sinh square tan conj", ChloOp)
_define("bessel_i1e digamma erf erf_inv erfc lgamma is_inf is_neg_inf is_pos_inf", ChloOp)
_define("next_after polygamma zeta", ChloOp, 2)

# Constants and shapes.
_define("constant", syntax.ConstantSyntax, 0, {"value": _DENSE})
_define("iota", SameTypeOp, 0, {"iota_dimension": _NUMBER}, keywords="dim")
_define("dynamic_iota", PrettyOp, 1, {"iota_dimension": _NUMBER}, keywords="dim")
_define("get_dimension_size", PrettyOp, 1, {"dimension": _NUMBER}, keywords="dim")
_define("reshape", PrettyOp)
_define("dynamic_reshape", PrettyOp, 2)
_define("transpose", PrettyOp, 1, {"permutation": _LIST}, keywords="dims")
_define("reverse", SameTypeOp, 1, {"dimensions": _LIST}, keywords="dims")
_define("concatenate", PrettyOp, _SOME, {"dimension": _NUMBER}, keywords="dim")
_define("broadcast", PrettyOp, 1, {"broadcast_sizes": _LIST}, keywords="sizes")
_define("broadcast_in_dim", PrettyOp, 1, {"broadcast_dimensions": _LIST}, keywords="dims")
_define(
    "dynamic_broadcast_in_dim",
    PrettyOp,
    2,
    {"broadcast_dimensions": _LIST},
    {"known_expanding_dimensions": _LIST, "known_nonexpanding_dimensions": _LIST},
    keywords="dims",
)
_PADDING = {"edge_padding_low": _LIST, "edge_padding_high": _LIST, "interior_padding": _LIST}
_define("pad", PrettyOp, 2, _PADDING, keywords="low high interior")
_define("dynamic_pad", PrettyOp, 5)

# Slices, gathers and scatters.
_define("slice", syntax.SliceSyntax, 1, dict.fromkeys(syntax.SliceSyntax.IN_HEAD, _LIST))
_define("real_dynamic_slice", PrettyOp, 4)
_define("dynamic_slice", PrettyOp, _SOME, {"slice_sizes": _LIST}, keywords="sizes")
_define("dynamic_update_slice", PrettyOp, _at_least(2))
_GATHER, _SORTED = {"dimension_numbers": attr.GatherAttr}, {"indices_are_sorted": _NUMBER}
_define("gather", StablehloOp, 2, {**_GATHER, "slice_sizes": _LIST}, _SORTED)
_define("dynamic_gather", StablehloOp, 3, _GATHER, _SORTED)
_define(
    "scatter",
    StablehloOp,
    _at_least(3),
    {"scatter_dimension_numbers": attr.ScatterAttr},
    {**_SORTED, "unique_indices": _NUMBER},
    results=_SOME,
    regions=1,
)

# Products.
_PRECISION = {"precision_config": ArrayAttr[attr.PrecisionAttr]}
_define("dot", syntax.DotSyntax, 2, optional=_PRECISION)
_define(
    "dot_general",
    syntax.DotSyntax,
    2,
    {"dot_dimension_numbers": attr.DotAttr},
    {**_PRECISION, "algorithm": attr.DotAlgorithmAttr},
)
_GROUPS = {"feature_group_count": _NUMBER, "batch_group_count": _NUMBER}
_CONV = {"dimension_numbers": attr.ConvAttr, **_GROUPS}
_STEPS = dict.fromkeys(("window_strides", "lhs_dilation", "rhs_dilation", "window_reversal"), _LIST)
_define(
    "convolution", syntax.ConvolutionSyntax, 2, _CONV, {**_STEPS, "padding": _DENSE, **_PRECISION}
)
_define("dynamic_conv", StablehloOp, 3, _CONV, {**_STEPS, **_PRECISION})

# Ops with a scalar body.
_define(
    "reduce",
    region_syntax.ReduceSyntax,
    _at_least(2),
    {"dimensions": _LIST},
    results=_SOME,
    regions=1,
)
_WINDOW = {"window_strides": _LIST, "padding": _DENSE}
_define(
    "reduce_window",
    StablehloOp,
    _at_least(2),
    {"window_dimensions": _LIST},
    {**_WINDOW, "base_dilations": _LIST, "window_dilations": _LIST},
    results=_SOME,
    regions=1,
)
_define("select_and_scatter", StablehloOp, 3, {"window_dimensions": _LIST}, _WINDOW, regions=2)
_define("map", StablehloOp, _SOME, {"dimensions": _LIST}, regions=1)
_SORTING = {"dimension": _NUMBER, "is_stable": _NUMBER}
_define("sort", StablehloOp, _SOME, optional=_SORTING, results=_SOME, regions=1)
_define("top_k", syntax.TopKSyntax, 1, {"k": _NUMBER}, {"is_stable": _NUMBER}, results=2)

# Control and calls.
_define("return", syntax.ReturnSyntax, _ANY, results=0, traits=[IsTerminator(), Pure()])
_define("if", StablehloOp, results=_ANY, regions=2)
_define("case", StablehloOp, results=_ANY, regions=_SOME)
_define("while", region_syntax.WhileSyntax, _ANY, results=_ANY, regions=2)
_define("optimization_barrier", syntax.BarrierSyntax, _SOME, results=_SOME)
_define(
    "composite",
    syntax.CompositeSyntax,
    _ANY,
    {"name": StringAttr, "decomposition": SymbolRefAttr},
    {"composite_attributes": DictionaryAttr, "version": _NUMBER},
    results=_ANY,
    traits=[],
)
_define(
    "custom_call",
    syntax.CustomCallSyntax,
    _ANY,
    {"call_target_name": StringAttr},
    {"has_side_effect": _NUMBER, "backend_config": Attribute, "api_version": _NUMBER}
    | dict.fromkeys(("called_computations", "output_operand_aliases"), ArrayAttr)
    | dict.fromkeys(("operand_layouts", "result_layouts"), ArrayAttr),
    results=_ANY,
    traits=[],
)

# These are read and printed, and lowered only by a user's pattern.
_define("cholesky", SameTypeOp, optional={"lower": _NUMBER}, keywords="lower")
_FFT = {"fft_type": attr.FftTypeAttr, "fft_length": _LIST}
_define("fft", PrettyOp, 1, _FFT, keywords="type length")
_DISTRIBUTION = {"rng_distribution": attr.RngDistributionAttr}
_define("rng", PrettyOp, 3, _DISTRIBUTION, keywords="distribution", traits=[])
_ALGORITHM = {"rng_algorithm": attr.RngAlgorithmAttr}
_define("rng_bit_generator", PrettyOp, 1, _ALGORITHM, keywords="algorithm", results=2)
_SIDES = dict.fromkeys(("left_side", "lower", "unit_diagonal"), _NUMBER)
_define("triangular_solve", StablehloOp, 2, {**_SIDES, "transpose_a": attr.TransposeAttr})

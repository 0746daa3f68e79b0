"""A row for each op of StableHLO and CHLO: its syntax, its operands and its properties."""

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
    TensorType,
)
from xdsl.ir import Attribute, OpTrait
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Commutative, IsTerminator, Pure, RecursiveMemoryEffect

from . import attributes as attr
from . import region_syntax, syntax
from .base import ChloOp, PrettyOp, SameTypeOp, StablehloOp

OPS: dict[str, type[StablehloOp]] = {}
"""By their whole names."""

_Kinds = Mapping[str, type[Attribute]]
_Count = int | range
_LIST, _NUMBER, _DENSE = DenseArrayBase, IntegerAttr, DenseIntOrFPElementsAttr


def _define(
    names: str,
    base: type[StablehloOp],
    operands: str = "operand",
    required: _Kinds | None = None,
    optional: _Kinds | None = None,
    *,
    keywords: str = "",
    results: _Count = 1,
    regions: _Count = 0,
    traits: Sequence[OpTrait] | None = None,
) -> None:
    """An operand with a `*` is variadic. `keywords` stand for the first properties, in order."""
    required, optional = required or {}, optional or {}
    effects = RecursiveMemoryEffect() if regions else Pure()
    counts = {"RESULTS": results, "REGIONS": regions}
    for name in names.split():
        whole = f"{'chlo' if issubclass(base, ChloOp) else 'stablehlo'}.{name}"
        members: dict[str, Any] = {"name": whole, "PROPERTIES": {**required, **optional}}
        members["traits"] = traits_def(*([effects] if traits is None else traits))
        members |= {
            key: n if isinstance(n, range) else range(n, n + 1) for key, n in counts.items()
        }
        for operand in operands.split():
            declare = var_operand_def if operand.startswith("*") else operand_def
            members[operand.removeprefix("*")] = declare(TensorType)
        for kinds, define in (required, prop_def), (optional, opt_prop_def):
            members |= {f"{key}_attr": define(kind, prop_name=key) for key, kind in kinds.items()}
        if keywords:
            members["KEYWORDS"] = dict(zip(keywords.split(), members["PROPERTIES"], strict=False))
        members["__annotations__"] = dict.fromkeys(filter(str.isupper, members), ClassVar[Any])
        kind = type(f"{name.title().replace('_', '')}Op", (base,), members)
        OPS[whole] = irdl_op_definition(cast(type[StablehloOp], kind))


_ANY, _SOME = range(sys.maxsize), range(1, sys.maxsize)

# Elementwise.
_define("abs ceil convert count_leading_zeros floor imag negate not popcnt real", SameTypeOp)
_define("round_nearest_afz round_nearest_even sign", SameTypeOp)
_ACCURACY = {"result_accuracy": attr.ResultAccuracyAttr}
_define("exponential exponential_minus_one log log_plus_one", SameTypeOp, optional=_ACCURACY)
_define("cbrt cosine logistic rsqrt sine sqrt tan tanh", SameTypeOp, optional=_ACCURACY)
_define(
    "add and maximum minimum multiply or xor", SameTypeOp, "lhs rhs", traits=[Pure(), Commutative()]
)
_define("atan2 divide power remainder subtract", SameTypeOp, "lhs rhs")
_define("shift_left shift_right_arithmetic shift_right_logical", SameTypeOp, "lhs rhs")
_define("clamp", SameTypeOp, "min operand max")
_define("bitcast_convert is_finite", PrettyOp)
_define("complex", syntax.ComplexSyntax, "lhs rhs")
_define("select", syntax.SelectSyntax, "pred on_true on_false")
_define(
    "compare",
    syntax.CompareSyntax,
    "lhs rhs",
    {"comparison_direction": attr.ComparisonDirectionAttr},
    {"compare_type": attr.ComparisonTypeAttr},
)
_FORMAT = {"exponent_bits": _NUMBER, "mantissa_bits": _NUMBER}
_define("reduce_precision", syntax.ReducePrecisionSyntax, "operand", _FORMAT)
_define("acos acosh asin asinh atan atanh cosh sinh square tan conj", ChloOp)
_define("bessel_i1e digamma erf erf_inv erfc lgamma is_inf is_neg_inf is_pos_inf", ChloOp)
_define("mulhi next_after polygamma zeta", ChloOp, "lhs rhs")

# Constants and shapes.
_define("constant", syntax.ConstantSyntax, "", {"value": _DENSE})
_define("iota", SameTypeOp, "", {"iota_dimension": _NUMBER}, keywords="dim")
_define("dynamic_iota", PrettyOp, "output_shape", {"iota_dimension": _NUMBER}, keywords="dim")
_define("get_dimension_size", PrettyOp, "operand", {"dimension": _NUMBER}, keywords="dim")
_define("reshape", PrettyOp)
_define("dynamic_reshape", PrettyOp, "operand output_shape")
_define("transpose", PrettyOp, "operand", {"permutation": _LIST}, keywords="dims")
_define("reverse", SameTypeOp, "operand", {"dimensions": _LIST}, keywords="dims")
_define("concatenate", PrettyOp, "*inputs", {"dimension": _NUMBER}, keywords="dim")
_define("broadcast", PrettyOp, "operand", {"broadcast_sizes": _LIST}, keywords="sizes")
_define("broadcast_in_dim", PrettyOp, "operand", {"broadcast_dimensions": _LIST}, keywords="dims")
_define(
    "dynamic_broadcast_in_dim",
    PrettyOp,
    "operand output_dimensions",
    {"broadcast_dimensions": _LIST},
    {"known_expanding_dimensions": _LIST, "known_nonexpanding_dimensions": _LIST},
    keywords="dims",
)
_PADDING = {"edge_padding_low": _LIST, "edge_padding_high": _LIST, "interior_padding": _LIST}
_define("pad", PrettyOp, "operand padding_value", _PADDING, keywords="low high interior")
_define(
    "dynamic_pad",
    PrettyOp,
    "operand padding_value edge_padding_low edge_padding_high interior_padding",
)

# Slices, gathers and scatters.
_define("slice", syntax.SliceSyntax, "operand", dict.fromkeys(syntax.SliceSyntax.IN_HEAD, _LIST))
_define("real_dynamic_slice", PrettyOp, "operand start_indices limit_indices strides")
_define(
    "dynamic_slice", PrettyOp, "operand *start_indices", {"slice_sizes": _LIST}, keywords="sizes"
)
_define("dynamic_update_slice", PrettyOp, "operand update *start_indices")
_GATHER, _SORTED = {"dimension_numbers": attr.GatherAttr}, {"indices_are_sorted": _NUMBER}
_define("gather", StablehloOp, "operand start_indices", {**_GATHER, "slice_sizes": _LIST}, _SORTED)
_define("dynamic_gather", StablehloOp, "operand start_indices slice_sizes", _GATHER, _SORTED)
_define(
    "scatter",
    StablehloOp,
    "*inputs",
    {"scatter_dimension_numbers": attr.ScatterAttr},
    {**_SORTED, "unique_indices": _NUMBER},
    results=_SOME,
    regions=1,
)

# Products.
_PRECISION = {"precision_config": ArrayAttr[attr.PrecisionAttr]}
_define("dot", syntax.DotSyntax, "lhs rhs", optional=_PRECISION)
_define(
    "dot_general",
    syntax.DotSyntax,
    "lhs rhs",
    {"dot_dimension_numbers": attr.DotAttr},
    {**_PRECISION, "algorithm": attr.DotAlgorithmAttr},
)
_GROUPS = {"feature_group_count": _NUMBER, "batch_group_count": _NUMBER}
_CONV = {"dimension_numbers": attr.ConvAttr, **_GROUPS}
_STEPS = dict.fromkeys(("window_strides", "lhs_dilation", "rhs_dilation", "window_reversal"), _LIST)
_define(
    "convolution",
    syntax.ConvolutionSyntax,
    "lhs rhs",
    _CONV,
    {**_STEPS, "padding": _DENSE, **_PRECISION},
)
_define("dynamic_conv", StablehloOp, "lhs rhs padding", _CONV, {**_STEPS, **_PRECISION})

# Ops with a scalar body.
_define(
    "reduce",
    region_syntax.ReduceSyntax,
    "*inputs",
    {"dimensions": _LIST},
    results=_SOME,
    regions=1,
)
_WINDOW = {"window_strides": _LIST, "padding": _DENSE}
_define(
    "reduce_window",
    StablehloOp,
    "*inputs",
    {"window_dimensions": _LIST},
    {**_WINDOW, "base_dilations": _LIST, "window_dilations": _LIST},
    results=_SOME,
    regions=1,
)
_define(
    "select_and_scatter",
    StablehloOp,
    "operand source init_value",
    {"window_dimensions": _LIST},
    _WINDOW,
    regions=2,
)
_define("map", StablehloOp, "*inputs", {"dimensions": _LIST}, regions=1)
_SORTING = {"dimension": _NUMBER, "is_stable": _NUMBER}
_define("sort", StablehloOp, "*inputs", optional=_SORTING, results=_SOME, regions=1)
_define("top_k", syntax.TopKSyntax, "operand", {"k": _NUMBER}, {"is_stable": _NUMBER}, results=2)

# Control and calls.
_define("return", syntax.ReturnSyntax, "*inputs", results=0, traits=[IsTerminator(), Pure()])
_define("if", StablehloOp, "pred", results=_ANY, regions=2)
_define("case", StablehloOp, "index", results=_ANY, regions=_SOME)
_define("while", region_syntax.WhileSyntax, "*inputs", results=_ANY, regions=2)
_define("optimization_barrier", syntax.BarrierSyntax, "*inputs", results=_SOME)
_define(
    "composite",
    syntax.CompositeSyntax,
    "*inputs",
    {"name": StringAttr, "decomposition": SymbolRefAttr},
    {"composite_attributes": DictionaryAttr, "version": _NUMBER},
    results=_ANY,
    traits=[],
)
_define(
    "custom_call",
    syntax.CustomCallSyntax,
    "*inputs",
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
_define("fft", PrettyOp, "operand", _FFT, keywords="type length")
_DISTRIBUTION = {"rng_distribution": attr.RngDistributionAttr}
_define("rng", PrettyOp, "a b shape", _DISTRIBUTION, keywords="distribution", traits=[])
_ALGORITHM = {"rng_algorithm": attr.RngAlgorithmAttr}
_define("rng_bit_generator", PrettyOp, "initial_state", _ALGORITHM, keywords="algorithm", results=2)
_SIDES = dict.fromkeys(("left_side", "lower", "unit_diagonal"), _NUMBER)
_define("triangular_solve", StablehloOp, "a b", {**_SIDES, "transpose_a": attr.TransposeAttr})

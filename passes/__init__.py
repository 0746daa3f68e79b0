"""Rewrites within one level, and all that is needed to write more.

The names here are public, and so are those of the packages `loop`, `task`, `vector` and `aie`, for
passes at those levels. The other modules are not.
"""

from typing import TYPE_CHECKING

from ..support.python.lazy import lazy_attributes

if TYPE_CHECKING:
    from xdsl.passes import ModulePass
    from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

    from .. import dialects
    from ..dialects.ccuo.composite import Composite
    from ..dialects.ccuo.contract import Elementwise, Pointwise
    from ..dialects.ccuo.graph import Graph, Tensor
    from ..dialects.ccuo.ops import operator
    from ..dialects.ccuo.tolerance import Tolerance
    from ..support.corrections.patterns import apply_patterns
    from ..support.errors import TegulaError
    from ..support.ir.ir_types import memref_type, spec_of, tensor_type
    from ..support.ir.rewriting import ancestors, ops_in
    from ..support.ir.watching import each_rewrite, explain, remark
    from ..support.sizes import (
        Size,
        at_most,
        exact_quotient,
        is_static,
        larger,
        require_at_most,
        require_equal,
        smaller,
        typical,
    )
    from ..support.tensors.elements import Element, TensorSpec
    from .conversion import Conversion
    from .graph.matching import constant, either, op, scalar, value
    from .graph.rules import Match, rule
    from .op_rules import Decline
    from .plugins import register

__all__ = [
    "Composite",
    "Conversion",
    "Decline",
    "Element",
    "Elementwise",
    "Graph",
    "Match",
    "ModulePass",
    "PatternRewriter",
    "Pointwise",
    "RewritePattern",
    "Size",
    "TegulaError",
    "Tensor",
    "TensorSpec",
    "Tolerance",
    "ancestors",
    "apply_patterns",
    "at_most",
    "constant",
    "dialects",
    "each_rewrite",
    "either",
    "exact_quotient",
    "explain",
    "is_static",
    "larger",
    "memref_type",
    "op",
    "op_type_rewrite_pattern",
    "operator",
    "ops_in",
    "register",
    "remark",
    "require_at_most",
    "require_equal",
    "rule",
    "scalar",
    "smaller",
    "spec_of",
    "tensor_type",
    "typical",
    "value",
]

__getattr__ = lazy_attributes(
    __name__,
    {
        "xdsl.passes": ["ModulePass"],
        "xdsl.pattern_rewriter": ["PatternRewriter", "RewritePattern", "op_type_rewrite_pattern"],
        "..": ["dialects"],
        "..dialects.ccuo.composite": ["Composite"],
        "..dialects.ccuo.contract": ["Elementwise", "Pointwise"],
        "..dialects.ccuo.graph": ["Graph", "Tensor"],
        "..dialects.ccuo.ops": ["operator"],
        "..dialects.ccuo.tolerance": ["Tolerance"],
        "..support.errors": ["TegulaError"],
        "..support.corrections.patterns": ["apply_patterns"],
        "..support.ir.ir_types": ["memref_type", "spec_of", "tensor_type"],
        "..support.ir.rewriting": ["ancestors", "ops_in"],
        "..support.tensors.elements": ["Element", "TensorSpec"],
        "..support.ir.watching": ["each_rewrite", "explain", "remark"],
        "..support.sizes": [
            "Size",
            "at_most",
            "exact_quotient",
            "is_static",
            "larger",
            "require_at_most",
            "require_equal",
            "smaller",
            "typical",
        ],
        ".conversion": ["Conversion"],
        ".graph.matching": ["constant", "either", "op", "scalar", "value"],
        ".graph.rules": ["Match", "rule"],
        ".op_rules": ["Decline"],
        ".plugins": ["register"],
    },
)


def __dir__() -> list[str]:
    return __all__

"""linalg's named ops. Each is a row: the axes of its operands, as for einsum, and its body.

The letters `d`, `h` and `w` are those of a sliding window. Such a letter stands for the loop `oh`
in the output, for the loop `kh` in the second operand, and for `oh * stride + kh * dilation` in
the first. A `*` is all axes of the output, or none for a scalar.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from xdsl.ir import SSAValue

from .payloads import UNARY, Payload

Body: TypeAlias = Callable[[Payload, Sequence[SSAValue]], SSAValue]
WINDOWED = "dhw"


class Row(NamedTuple):
    axes: str
    body: Body

    @property
    def terms(self) -> list[str]:
        return self.axes.replace("->", ",").split(",")

    @property
    def windows(self) -> list[str]:
        return [letter for letter in self.terms[-1] if letter in WINDOWED]

    @property
    def loops(self) -> list[str]:
        """Their labels. Those of the output's axes come first."""
        first, *others, output = self.terms
        summed = dict.fromkeys("".join([*others, first]))
        kept = [f"o{x}" if x in WINDOWED else x for x in output]
        return kept + [
            f"k{x}" if x in WINDOWED else x for x in summed if x in WINDOWED or x not in output
        ]


def _copy(payload: Payload, elements: Sequence[SSAValue]) -> SSAValue:
    return payload.cast(elements[0])


def _multiply_add(payload: Payload, elements: Sequence[SSAValue]) -> SSAValue:
    """A quantized op has the zero points of its factors as further inputs."""
    *inputs, accumulator = elements
    pairs = ([payload.cast(x) for x in inputs[first::2]] for first in (0, 1))
    factors = [payload.apply("sub", x, *zero) if zero else x for x, *zero in pairs]
    return payload.apply("add", accumulator, payload.apply("mul", *factors))


def _pooling(function: str) -> Body:
    return lambda payload, x: payload.apply(function, x[-1], payload.cast(x[0]))


def pointwise(function: str, *, casts: bool = False) -> Body:
    return lambda payload, x: payload.apply(
        function, *(map(payload.cast, x[:-1]) if casts else x[:-1])
    )


_PRODUCTS = {
    "dot": "k,k->",
    "matvec": "ik,k->i",
    "vecmat": "k,kj->j",
    "matmul": "ik,kj->ij",
    "matmul_transpose_a": "ki,kj->ij",
    "matmul_transpose_b": "ik,jk->ij",
    "mmt4d": "ikmp,jknp->ijmn",
    "quantized_matmul": "ik,kj,,->ij",
    "batch_matvec": "bik,bk->bi",
    "batch_vecmat": "bk,bkj->bj",
    "batch_matmul": "bik,bkj->bij",
    "batch_matmul_transpose_a": "bki,bkj->bij",
    "batch_matmul_transpose_b": "bik,bjk->bij",
    "batch_mmt4d": "bikmp,bjknp->bijmn",
    "batch_reduce_matmul": "bik,bkj->ij",
    "quantized_batch_matmul": "bik,bkj,,->bij",
    "conv_1d": "w,w->w",
    "conv_1d_ncw_fcw": "ncw,fcw->nfw",
    "conv_1d_nwc_wcf": "nwc,wcf->nwf",
    "conv_2d": "hw,hw->hw",
    "conv_2d_nchw_fchw": "nchw,fchw->nfhw",
    "conv_2d_ngchw_fgchw": "ngchw,fgchw->ngfhw",
    "conv_2d_ngchw_gfchw": "ngchw,gfchw->ngfhw",
    "conv_2d_ngchw_gfchw_q": "ngchw,gfchw,,->ngfhw",
    "conv_2d_nhwc_fhwc": "nhwc,fhwc->nhwf",
    "conv_2d_nhwc_fhwc_q": "nhwc,fhwc,,->nhwf",
    "conv_2d_nhwc_hwcf": "nhwc,hwcf->nhwf",
    "conv_2d_nhwc_hwcf_q": "nhwc,hwcf,,->nhwf",
    "conv_3d": "dhw,dhw->dhw",
    "conv_3d_ncdhw_fcdhw": "ncdhw,fcdhw->nfdhw",
    "conv_3d_ndhwc_dhwcf": "ndhwc,dhwcf->ndhwf",
    "conv_3d_ndhwc_dhwcf_q": "ndhwc,dhwcf,,->ndhwf",
    "depthwise_conv_1d_ncw_cw": "ncw,cw->ncw",
    "depthwise_conv_1d_nwc_wc": "nwc,wc->nwc",
    "depthwise_conv_1d_nwc_wcm": "nwc,wcm->nwcm",
    "depthwise_conv_2d_nchw_chw": "nchw,chw->nchw",
    "depthwise_conv_2d_nhwc_hwc": "nhwc,hwc->nhwc",
    "depthwise_conv_2d_nhwc_hwc_q": "nhwc,hwc,,->nhwc",
    "depthwise_conv_2d_nhwc_hwcm": "nhwc,hwcm->nhwcm",
    "depthwise_conv_2d_nhwc_hwcm_q": "nhwc,hwcm,,->nhwcm",
    "depthwise_conv_3d_ncdhw_cdhw": "ncdhw,cdhw->ncdhw",
    "depthwise_conv_3d_ndhwc_dhwc": "ndhwc,dhwc->ndhwc",
    "depthwise_conv_3d_ndhwc_dhwcm": "ndhwc,dhwcm->ndhwcm",
}
_POOLS = {
    "ncw": ("sum", "max"),
    "nchw": ("sum", "max"),
    "nwc": ("sum", "max", "min", "max_unsigned", "min_unsigned"),
    "nhwc": ("sum", "max", "min", "max_unsigned", "min_unsigned"),
    "ndhwc": ("sum", "max", "min"),
}
_FUNCTIONS = {"sum": "add", "max": "max_signed", "min": "min_signed"}  # Where the names differ.

ROWS: dict[str, Row] = {
    "fill": Row("->*", _copy),
    "copy": Row("*->*", _copy),
    "select": Row("*,*,*->*", pointwise("select")),
    "elemwise_unary": Row("*->*", pointwise("exp", casts=True)),
    "elemwise_binary": Row("*,*->*", pointwise("add", casts=True)),
    **{name: Row("*->*", pointwise(name)) for name in (*UNARY, "reciprocal", "square")},
    **{
        name: Row("*,*->*", pointwise(_FUNCTIONS.get(name, name)))
        for name in ("add", "sub", "mul", "div", "div_unsigned", "max", "min", "powf")
    },
    **{name: Row(axes, _multiply_add) for name, axes in _PRODUCTS.items()},
    **{
        f"pooling_{layout}_{kind}": Row(
            f"{layout},{''.join(x for x in layout if x in WINDOWED)}->{layout}",
            _pooling(_FUNCTIONS.get(kind, kind)),
        )
        for layout, kinds in _POOLS.items()
        for kind in kinds
    },
}

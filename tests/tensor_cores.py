"""Products for tensor cores, and instructions of a GPU as a user would write them."""

import numpy as np
from gpu_gemm import B, K, M, N, Product
from hypothesis import strategies as st

import tegula
from tegula import kernel
from tegula.backends.gpu.gemm_tiling import GemmTiling
from tegula.backends.gpu.instructions import Mma
from tegula.backends.gpu.tensor_tiling import is_possible
from tegula.support.devices.gpu import NAMED_GPUS
from tegula.support.sizes import Size
from tegula.support.tensors.elements import F16, F32

_SIZES = "rows", "columns", "depth", "thread_rows", "thread_columns", "parts"


def tiling(*sizes):
    return dict(zip(_SIZES, sizes, strict=True))


EXAMPLES = {
    "tails": Product(35, 40, 41, (), "bf16", fused=True, parameters=tiling(32, 32, 16, 2, 4, 1)),
    "along K": Product(33, 72, 70, (), "f16", "b", parameters=tiling(32, 64, 32, 4, 16, 1)),
    "all transposed": Product(36, 24, 12, (2, 1), "bf16", "abc"),
    "parts": Product(12, 150, 20, (2,), "i8", "ab", parameters=tiling(16, 32, 32, 2, 8, 3)),
    "unsigned": Product(17, 64, 32, element="ui8"),
    "indexed": Product(10, 20, 12, (5,), "f16", fused=True, indexed=True),
    "any sizes": Product(
        *(M, K, N, (B,), "bf16"),
        fused=True,
        sizes=(
            {"b": 2, "m": 33, "k": 41, "n": 18},
            {"b": 1, "m": 9, "k": 0, "n": 1},
            {"b": 0, "m": 9, "k": 5, "n": 9},
        ),
    ),
}


def stopped_before(module, step, device="sm_90"):
    tegula.apply(module, tegula.pipeline(f"gpu{{device={device}}}").stop(before=step))
    return module


def instructions_of(model):
    return {name for report in model.reports for x in report.launches for name in x.instructions}


def _is_possible(sizes):
    return is_possible(GemmTiling(**sizes, slices=1), Mma(F16, F16, F32), NAMED_GPUS["sm_90"])


@st.composite
def products(draw):
    extents = st.integers(17, 150) | st.sampled_from([32, 64, 128, 136])
    m, k, n = draw(extents), draw(extents), draw(extents)
    choices = [16, 32, 64, 128], [16, 32, 64, 128], [32, 64], [2, 4, 8], [4, 8, 16], [1, 1, 3]
    tilings = st.builds(tiling, *map(st.sampled_from, choices)).filter(_is_possible)
    product = Product(
        *(m, k, n, draw(st.sampled_from([(), (), (2,)]))),
        element=draw(st.sampled_from(["bf16", "f16", "i8", "ui8"])),
        transposed="".join(name for name in "abc" if draw(st.booleans())),
        fused=draw(st.booleans()),
        parameters=draw(st.just({}) | tilings),
    )
    if names := draw(st.sampled_from(["", "", "m", "k", "mkn"])):
        for name in names:
            setattr(product, name, Size.named(name))
        product.sizes = {"m": m, "k": k, "n": n}, {"m": 17, "k": 1, "n": 13}
    return product


def _difference(a, b, c):
    for j in kernel.loop("j", len(c)):
        c[j] = a[j] - b[j]


def subtracting(text="for (int j = 0; j < 4; j++) $c[j] = $a[j] - $b[j];", hardware=""):
    """A kernel of 64 numbers, in which each thread issues an instruction on four."""
    meaning = kernel.trace(_difference, *["4xf32"] * 3)
    record = kernel.Instruction("sub", meaning, [kernel.Form(hardware, text)])
    loops = kernel.trace(_difference, *["64xf32"] * 3).tile({"j": (8, 4)})
    return loops.tensorize("j.2", record).bind("j.0", "workgroup").bind("j.1", "thread")


def _reverse(shared, own):
    for t in kernel.loop("t", 32):
        own[t] = shared[31 - t]


def _reverse_rows(x, y):
    for group in kernel.loop("group", 1):
        shared, own = (kernel.buffer(name, (2, 32), "i32") for name in ("shared", "own"))
        for row, column in kernel.grid(row=2, column=32):
            shared[row, column] = x[row + group, column]
        for w, t in kernel.grid(w=2, t=32):
            own[w, t] = shared[w, 31 - t]
        for row, column in kernel.grid(row=2, column=32):
            y[row, column] = own[row, column]


def reversing(text="$own[0] = $shared[31 - get_local_id(0) % 32];"):
    """A kernel in which each of two subgroups issues an instruction on a fragment."""
    operands = [kernel.Operand(), kernel.Operand(fragment=True)]
    meaning = kernel.trace(_reverse, "32xi32", "32xi32")
    record = kernel.Instruction("reverse", meaning, [kernel.Form("", text)], operands=operands)
    loops = kernel.trace(_reverse_rows, "2x32xi32", "2x32xi32").tensorize("t", record)
    loops = loops.bind("group", "workgroup").bind("w", "subgroup")
    return loops.bind("row", "thread").bind("column", "thread")


def reversed_by(function):
    x, y = np.arange(64, dtype=np.int32).reshape(2, 32), np.zeros((2, 32), np.int32)
    function(x, y)
    return np.array_equal(y, x[:, ::-1])

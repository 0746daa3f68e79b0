"""The GPU's GEMM with NVIDIA's tensor cores as its inner product. `gemm.py` describes the rest.

    for each step through a slab
      all threads: load their fragments of A and B from local memory
      for each subgroup's rows and columns
        for each tile of 16 x 8 results: one instruction

A slab keeps the order that it has in global memory. If that is along K, `ldmatrix` loads its
fragments. Otherwise plain vectors do: a tile may be any 16 rows and 8 columns, so each thread is
given neighbouring ones, which also lets it store its results in vectors.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from xdsl.dialects import arith
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

from ...dialects.tile.loops import loops_around
from ...dialects.tile.memory import LoadOp, StoreOp
from ...passes.loop.body import local_buffers
from ...passes.loop.matmul_nest import MatmulNest, matmul_nest
from ...passes.loop.relabeling import with_labels
from ...passes.loop.schedule import Kernel
from ...passes.loop.schedule_catalog import PARAMETERS
from ...support.devices.gpu import LOCAL, SUBGROUP, THREAD, Gpu
from ...support.errors import TegulaError
from ...support.ir.ir_types import element_of, spec_of
from ...support.ir.labels import label_of
from ...support.ir.records import get_record
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import explain, remark
from ...support.tensors.elements import I8, U8, Element
from .gemm import in_versions, problem_of
from .gemm_steps import A, B, GemmSteps
from .gemm_tiling import GemmTiling, TilingModel
from .instructions import LOADS, PRODUCTS, QUAD, QUADS, Mma
from .tensor_tiling import PADDING_BYTES, cycles, derived

_FRAGMENTS = {A: "a.fragment", B: "b.fragment"}
_MOST_TILES = 4  # That interleave in a band of columns. A thread has two results in each.
_STEP = "mma.k.step"
_SUBGROUPS = "mma.i.subgroup", "mma.j.subgroup"


def schedule_tensor_gemm(kernel: Kernel, gpu: Gpu, *, may_flush: bool) -> Kernel | None:
    """Only for factors that the kernel itself widens from a type that the instructions take.

    Floats need `may_flush`: tensor cores truncate, and lose more bits of subnormal factors than the
    contract allows.
    """
    nest = matmul_nest(kernel.function)
    mma = nest and _types_of(nest)
    if not (nest and mma and PRODUCTS[mma].form_on(gpu)):
        return None
    if _accumulator(nest.update).is_float and not may_flush:
        explain(nest.update, "tensor cores truncate floats, so they need precision=bf16")
        return None
    asked = get_record(kernel.function, PARAMETERS, GemmTiling) or GemmTiling()
    if not (tiling := derived(asked, problem_of(nest), mma, gpu)):
        return None
    fastest = partial(derived, GemmTiling(), mma=mma, gpu=gpu)
    model = TilingModel(fastest, partial(cycles, mma=mma, gpu=gpu))
    try:
        return in_versions(nest, tiling, model, partial(_tiled, kernel, nest))
    except TegulaError as refusal:
        remark(kernel.function, f"this matmul runs without tensor cores: {refusal.message}")
        return None


def _tiled(kernel: Kernel, nest: MatmulNest, tiling: GemmTiling) -> Kernel:
    steps = GemmSteps(kernel, nest, tiling, tiling.threads)
    steps.block()
    steps.stage_operands(as_stored=True)
    steps.kernel = _TensorProduct(steps.kernel, tiling).scheduled()
    steps.pipeline()
    return steps.kernel


def _accumulator(update: StoreOp) -> Element:
    return spec_of(update.buffer).element.signless


def _types_of(nest: MatmulNest) -> Mma | None:
    product = nest.update.value.owner
    assert isinstance(product, Operation)
    elements: list[Element] = []
    for extension in (factor.owner for factor in product.operands):
        if not isinstance(extension, arith.ExtFOp | arith.ExtSIOp | arith.ExtUIOp):
            return None
        element = element_of(extension.input.type)
        elements.append(U8 if element == I8 and isinstance(extension, arith.ExtUIOp) else element)
    a, b = elements
    mma = Mma(a, b, _accumulator(nest.update))
    return mma if mma in PRODUCTS else None


class _TensorProduct:
    """Replaces `for i.1, j.1, k.1: total += A * B`, and deals out the results to match."""

    def __init__(self, kernel: Kernel, tiling: GemmTiling) -> None:
        (depth,) = kernel.loops("k.1")
        (update,), loads = ops_in(depth, StoreOp), {x.buffer: x for x in ops_in(depth, LoadOp)}
        a, b = (loads[kernel.buffers(name)[0]] for name in (A, B))
        self._is_depth_last = {
            name: load.expressions[-1].uses(depth.index) for name, load in ((A, a), (B, b))
        }
        self._mma = Mma(spec_of(a.buffer).element, spec_of(b.buffer).element, _accumulator(update))
        if self._mma not in PRODUCTS:
            raise TegulaError("a factor cannot stay in its narrow type")
        self._sums, self._tiling = label_of(update.buffer) or "", tiling
        self._tiles = min(tiling.thread_columns // 2, _MOST_TILES)
        self._bands = tiling.thread_columns // (2 * self._tiles)
        own = {loop.label.data: loop.index for loop in loops_around(update)}
        labels = {own[f"{name}.1"]: f"mma.{name}" for name in "ijk"}
        self._kernel = with_labels(kernel, labels, _FRAGMENTS.values())

    def scheduled(self) -> Kernel:
        self._split_product()
        self._deal_out_results()
        self._load_a()
        self._load_b()
        self._multiply()
        return self._kernel

    def _split(self, loop: str, outermost: str, inner: Mapping[str, int]) -> None:
        """Into loops that are called after it and these names."""
        kernel = self._kernel.tile({loop: list(inner.values())})
        names = {f"{loop}.{n}": f"{loop}.{name}" for n, name in enumerate([outermost, *inner])}
        labels = {x.index: new for old, new in names.items() for x in kernel.loops(old)}
        self._kernel = with_labels(kernel, labels)

    def _unroll(self, *loops: str) -> None:
        for loop in loops:
            self._kernel = self._kernel.unroll(loop)

    def _bind(self, loops: Iterable[str], to: str) -> None:
        for loop in loops:
            self._kernel = self._kernel.bind(loop, to)

    def _rows(self) -> dict[str, int]:
        """Of a subgroup. A quad of threads takes neighbouring rows only if it loads along them."""
        parts = {"own": self._tiling.thread_rows, "quad": QUADS}
        return parts if self._is_depth_last[A] else dict(reversed(parts.items()))

    def _split_product(self) -> None:
        self._split("mma.i", "subgroup", self._rows())
        self._split("mma.j", "subgroup", {"band": self._bands, "quad": QUADS, "tile": self._tiles})
        self._split("mma.k", "step", {"hi": 2, "mid": QUAD, "lo": self._mma.group})
        order = "mma.i.own", "mma.j.band", "mma.j.tile", "mma.i.quad", "mma.j.quad", "mma.k.mid"
        self._kernel = self._kernel.reorder(
            _STEP, *_SUBGROUPS, *order, "mma.k.hi", reassociate=True
        )

    def _deal_out_results(self) -> None:
        """The loops that set the sums to 0, and those that use them."""
        rows, columns = self._rows(), {"band": self._bands, "hi": QUAD, "run": 2 * self._tiles}
        self._split("i.1", "subgroup", rows)
        self._split("j.1", "subgroup", columns)
        threads = ["i.1.subgroup", "j.1.subgroup", "i.1.quad", "j.1.hi"]
        order = [*threads, "i.1.own", "j.1.band", "j.1.run"]
        self._kernel = self._kernel.reorder(*order).vectorize("j.1.run")
        self._bind(threads, THREAD)
        self._unroll("i.1.own", "j.1.band")
        kernel = self._kernel.split_axis(self._sums, 1, list(columns.values()))
        kernel = kernel.split_axis(self._sums, 0, list(rows.values()))
        axes = [f"i.1.{x}" for x in ("subgroup", *rows)] + [
            f"j.1.{x}" for x in ("subgroup", *columns)
        ]
        self._kernel = kernel.lay_out(self._sums, list(map(axes.index, order)))

    def _load_a(self) -> None:
        self._pad(A)
        if not self._is_depth_last[A]:
            self._load_vectors(A, "mma.i.quad", ["mma.i.own"])
        self._split("mma.i.own", "tile", {"hi": 2})
        if self._is_depth_last[A]:
            self._load_matrices(A, ["mma.i.own.tile"], "mma.i.quad", ["mma.k.hi", "mma.i.own.hi"])

    def _load_b(self) -> None:
        self._pad(B)
        if not self._is_depth_last[B]:
            self._load_vectors(B, "mma.j.quad", ["mma.j.band", "mma.j.tile"])
        self._split("mma.j.tile", "pair", {"half": 2})
        if self._is_depth_last[B]:  # The columns of a tile become neighbouring rows of the slab.
            self._kernel = self._kernel.split_axis(B, 0, [QUADS, self._tiles]).lay_out(
                B, [0, 2, 1, 3]
            )
            outer, matrices = ["mma.j.band", "mma.j.tile.pair"], ["mma.j.tile.half", "mma.k.hi"]
            self._load_matrices(B, outer, "mma.j.quad", matrices)

    def _pad(self, slab: str) -> None:
        self._kernel = self._kernel.lay_out(slab, padding=PADDING_BYTES // self._mma.a.size)
        for buffer in local_buffers(self._kernel, slab):
            buffer.level = StringAttr(LOCAL)

    def _stage(self, slab: str, layout: Sequence[str]) -> list[str]:
        """Gives the loops of the copy into the fragments."""
        fragment = _FRAGMENTS[slab]
        options = {"at": _STEP, "into": fragment}
        self._kernel = self._kernel.stage(slab, layout=layout, own_loops=True, copies=1, **options)
        return [f"{fragment}.{name}" for name in layout]

    def _load_vectors(self, slab: str, quad: str, own: Sequence[str]) -> None:
        threads = [*_SUBGROUPS, quad, "mma.k.mid"]
        *outer, along = self._stage(slab, [*threads, "mma.k.hi", "mma.k.lo", *own])
        self._kernel = self._kernel.vectorize(along)
        self._bind(outer[: len(threads)], THREAD)
        self._unroll(*outer[len(threads) :])

    def _load_matrices(
        self, slab: str, outer: Sequence[str], quad: str, matrices: Sequence[str]
    ) -> None:
        around = [*_SUBGROUPS, *outer]
        loops = self._stage(slab, [*around, quad, "mma.k.mid", *matrices, "mma.k.lo"])
        load = LOADS[self._mma.a if slab == A else self._mma.b]
        self._kernel = self._kernel.tensorize(loops[len(around)], load)
        self._bind(loops[: len(_SUBGROUPS)], SUBGROUP)
        self._unroll(*loops[len(_SUBGROUPS) : len(around)])

    def _multiply(self) -> None:
        self._split("mma.j.quad", "hi", {"lo": 2})
        tiles = "mma.i.own.tile", "mma.j.band", "mma.j.tile.pair", "mma.j.tile.half"
        kernel = self._kernel.reorder(*tiles, "mma.i.quad", "mma.i.own.hi")
        self._kernel = kernel.tensorize("mma.i.quad", PRODUCTS[self._mma])
        self._bind(_SUBGROUPS, SUBGROUP)
        self._unroll(_STEP, *tiles)

"""The GPU's GEMM with NVIDIA's tensor cores as its inner product. `gemm.py` describes the rest.

    for each piece of a slab's depth
      all threads: load their fragments of A and B from local memory
      for each subgroup's rows and columns
        for each step of the piece and each tile of 16 x 8 results: one instruction

An instruction does not mind which rows, columns and steps of K it is given, if its operands agree.
So each thread takes those that are neighbours in memory, and loads them in vectors. A slab then
stays in the order that it has in global memory, whichever that is.
"""

from collections.abc import Mapping, Sequence

from xdsl.dialects import arith
from xdsl.ir import Operation

from ...dialects.tile.loops import loops_around
from ...dialects.tile.memory import LoadOp, StoreOp
from ...passes.loop.matmul_nest import MatmulNest, matmul_nest
from ...passes.loop.relabeling import with_labels
from ...passes.loop.schedule import Kernel
from ...passes.loop.schedule_catalog import PARAMETERS
from ...support.devices.gpu import SUBGROUP, THREAD, Gpu
from ...support.errors import TegulaError
from ...support.ir.ir_types import element_of, spec_of
from ...support.ir.labels import label_of
from ...support.ir.records import get_record
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import remark
from ...support.tensors.elements import I8, U8, Element
from .gemm import problem_of
from .gemm_steps import A, B, GemmSteps
from .gemm_tiling import VECTOR_BYTES, GemmTiling
from .instructions import INSTRUCTIONS, QUAD, QUADS, Mma
from .tensor_tiling import derived, depth_of_thread, padding_of

_FRAGMENTS = {A: "a.fragment", B: "b.fragment"}
_BAND = 8  # Neighbouring results of one thread: a vector, if they are stored in 16 bits.
_PIECES = "mma.k.part", "mma.k.piece"
_SUBGROUPS = "mma.i.subgroup", "mma.j.subgroup"


def schedule_tensor_gemm(kernel: Kernel, gpu: Gpu) -> Kernel | None:
    """Only for factors that the kernel itself widens from a type that the instructions take."""
    nest = matmul_nest(kernel.function)
    mma = nest and _types_of(nest)
    if not (nest and mma and INSTRUCTIONS[mma].form_on(gpu)):
        return None
    asked = get_record(kernel.function, PARAMETERS, GemmTiling) or GemmTiling()
    if not (tiling := derived(asked, problem_of(nest), mma, gpu)):
        return None
    try:
        steps = GemmSteps(kernel, nest, tiling, tiling.threads)
        steps.block()
        steps.stage_operands(as_stored=True)
        steps.kernel = _TensorProduct(steps.kernel, tiling).scheduled()
        steps.pipeline()
    except TegulaError as refusal:
        remark(kernel.function, f"this matmul runs without tensor cores: {refusal.message}")
        return None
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
    mma = Mma(*elements, _accumulator(nest.update))
    return mma if mma in INSTRUCTIONS else None


class _TensorProduct:
    """Replaces `for i.1, j.1, k.1: total += A * B`, and deals out the results to match."""

    def __init__(self, kernel: Kernel, tiling: GemmTiling) -> None:
        (depth,) = kernel.loops("k.1")
        (update,), loads = ops_in(depth, StoreOp), {x.buffer: x for x in ops_in(depth, LoadOp)}
        a, b = (loads[kernel.buffers(name)[0]] for name in (A, B))
        self._is_depth_last = {
            name: load.expressions[-1].uses(depth.index) for name, load in ((A, a), (B, b))
        }
        self._mma = Mma(*(spec_of(x.buffer).element for x in (a, b)), _accumulator(update))
        if self._mma not in INSTRUCTIONS:
            raise TegulaError("a factor cannot stay in its narrow type")
        self._sums, self._tiling = label_of(update.buffer) or "", tiling
        self._band = min(tiling.thread_columns, _BAND)
        own = {loop.label.data: loop.index for loop in loops_around(update)}
        labels = {own[f"{name}.1"]: f"mma.{name}" for name in "ijk"}
        self._kernel = with_labels(kernel, labels, _FRAGMENTS.values())

    def scheduled(self) -> Kernel:
        self._split_product()
        self._deal_out_results()
        self._load_fragments(A, ["mma.i.quad"], ["mma.i.own"])
        self._load_fragments(B, ["mma.j.hi", "mma.j.lo"], ["mma.j.band", "mma.j.tile"])
        self._tensorize()
        return self._kernel

    def _split(self, loop: str, outermost: str, inner: Mapping[str, int]) -> None:
        """Into loops that are called after it and these names."""
        kernel = self._kernel.tile({loop: list(inner.values())})
        levels = enumerate([outermost, *inner])
        labels = {
            x.index: f"{loop}.{name}" for n, name in levels for x in kernel.loops(f"{loop}.{n}")
        }
        self._kernel = with_labels(kernel, labels)

    def _rows(self) -> dict[str, int]:
        """Of a subgroup. A quad takes neighbouring rows only if it loads along them."""
        parts = {"own": self._tiling.thread_rows, "quad": QUADS}
        return parts if self._is_depth_last[A] else dict(reversed(parts.items()))

    def _columns(self) -> dict[str, int]:
        """Of a subgroup. A thread's results in each band are neighbours, to be stored at once."""
        return {"band": self._tiling.thread_columns // self._band, "hi": QUAD}

    def _split_product(self) -> None:
        run = {"tile": self._band // 2, "lo": 2}
        run = run if self._is_depth_last[B] else dict(reversed(run.items()))
        self._split("mma.i", "subgroup", self._rows())
        self._split("mma.j", "subgroup", self._columns() | run)
        own = depth_of_thread(self._tiling, self._mma)
        vector = min(own, VECTOR_BYTES // self._mma.a.size)
        self._split("mma.k", "part", {"mid": QUAD, "piece": own // vector, "run": vector})
        inner = "mma.i.own", "mma.i.quad", "mma.j.band", "mma.j.tile", "mma.j.hi", "mma.j.lo", "mma.k.mid"
        self._kernel = self._kernel.reorder(*_PIECES, *_SUBGROUPS, *inner, reassociate=True)

    def _deal_out_results(self) -> None:
        """The loops that set the sums to 0, and those that use them."""
        rows, columns = self._rows(), self._columns() | {"run": self._band}
        self._split("i.1", "subgroup", rows)
        self._split("j.1", "subgroup", columns)
        threads = ["i.1.subgroup", "j.1.subgroup", "i.1.quad", "j.1.hi"]
        order = [*threads, "i.1.own", "j.1.band", "j.1.run"]
        kernel = self._kernel.reorder(*order)
        for name in threads:
            kernel = kernel.bind(name, THREAD)
        kernel = kernel.unroll("i.1.own").unroll("j.1.band").vectorize("j.1.run")
        kernel = kernel.split_axis(self._sums, 1, list(columns.values()))
        kernel = kernel.split_axis(self._sums, 0, list(rows.values()))
        axes = [
            f"{x}.{name}" for x, y in (("i.1", rows), ("j.1", columns)) for name in ("subgroup", *y)
        ]
        self._kernel = kernel.lay_out(self._sums, list(map(axes.index, order)))

    def _load_fragments(self, slab: str, quads: Sequence[str], own: Sequence[str]) -> None:
        """The threads that load at once reach different banks."""
        kernel, fragment, is_depth_last = self._kernel, _FRAGMENTS[slab], self._is_depth_last[slab]
        padding = padding_of(self._tiling, self._mma, is_depth_last=is_depth_last)
        if is_depth_last:
            kernel = kernel.lay_out(slab, padding=padding)
        else:  # The rows that the threads of a quad read become neighbours.
            kernel = kernel.split_axis(slab, 0, [QUAD, depth_of_thread(self._tiling, self._mma)])
            kernel = kernel.lay_out(slab, [0, 2, 1, 3], padding=padding)
        threads = [*_SUBGROUPS, *quads, "mma.k.mid"]
        *outer, along = [*own, "mma.k.run"] if is_depth_last else ["mma.k.run", *own]
        layout = [*threads, *outer, along]
        kernel = kernel.stage(slab, at=_PIECES[-1], layout=layout, into=fragment, own_loops=True)
        for name in threads:
            kernel = kernel.bind(f"{fragment}.{name}", THREAD)
        for name in outer:
            kernel = kernel.unroll(f"{fragment}.{name}")
        self._kernel = kernel.vectorize(f"{fragment}.{along}")

    def _tensorize(self) -> None:
        self._split("mma.i.own", "tile", {"hi": 2})
        self._split("mma.k.run", "step", {"hi": 2, "lo": self._mma.group})
        tiles = "mma.k.run.step", "mma.i.own.tile", "mma.j.band", "mma.j.tile"
        rows, columns = ("mma.i.quad", "mma.i.own.hi"), ("mma.j.hi", "mma.j.lo")
        depth = "mma.k.mid", "mma.k.run.hi", "mma.k.run.lo"
        kernel = self._kernel.reorder(
            *_SUBGROUPS, *tiles, *rows, *columns, *depth, reassociate=True
        )
        kernel = kernel.tensorize(rows[0], INSTRUCTIONS[self._mma])
        for name in _SUBGROUPS:
            kernel = kernel.bind(name, SUBGROUP)
        for name in *_PIECES, *tiles:
            kernel = kernel.unroll(name)
        self._kernel = kernel

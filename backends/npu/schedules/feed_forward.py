"""The family for a feed-forward block: products in one kernel, whose hidden values stay in L1.

    for last.i across all cores     each has rows of its own, and all get the same weights
      the rows of the input come, and are laid out in blocks
      for up.j.0                    a tile of the hidden values
        the same for the gate, if there is one
        for up.k.0                  a tile of the weight comes, and is multiplied
        the epilogue
      for last.j.0                  a tile of the results, likewise

Each row of cores reads all the weights for each of its rounds, so this pays for narrow blocks.
"""

import dataclasses
import functools
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from ....dialects.program.npu_overlay import Overlay
from ....dialects.task.ops import ANCHOR
from ....dialects.tile.indexed import variable
from ....dialects.tile.loops import ForOp, loops_around
from ....dialects.tile.memory import AccessOp, BufferOp, LoadOp, StoreOp
from ....passes.aie.costs.chain_time import (
    ChainedProduct,
    ChainTiling,
    ProductChain,
    best_tiling,
)
from ....passes.aie.costs.overlay_time import LANES
from ....passes.aie.costs.product_tiles import ProductOperand
from ....passes.aie.costs.products import matrix_instruction
from ....passes.loop.packing import PackFactor, before_extension, ops_behind, summed_products
from ....passes.loop.relabeling import with_labels
from ....passes.loop.schedule import Kernel
from ....support.devices.npu import Npu
from ....support.ir.ir_types import spec_of
from ....support.ir.locations import error_at
from ....support.ir.rewriting import ops_in
from ....support.sizes import is_static
from ....support.tensors.elements import BF16
from .microkernel import BlockProduct, multiply_in_blocks
from .product_parts import (
    argument_accesses,
    argument_position,
    constant_arguments,
    cycles_per_element,
    described,
)
from .prologues import with_simple_prologue
from .steps import on_overlay, vectorized

_NAMES = "gate", "up", "last"


class _ChainNest(NamedTuple):
    """`for i, j: total = sum over k of a[i, k] * b[k, j]`, and then the ops of an epilogue."""

    loops: dict[str, ForOp]
    total: SSAValue
    a: LoadOp
    factor: list[Operation]
    """The ops that make A, beginning with its load."""
    b: LoadOp
    epilogue: list[Operation]

    @property
    def handed_on(self) -> list[AccessOp]:
        """What the epilogue reads from other nests, and writes for them."""
        accesses = (op for op in self.epilogue if isinstance(op, AccessOp))
        return [x for x in accesses if _is_local(x) and x.buffer is not self.total]

    def is_at(self, access: AccessOp, axes: str) -> bool:
        return list(access.expressions) == [variable(self.loops[x].index) for x in axes]


def _is_local(access: AccessOp) -> bool:
    return isinstance(access.buffer.owner, BufferOp)


def _chain_nest(outermost: ForOp) -> _ChainNest | None:
    loops, products = ops_in(outermost, ForOp), summed_products(outermost)
    if len(loops) != 3 or len(products) != 1 or loops_around(products[0]) != loops:
        return None
    (i, j, k), factors = loops, [before_extension(x) for x in products[0].operands]
    factor, b = ops_behind(factors[0][0], k), factors[1][0].owner
    a, *others = [op for op in factor if isinstance(op, LoadOp)] or [None]
    if not (a and isinstance(b, LoadOp)) or others or a.mask or b.mask:
        return None
    is_whole = all(is_static(x.trips) and x.trips and not x.conditions for x in loops)
    is_product = a.is_invariant_in(j) and b.is_invariant_in(i) and i.only_loop is j
    if not (is_whole and is_product and all(element == BF16 for _, element in factors)):
        return None
    (update,), ops = ops_in(k, StoreOp), list(j.block.ops)
    axes = dict(zip("ijk", loops, strict=True))
    return _ChainNest(axes, update.buffer, a, factor, b, ops[ops.index(k) + 1 :])


def _hands_on(nests: list[_ChainNest]) -> bool:
    """Whether a gate goes only to the next epilogue, and what that makes only to the last A."""
    *wide, last = nests
    received: list[SSAValue] = []
    for nest in wide:
        loads, store = nest.handed_on[:-1], next(reversed(nest.handed_on), None)
        stores = ops_in(nest.loops["j"], StoreOp)  # To clear the sum, to add to it, to hand it on.
        if not isinstance(store, StoreOp) or len(stores) != 3:
            return False
        is_in_place = all(nest.is_at(x, "ij") for x in nest.handed_on)
        if _is_local(nest.a) or not is_in_place or [x.buffer for x in loads] != received:
            return False
        received = [store.buffer]
    shapes = {spec_of(store.buffer).shape for nest in wide for store in nest.handed_on}
    hidden = last.loops["i"].trips, last.loops["k"].trips
    is_last = received == [last.a.buffer] and last.is_at(last.a, "ik") and not last.handed_on
    is_last = is_last and last.factor == [last.a]
    return is_last and shapes == {hidden} and len({x.loops["k"].trips for x in wide}) == 1


def match_feed_forward(kernel: Kernel, npu: Npu) -> "FeedForwardMapping | None":
    """For two or three products of bf16, of which the last takes what the others make."""
    if ANCHOR in kernel.function.attributes or len(summed_products(kernel.function)) < 2:
        return None
    kernel = with_simple_prologue(kernel)
    outermost = [op for op in kernel.function.body.ops if isinstance(op, ForOp)]
    nests = [nest for nest in map(_chain_nest, outermost) if nest]
    if len(nests) != len(outermost) or len(nests) not in (2, 3) or not _hands_on(nests):
        return None
    constants = constant_arguments(kernel.function)
    mac = matrix_instruction(kernel.function, BF16, npu)
    if any(_is_local(x.b) or argument_position(x.b) not in constants for x in nests):
        raise error_at(outermost[0], "a feed-forward block needs constant weights")
    named = dict(zip(_NAMES[-len(nests) :], nests, strict=True))
    operands = {name: _operands(nest, constants) for name, nest in named.items()}
    *wide, last = (_described(nest, operands[name], constants, npu) for name, nest in named.items())
    results = tuple(x for (_, is_result), x in operands["last"].items() if is_result)
    chain = ProductChain(nests[-1].loops["i"].trips, tuple(wide), last, results, mac)

    wanted: dict[SSAValue, str] = {}
    for name, nest in named.items():
        wanted |= {loop.index: f"{name}.{axis}" for axis, loop in nest.loops.items()}
        wanted |= {x.buffer: name for x in nest.handed_on[-1:]} | {nest.total: f"{name}.total"}
    positions = {name: {key: x for (key, _), x in own.items()} for name, own in operands.items()}
    return FeedForwardMapping(with_labels(kernel, wanted), chain, positions, npu)


def _operands(
    nest: _ChainNest, constants: Collection[int]
) -> dict[tuple[int, bool], ProductOperand]:
    """Those of the epilogue, by their position and by whether they are results."""
    accesses = argument_accesses(nest.epilogue)
    return {
        (argument_position(x), isinstance(x, StoreOp)): described(x, nest.loops, constants)
        for x in accesses
    }


def _described(
    nest: _ChainNest,
    operands: Mapping[tuple[int, bool], ProductOperand],
    constants: Collection[int],
    npu: Npu,
) -> ChainedProduct:
    source = None if _is_local(nest.a) else described(nest.a, nest.loops, constants)
    if source and nest.factor != [nest.a]:
        source = dataclasses.replace(source, cycles=cycles_per_element(nest.factor, npu))
    others = tuple(x for (_, is_result), x in operands.items() if not is_result)
    k, n = (nest.loops[axis].trips for axis in "kj")
    return ChainedProduct(k, n, source, others, cycles_per_element(nest.epilogue, npu))


class FeedForwardMapping:
    """`operands` has those of each product's epilogue, by position."""

    def __init__(
        self,
        kernel: Kernel,
        chain: ProductChain,
        operands: Mapping[str, Mapping[int, ProductOperand]],
        npu: Npu,
    ) -> None:
        self._kernel, self._mac, self._operands, self._npu = kernel, chain.mac, operands, npu
        self.best = functools.cache(functools.partial(best_tiling, chain, npu=npu))

    def overlays(self) -> Iterable[Overlay]:
        return Overlay(), Overlay(4096, 2048, 1024)

    def seconds(self, overlay: Overlay) -> float:
        return self.best(overlay)[0]

    def scheduled(self, overlay: Overlay) -> Kernel:
        if (tiling := self.best(overlay)[1]) is None:
            raise error_at(self._kernel.function, "the rows of this block do not fit a core")
        kernel = self._tiled(tiling)
        for name in self._operands:
            kernel = self._multiplied(self._with_operands(kernel, name), name)
        return on_overlay(vectorized(kernel, self._npu), overlay)

    def _tiled(self, tiling: ChainTiling) -> Kernel:
        """Each product's tile is then `NAME.row` by `NAME.column`, in steps of `NAME.step`."""
        kernel = self._kernel.tile({"last.i": (tiling.columns, tiling.rows, tiling.m)})
        kernel = kernel.reorder("last.i.1", "last.i.2", "last.i.0").fuse("up", at="last.i.0")
        kernel = kernel.tile({"up.j": tiling.wide.n}).reorder("up.j.0", "up.i")
        if "gate" in self._operands:
            kernel = kernel.fuse("gate", at="up.j.0")
            kernel = _in_steps(kernel, "gate", "gate.i", "gate.j", tiling.wide.k)
        kernel = _in_steps(kernel, "up", "up.i", "up.j.1", tiling.wide.k)
        kernel = kernel.tile({"last.j": tiling.last.n}).reorder("last.j.0", "last.i.3")
        kernel = _in_steps(kernel, "last", "last.i.3", "last.j.1", tiling.last.k)
        return kernel.bind("last.i.1", "columns").bind("last.i.2", "rows")

    def _with_operands(self, kernel: Kernel, name: str) -> Kernel:
        """Vectors come once, and matrices a tile at a time."""
        tiles = "last.j.0" if name == "last" else "up.j.0"
        for key, operand in self._operands[name].items():
            at = tiles if "i" in operand.axes else "last.i.2"
            (row,), (column,) = (kernel.loops(f"{name}.{x}") for x in ("row", "column"))
            (access,) = (x for x in argument_accesses([row]) if argument_position(x) == key)
            loops = loops_around(access, kernel.loops(at)[0])
            layout = [x.label.data for x in loops if not access.is_invariant_in(x)]
            into = f"{name}.operand{key}"
            kernel = kernel.stage(
                key, at=at, only=column.label.data, layout=layout, into=into, own_loops=True
            )
        return kernel.vectorize(f"{name}.column", LANES)

    def _multiplied(self, kernel: Kernel, name: str) -> Kernel:
        i, j, k = (f"{name}.{axis}" for axis in ("m", "n", "k.1"))
        a, b = "up" if name == "last" else f"{name}.a", f"{name}.b"
        if name != "last":
            kernel = kernel.apply(PackFactor(i, "up.j.0", a))
        # Loops that follow the blocks let the weight be packed so at compile time.
        _, s, t = self._mac.shape
        kernel = kernel.apply(PackFactor(j, i, b)).tile({f"{b}.{j}": t}).tile({f"{b}.{k}": s})
        if kernel.loops(i)[0].conditions:
            kernel = kernel.round_up(i)
        return multiply_in_blocks(kernel, BlockProduct(i, j, k, a, b, f"{name}.total"), self._mac)


def _in_steps(kernel: Kernel, name: str, i: str, j: str, depth: int) -> Kernel:
    """The nests that clear the sums, add to them and finish them get labels of their own."""
    kernel = kernel.tile({f"{name}.k": depth}).reorder(f"{name}.k.0", i, j, f"{name}.k.1")
    loops = [*kernel.loops(i), *kernel.loops(j)]
    labels = (f"{name}.{x}" for x in ("clear.row", "m", "row", "clear.column", "n", "column"))
    return with_labels(kernel, {x.index: label for x, label in zip(loops, labels, strict=True)})

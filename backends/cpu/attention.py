"""The CPU's schedule for attention.

    for b, h, block on threads          a block of queries, one in each lane of some vectors
      for keys                          a block of keys and of values, each packed and widened
        for qk.lane.0, qk.row.0         a microkernel: the scores of a few keys
        the online softmax
        for pv.lane.0, pv.row.0         a microkernel: a few rows of the weighted sums

Nothing is summed across lanes, and keys and values need no transposing. A few queries, as in
decoding, go one at a time instead, with vectors along their width. If their number varies by call,
the kernel has both schedules and a test. Products of bf16 run on `dot.bf16` or in tile
registers, where those are faster.
"""

import math
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.ir import BlockArgument, SSAValue

from ...dialects.task.ops import ANCHOR
from ...dialects.tile.blocks import BLOCKS_OF
from ...dialects.tile.indexed import variable
from ...dialects.tile.loops import ForOp, loops_around
from ...dialects.tile.memory import BufferOp, LoadOp, StoreOp
from ...dialects.tile.work import MIN_THREADED_WORK, work_in
from ...passes.loop.editing import capped
from ...passes.loop.generic import schedule_generically
from ...passes.loop.relabeling import with_labels
from ...passes.loop.schedule import Kernel
from ...support.devices.cpu import Cpu
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.labels import label_of
from ...support.ir.records import get_text
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import explain
from ...support.maths.shapes import ceil_div
from ...support.sizes import is_static, lower_bound, typical, upper_bound
from ...support.tensors.elements import BF16
from .amx import SIDE
from .tile_attention import pays_in_tiles, product_in_tiles, tile_block_sizes
from .transposes import transposed, transposition_in
from .vector_attention import ROWS, pays_in_dots, product_in_dots, product_in_vectors

_MOST_QUERIES, _MOST_KEYS = 64, 96
_BLOCK_BYTES = 256 * 1024  # With wide heads blocks shrink to this, to stay in L2 and on the stack.
_FEW_QUERIES = 4  # Below this, each goes alone.
_FEW = "few"  # The version of the kernel for those.
_KEYS_FOR_ONE_QUERY, _KEYS_AHEAD = 256, 16
_MANY_QUERIES = 256  # Up to this, idle lanes in the last block cost more than small blocks do.
_FACTORS = {"qk": "queries", "pv": "weights"}  # Those that have a column for each query.
_LEAST_WORK = 8 * MIN_THREADED_WORK  # That repays compiling microkernels.


class _Product(NamedTuple):
    """`update` adds to the element [row, lane], once in each iteration of `step`."""

    update: StoreOp
    row: ForOp
    lane: ForOp
    step: ForOp


def _products(kernel: Kernel) -> tuple[_Product, _Product] | None:
    """Keys times queries, and values times weights. None unless both have a loop over queries."""
    if get_text(kernel.function, ANCHOR) not in ("attention", "flash_attention"):
        return None
    # The other nests are stages that are fused before or after it, such as a norm of the keys.
    nests = (op for op in kernel.function.body.ops if isinstance(op, ForOp))
    return next(filter(None, (_products_in(x) for x in nests if x.label.data != _FEW)), None)


def _products_in(nest: ForOp) -> tuple[_Product, _Product] | None:
    sums = (store for store in ops_in(nest, StoreOp) if store.combiner == "add")
    updates = [op for op in sums if isinstance(op.value.owner, arith.MulfOp)]
    if len(updates) != 2 or any(len(loops_around(op)) < 3 for op in updates):
        return None
    qk, pv = updates
    *outer, lane = loops_around(pv)[-3:]
    row, step = sorted(outer, key=pv.is_invariant_in)
    if pv.expressions != (variable(row.index), variable(lane.index)):
        return None
    return _Product(qk, *loops_around(qk)[-3:]), _Product(pv, row, lane, step)


def _narrow_factor(product: _Product) -> SSAValue | None:
    """The buffer of the queries or of the weights, if they are in bf16."""
    loads = (op for op in ops_in(product.lane, LoadOp) if not op.is_invariant_in(product.lane))
    buffers = (load.buffer for load in loads if not load.is_invariant_in(product.step))
    return next((buffer for buffer in buffers if spec_of(buffer).element == BF16), None)


def _labelled(kernel: Kernel, qk: _Product, pv: _Product) -> Kernel:
    wanted = {pv.update.buffer: "sums"}
    if _narrow_factor(qk):
        stores = (op for op in qk.lane.block.ops if isinstance(op, StoreOp))
        wanted |= {
            op.buffer: "score" if op.buffer is qk.update.buffer else "scores" for op in stores
        }
    for name, product in ("qk", qk), ("pv", pv):
        wanted[product.row.index] = f"{name}.row"
        wanted[product.lane.index] = f"{name}.lane"
        wanted[product.step.index] = f"{name}.step"
        if factor := _narrow_factor(product):
            wanted[factor] = _FACTORS[name]
    blocks = [loop.index for loop in loops_around(pv.update) if BLOCKS_OF in loop.attributes]
    wanted.update(zip(blocks, ("block", "keys"), strict=False))
    return with_labels(kernel, wanted, ["registers"])


def _block(extent: int, most: float, unit: int) -> int:
    """The size, in whole `unit`s, of equal blocks that cover `extent` and are not above `most`."""
    if not is_static(extent):
        return unit * max(int(most // unit), 1)
    units = ceil_div(max(extent, 1), unit)
    return unit * math.ceil(units / math.ceil(units / max(most // unit, 1)))


def _block_sizes(queries: int, keys: int, row_bytes: int) -> tuple[int, int]:
    """How many queries and keys to take at a time. `row_bytes` are a key's and its value's."""
    fraction = _BLOCK_BYTES / max(row_bytes * (_MOST_QUERIES + _MOST_KEYS), _BLOCK_BYTES)
    key_unit = 2 if is_static(keys) else ROWS  # Equal blocks, of pairs for `dot.bf16`.
    if not is_static(queries):
        most = _MOST_QUERIES if typical(queries) > _MANY_QUERIES else _MOST_QUERIES // 2
        rows = _block(queries, min(most, fraction * _MOST_QUERIES), 16)
        return rows, _block(keys, fraction * _MOST_KEYS, key_unit)
    unit = 16 if queries > 8 else 8
    rows, wide = (_block(queries, fraction * _MOST_QUERIES * n, unit) for n in (1, 2))
    if -queries % wide < -queries % rows:  # Fewer lanes are idle.
        return wide, _block(keys, fraction * _MOST_KEYS * 0.75, key_unit)
    return rows, _block(keys, fraction * _MOST_KEYS, key_unit)


def block_attention(kernel: Kernel, cpu: Cpu) -> Kernel:
    """Take queries and keys in blocks, and pack keys and values. Other kernels stay as they are."""
    if not (products := _products(kernel)):
        return kernel
    qk, pv = products
    if sum(BLOCKS_OF in loop.attributes for loop in loops_around(pv.update)) != 2:
        return kernel
    row_bytes = (qk.step.trips + pv.row.trips) * spec_of(pv.update.buffer).element.size
    kernel, queries, keys = _labelled(kernel, qk, pv), qk.lane.trips, qk.row.trips
    narrow = [name for name, x in zip(_FACTORS, products, strict=True) if _narrow_factor(x)]
    in_tiles = narrow if pays_in_tiles(cpu, queries, keys, qk.step.trips) else []
    if not (pays_in_tiles(cpu, queries, keys, pv.row.trips) and pv.row.trips % SIDE == 0):
        in_tiles = [name for name in in_tiles if name != "pv"]
    in_dots = upper_bound(queries) >= _FEW_QUERIES and pays_in_dots(cpu, qk.step.trips)
    in_bf16 = narrow if in_dots else in_tiles
    for name in (name for name in narrow if name not in in_bf16):
        kernel = kernel.widen(_FACTORS[name], "f32")
    if upper_bound(queries) < _FEW_QUERIES:
        return _one_query_at_a_time(kernel, keys, "")
    if lower_bound(queries) < _FEW_QUERIES:
        try:
            versions = kernel.specialize(f"{queries} < {_FEW_QUERIES}", into=_FEW)
            kernel = _one_query_at_a_time(versions, keys, f"{_FEW}.")
        except TegulaError as refusal:
            explain(kernel.function, f"a few queries get no version: {refusal.message}")
    if in_tiles:
        sizes = tile_block_sizes(queries, keys)
    else:
        sizes = _block_sizes(queries, keys, typical(row_bytes))
    kernel = kernel.block(dict(zip(("block", "keys"), sizes, strict=True)))
    with suppress(TegulaError):  # Keys that are one constant need no packing.
        # Blocks that are cut to fit the keys may as well run whole, with no tail.
        pads = is_static(keys) and not in_tiles
        kernel = kernel.hoist(
            "qk.lane", before="qk.row", into="keys", pad=pads, narrow=bool(in_bf16)
        )
    if "pv" in in_tiles:
        kernel = kernel.reorder("pv.row", "pv.step")
        return kernel.hoist("pv.lane", before="pv.row", into="values", narrow=True)
    return kernel.hoist("pv.lane", before="pv.step", into="values", narrow="pv" in in_bf16)


def _one_query_at_a_time(kernel: Kernel, keys: int, prefix: str) -> Kernel:
    """Its vectors run along the keys, as a mask's own rows do, so no mask is transposed."""
    block = _block(keys, _KEYS_FOR_ONE_QUERY, 8)
    kernel = kernel.block({f"{prefix}block": 1, f"{prefix}keys": block})
    masks = (op.result for op in kernel.function.body.ops if isinstance(op, BufferOp))
    for label in dict.fromkeys(filter(None, map(label_of, masks))):
        with suppress(TegulaError):
            kernel = kernel.inline(label) if label.startswith(prefix) else kernel
    return _prefetched(_prefetched(kernel, f"{prefix}qk.row"), f"{prefix}pv.step")


def _prefetched(kernel: Kernel, over_keys: str) -> Kernel:
    """Between two steps of a decoder, its weights push its keys and values out of the caches."""
    loads = (load for loop in kernel.loops(over_keys) for load in ops_in(loop, LoadOp))
    for operand in {load.buffer.index for load in loads if isinstance(load.buffer, BlockArgument)}:
        with suppress(TegulaError):  # A view need not advance evenly.
            kernel = kernel.prefetch(operand, over_keys, _KEYS_AHEAD)
    return kernel


def is_blocked_attention(kernel: Kernel) -> bool:
    """Whether it takes queries in blocks, and has enough work to repay a schedule of its own."""
    if not (products := _products(kernel)):
        return False
    qk, pv = products
    is_empty = 0 in (qk.step.trips, pv.row.trips)
    return not is_empty and upper_bound(work_in(loops_around(pv.update)[0])) >= _LEAST_WORK


def _copies(kernel: Kernel, pv: _Product) -> list[ForOp]:
    """The nests that bring masks and queries in, and results out."""
    main, scope = loops_around(pv.update)[0], pv.update.buffer.owner.parent_op()
    assert isinstance(scope, ForOp)
    masks = takewhile(lambda op: op is not main, kernel.function.body.ops)
    return [op for op in (*masks, *scope.block.ops) if isinstance(op, ForOp)]


def schedule_attention(kernel: Kernel, cpu: Cpu) -> Kernel:
    """For one that `is_blocked_attention`."""
    found = _products(kernel)
    assert found is not None
    kernel = _labelled(kernel, *found)
    qk, pv = _products(kernel) or found
    transpositions = list(filter(None, map(transposition_in, _copies(kernel, pv))))
    lanes = cpu.vector_bytes // spec_of(pv.update.buffer).element.size
    columns = capped(qk.lane.trips, cpu.vector_registers // 8 * lanes)
    in_dots = pays_in_dots(cpu, qk.step.trips)
    if not _narrow_factor(qk):
        kernel = product_in_vectors(kernel, "qk", columns)
    elif in_dots:
        kernel = product_in_dots(kernel, "qk", columns)
    else:
        kernel = kernel.accumulate_in_place("score")
        kernel = product_in_tiles(kernel, "qk", "keys", "queries", "scores", b_at="block")
    if not _narrow_factor(pv):
        kernel = product_in_vectors(kernel, "pv", columns)
    elif in_dots:
        kernel = product_in_dots(kernel, "pv", columns)
    else:
        transpositions += filter(None, map(transposition_in, kernel.loops("values.pv.row")))
        kernel = product_in_tiles(kernel, "pv", "values", "weights", "sums", b_at="keys")
    for transposition in transpositions:
        with suppress(TegulaError):
            kernel = transposed(kernel, transposition)
    return schedule_generically(kernel, cpu, reassociate=True)

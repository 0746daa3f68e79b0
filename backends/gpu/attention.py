"""The GPU's schedule for attention: FlashAttention (Dao and others, 2022), and one for decoding.

    for batch, head, block on work-groups     its queries are in local memory
      for keys                                a block of keys and of values, read into registers
        the keys go to local memory
        qk                                    each thread has a tile of the scores in registers
        the online softmax                    the threads of a row meet for its peak and its sum
        the weights, and the values in the keys' place, go to local memory
        pv                                    each thread has a tile of the sums in registers

With a few queries nothing would be reused. Each then has a work-group of its own, whose threads
spread over the keys and the channels, and multiply what they have read themselves. If the number
of queries varies by call, the kernel has both schedules and a test.
"""

from contextlib import suppress
from dataclasses import astuple, dataclass, replace

from xdsl.ir import BlockArgument

from ...dialects.tile.loops import loops_around
from ...dialects.tile.memory import BufferOp, LoadOp
from ...passes.gpu.work_groups import OnWorkGroups
from ...passes.loop.schedule import Kernel
from ...passes.loop.schedule_catalog import PARAMETERS
from ...passes.loop.spreading import SpreadNest
from ...passes.loop.storage import LayOut, ShareStorage
from ...support.devices.gpu import THREAD, Gpu
from ...support.errors import TegulaError
from ...support.ir.ir_types import spec_of
from ...support.ir.labels import label_of
from ...support.ir.records import get_record
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import remark
from ...support.sizes import is_static, lower_bound, typical, upper_bound
from .attention_blocking import (
    FEW_QUERIES,
    HeadBlocking,
    Heads,
    blocking_for_many,
    blocking_for_one,
    padding_for,
    row_layout,
    run_for,
)
from .attention_nests import GRID, LabelledAttention, labelled_attention

_FEW = "few"  # The version of the kernel for a few queries.
_STEPS = 4  # Of a product, whose factors then come from local memory as vectors.
_ACROSS_THREADS = 8  # That share a reduction over a block's queries.


def schedule_attention(kernel: Kernel, gpu: Gpu) -> Kernel | None:
    """None for any other kernel, and for heads that are empty or of a width that varies by call."""
    if not (found := labelled_attention(kernel)):
        return None
    heads = found.heads
    if not is_static(heads.width, heads.value_width) or min(map(upper_bound, heads)) < 1:
        return None
    asked = get_record(kernel.function, PARAMETERS, HeadBlocking)
    try:
        return _scheduled(found, gpu, asked or HeadBlocking())
    except TegulaError as refusal:  # What is fused around it may be beyond the analysis.
        if asked:
            raise
        remark(kernel.function, f"this attention gets only the generic schedule: {refusal.message}")
        return None


def _scheduled(found: LabelledAttention, gpu: Gpu, asked: HeadBlocking) -> Kernel:
    """Parameters are for the version that fits their `queries`, or else the typical sizes."""
    kernel, heads, derived = _with_plain_operands(found), found.heads, HeadBlocking()
    is_for_one = asked.queries == 1 if asked.queries else typical(heads.queries) < FEW_QUERIES
    if not lower_bound(heads.queries) < FEW_QUERIES <= upper_bound(heads.queries):
        versions = {"": (blocking_for_one if is_for_one else blocking_for_many)(heads, gpu, asked)}
    else:
        few, many = (asked, derived) if is_for_one else (derived, asked)
        kernel = kernel.specialize(f"{heads.queries} < {FEW_QUERIES}", into=_FEW)
        versions = {
            f"{_FEW}.": blocking_for_one(heads, gpu, few),
            "": blocking_for_many(heads, gpu, many),
        }
    for prefix, blocking in versions.items():
        version = _AttentionSteps(kernel, prefix, heads, blocking)
        version.block()
        if blocking.queries == 1:
            version.one_query()
        else:
            version.tiles(found.weights)
        kernel = version.on_work_groups()
    return kernel


def _with_plain_operands(found: LabelledAttention) -> Kernel:
    """Threads run along the keys, so no mask is transposed. No product takes bf16 as it is."""
    kernel = found.kernel
    loads = (load for loop in kernel.loops("softmax.key") for load in ops_in(loop, LoadOp))
    buffers = (x.buffer for x in loads if x.buffer.owner.parent_op() is kernel.function)
    for label in dict.fromkeys(label_of(x) for x in buffers if isinstance(x.owner, BufferOp)):
        with suppress(TegulaError):  # Another operator's result stays in its buffer.
            kernel = kernel.inline(label or "")
    wide = spec_of(kernel.buffers("scores")[0]).element
    for name in "queries", found.weights:
        if spec_of(kernel.buffers(name)[0]).element != wide:
            kernel = kernel.widen(name, wide.name)
    return kernel


@dataclass
class _AttentionSteps:
    """The steps for the loops and buffers whose labels start with `prefix`."""

    kernel: Kernel
    prefix: str
    heads: Heads
    blocking: HeadBlocking

    def _own(self, *labels: str) -> tuple[str, ...]:
        return tuple(self.prefix + label for label in labels)

    def _spread(self, threads: dict[str, int], run: int = 1, *, vector: bool = False) -> None:
        """The last loop has the run."""
        runs, (partials,) = (*[1] * (len(threads) - 1), run), self._own("partials")
        step = SpreadNest(
            self._own(*threads), tuple(threads.values()), runs, THREAD, vector, partials
        )
        self.kernel = self.kernel.apply(replace(step, reassociate=True))

    def _spread_rows(self, rows: str, channels: str, count: int, width: int) -> None:
        """So that global memory is read in vectors and in whole cache lines."""
        down, along, run = row_layout(count, width, self.blocking.threads, self.heads.element_bytes)
        self._spread({rows: down, channels: along}, run, vector=True)

    def _read_ahead(self, *loops: str) -> None:
        """What this nest reads of the operands is asked for at once, as a block of keys starts.

        The copy has the nest's labels, so it is spread alike, and then stays in registers.
        """
        layout, (keys,), function = self._own(*loops), self._own("keys"), self.kernel.function
        operands: dict[int | str, list[str]] = {}
        for load in (x for loop in self.kernel.loops(layout[-1]) for x in ops_in(loop, LoadOp)):
            buffer, nest = load.buffer, loops_around(load)[-len(loops) :]
            axes = [loop.label.data for loop in nest if not load.is_invariant_in(loop)]
            if layout[0] in axes and buffer.owner.parent_op() is function:
                key = buffer.index if isinstance(buffer, BlockArgument) else label_of(buffer) or ""
                operands[key] = axes
        for number, (operand, axes) in enumerate(operands.items()):
            into, is_shared = f"{layout[0]}.read{number}", len(axes) < len(layout)
            with suppress(TegulaError):  # Data may decide what is read. It is then read in place.
                self.kernel = self.kernel.stage(
                    operand, at=keys, layout=axes, into=into, own_loops=is_shared
                )

    def block(self) -> None:
        sizes = self.blocking.queries, self.blocking.keys
        self.kernel = self.kernel.block(dict(zip(self._own("block", "keys"), sizes, strict=True)))

    def one_query(self) -> None:
        heads, (_, keys, threads, across) = self.heads, astuple(self.blocking)
        score, qk = self._own("score", "qk.key")
        self.kernel = self.kernel.accumulate_in_place(score).distribute(qk)
        self._read_ahead("softmax.key")
        self._read_ahead("pv.key", "pv.channel")
        self._read_ahead("qk.key.part1", "qk.channel")
        run = run_for(heads.width, across, heads.element_bytes)
        self._spread({"qk.key.part1": threads // across, "qk.channel": across}, run, vector=True)
        self._spread({"softmax.key": min(keys, threads)})
        # As many threads as can take one row's channels, so that few parts of each sum must meet.
        self._spread_rows("pv.key", "pv.channel", 1, heads.value_width)
        self._spread({"sums.channel": min(heads.value_width, threads)})

    def tiles(self, weights: str) -> None:
        heads, (queries, _, threads, across) = self.heads, astuple(self.blocking)
        down, size = threads // across, heads.element_bytes
        self._spread_rows("in.query", "in.channel", queries, heads.width)
        self._lay_out("queries", heads.width, order=(1, 0))
        self._read_ahead("softmax.key", "softmax.query")
        values = self._pack("pv", "values", heads.value_width)
        if packed := [*self._pack("qk", "keys", heads.width), *values]:
            self.kernel = self.kernel.apply(ShareStorage(self._own(*packed)))

        for name in "qk", "softmax", self._share(weights):
            self._spread({f"{name}.query": down, f"{name}.key": across})
        run = run_for(heads.value_width, across, size)
        for name in "sums", "pv", "out":
            self._spread(
                {f"{name}.query": down, f"{name}.channel": across}, run, vector=name == "out"
            )
        if across > 1:
            self.kernel = self.kernel.apply(ShareStorage(self._own("partials")))
        self._spread({"across.query": min(_ACROSS_THREADS, threads)})

        self.kernel = self.kernel.reorder(*self._own("qk.channel", "qk.key.0", "qk.query.0"))
        self._in_steps("qk.channel")
        self._in_steps("pv.key")

    def _share(self, weights: str) -> str:
        """Other threads multiply by the weights than made them. Returns the copy's nest."""
        source, copy, keys, *layout = self._own(weights, "shared", "keys", "pv.query", "pv.key")
        self.kernel = self.kernel.stage(
            source, at=keys, only=layout[0], layout=layout, into=copy, own_loops=True
        )
        self._lay_out("shared", self.blocking.keys)
        return f"shared.{self.prefix}pv"

    def _pack(self, product: str, into: str, width: int) -> list[str]:
        """Put the keys or the values of a block in local memory. Returns the buffer, if any."""
        query, key, buffer = self._own(f"{product}.query", f"{product}.key", into)
        try:
            self.kernel = self.kernel.hoist(query, before=key, into=buffer)
        except TegulaError:  # They are one constant, or a fused operator makes each from a few.
            return []
        rows, channels = (f"{into}.{self.prefix}{product}.{axis}" for axis in ("key", "channel"))
        if product == "qk":
            with suppress(TegulaError):  # Otherwise the product keeps its tail.
                self.kernel = self.kernel.round_up(*self._own(rows), key)
        self._read_ahead(rows, channels)
        self._spread_rows(rows, channels, self.blocking.keys, width)
        self._lay_out(into, width)
        return [into]

    def _lay_out(self, buffer: str, width: int, order: tuple[int, ...] = ()) -> None:
        padding = padding_for(width, self.heads.element_bytes)
        self.kernel = self.kernel.apply(LayOut(self.prefix + buffer, order, padding))

    def _in_steps(self, label: str) -> None:
        (loop,) = self._own(label)
        kernel = self.kernel.tile({loop: _STEPS}, tail="peel")
        self.kernel = kernel.unroll(f"{loop}.1").unroll(f"{loop}.0", 2)

    def on_work_groups(self) -> Kernel:
        return self.kernel.apply(OnWorkGroups(self._own(*GRID), self.blocking.threads))

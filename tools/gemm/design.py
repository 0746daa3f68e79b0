"""One matrix product on an NPU: its design, the choice of its tiling, and its simulation."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, product

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, NameLoc, NoneAttr, StringAttr
from xdsl.ir import Block, Region

from ...backends.npu.gemv import gemv_tiling
from ...backends.npu.simulator.settings import Settings
from ...dialects.aie.sequence import SequenceOp
from ...dialects.ccuo.graph import Graph
from ...dialects.ccuo.operators.linear import Matmul
from ...dialects.program.module import DEVICE, ENTRY, NPU_CHANGES, TARGET, named
from ...dialects.program.npu_placement import NPU
from ...dialects.program.npu_tiling import TILING, Tiling, completed
from ...driver.npu.designs import Design, Simulation
from ...driver.pipelines import pipeline
from ...driver.single_pass import run_pass
from ...passes.aie.costs.balance import Problem, dispatch_sizes
from ...passes.aie.costs.tiling_search import ranked
from ...passes.graph.npu.pad import transposition
from ...support.devices.npu import Npu
from ...support.errors import TegulaError
from ...support.ir.ir_types import tensor_type
from ...support.ir.locations import inherit_location
from ...support.ir.records import set_record
from ...support.ir.rewriting import ops_in
from ...support.ir.watching import Watch
from ...support.maths.shapes import ceil_div, round_up
from ...support.python.lazy import cached_property
from ...support.tensors.elements import Array, Element, TensorSpec

MAX_SIDE = 65_536
MAX_PRODUCT = 1 << 44  # Of the batch and M, K and N.
MAX_DISPATCHES = 4096
MAX_KERNEL_CALLS = 1 << 24  # In one dispatch. Each is several events to simulate.
MAX_PRODUCT_WITH_DATA, MAX_DATA_BYTES = 1 << 40, 1 << 32  # Of the padded A, B and C.
_CONFIRMED = 4  # The model's best, which are then simulated.
_CONFIRMING_CALLS = 400_000  # Kernel calls that the search may simulate.

_PASSES = {
    "ccuo": "npu-pad",
    "tile": "ccuo-to-tile,npu-schedule",
    "aie": "tile-to-aie,legalize-dma",
}


def gemm_module(
    a: TensorSpec,
    b: TensorSpec,
    tiling: Tiling | None = None,
    output: Element | None = None,
    *,
    on_npu: bool = True,
) -> ModuleOp:
    """C = A B as a graph. If the tiling has B by columns, the second argument is its transpose."""
    is_col, flip = tiling is not None and tiling.b_layout == "col", transposition(b.rank)
    block = Block(arg_types=[tensor_type(a), tensor_type(flip.infer([b]) if is_col else b)])
    x, y = map(Graph(block.add_op).tensor, block.args)
    c = x.graph.apply(Matmul(), x, y.apply(flip) if is_col else y)
    assert block.last_op is not None
    block.last_op.attributes.update({DEVICE: NPU} if on_npu else {})
    if tiling:
        set_record(block.last_op, TILING, tiling)
    block.add_op(func.ReturnOp(result := c.cast(output or c.element).value))
    signature = block.arg_types, [result.type]
    main = func.FuncOp(ENTRY, signature, Region(block), arg_attrs=named("AB"), res_attrs=named("C"))
    module = ModuleOp([main])
    inherit_location(module, NameLoc(StringAttr("gemm"), NoneAttr()))
    return module


@dataclass(frozen=True)
class GemmDesign:
    """The design is for one dispatch, whose sizes are padded. A large problem repeats it."""

    problem: Problem
    npu: Npu
    tiling: Tiling
    overlaps_bds: bool = True

    @cached_property
    def dispatched(self) -> Problem:
        (m, n), depth = dispatch_sizes(self.problem, self.tiling, self.npu), self.tiling.k_mt
        return dataclasses.replace(self.problem, m=m, k=round_up(self.problem.k, depth), n=n)

    @property
    def grid(self) -> tuple[int, int]:
        """How many dispatches cover M, and how many N."""
        whole, each = self.problem, self.dispatched
        return ceil_div(whole.m, each.m), ceil_div(whole.n, each.n)

    @property
    def dispatches(self) -> int:
        return math.prod(self.grid)

    @property
    def padded(self) -> list[int]:
        (down, across), each = self.grid, self.dispatched
        return [down * each.m, each.k, across * each.n]

    @property
    def kernel_calls(self) -> int:
        """In one dispatch."""
        tiling = self.tiling
        return self.dispatched.operations * tiling.a_parts // (2 * tiling.m * tiling.k * tiling.n)

    def module(self, level: str) -> ModuleOp:
        """At the level `ccuo` or `tile` for the whole problem, and at `aie` for one dispatch."""
        problem = self.dispatched if level == "aie" else self.problem
        if (count := self.dispatches) > MAX_DISPATCHES:
            raise TegulaError(f"this needs {count} dispatches, of at most {MAX_DISPATCHES}")
        batch = (problem.batch,) if problem.batch > 1 else ()
        element = problem.instruction.input
        shapes = (*batch, problem.m, problem.k), (*batch, problem.k, problem.n)
        a, b = (TensorSpec(shape, element) for shape in shapes)
        module = gemm_module(a, b, self.tiling, problem.output)
        module.attributes[TARGET] = StringAttr(self.npu.name)
        if self.npu.changes:
            module.attributes[NPU_CHANGES] = StringAttr(self.npu.changes)
        passes = list(_PASSES.values())[: list(_PASSES).index(level) + 1]
        if level == "aie":
            passes.append(f"allocate-bds{{overlap={str(self.overlaps_bds).lower()}}}")
        for each in pipeline(",".join(passes)):
            run_pass(each, module, Watch())
        return module

    @cached_property
    def design(self) -> Design:
        if self.kernel_calls > MAX_KERNEL_CALLS:
            limit = f"{self.kernel_calls} kernel calls to simulate, of at most {MAX_KERNEL_CALLS}"
            raise TegulaError(f"this has {limit}; use larger tiles, or a smaller product")
        return Design(ops_in(self.module("aie"), SequenceOp)[0], is_ours=True)

    @cached_property
    def timing(self) -> Simulation:
        """Of one dispatch, without the data."""
        return self.design.run({}, Settings(timing_only=True))

    @property
    def seconds(self) -> float:
        return self.in_all(self.timing).simulated_seconds

    def in_all(self, dispatch: Simulation) -> Simulation:
        """With the time and the DRAM traffic of all dispatches."""
        return dataclasses.replace(
            dispatch,
            cycles=dispatch.cycles * self.dispatches,
            simulated_seconds=dispatch.simulated_seconds * self.dispatches,
            dram_bytes=dispatch.dram_bytes * self.dispatches,
        )

    def require_room_for_data(self) -> None:
        (m, k, n), problem = self.padded, self.problem
        size = (m + n) * k * problem.instruction.input.size + m * n * problem.output.size
        for what, count, most in [
            ("multiply-adds", problem.batch * m * k * n, MAX_PRODUCT_WITH_DATA),
            ("bytes of matrices", problem.batch * size, MAX_DATA_BYTES),
        ]:
            if count > most:
                message = f"a run with data may have {most} {what}, but this has {count}"
                raise TegulaError(message, notes=["--timing-only gives the same cycles"])

    def run(self, a: Array, b: Array, *, records: bool = False) -> tuple[Array, Simulation]:
        """C of [batch, M, K] and [batch, K, N], and the last dispatch. All take the same time."""
        each, design, result = self.dispatched, self.design, None
        c = np.empty((*a.shape[:2], b.shape[2]), each.output.dtype)
        for rows, columns in product(_slabs(a.shape[1], each.m), _slabs(b.shape[2], each.n)):
            x, y = _padded(a[:, rows], each.m, each.k), _padded(b[:, :, columns], each.k, each.n)
            operands = x, y.swapaxes(1, 2) if each.b_layout == "col" else y
            ports = zip(design.arguments, operands, strict=False)
            result = design.run(
                {port.name: x if each.batch > 1 else x[0] for port, x in ports},
                Settings(records=records),
            )
            (whole,), part = result.outputs.values(), c[:, rows, columns]
            part[...] = whole[..., : part.shape[1], : part.shape[2]]
        assert result is not None
        return c, dataclasses.replace(result, outputs={})


def _slabs(extent: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, extent, size))


def _padded(x: Array, rows: int, columns: int) -> Array:
    widths = [(0, 0), (0, rows - x.shape[1]), (0, columns - x.shape[2])]
    return x if x.shape[1:] == (rows, columns) else np.pad(x, widths)


def with_tiling(
    problem: Problem, npu: Npu, tiling: Tiling, overlaps_bds: bool = True
) -> GemmDesign:
    """The layout, the instruction and the narrowing are the problem's."""
    if max(problem.m, problem.k, problem.n) > MAX_SIDE or problem.operations // 2 > MAX_PRODUCT:
        limits = (
            f"{MAX_SIDE}, and their product with the batch at most 2^{MAX_PRODUCT.bit_length() - 1}"
        )
        raise TegulaError(f"M, K and N may each be at most {limits}")
    mac = problem.instruction
    own = {
        "b_layout": problem.b_layout,
        "instruction": mac.name,
        "narrows": problem.output != mac.accumulator,
    }
    return GemmDesign(
        problem, npu, completed(dataclasses.replace(tiling, **own), npu, mac.input), overlaps_bds
    )


def best_gemm(
    problem: Problem,
    npu: Npu,
    *,
    k_mt: int = 0,
    c_buffers: int = 0,
    a_parts: int = 0,
    overlaps_bds: bool = True,
    units: Sequence[int] = (),
) -> GemmDesign:
    """The model ranks the tilings, and the simulator decides among its best."""
    if 1 in (problem.m, problem.n):
        tiling = gemv_tiling(
            problem.m, problem.k, problem.n, problem.instruction.input, problem.b_layout, npu
        )
        return with_tiling(
            problem, npu, dataclasses.replace(tiling, a_parts=a_parts or 1), overlaps_bds
        )

    def candidates(parts: int) -> list[GemmDesign]:
        tilings = ranked(
            problem, npu, _CONFIRMED, k_mt=k_mt, c_buffers=c_buffers, a_parts=parts, units=units
        )
        return [with_tiling(problem, npu, tiling, overlaps_bds) for tiling in tilings]

    gemms = candidates(a_parts)
    if not a_parts and gemms[0].kernel_calls > MAX_KERNEL_CALLS:  # Each part is a call.
        gemms = candidates(1)
    calls = accumulate(gemm.kernel_calls for gemm in gemms)
    affordable = gemms[: sum(total <= _CONFIRMING_CALLS for total in calls)]
    return min(affordable, key=lambda gemm: gemm.seconds) if len(affordable) > 1 else gemms[0]

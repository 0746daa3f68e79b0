"""`tegula gemm`: derive the NPU design for one matrix product, simulate it and check it."""

import argparse
import dataclasses
import math

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, NameLoc, NoneAttr, StringAttr
from xdsl.ir import Block, Region

from ..backends.npu.placement import NPU
from ..backends.npu.tiling import TILING, Tiling, instruction_for, tiling_of
from ..dialects.aie.array import DeviceOp
from ..dialects.ccuo.operators.linear import Matmul
from ..dialects.ccuo.ops import build
from ..driver.checking import Comparison, compare
from ..driver.pipelines import standard_pipeline
from ..driver.running import Runner
from ..driver.sampling import random_array
from ..driver.simulation import Design, Simulation
from ..support.devices.npu import MatrixInstruction, Npu, npu_named
from ..support.elements import Array, Element, TensorSpec
from ..support.errors import TegulaError
from ..support.ir_types import tensor_type
from ..support.locations import inherit_location
from ..support.programs import DEVICE, ENTRY, named
from ..support.records import set_record
from ..support.rewriting import ops_in
from .results import Check, finish, print_ir
from .sim import facts_of, rows_of

_LAST_PASS = {"ccuo": "npu-pad", "tile": "npu-schedule", "aie": "tile-to-aie"}


def gemm_module(
    a: TensorSpec, b: TensorSpec, tiling: Tiling | None = None, *, on_npu: bool = True
) -> ModuleOp:
    """C = A B as a graph."""
    block = Block(arg_types=[tensor_type(a), tensor_type(b)])
    matmul = build(Matmul(), block.args)
    matmul.attributes.update({DEVICE: NPU} if on_npu else {})
    if tiling:
        set_record(matmul, TILING, tiling)
    block.add_ops([matmul, func.ReturnOp(*matmul.results)])
    signature = block.arg_types, matmul.result_types
    main = func.FuncOp(ENTRY, signature, Region(block), arg_attrs=named("AB"), res_attrs=named("C"))
    module = ModuleOp([main])
    inherit_location(module, NameLoc(StringAttr("gemm"), NoneAttr()))
    return module


def _instruction(npu: Npu, types: tuple[str, str]) -> MatrixInstruction:
    input, output = map(Element.named, types)
    instruction = instruction_for(npu, input)
    if output != instruction.accumulator:
        pairs = " or ".join(f"{known.input},{known.accumulator}" for known in npu.instructions)
        raise TegulaError(f"the result is the accumulator, so --types must be {pairs}")
    return instruction


def main(options: argparse.Namespace) -> int:
    npu, (m, k, n) = npu_named(options.target), (options.M, options.K, options.N)
    mac = _instruction(npu, options.types)
    a, b = TensorSpec((m, k), mac.input), TensorSpec((k, n), mac.input)
    asked = Tiling(
        *options.tile, k_mt=options.k_mt, c_buffers=options.c_buffers, swapped=options.swap_binds
    )
    module = gemm_module(a, b, asked)
    tiling = tiling_of(ops_in(module, func.FuncOp)[0].body.block.ops.first or module, mac)
    Runner().run(module, standard_pipeline(npu.name).stop(after=_LAST_PASS[options.emit or "aie"]))
    if options.emit in ("ccuo", "tile"):
        return print_ir(options, module)

    (device,) = ops_in(module, DeviceOp)
    design = Design(ModuleOp([device.clone()]))  # Refuses a tile that does not fit.
    if options.emit:
        return print_ir(options, ModuleOp([device.clone()]))
    if options.timing_only:
        result, checks = design.run({}, timing_only=True), []
    else:
        rng = np.random.default_rng(options.seed)
        result, comparison = _checked(design, [random_array(a, rng), random_array(b, rng)])
        checks = [Check("C", "reference", comparison)]

    padded = [*design.arguments[0].shape, design.arguments[1].shape[1]]
    tops, bound = 2 * m * k * n / result.simulated_seconds / 1e12, _bound(result, padded, mac, npu)
    schedule = dataclasses.asdict(tiling) | {"instruction": mac.name, "padded": padded}
    facts = facts_of(result) | {"simulated_tops": tops, "bound": bound, "schedule": schedule}
    problem = f"{m}x{k}x{n}, {mac.input} to {mac.accumulator}"
    padding = f", padded to {'x'.join(map(str, padded))}" * (padded != [m, k, n])
    tile = f"{tiling.m}x{tiling.k}x{tiling.n} in each core, k_mt {tiling.k_mt}, with {mac.name}"
    speed = f"{tops:.3g} TOPS simulated, bound by {bound}"
    rows = [("gemm", problem + padding), ("schedule", tile), ("speed", speed), *rows_of(result)]
    return finish(options, facts, rows, checks)


def _checked(design: Design, operands: list[Array]) -> tuple[Simulation, Comparison]:
    """Run on the operands, padded with zeros, and hold the result to the matmul's contract."""
    inputs = {
        port.name: np.pad(
            x, [(0, int(to) - has) for to, has in zip(port.shape, x.shape, strict=True)]
        )
        for port, x in zip(design.arguments, operands, strict=False)
    }
    result = design.run(inputs)
    (expected,), (whole,) = Matmul().evaluate(operands), result.outputs.values()
    actual = whole[: expected.shape[0], : expected.shape[1]]
    bound = float(Matmul().error_bound(operands, expected).max())
    problem = Matmul().violation(operands, [actual])
    return result, dataclasses.replace(compare(actual, expected), tolerance=bound, problem=problem)


def _bound(result: Simulation, padded: list[int | str], mac: MatrixInstruction, npu: Npu) -> str:
    """The resource that would take longest if it were the only one."""
    timing = npu.timing
    peak = mac.macs_per_cycle * npu.columns * npu.compute_rows * timing.clock_hz
    seconds = {
        "compute": math.prod(map(int, padded)) / peak,
        "dram": result.dram_bytes / timing.dram_bytes_per_second,
        "dispatch": timing.dispatch_seconds,
    }
    return max(seconds, key=seconds.__getitem__)

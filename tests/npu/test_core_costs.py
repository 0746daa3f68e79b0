"""What a core's code costs: its cycles, what of them is assumed, and its bytes."""

import pytest
from harness import parse, spec
from xdsl.dialects import func

import tegula
from tegula.dialects.aie.array import DeviceOp
from tegula.dialects.program.npu_tiling import Tiling
from tegula.passes.aie.costs.core_cycles import assumed_cycles, assumptions, cycles_of
from tegula.passes.aie.costs.program_size import core_sizes, function_size
from tegula.passes.aie.costs.vector_access import access_issues
from tegula.support.devices.npu import npu_named
from tegula.support.ir.rewriting import ops_in
from tegula.tools.gemm.design import gemm_module

NPU = npu_named("npu2")
FLOAT_OP = NPU.timing.float_op_cycles


def function(text):
    module = parse(text)
    tegula.apply(module, "set-target{target=npu2}")
    return ops_in(module, func.FuncOp)[0]


def mapping(work, source="f32", result="f32", index="%i", trips=16, marks="vector 16"):
    """`work` makes `%y` of `%x`."""
    a, b = f"memref<4096x{source}>", f"memref<4096x{result}>"
    return function(f"""func.func @f(%a: {a}, %b: {b}) {{
      tile.for %i to {trips} {marks} {{
        %x = tile.load %a[{index}] : {a}
        {work}
        tile.store {"%y" if work else "%x"}, %b[%i] : {b}
      }}
      return
    }}""")


@pytest.mark.parametrize(
    ("offsets", "is_store", "issues"),
    [
        (range(32), False, {"load": 2}),
        ([5] * 16, False, {"load": 1}),
        ([n // 2 for n in range(16)], False, {"load": 1, "move": 1}),
        (range(0, 32, 2), False, {"load": 2, "move": 2}),
        (range(0, 32, 2), True, {"load": 2, "move": 2, "store": 2}),
        (range(0, 48, 3), False, {"load": 16, "move": 16}),
        (range(0, 1024, 64), True, {"store": 16, "move": 16}),
        ([*range(8), *range(64, 72)], False, {"load": 2, "move": 2}),
    ],
)
def test_an_access_takes_a_move_for_each_piece(offsets, is_store, issues):
    assert access_issues(list(offsets), 16, is_store=is_store) == issues


def test_a_gather_goes_lane_by_lane():
    assert cycles_of(mapping(""), NPU) == 1
    assert cycles_of(strided := mapping("", index="%i * 100"), NPU) == 16
    assert "shuffles and gathers" in assumptions(strided, NPU)
    look_up = "%at = tile.checked_index %x in 4096 : i32\n%y = tile.load %a[%at] : memref<4096xi32>"
    assert cycles_of(mapping(look_up, "i32", "i32"), NPU) == 16
    assert cycles_of(mapping(look_up, "i32", "i32", index="0"), NPU) < 4


@pytest.mark.parametrize(
    ("work", "source", "result", "cycles"),
    [
        ("arith.sitofp %x : i8 to f32", "i8", "f32", 4 * (FLOAT_OP + 1)),
        ("arith.fptosi %x : f32 to i8", "f32", "i8", 4 * (FLOAT_OP + 1)),
        ("arith.cmpf olt, %x, %x : f32", "f32", "i1", 4 * FLOAT_OP),
        ("arith.trunci %x : i32 to i8", "i32", "i8", 4),
    ],
)
def test_a_narrow_result_does_not_make_an_op_cheaper(work, source, result, cycles):
    kernel = mapping(f"%y = {work}", source, result, trips=64, marks="vector 64")
    assert cycles_of(kernel, NPU) == pytest.approx(cycles)


def product(a="memref<8x8x8xi8>", at="%k0, %i, %k", before="", after=""):
    """Eight instructions that add to one block of sums."""
    b, c = "memref<8x8x8xi8>", "memref<8x8xi32>"
    return function(f"""func.func @f(%in: {a}, %b: {b}, %c: {c}) {{
      tile.for %k0 to 8 {{
        {before}
        tile.for %i to 8 instruction "mac.i8" {{
          tile.for %k to 8 {{
            tile.for %j to 8 {{
              %x = tile.load {f"%copy[%k0, %i, %k] : {after}" if before else f"%in[{at}] : {a}"}
              %y = tile.load %b[%k0, %k, %j] : {b}
              %wide_x = arith.extsi %x : i8 to i32
              %wide_y = arith.extsi %y : i8 to i32
              %product = arith.muli %wide_x, %wide_y : i32
              tile.store add %product, %c[%i, %j] : {c}
            }}
          }}
        }}
      }}
      return
    }}""")


def test_only_dense_blocks_reach_a_matrix_instruction_for_nothing():
    dense, rows = product(), product("memref<8x64xi8>", "%i, %k0 * 8 + %k")
    visit = 64 * NPU.output_cycles(NPU.instructions[0], spec("i32").element)
    assert cycles_of(dense, NPU) == pytest.approx(8 + visit) and not assumptions(dense, NPU)
    assert cycles_of(product(at="%k0, %k, %i"), NPU) == cycles_of(dense, NPU)
    assert cycles_of(rows, NPU) == pytest.approx(8 * 8)
    assert assumed_cycles(rows, NPU) == pytest.approx(8 * 8 - 8 - visit)


def test_a_copy_beyond_the_registers_is_not_hidden():
    large = "memref<64x8x8xi8>"
    copy = f"""%copy = tile.buffer : {large}
        tile.for %n to 4096 vector 64 {{
          %v = tile.load %in[%n floordiv 64, %n floordiv 8 mod 8, %n mod 8] : {large}
          tile.store %v, %copy[%n floordiv 64, %n floordiv 8 mod 8, %n mod 8] : {large}
        }}"""
    kernel = product(large, before=copy, after=large)
    assert assumptions(kernel, NPU) == ["copies in a core"]
    assert cycles_of(kernel, NPU) > assumed_cycles(kernel, NPU) >= 8 * 64


def test_a_program_grows_with_unrolling_and_not_with_trip_counts():
    def size(trips, marks):
        kernel = mapping("%y = arith.addf %x, %x : f32", trips=trips, marks=marks)
        return function_size(kernel, NPU).bytes

    assert size(16, "vector 16") < size(1024, "vector 16") == size(4096, "vector 16")
    assert size(4096, "vector 16 unroll 64") > 64 * 4 * FLOAT_OP > size(4096, "vector 16")


def test_functions_share_their_library_routines():
    exp, erf = (function_size(mapping(f"%y = math.{x} %x : f32"), NPU) for x in ("exp", "erf"))
    assert (exp + exp).bytes == exp.bytes + exp.own < (exp + erf).bytes == exp.bytes + erf.bytes


HOLDING = """aie.device(npu1) {
  %shim = aie.tile(0, 0)
  %tile = aie.tile(0, 2)
  aie.objectfifo @in(%shim, {%tile}, [2, 4]) : !aie.objectfifo<memref<4xi32>>
  aie.core(%tile) {
    %zero = arith.constant 0 : index
    %one = arith.constant 1 : index
    scf.for %i = %zero to %one step %one {
      %held = aie.objectfifo.acquire @in(Consume, 3) : !aie.objectfifosubview<memref<4xi32>>
      %last = aie.objectfifo.subview.access %held[2] : !aie.objectfifosubview<memref<4xi32>> -> memref<4xi32>
      %x = memref.load %last[%zero] : memref<4xi32>
      aie.objectfifo.release @in(Consume, 1)
    }
    aie.end
  }
  aie.runtime_sequence(%x: memref<12xi32>) {
    aiex.transfer %x at 0 sizes [12] strides [1] on @in group 0 : memref<12xi32>
  }
}"""


def derived():
    module = gemm_module(spec("16x32xi8"), spec("32x16xi8"), Tiling(16, 16, 16, 16, 1, False, 1, 1))
    tegula.apply(module, "set-target{target=npu1},npu-pad,ccuo-to-tile,npu-schedule,tile-to-aie")
    return module


@pytest.mark.parametrize("make", [derived, lambda: parse(HOLDING)], ids=["gemm", "sliding window"])
def test_lowering_the_fifos_adds_nothing(make):
    (device,) = ops_in(module := make(), DeviceOp)
    (before,) = core_sizes(device).values()
    tegula.apply(module, "legalize-dma,allocate-bds,lower-objectfifos")
    (after,) = core_sizes(device).values()
    assert 0.95 * before < after <= before


def test_too_large_a_program_is_only_a_warning_in_the_simulator(tmp_path):
    fitting = tegula.simulate(HOLDING)
    (device := tmp_path / "small.toml").write_text(f"program_bytes = {fitting.program_bytes - 1}")
    warnings = tegula.simulate(HOLDING, device=device, strict=True).warnings
    assert not fitting.warnings and [x.kind for x in warnings] == ["program-size"]


def test_a_derived_design_with_too_large_a_program_is_refused():
    kernel = mapping("%y = arith.addf %x, %x : f32", trips=1024, marks="unroll 1024")
    stages = ",".join(f"loop-stage{{buffer={x} at=once level=l1}}" for x in "ab")
    text = str(kernel).replace("tile.for %i", "tile.for %once to 1 { tile.for %i")
    module = parse(text.replace("func.return", "} func.return"))
    with pytest.raises(tegula.TegulaError, match=r"takes an estimated \d+ bytes, but it has 16384"):
        tegula.apply(module, f"set-target{{target=npu2}},{stages},tile-to-aie")

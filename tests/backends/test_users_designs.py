"""Designs as mlir-aie's users have them: their syntax, their kernels, and the way back."""

import io
import json
import re
import shlex

import numpy as np
import pytest
from harness import ROOT, assert_round_trips, parse, tegula_command

import tegula
from tegula.dialects.program.npu_tiling import Tiling, instruction_for
from tegula.driver.checking.sampling import random_array
from tegula.passes.aie.costs.balance import Problem
from tegula.support.devices.npu import npu_named
from tegula.support.tensors.elements import Element, TensorSpec
from tegula.tools.gemm.design import with_tiling

IRON, LATER = (
    (ROOT / "tests" / "designs" / f"{name}.mlir").read_text() for name in ("iron", "later")
)
BYTES = np.arange(128, dtype=np.uint8)


def scale(source, destination, factor):
    destination[:] = source * factor


def iron_result():
    objects = BYTES.reshape(2, 2, 2, 16).swapaxes(0, 1).reshape(4, 2, 16)
    return np.stack([objects[:, 0] * 3, ~objects[:, 1]], 1).ravel()


@pytest.mark.parametrize("text", [IRON, LATER], ids=["iron", "later"])
def test_a_design_round_trips(text):
    assert_round_trips(parse(text))


def test_what_iron_prints_runs_from_standard_input(tmp_path, monkeypatch):
    (kernels := tmp_path / "kernels.py").write_text("def scale(x, y, n):\n    y[:] = x * n\n")
    np.save(x := tmp_path / "x.npy", BYTES)
    np.save(y := tmp_path / "y.npy", iron_result())
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(IRON.encode())))
    options = "--kernels", kernels, "--input", f"arg0={x}", "--expect", f"arg1={y}", "--strict"
    outcome = tegula_command("sim", *options, "--runs", 2, "--report", tmp_path / "r.html")
    assert (outcome.status, outcome.err) == (0, "") and "bit-exact" in outcome.out


def test_jitter_changes_the_time_and_not_the_result():
    runs = [tegula.simulate(IRON, {"arg0": BYTES}, {"scale": scale}, jitter=n, strict=True) for n in (1, 2, 1)]  # fmt: skip
    assert runs[0].cycles == runs[2].cycles != runs[1].cycles
    assert all(np.array_equal(run.outputs["arg1"], iron_result()) for run in runs)


def test_a_stand_in_may_give_its_cycles_and_is_blamed_for_its_faults():
    def slow(*arguments):
        scale(*arguments)

    slow.cycles = lambda source, destination, factor: 10_000 * factor
    quick, long = (tegula.simulate(IRON, kernels={"scale": x}).cycles for x in (scale, slow))
    assert long - quick == pytest.approx(4 * 30_000, rel=0.1)
    with pytest.raises(tegula.TegulaError, match=r"<design>:47:11: error: the stand-in for @scale raised ZeroDiv"):  # fmt: skip
        tegula.simulate(IRON, kernels={"scale": lambda *_: 1 / 0})
    with pytest.raises(
        tegula.TegulaError, match=r"@scale, which has no body .* did you mean 'scal'"
    ):
        tegula.simulate(IRON, kernels={"scal": scale})


def test_stubs_check_the_synchronisation_and_leave_the_output_unknown():
    result = tegula.simulate(IRON, stub_kernels=True, strict=True)
    assert (result.outputs, result.unknown) == ({}, ["arg1"])
    unguarded = IRON.replace("aie.use_lock(%barrier, Acquire, 1)", "").replace("aie.use_lock(%barrier, Release, 1)", "")  # fmt: skip
    assert {x.kind for x in tegula.simulate(unguarded, stub_kernels=True).warnings} == {"race", "never-written"}  # fmt: skip


def test_the_later_spelling_with_packets_and_an_integer_argument():
    x = np.arange(64, dtype=np.int32)
    result = tegula.simulate(LATER, {"arg0": x, "arg2": 8}, design_name="rows", strict=True)
    header, *y = result.outputs["arg1"].tolist()
    assert y == [8, 7, *np.pad(x.reshape(8, 8)[:, 1:7], [(0, 0), (0, 2)]).flat]
    assert header & 0x7FFF_FFFF == 3 | 4 << 12 | 1 << 16 and (header % 2**32).bit_count() % 2
    assert [warning.kind for warning in result.warnings] == ["ignored"]


@pytest.mark.parametrize(
    ("old", "new", "options", "message"),
    [
        ("", "", {"design_name": None}, "choose a design, with --design-name or design_name=: rows, other"),
        ("", "", {"inputs": {}}, ":44:5: error: the argument arg2 is an integer, and needs a value"),
        ("", "", {"inputs": {"arg2": 9}}, ":51:9: error: 'aie.dma_bd' reaches elements 3 to 74"),
        ("pkt_id = 1>", "pkt_id = 9>", {}, "sends the packet id 9, but has routes only for [1]"),
        ("aiex.npu.rtp_write", "aiex.npu.preempt", {}, ":65:7: error: 'aiex.npu.preempt' is not modelled"),
        ('<%shim, "TileControl" : 0>', "<%shim, DMA : 1>", {}, "is a route for a South port"),
        ("aiex.dma_await_task(%hear)", "aiex.dma_await_task(%tell)", {}, "waits for a token that is never issued"),
        ("memref<2xi32>)", "memref<2xi32>) {bd_id = 0 : i32}", {}, "has the id 0, but MM2S 1 of tile (0, 1) allows 24 to 47"),
        ("%mem, MM2S, 1, <pkt_type = 4, pkt_id = 3>) {\n        aie.dma_bd(%count : memref<2xi32>)", "%mem, MM2S, 2) {aie.dma_bd(%count : memref<2xi32>) {bd_id = 1 : i32}", {}, "BD 1 of tile (0, 1) has two owners"),
    ],
)  # fmt: skip
def test_what_cannot_run_is_named(old, new, options, message):
    with pytest.raises(tegula.TegulaError, match=re.escape(message)):
        tegula.simulate(
            LATER.replace(old, new), **{"inputs": {"arg2": 8}, "design_name": "rows"} | options
        )


def design(body, count=16, type="i32"):
    """Its FIFO @out goes to the one argument."""
    return f"""aie.device(npu1) {{
      %shim = aie.tile(0, 0)
      %mem = aie.tile(0, 1)
      %core = aie.tile(0, 2)
      {body}
      aie.runtime_sequence(%y: memref<{count}x{type}>) {{
        aiex.npu.dma_memcpy_nd(%y[0, 0, 0, 0][1, 1, 1, {count}][0, 0, 0, 1]) {{id = 0, metadata = @out}} : memref<{count}x{type}>
        aiex.npu.dma_wait {{symbol = @out}}
      }}
    }}"""


def computing(code, type="i32", declarations=""):
    """A core that runs `code` once, to fill the four elements of %y."""
    indices = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(5))
    return design(f"""aie.objectfifo @out(%core, {{%shim}}, 1 : i32) : !aie.objectfifo<memref<4x{type}>>
      {declarations}
      aie.core(%core) {{
        {indices}
        %y = aie.objectfifo.acquire @out(Produce, 1) : memref<4x{type}>
        {code}
        aie.objectfifo.release @out(Produce, 1)
        aie.end
      }}""", 4, type)  # fmt: skip


STORE = "%v = arith.index_cast {} : index to i32\n memref.store %v, %y[{}] : memref<4xi32>"
CODE = {
    "cf": (f"""cf.br ^head(%c0, %c1 : index, index)
        ^head(%i: index, %p: index):
          %more = arith.cmpi "slt", %i, %c4 : index
          cf.cond_br %more, ^body, ^done
        ^body:
          {STORE.format("%p", "%i")}
          %next = arith.addi %i, %c1 : index
          %triple = arith.muli %p, %c3 : index
          cf.br ^head(%next, %triple : index, index)
        ^done:""", [1, 3, 9, 27]),
    "while": (f"""%end = scf.while (%i = %c0) : (index) -> index {{
          %more = arith.cmpi ult, %i, %c4 : index
          scf.condition(%more) %i : index
        }} do {{
        ^bb0(%j: index):
          %chosen = scf.index_switch %j -> index
          case 1 {{ scf.yield %c4 : index }}
          default {{ scf.yield %j : index }}
          {STORE.format("%chosen", "%j")}
          %next = arith.addi %j, %c1 : index
          scf.yield %next : index
        }}""", [0, 4, 2, 3]),
    "affine": (f"""affine.for %i = 0 to 4 {{
          %at = affine.apply affine_map<(d0) -> ((d0 * 3 + 1) mod 4)>(%i)
          {STORE.format("%i", "%at")}
        }}""", [1, 0, 3, 2]),
    "views": ("""%table = memref.get_global @table : memref<3x4xi32>
        %column = memref.subview %table[1, %c2] [2, 1] [1, 1] : memref<3x4xi32> to memref<2xi32, strided<[4], offset: ?>>
        %odd = memref.reinterpret_cast %y to offset: [1], sizes: [2], strides: [2] : memref<4xi32> to memref<2xi32, strided<[2], offset: 1>>
        %first = memref.subview %table[0, 0] [1, 4] [1, 1] : memref<3x4xi32> to memref<4xi32>
        memref.copy %first, %y : memref<4xi32> to memref<4xi32>
        memref.copy %column, %odd : memref<2xi32, strided<[4], offset: ?>> to memref<2xi32, strided<[2], offset: 1>>
        %last = memref.load %column[%c1] : memref<2xi32, strided<[4], offset: ?>>
        memref.store %last, %y[%c0] : memref<4xi32>""", [10, 6, 2, 10]),
}  # fmt: skip
TABLE = 'memref.global "private" constant @table : memref<3x4xi32> = dense<[[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11]]>'


@pytest.mark.parametrize(("code", "expected"), CODE.values(), ids=CODE)
def test_a_cores_code(code, expected):
    result = tegula.simulate(computing(code, declarations=TABLE), strict=True)
    assert result.outputs["arg0"].tolist() == expected


@pytest.mark.parametrize("type", ["i8", "i32", "i64", "f32", "bf16"])
def test_a_cores_arithmetic_is_that_of_a_kernel(type):
    from tegula.backends.npu.simulator.compute import scalars
    from tegula.dialects.tile.scalars import evaluator

    element, names = Element.named(type), {}
    values = [0, -0.0, 1, -1.5, 3e38, 1e-40, np.inf] if element.is_float else [0, 1, -1, 7, -7, 70, *element.limits]  # fmt: skip
    values = (
        np.array(values).astype(element.dtype)
        if element.is_float
        else np.array(values, element.dtype)
    )
    integer = [
        "addi",
        "subi",
        "muli",
        "shli",
        "shrsi",
        "shrui",
        "divsi",
        "divui",
        "remsi",
        "remui",
        "maxsi",
        "minsi",
        "andi",
        "xori",
    ]
    texts = [f"arith.{x}" for x in (["addf", "subf", "mulf", "divf"] if element.is_float else [*integer, "cmpi ult,", "cmpi sge,"])]  # fmt: skip
    body = "\n".join(f"%r{n} = {text} %a, %b : {type}" for n, text in enumerate(texts))
    *ops, _ = parse(
        f"func.func @f(%a: {type}, %b: {type}) {{ {body} \n return }}"
    ).body.block.first_op.body.ops

    def refer(thing):
        names[name := f"g{len(names)}"] = thing
        return name

    with np.errstate(all="ignore"):
        for op in ops:
            code = compile(scalars.expression(op, ["a", "b"], refer), "", "eval")
            ours = [[eval(code, names | {"a": a, "b": b}) for b in values.tolist()] for a in values.tolist()]  # fmt: skip
            np.testing.assert_array_equal(np.float64(ours), evaluator(op)(values[:, None], values).astype(np.float64), op.name)  # fmt: skip


PAIR = " = [dense<[1, 2]> : memref<2xi32>, dense<[3, 4]> : memref<2xi32>]"
ONWARD = "\naie.objectfifo @out(%core, {%shim}, 2 : i32) : !aie.objectfifo<memref<2xi32>>\naie.objectfifo.link [@first] -> [@out]([] [])"
PADS = "{padDimensions = #aie<bd_pad_layout_array[<const_pad_before = 1, const_pad_after = 0>]>}"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"aie.objectfifo @out(%mem, {{%shim}}, 2 : i32) {{repeat_count = 2 : i32}} : !aie.objectfifo<memref<2xi32>>{PAIR}", [1, 2, 1, 2, 3, 4, 3, 4]),
        (f"aie.objectfifo @first(%mem, {{%core}}, 2 : i32) {{iter_count = 1 : i32}} : !aie.objectfifo<memref<2xi32>>{PAIR}{ONWARD}", [1, 2, 3, 4]),
        (f"""aie.objectfifo @first(%core, {{%mem}}, 2 : i32) {{via_DMA = true}} : !aie.objectfifo<memref<2xi32>>{PAIR}
             aie.objectfifo @out(%mem dimensionsToStream [<size = 2, stride = 1>], {{%shim}}, 2 : i32) {PADS} : !aie.objectfifo<memref<3xi32>>
             aie.objectfifo.link [@first] -> [@out]([] [])""", [0, 1, 2, 0, 3, 4]),
        (f"""aie.objectfifo @first(%core, {{%mem}}, 2 : i32) : !aie.objectfifo<memref<2xi32>>{PAIR}
             aie.objectfifo @out(%mem, {{%shim}}, 1 : i32) {{repeat_count = 3 : i32}} : !aie.objectfifo<memref<4xi32>>
             aie.objectfifo.link [@first] -> [@out]([] [])""", [1, 2, 3, 4] * 3),
    ],
)  # fmt: skip
def test_a_fifos_options(body, expected):
    assert_round_trips(parse(text := design(body, len(expected))))
    assert tegula.simulate(text, strict=True).outputs["arg0"].tolist() == expected


def test_a_second_run_inherits_what_the_first_left():
    pairs = f"aie.objectfifo @out(%mem, {{%shim}}, 2 : i32) : !aie.objectfifo<memref<2xi32>>{PAIR}"
    result = tegula.simulate(design(pairs, 2), runs=2)
    assert result.outputs["arg0"].tolist() == [3, 4]
    assert [x.message for x in result.warnings] == ["in run 2, arg0 differs from that of the run before, with the same inputs"]  # fmt: skip
    assert result.inherited == ["2 words still in the stream to S2MM 0 of tile (0, 0)"]
    with pytest.raises(tegula.DesignFault, match=r"(?s)in run 2, deadlock.*inherited: the core of tile \(0, 2\) has ended"):  # fmt: skip
        tegula.simulate(computing(CODE["affine"][0]), runs=2)


@pytest.mark.parametrize(
    ("target", "types", "mac", "layout"),
    [
        ("npu1", "i8,i16", "mac.i8", "col"),
        pytest.param("npu1", "bf16,f32", "mac.bf16", "row", marks=pytest.mark.full),
        pytest.param("npu2", "bf16,bf16", "mac.bf16.bfp16", "col", marks=pytest.mark.full),
    ],
)
def test_an_exported_gemm_gives_the_same_bits_through_the_stand_ins(target, types, mac, layout, tmp_path):  # fmt: skip
    npu, (element, output) = npu_named(target), map(Element.named, types.split(","))
    sizes, tile = (128, 64, 16 * npu.columns), (16, 16, 16)
    options = (
        "--target",
        target,
        "--types",
        types,
        "--b-layout",
        layout,
        "--tile",
        "16,16,16",
        "--k-mt",
        32,
    )
    facts = json.loads(tegula_command("gemm", *sizes, *options, "--export", tmp_path, "--json").out)
    text, guide = (tmp_path / "aie.mlir").read_text(), (tmp_path / "README.md").read_text()
    assert (
        not re.search(r"\btile\.(for|call)|tegula\.|@\w+\.", text)
        and "not tried on hardware" in guide
    )

    rng = np.random.default_rng(0)
    a, b = (random_array(TensorSpec((1, *shape), element), rng) for shape in (sizes[:2], sizes[1:]))
    problem = Problem(*sizes, instruction_for(npu, element, mac), output, layout)
    ours, _ = with_tiling(problem, npu, Tiling(*tile, k_mt=32)).run(a, b)
    inputs = {"arg0": a[0], "arg1": b[0].T if layout == "col" else b[0]}
    theirs = tegula.simulate(text, inputs, defines=facts["defines"], strict=True)
    assert theirs.outputs["arg2"].tobytes() == ours.tobytes()

    flags = shlex.split(re.search(r"tegula sim aie.mlir (.*)", guide)[1])
    outcome = tegula_command("sim", tmp_path / "aie.mlir", *(x for x in flags if "DIM_K" not in x))
    assert "which with DIM_M=16, DIM_K=64 and DIM_N=16 takes" in outcome.err

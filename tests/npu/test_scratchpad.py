"""Parameters that the host sets for each dispatch, for cores to read and for BDs to add."""

import numpy as np
import pytest

import tegula

X = np.arange(32, dtype=np.int32)
PAIR, ALL = "memref<2xi32>", "memref<32xi32>"
RECEIVE = f"""aiex.npu.dma_memcpy_nd(%y[0, 0, 0, 0][1, 1, 1, 2][0, 0, 0, 1])
  {{id = 1, metadata = @out}} : {PAIR}
aiex.npu.dma_wait {{symbol = @out}}"""


def sending(declarations, values, commands=""):
    """Its core sends the `%first` and `%second` of `values`."""
    return f"""aie.device(npu2) {{
      %shim = aie.tile(0, 0)
      %core = aie.tile(0, 2)
      {declarations}
      aie.objectfifo @out(%core, {{%shim}}, 1 : i32) : !aie.objectfifo<{PAIR}>
      aie.core(%core) {{
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        {values}
        %pair = aie.objectfifo.acquire @out(Produce, 1) : {PAIR}
        memref.store %first, %pair[%c0] : {PAIR}
        memref.store %second, %pair[%c1] : {PAIR}
        aie.objectfifo.release @out(Produce, 1)
        aie.end
      }}
      aie.runtime_sequence(%y: {PAIR}) {{\n{commands}\n{RECEIVE}\n}}
    }}"""


def reading(type, widening, commands=""):
    values = f"""%first = aiex.read_scratchpad_parameter @count : i32
    %own = aiex.read_scratchpad_parameter @scale : {type}
    %second = {widening} %own : {type} to i32"""
    declared = f"aiex.scratchpad_parameter @scale : {type}\naiex.scratchpad_parameter @count : i32"
    return f"{declared}\n{sending('', values, commands)}"


SMALL = reading("i8", "arith.extsi")


def output(text, **inputs):
    return list(tegula.simulate(text, inputs, strict=True).outputs.popitem()[1])


def test_a_core_reads_parameters_of_any_type():
    assert output(SMALL, count=2**30 - 1, scale=-5) == [2**30 - 1, -5]
    assert output(reading("bf16", "arith.fptosi"), count="7", scale=-96.0) == [7, -96]


def test_parameters_must_be_sent_after_a_load():
    load = "aiex.npu.load_pdi {device_ref = @main}\n"
    synced = reading("i8", "arith.extsi", load + "aiex.sync_scratchpad_parameters_from_host")
    assert output(synced, count=1, scale=2) == [1, 2]
    with pytest.raises(tegula.DesignFault, match="waits for lock 'parameters_sent'"):
        output(reading("i8", "arith.extsi", load), count=1, scale=2)


def offsetting(transfer):
    return f"""aiex.scratchpad_parameter @skip : i32
    aie.device(npu2) {{
      %shim = aie.tile(0, 0)
      %mem = aie.tile(0, 1)
      aie.objectfifo @in(%shim, {{%mem}}, 1 : i32) : !aie.objectfifo<{PAIR}>
      aie.objectfifo @out(%mem, {{%shim}}, 1 : i32) : !aie.objectfifo<{PAIR}>
      aie.objectfifo.link [@in] -> [@out]([] [])
      aie.runtime_sequence(%x: {ALL}, %y: {PAIR}) {{\n{transfer}\n{RECEIVE}\n}}
    }}"""


def memcpy(stride):
    access = f"%x[0, 0, 0, 1][1, 1, 1, 2][0, 0, 0, {stride}]"
    options = "id = 0, metadata = @in, offset_parameter = @skip"
    return offsetting(f"aiex.npu.dma_memcpy_nd({access}) {{{options}}} : {ALL}")


TASK = offsetting(f"""%t = aiex.dma_configure_task_for @in {{
  aie.dma_bd(%x : {ALL}, 4, 2) {{offset_parameter = @skip}}
  aie.end
}}
aiex.dma_start_task(%t)""")


def test_a_parameter_moves_a_transfer_by_elements():
    assert output(TASK, arg0=X, skip=9) == [13, 14]
    assert output(TASK, arg0=X, skip=-3) == [1, 2]
    assert output(memcpy(1), arg0=X, skip=9) == [10, 11]
    assert output(memcpy(4), arg0=X, skip=9) == [13, 17]


REFUSED = {
    "scale is a word of the scratchpad, and needs a value": (SMALL, {"count": 1}),
    "count must be an integer from 0 to 1073741823": (SMALL, {"count": -1, "scale": 1}),
    "scale must be an integer from -128 to 255": (SMALL, {"count": 1, "scale": 1.5}),
    "must be bf16 or an integer": (reading("f32", "arith.fptosi"), {}),
    "gives i32, but @scale is i8": (SMALL.replace("@count : i32\n    %", "@scale : i32\n%"), {}),
    "did you mean 'skip'": (TASK.replace("= @skip", "= @skp"), {"skip": 0}),
    "reaches elements 31 to 32 of a buffer of 32": (TASK, {"skip": 27}),
}


@pytest.mark.parametrize("words", REFUSED)
def test_refusals_say_why(words):
    with pytest.raises(tegula.TegulaError, match=words):
        tegula.simulate(*REFUSED[words])

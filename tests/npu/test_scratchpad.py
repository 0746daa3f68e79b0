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


def update(target, function="", argument=0):
    word = f"state_table_idx = 1 : ui8, func_arg = {argument} : ui32"
    creation = "aiex.npu.create_scratchpad {size = 8 : ui32}"
    return f"{creation}\naiex.npu.update_from_scratchpad{function} {{{word}, {target}}}\n"


def updating(function, argument):
    declarations = f"""%words = aie.buffer(%core) {{sym_name = "words"}} : {PAIR}
      = dense<[-7, 0x10002]>
    %ready = aie.lock(%core, 0)"""
    values = f"""aie.use_lock(%ready, AcquireGreaterEqual, 1)
    %first = memref.load %words[%c0] : {PAIR}
    %second = memref.load %words[%c1] : {PAIR}"""
    commands = update("buffer = @words, address = 0 : ui32", function, argument)
    return sending(declarations, values, commands + "aiex.set_lock(%ready, 1)")


def test_an_update_adds_to_48_bits_and_clears_the_lowest_two():
    assert output(updating("", 3), scratchpad1=10) == [4, 0x10003]
    assert output(updating("<mul>", 3), scratchpad1=10) == [20, 0x10003]
    assert output(updating("<decr>", 18), scratchpad1=10) == [-16, 0x10002]


def moving(address):
    task = f"""%t = aiex.dma_configure_task_for @in {{
      aie.dma_bd(%x : {ALL}, 4, 2) {{bd_id = 0 : i32}}
      aie.end
    }}\n"""
    target = f"column = 0 : i32, row = 0 : i32, address = {address} : ui32"
    return offsetting(f"{task}{update(target, '<mul>', 4)}aiex.dma_start_task(%t)")


def test_an_update_moves_a_bd_in_dram():
    assert output(moving(0x1D004), arg0=X, scratchpad1=9) == [13, 14]


REFUSED = {
    "only memory and DRAM addresses are modelled": (moving(0x1D000), {"scratchpad1": 1}),
    "has fetched 1 before it": (moving(0x1D004).replace("size = 8", "size = 4"), {}),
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

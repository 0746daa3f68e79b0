"""The stand-ins for mlir-aie's stock kernels round as those do."""

import ml_dtypes
import numpy as np

import tegula

BF16 = ml_dtypes.bfloat16
TILE = "memref<64xbf16>"


def fifo(name, ends):
    return f"aie.objectfifo @{name}({ends}, 1 : i32) : !aie.objectfifo<{TILE}>"


def copy(name, bd):
    return f"aiex.npu.dma_memcpy_nd(%{name}[0, 0, 0, 0][1, 1, 1, 64][0, 0, 0, 1]) {{id = {bd}, metadata = @{name}}} : {TILE}"


DESIGN = f"""aie.device(npu2) {{
  %shim = aie.tile(0, 0)
  %core = aie.tile(0, 2)
  {fifo("a", "%shim, {%core}")} {fifo("b", "%shim, {%core}")} {fifo("c", "%core, {%shim}")}
  func.func private @zero_bf16({TILE})
  func.func private @matmul_bf16_bf16({TILE}, {TILE}, {TILE})
  aie.core(%core) {{
    %a = aie.objectfifo.acquire @a(Consume, 1) : {TILE}
    %b = aie.objectfifo.acquire @b(Consume, 1) : {TILE}
    %c = aie.objectfifo.acquire @c(Produce, 1) : {TILE}
    func.call @zero_bf16(%c) : ({TILE}) -> ()
    func.call @matmul_bf16_bf16(%a, %b, %c) : ({TILE}, {TILE}, {TILE}) -> ()
    aie.objectfifo.release @c(Produce, 1)
    aie.end
  }}
  aie.runtime_sequence(%a: {TILE}, %b: {TILE}, %c: {TILE}) {{
    {copy("a", 0)} {copy("b", 1)} {copy("c", 2)}
    aiex.npu.dma_wait {{symbol = @c}}
  }}
}}"""


def test_the_exact_bf16_matmul_rounds_its_result_down():
    a, b = np.random.default_rng(0).integers(-100, 100, (2, 8, 8))
    inputs = {"arg0": a.ravel().astype(BF16), "arg1": b.ravel().astype(BF16)}
    defines = {f"DIM_{side}": 8 for side in "MKN"}
    result = tegula.simulate(DESIGN, inputs, defines=defines).outputs["arg2"]
    exact = (a @ b).ravel()
    step = 2.0 ** (np.frexp(exact)[1] - 8)  # bf16 has eight significant bits.
    assert np.array_equal(result.astype(np.float64), np.floor(exact / step) * step)

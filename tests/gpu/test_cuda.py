"""The CUDA text: NVRTC compiles it, and on NVIDIA's GPUs it gives what the interpreter gives."""

import re

import gpu_programs as programs
import numpy as np
import onnx
import pytest
from gpu_harness import assert_same, interpreted
from harness import graph_module, model_of, tegula_opt, transformer_block
from nvrtc import ptx_of

import tegula
from tegula import kernel
from tegula.backends.gpu.executor import program_in
from tegula.driver.kernel_signatures import KernelSignature
from tegula.lowering.to_opencl.cuda import cuda_source
from tegula.lowering.to_opencl.module import translate
from tegula.support.devices.gpu import NAMED_GPUS
from tegula.support.sizes import evaluated
from tegula.support.sizes.text import parse_size

pytestmark = pytest.mark.full

CONVOLUTION = """(float[n, 16, 14, 14] x, float[32, 16, 3, 3] w, float[32] b) => (float[n, 32, 7, 7] y) {
    c = Conv<pads = [1, 1, 1, 1]>(x, w, b)
    r = Relu(c)
    y = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)
}"""


@pytest.mark.parametrize(
    ("model", "options"),
    [(transformer_block, ["--dim", "tokens=128"]), (lambda: model_of(CONVOLUTION), [])],
    ids=["transformer", "convolution"],
)
def test_nvrtc_compiles_a_models_kernels(model, options, tmp_path):
    onnx.save(model(), path := tmp_path / "model.onnx")
    source = tegula_opt(path, "-p", "gpu{device=sm_80}", "--emit", "cuda", *options).out
    symbols = re.findall(r"(?m)^void (\w+)\(", source)
    assert len(symbols) > 1
    assert sorted(re.findall(r"\.entry (\w+)\(", ptx_of(source))) == sorted(symbols)


@pytest.mark.parametrize("name", ["i4", "f16", "f64", "lanes", "random"])
def test_nvrtc_compiles_each_entry(name):
    text, _ = programs.EXACT[name]()
    assert "st.global" in ptx_of(kernel.read(text).emit("cuda", device="sm_80"))


def ptx_of_operator(write, *inputs):
    model = tegula.compile(graph_module(write, *inputs), target="gpu", device="sm_90")
    code = model._latest().runnable.device.code
    return ptx_of(cuda_source(program_in(code).source), "compute_90")


def test_nvidias_compiler_keeps_the_shifts_of_packed_factors():
    """Left to itself, it feeds the whole bytes to dp4a."""
    operands = "3x16xi8", "3x2xf32", "2x8xui8", "2x2xf32", "2x2xui8"
    ptx = ptx_of_operator(lambda a, *rest: a.op("int8_blockwise_matmul", *rest, bits=4), *operands)
    assert len(re.findall(r"shr\.[us]\d+\s+\S+, \S+, (4|12|20|28);", ptx)) >= 4


def test_nvidias_compiler_keeps_the_test_of_a_constant_nan():
    """It takes 0 / 0 to equal itself, and the rounding to bf16 would then make that -0."""
    assert "selp" in ptx_of_operator(lambda a: a.op("reduce_mean", axes=(0,)), "0x2xbf16")


@pytest.mark.parametrize("type", ["i8", "bf16", "f32", "f64"])
def test_an_aligned_copy_is_one_load_and_one_store(type):
    lanes = 128 // programs.bits(type)
    copy = kernel.trace(lambda x: x, f"{256 * lanes}x{type}").tile({"i": (64, lanes)})
    copy = copy.bind("i.0", "workgroup").bind("i.1", "thread").vectorize("i.2")
    ptx = ptx_of(copy.emit("cuda", device="sm_80"))
    accesses = re.findall(r"(ld\.global\.nc|ld\.global|st\.global)(?:\.v(\d))?\.\D(\d+)", ptx)
    widths = [(kind, int(count or 1) * int(bits)) for kind, count, bits in accesses]
    assert widths == [("ld.global.nc", 128), ("st.global", 128)]


def on_cuda(subject, *arrays):
    """Like `on_gpu`, for a kernel that is given all its arrays."""
    cupy = pytest.importorskip("cupy")
    lowered = subject.lower(target="gpu", device="sm_80")
    (compiled,) = translate([lowered.function], NAMED_GPUS["sm_80"]).kernels
    signature = KernelSignature.of(lowered.function)
    sizes = signature.sizes_for([array.shape for array in arrays])
    buffers = [cupy.asarray(np.ascontiguousarray(x).reshape(-1).view(np.uint8)) for x in arrays]
    buffers += [cupy.empty(spec.nbytes, np.uint8) for spec in signature.at(sizes).scratch]
    status, zero = cupy.zeros(1, np.int64), np.int64(0)
    arguments = [x for buffer in buffers for x in (buffer, zero)]
    arguments += [*(np.int64(sizes[name]) for name in compiled.sizes), status, zero]
    module = cupy.RawModule(code=lowered.emit("cuda", device="sm_80"), options=("--fmad=false",))
    for launch in compiled.launches:
        if (groups := evaluated(parse_size(str(launch.groups)), sizes)) > 0:
            module.get_function(launch.symbol)((groups,), (launch.threads,), tuple(arguments))
    assert not status.get().any()
    return [x.get().view(y.dtype).reshape(y.shape) for x, y in zip(buffers, arrays, strict=False)]


@pytest.mark.parametrize("name", programs.EXACT)
def test_cuda_computes_what_the_interpreter_does(name):
    pytest.importorskip("cupy")
    text, arrays = programs.EXACT[name]()
    assert_same(on_cuda(kernel.read(text), *arrays), interpreted(text, *arrays))

"""TOSA, by way of `mlir-opt` and with the command that the manual gives."""

import re

import numpy as np
import pytest
from harness import ROOT
from linalg_programs import assert_alike, by_tegula, check_against_mlir, operators_of, with_mlir
from mlir import mlir_opt

import tegula


def tosa_network(rng):
    def constant(name, *shape):
        values = (rng.integers(-4, 5, shape) / 8).tolist()
        type = f"tensor<{''.join(f'{n}x' for n in shape)}f32>"
        return f'%{name} = "tosa.const"() {{value = dense<{values}> : {type}}} : () -> {type}'

    window = "pad = array<i64: 1, 1, 1, 1>, stride = array<i64: 1, 1>"
    image, small = "tensor<2x8x8x4xf32>", "tensor<2x4x4x4xf32>"
    return f"""
    func.func @main(%x: tensor<2x8x8x3xf32>) -> tensor<2x10xf32> {{
      {constant("w", 4, 3, 3, 3)} {constant("d", 3, 3, 4, 1)} {constant("b", 4)}
      {constant("dense", 10, 64)} {constant("bias", 10)}
      %0 = tosa.conv2d %x, %w, %b {{{window}, dilation = array<i64: 1, 1>}}
        : (tensor<2x8x8x3xf32>, tensor<4x3x3x3xf32>, tensor<4xf32>) -> {image}
      %1 = tosa.clamp %0 {{min_int = 0, max_int = 6, min_fp = 0.0 : f32, max_fp = 6.0 : f32}}
        : ({image}) -> {image}
      %2 = tosa.depthwise_conv2d %1, %d, %b {{{window}, dilation = array<i64: 1, 1>}}
        : ({image}, tensor<3x3x4x1xf32>, tensor<4xf32>) -> {image}
      %3 = tosa.max_pool2d %2
        {{kernel = array<i64: 2, 2>, stride = array<i64: 2, 2>, pad = array<i64: 0, 0, 0, 0>}}
        : ({image}) -> {small}
      %4 = tosa.avg_pool2d %3 {{kernel = array<i64: 3, 3>, {window}, acc_type = f32}}
        : ({small}) -> {small}
      %5 = tosa.reshape %4 {{new_shape = array<i64: 2, 64>}} : ({small}) -> tensor<2x64xf32>
      %6 = tosa.fully_connected %5, %dense, %bias
        : (tensor<2x64xf32>, tensor<10x64xf32>, tensor<10xf32>) -> tensor<2x10xf32>
      %7 = tosa.sigmoid %6 : (tensor<2x10xf32>) -> tensor<2x10xf32>
      return %7 : tensor<2x10xf32>
    }}"""


MANUAL = ROOT / "docs/linalg.md"


def from_tosa(text):
    option = re.search(r"--pass-pipeline='(.*?)'", MANUAL.read_text(), re.S)[1]
    return mlir_opt(text, f"--pass-pipeline={option}")


@with_mlir
def test_tosa_adds_rows_of_any_number_but_does_not_broadcast_them():
    text = from_tosa("""
    func.func @main(%a: tensor<?x9xf32>, %b: tensor<?x9xf32>) -> tensor<?x9xf32> {
      %r = tosa.add %a, %b : (tensor<?x9xf32>, tensor<?x9xf32>) -> tensor<?x9xf32>
      return %r : tensor<?x9xf32>
    }""")
    a, b = np.random.default_rng(0).random((2, 5, 9), np.float32)
    for rows in 1, 5:
        assert_alike(by_tegula(text, [a[:rows], b[:rows]]), [(a + b)[:rows]])
    with pytest.raises(tegula.TegulaError, match=r"needs equal extents.*arg1.0 is 1"):
        by_tegula(text, [a, b[:1]])


@with_mlir
def test_tosa_by_the_command_in_the_manual():
    text = from_tosa(tosa_network(np.random.default_rng(0)))
    assert "tosa." not in text
    operators = operators_of(text)
    assert {"conv", "matmul", "reduce_window"} <= operators and "kernel.call" not in operators
    check_against_mlir(text, tolerance=1e-5)

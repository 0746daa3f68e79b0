"""`tegula gemm --export`: the design as mlir-aie text, with the steps to build it."""

import argparse
from pathlib import Path
from typing import cast

from xdsl.dialects.builtin import ModuleOp

from ...backends.npu.export import (
    KERNEL_OBJECT,
    make_plain,
    stock_defines,
    stock_multiples,
    use_stock_kernels,
)
from ...dialects.aie.array import DeviceOp
from ...dialects.aie.sequence import SequenceOp
from ...driver.npu.designs import Design
from ...support.corrections.printer import to_text
from ...support.errors import TegulaError
from ...support.ir.rewriting import ops_in
from ...support.storage.files import make_directory, write_bytes
from ..gemm.design import GemmDesign
from ..results import finish

_GUIDE = """\
# {title}

Written by Tegula. It has been simulated, but **not tried on hardware** or with mlir-aie's tools.

`aie.mlir` is in the syntax that mlir-aie had in April 2026. Its runtime sequence takes:

{arguments}

{padding}

## Simulate

```sh
tegula sim aie.mlir {defines}
```

## Build

With `MLIR_AIE` the root of a checkout, and `PEANO` and `INSTALL` those of llvm-aie and mlir-aie:

```sh
$PEANO/bin/clang++ -O2 -std=c++20 --target={family}-none-unknown-elf -DNDEBUG -I $INSTALL/include \\
  {defines} \\
  -c $MLIR_AIE/aie_kernels/{family}/mm.cc -o {object}
aiecc --aie-generate-xclbin --xclbin-name=final.xclbin --aie-generate-npu-insts \\
  --npu-insts-name=insts.bin --no-compile-host --no-xchesscc --no-xbridge --peano $PEANO aie.mlir
```

The simulator rounds a bf16 result to nearest even. A core rounds down unless it is told otherwise.
"""


def _require_stock(gemm: GemmDesign) -> None:
    tile, units = (
        (gemm.tiling.m, gemm.tiling.k, gemm.tiling.n),
        stock_multiples(gemm.problem, gemm.npu),
    )
    if gemm.tiling.is_gemv:
        raise TegulaError("the stock kernel multiplies matrices, so M and N must be more than 1")
    if any(side % unit for side, unit in zip(tile, units, strict=True)):
        has, needs = ("x".join(map(str, sides)) for sides in (tile, units))
        raise TegulaError(f"the stock kernel needs a tile that is a multiple of {needs}, not {has}")


def export(options: argparse.Namespace, gemm: GemmDesign) -> int:
    _require_stock(gemm)
    problem, folder = gemm.problem, cast(Path, options.export)
    device = ops_in(gemm.module("aie"), DeviceOp)[0].clone()
    use_stock_kernels(device, problem)
    make_plain(device)
    module = ModuleOp([device])
    buffers = Design(ops_in(module.clone(), SequenceOp)[0], is_ours=True).arguments
    defines = stock_defines(problem, gemm.tiling)
    flags = " ".join(
        f"-D{name}={value}" if value else f"-D{name}" for name, value in defines.items()
    )
    names, (down, across) = (
        ("A", "B, transposed" if problem.b_layout == "col" else "B", "C"),
        gemm.grid,
    )
    padding = "They are row-major, and padded with zeros where the product is smaller."
    if down * across > 1:
        padding += f" The whole product takes a run for each of {down} x {across} such blocks of C."
    guide = _GUIDE.format(
        title=f"A {problem.m}x{problem.k}x{problem.n} GEMM for {gemm.npu.name}",
        arguments="\n".join(
            f"- `{port}`, {name}" for port, name in zip(buffers, names, strict=True)
        ),
        padding=padding,
        defines=flags,
        family="aie2" if gemm.npu.name == "npu1" else "aie2p",
        object=KERNEL_OBJECT,
    )
    make_directory(folder)
    files = {folder / "aie.mlir": to_text(module), folder / "README.md": guide}
    for path, text in files.items():
        write_bytes(path, text.encode())
    facts = {"files": list(map(str, files)), "defines": defines, "tried_on_hardware": False}
    rows = [
        ("wrote", f"{' and '.join(map(str, files))}, not tried on hardware"),
        ("defines", flags),
    ]
    return finish(options, facts, rows)

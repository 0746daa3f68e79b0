"""The README of an exported GEMM: how to simulate it, and how one of mlir-aie's trees builds it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...backends.npu.export import KERNEL_OBJECT
from ...dialects.program.signature import Port
from ...lowering.to_mlir_aie import Spelling
from ...support.tensors.elements import BF16
from .design import GemmDesign


class _Toolchain(NamedTuple):
    """As in the tree's own Makefiles and tests."""

    commit: str
    kernel_flags: str
    aiecc_flags: str


_TOOLCHAINS: dict[Spelling, _Toolchain] = {
    "april": _Toolchain(
        "fifield/mlir-aie at 9796296",
        "-DNDEBUG",
        "--aie-generate-xclbin --aie-generate-npu-insts --no-compile-host --no-xchesscc"
        " --no-xbridge",
    ),
    "august": _Toolchain(
        "andrej/mlir-aie at 3ca0193",
        "-DNDEBUG -D__AIE_API_AIE_ADF_HPP__",
        "--get-xclbin --get-npu-insts",
    ),
}

_GUIDE = """\
# {title}

Written by Tegula for mlir-aie of {month} 2026, by reading the source of {commit}.
It was **never built** with those tools, and **not tried on hardware**.

The runtime sequence in `aie.mlir` takes:

{arguments}

{padding}

## Simulate

```sh
tegula sim aie.mlir {defines}
```

Add `--kernels $MLIR_AIE/aie_kernels/{family}/mm.cc` to run the kernel itself, not a stand-in.
{rounding}
## Build

With `MLIR_AIE` the root of a checkout, and `PEANO` and `INSTALL` those of llvm-aie and mlir-aie:

```sh
$PEANO/bin/clang++ -O2 -std=c++20 --target={family}-none-unknown-elf -I $INSTALL/include \\
  -Wno-missing-template-arg-list-after-template-kw {kernel_flags} \\
  {defines} \\
  -c $MLIR_AIE/aie_kernels/{family}/mm.cc -o {object}
aiecc {aiecc_flags} \\
  --alloc-scheme=basic-sequential --peano $PEANO \\
  --xclbin-name=final.xclbin --npu-insts-name=insts.bin aie.mlir
```

## Run

{run}
"""

_HOST = """\
The host program of mlir-aie's own GEMM example fills A and B, runs the design, and checks C:

```sh
HOST=$MLIR_AIE/programming_examples/basic/matrix_multiplication/whole_array
make -C $HOST whole_array.exe dtype_in={input} dtype_out={output}
$HOST/whole_array.exe -x final.xclbin -i insts.bin -k MLIR_AIE \\
  -M {m} -K {k} -N {n} --b_col_maj {by_columns:d}
```"""

_NO_HOST = """\
The host program of mlir-aie's own GEMM example has no batches. Write one like it, which calls the
kernel `MLIR_AIE` with the opcode 3, the instructions, their count, and the three buffers."""

_ROUNDING = (
    "A core rounds down unless its kernel sets a mode, so expect more error than Tegula's own\n"
    "kernel has. Only August's kernel through bfp16 rounds to nearest even, as its stand-in does.\n"
)


def define_flags(defines: Mapping[str, str | None]) -> str:
    return " ".join(f"-D{name}={x}" if x else f"-D{name}" for name, x in defines.items())


def build_guide(
    gemm: GemmDesign, ports: Sequence[Port], defines: Mapping[str, str | None], spelling: Spelling
) -> str:
    problem, each, (down, across) = gemm.problem, gemm.dispatched, gemm.grid
    by_columns = problem.b_layout == "col"
    names = "A", "B, transposed" if by_columns else "B", "C"
    padding = "They are row-major, and padded with zeros where the product is smaller."
    if down * across > 1:
        padding += f" The whole product takes a run for each of {down} x {across} such blocks of C."
    types = {"input": problem.instruction.input, "output": problem.output}
    host = _HOST.format(**types, m=each.m, k=each.k, n=each.n, by_columns=by_columns)
    return _GUIDE.format(
        title=f"A {problem.m}x{problem.k}x{problem.n} GEMM for {gemm.npu.name}",
        month=spelling.title(),
        arguments="\n".join(f"- `{x}`, {name}" for x, name in zip(ports, names, strict=True)),
        padding=padding,
        defines=define_flags(defines),
        family="aie2" if gemm.npu.name == "npu1" else "aie2p",
        rounding=_ROUNDING if problem.output == BF16 or problem.instruction.is_bfp16 else "",
        object=KERNEL_OBJECT,
        run=host if problem.batch == 1 else _NO_HOST,
        **_TOOLCHAINS[spelling]._asdict(),
    )

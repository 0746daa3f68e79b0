"""tegula-opt: start-up against xdsl-opt, and time against module size.

    python benchmarks/opt_driver.py

Both commands run from compiled bytecode, as they do once installed. The ratio is the median over
pairs of runs, one of each, taken in turn.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import print_table, ratios, with_quartiles

PAIRS = 30
SIZES = (1_000, 10_000, 100_000)
PIPELINES = ("", "cpu")

SMALL_CCUO = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = ccuo.add %x, %x : tensor<4xf32>
  return %y : tensor<4xf32>
}"""
SMALL_ARITH = SMALL_CCUO.replace("ccuo.add", "arith.addf")

LAYER = """  %m{n} = ccuo.matmul %x{n}, %w : tensor<8x8xf32>
  %s{n} = ccuo.add %m{n}, %x{n} : tensor<8x8xf32>
  %r{n} = ccuo.relu %s{n} : tensor<8x8xf32>
  %t{n} = ccuo.transpose %r{n} {{permutation = [1, 0]}} : tensor<8x8xf32>
  %x{following} = ccuo.softmax %t{n} {{axis = 1}} : tensor<8x8xf32>
"""


def layers(ops: int) -> str:
    count = ops // LAYER.count("\n")
    body = "".join(LAYER.format(n=n, following=n + 1) for n in range(count))
    heading = "func.func @main(%x0: tensor<8x8xf32>, %w: tensor<8x8xf32>) -> tensor<8x8xf32> {\n"
    return f"{heading}{body}  return %x{count} : tensor<8x8xf32>\n}}"


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | {"PYTHONPYCACHEPREFIX": scratch, "PYTHONDONTWRITEBYTECODE": ""}

        def seconds(command: str, text: str, *arguments: str) -> float:
            (file := Path(scratch) / "input.mlir").write_text(text)
            line = [Path(sys.executable).with_name(command), file, *arguments]
            start = time.perf_counter()
            subprocess.run(line, env=environment, stdout=subprocess.DEVNULL, check=True)
            return time.perf_counter() - start

        files = {"add": SMALL_CCUO, "matmul, softmax and others": layers(5)}
        runs = [("xdsl-opt", SMALL_ARITH), *(("tegula-opt", text) for text in files.values())]
        _, *rounds = [[seconds(*run) for run in runs] for _ in range(PAIRS + 1)]
        theirs, *all_ours = zip(*rounds, strict=True)
        headings = "a file with", "tegula-opt, s", "xdsl-opt, s", "ratio (quartiles)"
        start_up = []
        for label, ours in zip(files, all_ours, strict=True):
            medians = (f"{statistics.median(times):.2f}" for times in (ours, theirs))
            start_up.append([label, *medians, with_quartiles(ratios(ours, theirs))])
        print_table(headings, start_up)

        growth = []
        for passes in PIPELINES:
            fixed = min(seconds("tegula-opt", layers(5), "-p", passes) for _ in range(3))
            times = [(seconds("tegula-opt", layers(n), "-p", passes) - fixed) / n for n in SIZES]
            label = f"with `-p {passes}`" if passes else "read, verify and print"
            growth.append([label, *(f"{each * 1e6:.0f}" for each in times)])
        print_table(["us for each op, after start-up", *(f"{n:,} ops" for n in SIZES)], growth)


if __name__ == "__main__":
    main()

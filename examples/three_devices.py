"""Run one operator on the CPU, the GPU and the simulated NPU, and compare the results.

    python examples/three_devices.py

The operator is defined once, by its contract. Each back end brings only a schedule of its loops.
Without a GPU, PoCL can stand in for one.
"""

import sys

import ml_dtypes
import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table

import tegula

M, K, N = 256, 384, 512
TARGETS = {"cpu": {}, "gpu": {}, "npu2": {"force_npu": True}}

PRODUCT = f"""
func.func @main(%a: tensor<{M}x{K}xbf16>, %b: tensor<{K}x{N}xbf16>) -> tensor<{M}x{N}xf32> {{
  %c = ccuo.matmul %a, %b : (tensor<{M}x{K}xbf16>, tensor<{K}x{N}xbf16>) -> tensor<{M}x{N}xf32>
  return %c : tensor<{M}x{N}xf32>
}}
"""


def main() -> int:
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal(shape).astype(ml_dtypes.bfloat16) for shape in ((M, K), (K, N)))
    exact_a, exact_b = a.astype(np.float64), b.astype(np.float64)
    # Products of bf16 are exact in f32, so only the sums round: in any order, by at most this.
    bound = K * np.finfo(np.float32).eps * (np.abs(exact_a) @ np.abs(exact_b))

    table, agree = Table("target", "tier", "time", "largest error", box=box.SIMPLE_HEAD), True
    for target, options in TARGETS.items():
        try:
            model = tegula.compile(PRODUCT, target=target, **options)
        except tegula.TegulaError as error:
            print(error, file=sys.stderr)
            return 1
        model.run({"a": a, "b": b})  # A driver may build a kernel at its first launch.
        profile = model.profile({"a": a, "b": b})
        (product,) = (x for x in profile.timings if "matmul" in x.launch.operators)
        errors = np.abs(profile.outputs["out0"] - exact_a @ exact_b)
        agree &= bool((errors <= bound).all())
        time = f"{product.seconds * 1e3:.3f} ms {'simulated' if product.simulated else 'measured'}"
        table.add_row(product.launch.device, str(product.launch.tier), time, f"{errors.max():.1e}")

    console = Console(highlight=False)
    console.print(f"[bold]A product[/] of {M}x{K} and {K}x{N} in bf16, against NumPy in f64", table)
    console.print("The results [green]agree[/]." if agree else "The results [red]differ[/].")
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())

"""The declaration of `cpu`. It is every other back end's host, so it takes all operators."""

from pathlib import Path

from ...support.versions import SCHEMA_VERSION
from ..interface import Target, every_type

_HERE = Path(__file__).parent
_ROOT = _HERE.parents[1]
_KERNELS = (
    "operators/linear",
    "operators/attention",
    "operators/scaled_products",
    "kernels/online_softmax",
)

CPU = Target(
    name="cpu",
    schema_version=SCHEMA_VERSION,
    operators=every_type,
    stages={"partition": ["partition-experts"], "streams": ["assign-streams", "order-exchanges"]},
    sources=[
        _HERE,
        *(_ROOT / f"dialects/ccuo/{name}.py" for name in _KERNELS),
        *(_ROOT / f"lowering/tile_to_llvm/{name}.py" for name in ("dots", "transposes")),
    ],
    certificate=_HERE / "cpu.json",
    priority=0,
)

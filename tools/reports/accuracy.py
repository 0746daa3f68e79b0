"""What a lower precision gave the layers, and what it costs on its samples."""

from collections import Counter
from collections.abc import Sequence

from ...backends.runtime.report import Accuracy
from ...dialects.program.precisions import KEEP, LayerPrecision

_LAYERS_SHOWN = 5


def layer_rows(layers: Sequence[LayerPrecision]) -> list[tuple[str, str]]:
    if not layers:
        return []
    counts = Counter(x.summary for x in layers).most_common()
    parts = (f"{count} {'kept' if kind == KEEP else f'in {kind}'}" for kind, count in counts)
    kept = [f"{x.name}: {x.reason}" for x in layers if x.precision == KEEP and x.reason]
    if (more := len(kept) - _LAYERS_SHOWN) > 1:
        kept[_LAYERS_SHOWN:] = [f"and {more} more, which --json lists"]
    return [("layers", ", ".join(parts)), *(("kept", text) for text in kept)]


def accuracy_rows(accuracy: Accuracy | None) -> list[tuple[str, str]]:
    if accuracy is None:
        return []
    rows = [("samples", f"{accuracy.samples}, against precision keep, on the reference")]
    for x in accuracy.outputs:
        cosines = f"cosine {x.mean_cosine:.6f} on average and {x.least_cosine:.6f} at least"
        rows.append(("error", f"{x.name}: {x.error:.2%}, at most {x.max_error:.2g}; {cosines}"))
    costliest = accuracy.layers[:_LAYERS_SHOWN]
    return rows + [("layer", f"{x.name}: {x.error:.2%} in {x.precision}") for x in costliest]

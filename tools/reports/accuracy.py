"""What a lower precision costs on its samples."""

from ...backends.runtime.report import Accuracy

_LAYERS_SHOWN = 5


def accuracy_rows(accuracy: Accuracy | None) -> list[tuple[str, str]]:
    if accuracy is None:
        return []
    rows = [("samples", f"{accuracy.samples}, against precision keep, on the reference")]
    for x in accuracy.outputs:
        cosines = f"cosine {x.mean_cosine:.6f} on average and {x.least_cosine:.6f} at least"
        rows.append(("error", f"{x.name}: {x.error:.2%}, at most {x.max_error:.2g}; {cosines}"))
    costliest = accuracy.layers[:_LAYERS_SHOWN]
    return rows + [("layer", f"{x.name}: {x.error:.2%} in {x.precision}") for x in costliest]

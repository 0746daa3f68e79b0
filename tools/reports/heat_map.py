"""A search's results over its two most telling parameters, for a terminal or as a picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rich import box
from rich.table import Column, Table
from rich.text import Text

from ...passes.loop.tuning.store import Results
from ..tuning.search import influence
from .figures import new_figure, save_figure

_COLOURS = ("#b2182b", "#ef8a62", "#fddbc7", "#f7f7f7", "#d1e5f0", "#67a9cf", "#2166ac")
_RANGE = 0.3  # The colours run from this much slower than the defaults to this much faster.


@dataclass(frozen=True)
class HeatMap:
    """Each cell is the best speed, relative to the defaults, over all other parameters."""

    title: str
    names: tuple[str, str]
    rows: list[str]
    columns: list[str]
    cells: dict[tuple[int, int], float]

    @staticmethod
    def of(results: Results) -> "HeatMap":
        scores, subject = results.scores, results.subject
        ranked = sorted(range(len(subject.space)), key=lambda axis: -influence(scores, axis))
        axes, cells = sorted(ranked[:2]), dict[tuple[int, int], float]()
        for point, score in scores.items():
            at = point[axes[0]], point[axes[1]] if axes[1:] else 0
            cells[at] = max(score, cells.get(at, score))
        parameters = [list(subject.space.items())[axis] for axis in axes] + [("", [""])]
        (down, rows), (across, columns) = parameters[:2]
        clock = "simulated" if subject.device == "npu" else "measured"
        title = f"{subject.title}: {clock} speed, times the default's"
        return HeatMap(title, (down, across), list(map(str, rows)), list(map(str, columns)), cells)

    def table(self) -> Table:
        corner = " \\ ".join(filter(None, self.names))
        table = Table(
            *(Column(Text(x)) for x in (corner, *self.columns)), box=box.SIMPLE_HEAD, padding=(0, 1)
        )
        for row, label in enumerate(self.rows):
            cells = (self.cells.get((row, column)) for column in range(len(self.columns)))
            table.add_row(Text(label), *map(_cell, cells))
        return table


def _cell(score: float | None) -> Text:
    if score is None:
        return Text("")
    step = round(min(max((score - 1 + _RANGE) / (2 * _RANGE), 0), 1) * (len(_COLOURS) - 1))
    return Text(f"{score:.2f}", f"{'white' if step in (0, 6) else 'black'} on {_COLOURS[step]}")


def plot(maps: Sequence[HeatMap], path: Path) -> None:
    figure = new_figure(path, 7, 4 * len(maps))
    plain = {"parse_math": False}
    for axes, each in zip(figure.subplots(len(maps), squeeze=False).flat, maps, strict=True):
        rows, columns = range(len(each.rows)), range(len(each.columns))
        grid = [[each.cells.get((row, column), float("nan")) for column in columns] for row in rows]
        image = axes.imshow(grid, "RdBu", aspect="auto", vmin=1 - _RANGE, vmax=1 + _RANGE)
        for (row, column), score in each.cells.items():
            colour = "white" if abs(score - 1) > 0.6 * _RANGE else "black"
            axes.text(column, row, f"{score:.2f}", ha="center", va="center", color=colour)
        axes.set_yticks(rows, each.rows, **plain)
        axes.set_xticks(columns, each.columns, **plain)
        axes.set_ylabel(each.names[0], **plain)
        axes.set_xlabel(each.names[1], **plain)
        axes.set_title(each.title, fontsize=10, **plain)
        axes.set_facecolor("#dddddd")
        figure.colorbar(image, extend="both")
    save_figure(figure, path)

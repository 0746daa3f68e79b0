"""Pictures, through matplotlib."""

import importlib
import io
from pathlib import Path
from typing import Any

from ...support.errors import TegulaError
from ...support.storage.files import write_bytes

FORMATS = (".png", ".svg", ".pdf")


def new_figure(path: Path, width: float = 7, height: float = 4.5) -> Any:
    """Ask for it early: it refuses a picture that cannot be made, before the work is done."""
    if path.suffix not in FORMATS or not path.parent.is_dir():
        kinds = ", ".join(FORMATS)
        raise TegulaError(f"a plot is a {kinds} file in a folder that exists", str(path))
    try:
        figures: Any = importlib.import_module("matplotlib.figure")
    except ImportError:
        raise TegulaError("a plot needs matplotlib: pip install 'tegula[plot]'") from None
    return figures.Figure(figsize=(width, height), layout="constrained")


def save_figure(figure: Any, path: Path) -> None:
    figure.savefig(picture := io.BytesIO(), format=path.suffix[1:], dpi=120)
    write_bytes(path, picture.getvalue())

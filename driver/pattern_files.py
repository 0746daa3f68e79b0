"""Files of PDL patterns, for `--load` and for Python."""

import os
from pathlib import Path

from xdsl.pattern_rewriter import RewritePattern

from ..passes import plugins
from ..passes.pdl.apply import patterns_in_text
from ..support.corrections.patches import patch_xdsl
from ..support.errors import TegulaError
from ..support.python.arguments import checks_arguments
from ..support.storage.files import decode, read_bytes
from .context import new_context

patch_xdsl()


@checks_arguments
def read_patterns(source: str | os.PathLike[str]) -> list[RewritePattern]:
    """The `pdl.pattern`s of a file, or of text, as patterns. The greatest benefit comes first."""
    if isinstance(source, str) and "{" in source:
        name, text = "<pattern>", source
    else:
        name = os.fspath(source)
        text = decode(read_bytes(Path(name)), name)
    patterns = patterns_in_text(new_context(), text, name)
    for pattern in patterns:
        pattern.__module__ = name  # So that two files cannot give a pass the same name.
    return list(patterns)


def load_patterns(path: Path) -> None:
    """Make a pass of each."""
    for pattern in read_patterns(path):
        try:
            plugins.register(pattern)
        except TegulaError as error:
            raise error.at(str(path)) from None

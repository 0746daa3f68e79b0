"""The versions of what Tegula writes for others, and for its later releases, to read."""

SCHEMA_VERSION = 1
"""Of the operators. Raised when a field is removed or changes its meaning, not for a new one."""

FORMAT_VERSION = 2
"""Of a `.tgm` file's manifest and weights. Raised when an older release would misread them."""

STATIC_FORMAT_VERSION = 1
"""That of a file without symbolic sizes, which came with version 2."""

CODE_VERSION = 1
"""Of a `.tgm` file's tables, object code and lowered IR. Raised with any change to their meaning or
to `abi.py`. A file with another number is compiled again from its graph."""


def version() -> str:
    """Of this release."""
    from importlib import metadata  # Slow to import.

    return metadata.version("tegula")

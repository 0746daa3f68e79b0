"""The versions of what Tegula writes for others, and for its later releases, to read."""

SCHEMA_VERSION = 1
"""Of the operators. Raised when a field is removed or changes its meaning, not for a new one."""

FORMAT_VERSION = 3
"""Of a `.tgm` file's manifest and weights. Raised when an older release would misread them."""

HOST_FORMAT_VERSION = 2
"""That of a file without code for a device's own memory, which came with version 3."""

STATIC_FORMAT_VERSION = 1
"""That of a file without symbolic sizes either, which came with version 2."""

CODE_VERSION = 1
"""Of a `.tgm` file's tables, object code and lowered IR. Raised with any change to their meaning or
to `abi.py` or `gpu_abi.py`. A file with another number is compiled again from its graph."""


def version() -> str:
    """Of this release."""
    from importlib import metadata  # Slow to import.

    return metadata.version("tegula")

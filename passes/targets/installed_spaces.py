"""The check of bindings and memory spaces where no device is chosen: any back end's will do."""

import contextlib

from xdsl.ir import Operation

from ...dialects.tile.spaces import keeps_to, require_known
from ...support.devices.spaces import HOST_SPACES, Spaces
from ...support.errors import TegulaError
from .lookup import target_named, target_names


def checked_spaces(root: Operation, given: Spaces) -> Spaces:
    """`given`, with the installed back ends' if `root` needs more. Only then are they imported."""
    known = given | HOST_SPACES
    if keeps_to(root, known):
        return given
    for name in target_names():
        with contextlib.suppress(TegulaError):  # One that cannot be loaded declares nothing.
            known |= target_named(name).spaces
    require_known(root, known, "the installed targets declare")
    return known

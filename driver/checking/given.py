"""The user's own inputs for a check, held to the signature that they are for."""

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from ...dialects.program.signature import Port, bind_shape, check_names, conform, ports
from ...support.tensors.elements import Array
from .sampling import input_specs
from .subjects import subjects, with_numbers_as_buffers


def checked_ports(module: ModuleOp) -> list[Port]:
    """The inputs of all that a check runs. Of several with one name, the first counts."""
    found: dict[str, Port] = {}
    for subject in subjects(with_numbers_as_buffers(module)).values():
        for port in ports(input_specs(subject)):
            found.setdefault(port.name, port)
    return list(found.values())


def conformed(inputs: Sequence[Port], given: Mapping[str, Any]) -> dict[str, Array]:
    """In the types of the `inputs`, any of which may be left out."""
    check_names(inputs, given)
    arrays, dims = dict[str, Array](), dict[str, int]()
    for port in (port for port in inputs if port.name in given):
        arrays[port.name] = conform(port, given[port.name])
        bind_shape(port, arrays[port.name].shape, dims)
    return arrays

"""`tegula devices`: list what this machine can run models on."""

import argparse
from collections.abc import Iterator
from typing import Any

from ...driver.devices import ListedDevice, devices, survey
from ...passes.targets.lookup import AUTO
from ...passes.targets.set_target import chosen_target
from ...support.errors import TegulaError
from ...support.units import size
from ..results import print_json, print_rows
from ..shell import DONE

_STANDINGS = {
    "here": "certified on this machine",
    "elsewhere": "certified elsewhere",
    "failed": "has failed certification on this machine",
    "no": "not certified",
}


def main(options: argparse.Namespace) -> int:
    found, absent = (devices(options.target), {}) if options.target else survey()
    auto = chosen_target(AUTO).name
    if options.json:
        reasons = {name: _reason(error) for name, error in absent.items()}
        print_json({"devices": list(map(_facts, found)), "absent": reasons, AUTO: auto})
        return DONE
    entries = [(_label(device), list(_lines(device))) for device in found]
    entries += [(name, _reason(error)) for name, error in absent.items()]
    entries += [] if options.target else [(AUTO, [f"takes {auto}"])]
    print_rows([("" if n else label, x) for label, lines in entries for n, x in enumerate(lines)])
    return DONE


def _reason(error: TegulaError) -> list[str]:
    return [error.message, *error.notes]


def _facts(device: ListedDevice) -> dict[str, Any]:
    return {name: value for name, value in vars(device).items() if name != "peak"}


def _label(device: ListedDevice) -> str:
    return device.target if device.number is None else f"{device.target} {device.number}"


def _lines(device: ListedDevice) -> Iterator[str]:
    default = ["the default"] if device.is_default and device.number is not None else []
    yield f"{device.identity}: {', '.join([device.kind, *default, _STANDINGS[device.certified]])}"
    limits = [f"memory {size(device.memory_bytes)}"] if device.memory_bytes else []
    limits += (_limit(name, value) for name, value in device.limits.items())
    yield from filter(None, [", ".join(limits), " ".join(device.features)])


def _limit(name: str, value: int) -> str:
    words = name.removesuffix("_bytes").replace("_", " ")
    return f"{words} {size(value) if name.endswith('_bytes') else value}"

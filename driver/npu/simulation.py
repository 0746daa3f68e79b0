"""`tegula.simulate`: runs a design by itself."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation

from ...backends.npu.simulator.engine.hazards import require_harmless
from ...backends.npu.simulator.settings import Settings
from ...dialects.aie.array import device_of
from ...dialects.aie.reconfiguration import DesignLoad, RunSequenceOp
from ...dialects.aie.sequence import SequenceOp
from ...support.devices.npu import changes_from
from ...support.errors import TegulaError, require, unknown
from ...support.ir.ir_types import is_buffer
from ...support.ir.locations import error_at
from ...support.ir.rewriting import ops_in
from ...support.python.arguments import checks_arguments
from ...support.storage.files import read_bytes
from ..sources import ir_text, read
from ..text import parse_text
from .build import BuildOptions
from .designs import Design
from .external_kernels import KernelSource, external_kernels
from .results import Simulation
from .scratchpad import Scratchpad

OpT = TypeVar("OpT", bound=Operation)


def _chosen(what: str, flag: str, ops: Sequence[OpT], name: str | None, default: str) -> OpT:
    """One without a name has mlir-aie's `default`, or else its position."""
    symbols = [op.get_attr_or_prop("sym_name") for op in ops]
    own = [symbol.data if isinstance(symbol, StringAttr) else None for symbol in symbols]
    names = [x or (default if own.count(None) == 1 else f"#{n}") for n, x in enumerate(own)]
    if name is None and len(ops) > 1:
        raise TegulaError(
            f"choose a {what}, with --{flag} or {flag.replace('-', '_')}=: {', '.join(names)}"
        )
    if name is not None and name.removeprefix("@") not in names:
        raise unknown(what, name, names)
    return ops[0 if name is None else names.index(name.removeprefix("@"))]


def chosen_sequence(module: ModuleOp, device: str | None, name: str | None) -> SequenceOp:
    """By default, one that no other sequence runs, of a design that no other loads."""
    sequences = ops_in(module, SequenceOp)
    if not sequences:
        raise error_at(
            module, "there is no 'aie.device' with an 'aie.runtime_sequence' to simulate"
        )
    named = [op for op in sequences if op.sym_name and op.sym_name.data == name]
    devices = list(dict.fromkeys(map(device_of, named if device is None and named else sequences)))
    if device is None:
        loaded = {op.design for op in ops_in(module, DesignLoad) if op.design is not device_of(op)}
        devices = [op for op in devices if op not in loaded] or devices
    own = ops_in(_chosen("design", "design-name", devices, device, "main"), SequenceOp)
    if name is None:
        called = {op.callee for op in ops_in(module, RunSequenceOp)}
        own = [op for op in own if op not in called] or own
    return _chosen("runtime sequence", "sequence", own, name, "sequence")


def read_sequence(
    design: "str | os.PathLike[str] | ModuleOp",
    device: str | None,
    name: str | None,
    build: BuildOptions,
) -> SequenceOp:
    """The chosen one of a file, or of a module that need not have been verified."""
    if build.host_buffers:
        if isinstance(design, ModuleOp):
            design = design.clone()
        else:
            path = Path(design)
            design = parse_text(ir_text(read_bytes(path), str(path)), str(path), path.parent)
        build.resize_arguments(chosen_sequence(design, device, name))
    build.apply_flags(sequence := chosen_sequence(read(design), device, name))
    return sequence


def integer_arguments(sequence: SequenceOp) -> dict[str, int]:
    """Their positions, by name."""
    return {f"arg{x.index}": x.index for x in sequence.block.args if not is_buffer(x)}


def scalar_inputs(sequence: SequenceOp) -> set[str]:
    """The names of its integer arguments, and of the scratchpad's parameters."""
    return {*integer_arguments(sequence), *Scratchpad(sequence).names.values()}


def design_of(
    sequence: SequenceOp,
    inputs: Mapping[str, Any],
    file: Path | None,
    kernel_rate: float = 0,
    dispatch_us: float | None = None,
) -> Design:
    """Of `inputs` it takes the scalars. `file` has changes to the device's description."""
    device, numbers = device_of(sequence), dict[int, int]()
    earlier = device.npu.changes
    device.change(changes_from(device.device.data, file, kernel_rate, dispatch_us, earlier))
    for name, position in integer_arguments(sequence).items():
        if name in inputs:
            if not re.fullmatch(r"-?\d{1,18}", str(inputs[name])):
                raise TegulaError(f"{name} must be an integer, but is {inputs[name]!r}")
            numbers[position] = int(inputs[name])
    return Design(sequence, numbers, inputs)


@checks_arguments
def simulate(
    design: "str | os.PathLike[str] | ModuleOp",
    inputs: Mapping[str, Any] | None = None,
    kernels: "KernelSource | Sequence[KernelSource] | None" = None,
    *,
    defines: Mapping[str, object] | None = None,
    include_dirs: "Sequence[str | os.PathLike[str]]" = (),
    stub_kernels: bool = False,
    design_name: str | None = None,
    sequence: str | None = None,
    strict: bool = False,
    jitter: int | None = None,
    runs: int = 1,
    timing_only: bool = False,
    device: str | os.PathLike[str] | None = None,
    dispatch_us: float | None = None,
    alloc_scheme: str | None = None,
    ctrl_pkt_overlay: bool = False,
    host_buffers: Mapping[str, int] | None = None,
) -> Simulation:
    """Run a design's runtime sequence on the simulator.

    Args:
        design: The path of a file with an `aie.device`, its text, or a module.
        inputs: Arrays and integers for `arg0`, `arg1`, ...; arrays left out are seeded and random.
            Parameters of the scratchpad go by their names.
        kernels: A C++ file, or Python stand-ins (by name, or a file or module), or a list of those.
        defines: Those that the C++ kernels are built with, such as `DIM_M`. None is 1, as
            in a bare `-DNAME`.
        include_dirs: Where the C++ kernels find the files that they include.
        stub_kernels: Functions without a stand-in do nothing, and their outputs are unknown.
        design_name: The name of the `aie.device`, if there are several.
        sequence: The name of the runtime sequence, if there are several.
        strict: Raise an error if there is any warning of a hazard.
        jitter: A seed, for random changes to how long everything takes.
        runs: Dispatch so many times without loading the design again, and give the last result.
        timing_only: Skip the data and the checks. The cycles are the same; there are no outputs.
        device: A TOML file with changes to the description of the design's NPU.
        dispatch_us: The microseconds that your machine takes to dispatch a sequence.
        alloc_scheme: `bank-aware` or `basic-sequential`, if raw addresses depend on which is built.
        ctrl_pkt_overlay: Add the routes that aiecc's `--generate-ctrl-pkt-overlay` adds.
        host_buffers: The elements that the host allocates for an argument, if its type has others.
    """
    require(given := {} if inputs is None else inputs, Mapping, "inputs must map names to arrays")
    require(defines, Mapping | None, "defines must map names to values")
    if runs < 1:
        raise TegulaError(f"runs must be at least 1, but is {runs}")
    if isinstance(design, str) and "aie.device" in design and "{" in design:
        design = parse_text(design, "<design>", Path())
    build = BuildOptions(
        alloc_scheme, ctrl_pkt_overlay, {} if host_buffers is None else host_buffers
    )
    chosen = read_sequence(design, design_name, sequence, build)
    external = external_kernels(kernels, include_dirs)
    settings = Settings(
        timing_only=timing_only,
        checks=not timing_only,
        jitter=None if jitter is None else int(jitter),
        kernels=external.stand_ins,
        sources=external.sources,
        defines={name: "1" if x is None else str(x) for name, x in (defines or {}).items()},
        stubs=stub_kernels,
    )
    scalars = scalar_inputs(chosen)
    arrays = {name: x for name, x in given.items() if name not in scalars}
    loaded = design_of(chosen, given, Path(device) if device else None, dispatch_us=dispatch_us)
    result = loaded.run(arrays, settings, runs=runs)
    if strict:
        require_harmless(result.warnings)
    return result

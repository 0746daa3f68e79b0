"""What a module says about itself at every level: its entry point, signature and target."""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    TensorType,
    UnitAttr,
)
from xdsl.utils.hints import isa

from ...support.devices.cpu import Cpu, host_cpu
from ...support.devices.gpu import Gpu
from ...support.devices.npu import NPUS, Npu, npu_named
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import blaming, error_at
from ...support.ir.records import get_record, get_text
from ...support.tensors.elements import TensorSpec
from ..vector.arguments import declared_spec, given_arguments

ENTRY = "main"

# Attributes of the module.
SUBGRAPH = "tegula.part"  # `first` or `later`, if the graph is only a part of a model.
TARGET = "tegula.target"
CPU = "tegula.cpu"
GPU_DESCRIPTION = "tegula.gpu"
CHOSEN_DEVICE = "tegula.chosen_device"  # Which of the target's devices is to run the module.
NPU_CHANGES = "tegula.npu"  # Also of an `aie.device`.
WEIGHTS = "tegula.weights"
ROUNDED = "tegula.rounded"  # The type to which placement has rounded the factors of a product.
MAY_FLUSH = "tegula.may_flush"  # Products of bf16 may take subnormal numbers as 0.
# Of the entry point's arguments and results.
NAME = "tegula.name"
# Of a result: the position of the argument in whose memory it is returned.
UPDATES = "tegula.updates"
# Of an operator, and then of its kernel: where it runs, if not on the host.
# Of a program's argument: the device in whose memory it is.
DEVICE = "tegula.device"


def functions(module: ModuleOp) -> list[func.FuncOp]:
    return [op for op in module.ops if isinstance(op, func.FuncOp) and not op.is_declaration]


def is_graph(function: func.FuncOp) -> bool:
    signature = function.function_type
    return any(isinstance(type, TensorType) for type in (*signature.inputs, *signature.outputs))


def target_npu(module: ModuleOp) -> Npu:
    target = get_text(module, TARGET)
    if target not in NPUS:
        has = f"it is '{target}'" if target else "the module names none"
        raise error_at(module, f"this needs one of the targets {', '.join(NPUS)}, but {has}")
    with blaming(module):
        return npu_named(target, get_text(module, NPU_CHANGES) or "")


def target_cpu(module: ModuleOp) -> Cpu:
    """The CPU that host kernels are scheduled for."""
    return (get_record(module, CPU, Cpu) or host_cpu()).named()


def target_gpu(module: ModuleOp) -> Gpu:
    """The GPU that kernels on one are scheduled for."""
    return get_record(module, GPU_DESCRIPTION, Gpu) or Gpu()


def allow_flushing(module: ModuleOp) -> None:
    """Let the CPU's schedules use its instructions for bf16, which have no subnormal numbers."""
    module.attributes[MAY_FLUSH] = UnitAttr()


def symbol_names(module: ModuleOp) -> set[str]:
    names = (op.get_attr_or_prop("sym_name") for op in module.ops)
    return {name.data for name in names if isinstance(name, StringAttr)}


def entry_point(module: ModuleOp) -> func.FuncOp:
    """The function named `main`, or else the only public one."""
    public = [f for f in functions(module) if f.sym_visibility != StringAttr("private")]
    chosen = [f for f in public if f.sym_name.data == ENTRY] or public
    for design in (op for op in module.ops if op.name == "aie.device" and not chosen):
        note = "run it on the simulator, with `tegula sim FILE` or tegula.simulate(FILE)"
        raise error_at(design, "this is a design for the NPU, which no function launches", [note])
    if len(chosen) != 1:
        found = f"it has {len(public)} public functions"
        raise error_at(module, f"the module needs a function @{ENTRY} to run, but {found}")
    if len(chosen[0].body.blocks) != 1:
        raise error_at(chosen[0], "the function to run must have a single block")
    return chosen[0]


def named(names: Sequence[str]) -> ArrayAttr[DictionaryAttr]:
    """The `arg_attrs` or `res_attrs` that give a function's inputs or outputs these names."""
    return ArrayAttr([DictionaryAttr({NAME: StringAttr(name)}) for name in names])


def _names(attributes: ArrayAttr[DictionaryAttr] | None, defaults: list[str]) -> list[str]:
    given = [entry.data.get(NAME) for entry in attributes or ()] + [None] * len(defaults)
    pairs = zip(given, defaults, strict=False)
    return [name.data if isinstance(name, StringAttr) else default for name, default in pairs]


def _by_name(
    function: func.FuncOp, names: list[str], specs: list[TensorSpec]
) -> dict[str, TensorSpec]:
    if repeated := [name for name in names if names.count(name) > 1]:
        raise error_at(function, f"the name {repeated[0]!r} is used twice in this signature")
    return dict(zip(names, specs, strict=True))


def input_names(function: func.FuncOp) -> list[str]:
    """An input is called by its `tegula.name`, else by its name in the text, else `argN`."""
    hints = [arg.name_hint for arg in given_arguments(function)]
    defaults = [h if h and hints.count(h) == 1 else f"arg{n}" for n, h in enumerate(hints)]
    return _names(function.arg_attrs, defaults)


def inputs_of(function: func.FuncOp) -> dict[str, TensorSpec]:
    with blaming(function):
        specs = [spec_of(x).reshaped(declared_spec(x).shape) for x in given_arguments(function)]
    return _by_name(function, input_names(function), specs)


def outputs_of(function: func.FuncOp) -> dict[str, TensorSpec]:
    """An output is called by its `tegula.name`, else `outN`."""
    with blaming(function):
        specs = [spec_of(type) for type in function.function_type.outputs]
    defaults = [f"out{position}" for position in range(len(specs))]
    return _by_name(function, _names(function.res_attrs, defaults), specs)


def updated_inputs(function: func.FuncOp) -> dict[int, int]:
    """For each result that takes over an argument's memory, that argument's position."""
    found: dict[int, int] = {}
    inputs, outputs = function.function_type.inputs.data, function.function_type.outputs.data
    for output, (type, entry) in enumerate(zip(outputs, function.res_attrs or (), strict=False)):
        if (attribute := entry.data.get(UPDATES)) is None:
            continue
        position = attribute.value.data if isa(attribute, IntegerAttr) else -1
        if not 0 <= position < len(inputs) or inputs[position] != type:
            rule = f"the position of an argument of its type, {type}"
            raise error_at(function, f"'{UPDATES}' of result {output} must be {rule}")
        if position in found.values():
            raise error_at(function, f"two results update argument {position}")
        found[output] = position
    return found

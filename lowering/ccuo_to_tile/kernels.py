"""Traces a module's kernels: one for each distinct group of operators, and a few fixed ones."""

import inspect
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr, UnitAttr
from xdsl.ir import Attribute, Operation, SSAValue

from ...dialects.ccuo.constants import ConstantOp
from ...dialects.ccuo.contract import Specs, View
from ...dialects.ccuo.ops import OperatorOp
from ...dialects.ccuo.region_ops import FusionOp
from ...dialects.program.module import symbol_names
from ...dialects.task import ops as task
from ...dialects.task.workload import OPERATIONS
from ...dialects.tile import dsl
from ...passes.graph.grouping import anchors_of
from ...support.ir.ir_types import spec_of
from ...support.ir.locations import inherit_location
from ...support.ir.records import to_attribute
from ...support.ir.rewriting import fresh_name, signature_of
from ...support.sizes import Size
from ...support.tensors.elements import I64, TensorSpec
from .compose import compose

_NAMED_OPERATORS = 4  # A kernel is named after its first few, and its anchor.
HEIGHT = TensorSpec((), I64)  # How many rows a loop has stacked.


@dataclass(frozen=True)
class Group:
    """The operators of one launch: a fusion's body, or an operator by itself."""

    ops: Sequence[Operation]
    inputs: Sequence[SSAValue]
    outputs: Sequence[SSAValue]
    annotations: dict[str, Attribute]

    def structure(self) -> Hashable:
        """Equal for groups that make the same kernel."""
        values = [*self.inputs, *(result for op in self.ops for result in op.results)]
        number = {value: position for position, value in enumerate(values)}
        steps = tuple((signature_of(op), *(number[x] for x in op.operands)) for op in self.ops)
        outputs = tuple(number[output] for output in self.outputs)
        inputs = tuple(map(spec_of, self.inputs))
        return inputs, steps, outputs, frozenset(self.annotations.items())


def group_of(op: OperatorOp | FusionOp) -> Group:
    """Single numbers become literals of the kernel. A fusion's other constants are passed to it."""
    if isinstance(op, OperatorOp):
        return Group([op], list(dict.fromkeys(op.operands)), op.results, op.annotations)
    *body, _ = op.block.ops
    arrays = [x for x in body if isinstance(x, ConstantOp) and spec_of(x.result).count != 1]
    inputs = [*op.block.args, *(x.result for x in arrays)]
    return Group([x for x in body if x not in arrays], inputs, op.yielded, op.attributes)


class Kernels:
    """Traces each distinct group once."""

    def __init__(self, module: ModuleOp) -> None:
        self._module = module
        self._names = symbol_names(module)
        self._by_structure: dict[Hashable, func.FuncOp] = {}

    def kernel_for(self, group: Group, origin: Operation) -> func.FuncOp:
        return self._once(group.structure(), lambda: self._trace(group), origin)

    def plain(self, body: Callable[..., None], specs: Specs, origin: Operation) -> func.FuncOp:
        """The kernel that `body` writes for these arguments, such as `clear`."""
        arguments = list(zip(inspect.signature(body).parameters, specs, strict=True))
        return self._once((body, *specs), lambda: self._new(body.__name__, body, arguments), origin)

    def _new(
        self, stem: str, body: Callable[..., None], arguments: Sequence[tuple[str, TensorSpec]]
    ) -> func.FuncOp:
        self._names.add(name := fresh_name(stem, self._names))
        kernel = dsl.trace(name, body, arguments)
        kernel.sym_visibility = StringAttr("private")
        return kernel

    def _once(
        self, structure: Hashable, trace: Callable[[], func.FuncOp], origin: Operation
    ) -> func.FuncOp:
        if structure not in self._by_structure:
            kernel = self._by_structure[structure] = trace()
            inherit_location(kernel, origin.location)
            self._module.body.block.add_op(kernel)
        return self._by_structure[structure]

    def _trace(self, group: Group) -> func.FuncOp:
        contracts = [op.CONTRACT for op in group.ops if isinstance(op, OperatorOp)]
        computing = [contract for contract in contracts if not issubclass(contract, View)]
        operators = [contract.name for contract in computing or contracts] or ["copy"]

        def body(*buffers: dsl.Buffer) -> None:
            inputs = dict(zip(group.inputs, buffers, strict=False))
            compose(
                group.ops, inputs, list(zip(group.outputs, buffers[len(inputs) :], strict=True))
            )

        arguments = [(f"in{n}", spec_of(value)) for n, value in enumerate(group.inputs)]
        arguments += [(f"out{n}", spec_of(value)) for n, value in enumerate(group.outputs)]
        anchors, named = anchors_of(group.ops), operators[:_NAMED_OPERATORS]
        if len(anchors) == 1 and anchors[0].CONTRACT.name not in named:
            named[-1] = anchors[0].CONTRACT.name
        kernel = self._new("_".join(named), body, arguments)
        kernel.attributes[task.OPERATORS] = StringAttr(" ".join(operators))
        counts = (
            x.contract.operations(x.operand_specs) for x in group.ops if isinstance(x, OperatorOp)
        )
        kernel.attributes[OPERATIONS] = to_attribute(
            total if isinstance(total := sum(counts), Size) else int(total)
        )
        if len(anchors) == 1:
            kernel.attributes[task.ANCHOR] = StringAttr(anchors[0].CONTRACT.name)
        if anchors and all(getattr(anchor.contract, "bfp16", False) for anchor in anchors):
            kernel.attributes[task.BFP16] = UnitAttr()
        kernel.attributes.update(group.annotations)
        return kernel


def clear(stack: dsl.Buffer, height: dsl.Buffer) -> None:
    """Before a loop, for each result in which it stacks the rows of its iterations."""
    height[()] = 0
    for index in dsl.points(stack.shape):
        stack[index] = 0


def push(row: dsl.Buffer, stack: dsl.Buffer, height: dsl.Buffer) -> None:
    top = height[()].index_into(stack.shape[0])
    for index in dsl.points(row.shape):
        stack[top, *index] = row[index]
    height.update((), "add", 1)


def zero(rows: dsl.Buffer) -> None:
    """Before an exchange, which writes only the rows that arrive."""
    for index in dsl.points(rows.shape):
        rows[index] = 0

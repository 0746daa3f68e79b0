"""Shrinks a module on which a pipeline fails, for as long as it fails in the same way."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.ir import Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.traits import IsTerminator

from ..dialects.ccuo.evaluate import evaluate
from ..dialects.ccuo.folding import constant_source
from ..dialects.program.module import functions, is_graph, named
from ..dialects.tile.memory import BufferOp
from ..driver.checking.baseline import Baseline
from ..driver.checking.check_each import declared_precision, difference_after
from ..driver.checking.given import checked_ports
from ..driver.checking.sampling import given_inputs
from ..driver.checking.subjects import callees
from ..driver.converting import converted
from ..driver.pipelines import Pipeline
from ..driver.registered_schedules import with_registered_schedules
from ..driver.runner import Runner
from ..driver.single_pass import Instrument
from ..passes.graph.editing import outlined
from ..support.corrections.verifier import verify
from ..support.errors import TegulaError
from ..support.ir.assumptions import assumptions_of, set_assumptions
from ..support.ir.ir_types import spec_of
from ..support.ir.labels import add_argument, label_of
from ..support.ir.rewriting import ancestors, are_equivalent, fresh_name, used_by
from ..support.ir.size_attributes import change_sizes, size_names
from ..support.ir.watching import Watch
from ..support.sizes import Size, names_in
from ..support.sizes.guards import Assumptions
from ..support.sizes.size import divided_terms
from ..support.sizes.solving import solved
from ..support.tensors.elements import Array

Inputs: TypeAlias = Mapping[str, Array]


@dataclass(frozen=True)
class Symptom:
    """`kind` stays the same as the module shrinks. `module` is what the `culprit` was given."""

    culprit: ModulePass
    kind: str
    changes_numbers: bool
    module: ModuleOp


class _Differs(TegulaError):
    pass


class _Witness(Instrument):
    """Remembers the pass that is running and its input, and with a baseline checks its result."""

    def __init__(self, baseline: Baseline | None, inputs: Inputs) -> None:
        self._baseline, self._inputs = baseline, inputs

    def before(self, current: ModulePass, module: ModuleOp) -> None:
        self.current, self.given = current, module.clone()

    def after(self, current: ModulePass, module: ModuleOp, watch: Watch, seconds: float) -> None:
        if self._baseline is None or are_equivalent(module.body, self.given.body):
            return
        precision = declared_precision(current)
        found = difference_after(current, module, self._baseline)
        if found and (found.kind != "invalid" or _is_valid(module)):  # Else the verifier says why.
            raise _Differs(found.kind)
        if precision:
            self._baseline = Baseline(module, precision, self._inputs)


def _is_valid(module: ModuleOp) -> bool:
    try:
        verify(module)
    except TegulaError:
        return False
    return True


def failure_of(
    module: ModuleOp, passes: Pipeline, inputs: Inputs, *, checks_numbers: bool
) -> Symptom | None:
    witness = _Witness(Baseline(module, given=inputs) if checks_numbers else None, inputs)
    try:
        Runner([witness], verify_each=True, on_remark=lambda _: None).run(module.clone(), passes)
    except TegulaError as error:
        # Sizes, types and names are sure to change, so they are no part of the kind.
        kind = re.sub(r"[%@]\S+|\S*\d\S*", "", error.message)
        return Symptom(witness.current, kind, isinstance(error, _Differs), witness.given)
    return None


def size_of(module: ModuleOp) -> int:
    """The number of ops, besides the module, its functions and their terminators."""
    frames = (ModuleOp, func.FuncOp)
    return sum(
        not isinstance(op, frames) and not op.has_trait(IsTerminator) for op in module.walk()
    )


class Reducer:
    """`inputs` are the user's own. They follow the module, and are dropped if it fails without."""

    def __init__(self, module: ModuleOp, passes: Pipeline, seconds: float, inputs: Inputs) -> None:
        self._deadline = time.monotonic() + seconds
        passes = Pipeline(tuple(with_registered_schedules(passes)))  # Those can fail too.
        try:
            failure = failure_of(module, passes, inputs, checks_numbers=True)
        except TegulaError:  # The module cannot run, but a pass may still crash on it.
            if (failure := failure_of(module, passes, {}, checks_numbers=False)) is None:
                raise
        if failure is None:
            raise TegulaError(
                "there is nothing to reduce: the pipeline runs, and keeps the numbers"
            )
        self.failure = failure
        position = next(n for n, each in enumerate(passes) if each is failure.culprit)
        self.module, self.passes = module, Pipeline(passes.passes[: position + 1])
        self.inputs: Inputs = {} if inputs and self._still_fails(module, {}) else inputs
        # Cutting a graph leaves a graph, but a part of a fused kernel may write no output.
        is_lowered = not any(map(is_graph, functions(failure.module)))
        if not is_lowered and self._isolate(failure.module):
            return
        if not self._still_fails(module, self.inputs):
            raise TegulaError(
                f"'{failure.culprit.name}' fails only once, so it seems to keep state"
            )

    def _isolate(self, given: ModuleOp) -> bool:
        """Go on with the pass alone, on what it is given, if that is enough."""
        whole, self.passes = self.passes, Pipeline(self.passes.passes[-1:])
        if is_enough := self._still_fails(given, self.inputs):
            self.module = given
        else:
            self.passes = whole
        return is_enough

    @property
    def is_out_of_time(self) -> bool:
        return time.monotonic() > self._deadline

    def _failure_of(self, module: ModuleOp, inputs: Inputs) -> Symptom | None:
        return failure_of(module, self.passes, inputs, checks_numbers=self.failure.changes_numbers)

    def _still_fails(self, module: ModuleOp, inputs: Inputs) -> bool:
        try:
            verify(module)
            found = self._failure_of(module, inputs)
        except TegulaError:
            return False
        return bool(
            found and (found.culprit, found.kind) == (self.failure.culprit, self.failure.kind)
        )

    def run(self, on_progress: Callable[[int], None]) -> None:
        if any(map(is_graph, functions(self.module))):
            self._shrink(on_progress)
            if len(self.passes.passes) == 1:
                return
        if last := self._failure_of(self.module, self.inputs):
            self._isolate(last.module)
        self._shrink(on_progress)

    def _shrink(self, on_progress: Callable[[int], None]) -> None:
        """Try to do without ever smaller runs of ops, until no single op can go."""
        while True:
            before = self.module
            for with_constants in (False, True):
                length = len(_removable(self.module, with_constants))
                for halvings in range(1, length.bit_length() + 1):
                    self._sweep(-(-length >> halvings), with_constants, on_progress)
            if self.module is before:
                return

    def _sweep(self, length: int, with_constants: bool, on_progress: Callable[[int], None]) -> None:
        start = 0
        while start < len(ops := _removable(self.module, with_constants)):
            if self.is_out_of_time:
                return
            doomed = ops[start : start + length]
            try:
                smaller, inputs = _without(self.module, self.inputs, doomed, last=with_constants)
            except TegulaError:  # The cut is through a value that is no tensor.
                smaller, inputs = self.module, self.inputs
            if _count(smaller) < _count(self.module) and self._still_fails(smaller, inputs):
                self.module, self.inputs = smaller, inputs
                on_progress(size_of(smaller))
            else:
                start += length


def _count(module: ModuleOp) -> int:
    return sum(1 for _ in module.walk())


def _is_in_graph(op: Operation) -> bool:
    parent = op.parent_op()
    return isinstance(parent, func.FuncOp) and is_graph(parent) and len(parent.body.blocks) == 1


def _stand_in(op: Operation, last: bool = False) -> SSAValue | None:
    """For arithmetic in a kernel, its first or last operand that its users can take instead."""
    is_arithmetic = op.dialect_name() in ("arith", "math") and len(op.results) == 1
    fitting = [x for x in op.operands if is_arithmetic and x.type == op.results[0].type]
    return fitting[-last] if fitting else None


def _lone_kernel(op: Operation) -> func.FuncOp | None:
    """For a local buffer, its kernel, if that is all of the module and so may take more."""
    if not isinstance(op, BufferOp):
        return None
    kernel = next((each for each in ancestors(op) if isinstance(each, func.FuncOp)), None)
    return kernel if kernel and not (kernel.prev_op or kernel.next_op) else None


def _expose(buffer: Operation, kernel: func.FuncOp) -> None:
    """As an argument it is compared, so the statements that read it can go."""
    (value,) = buffer.results
    value.replace_all_uses_with(add_argument(kernel, value.type, label_of(value)))


def _removable(module: ModuleOp, with_constants: bool) -> list[Operation]:
    """Constants go with their last user, so at first only the others are tried."""
    ops = (op for op in module.body.walk() if not op.has_trait(IsTerminator))
    return [
        op
        for op in ops
        if (with_constants or not (op.results and constant_source(op.results[0])))
        and (
            _is_in_graph(op)
            or _stand_in(op)
            or _lone_kernel(op)
            or not any(r.uses for r in op.results)
        )
        and (op.parent_op() is not module or len(module.ops) > 1)
    ]


def _without(
    module: ModuleOp, inputs: Inputs, doomed: Sequence[Operation], last: bool
) -> tuple[ModuleOp, Inputs]:
    copy, arrays = module.clone(), dict(inputs)
    twins = dict(zip(module.walk(), copy.walk(), strict=True))
    gone = {twins[op] for op in doomed}
    fixed = {*gone, *callees(copy)}  # A callee must keep its signature.
    for function in filter(is_graph, functions(copy)):
        if len(function.body.blocks) == 1 and function not in fixed:
            values, name = _values(copy, function, inputs), function.sym_name.data
            sources = _cut_graph(function, gone)
            _name_extents(copy, function)
            if values:
                own = {f"{name}_{n}": values[source] for n, source in enumerate(sources)}
                function.arg_attrs = named(list(own))
                arrays |= own
    for op in reversed(list(copy.body.walk())):
        if op in gone and op.parent is not None and (other := _stand_in(op, last)):
            op.results[0].replace_all_uses_with(other)
        if op in gone and any(r.uses for r in op.results) and (kernel := _lone_kernel(op)):
            _expose(op, kernel)
        if op in gone and op.parent is not None and not any(r.uses for r in op.results):
            op.parent.erase_op(op)
    names = {port.name for port in checked_ports(copy)} if arrays else set[str]()
    return copy, {name: array for name, array in arrays.items() if name in names}


def _name_extents(module: ModuleOp, graph: func.FuncOp) -> None:
    """A new input of `b * s` rows tells neither name, so that product becomes a name of its own."""
    for argument in graph.args:
        for axis in range(spec_of(argument).rank):
            extents = [extent for each in graph.args for extent in spec_of(each).shape]
            extent = spec_of(argument).shape[axis]
            if names_in([extent]) <= solved((each, 0) for each in extents).keys():
                continue
            name = Size.named(fresh_name("n", set(size_names(module))))

            def renamed(size: int, extent: int = extent, name: int = name) -> int:
                times, rest = divided_terms(size, extent)
                return times * name + rest

            change_sizes(graph, renamed)
    known, old = set(size_names(module)), assumptions_of(module)
    typical = {name: size for name, size in old.typical.items() if name in known}
    guards = [guard for guard in old.guards if guard.condition.difference.names <= known]
    set_assumptions(module, Assumptions(typical, guards))


def _values(module: ModuleOp, graph: func.FuncOp, inputs: Inputs) -> dict[SSAValue, Array]:
    """All that a graph computes from the user's inputs, if they are for it."""
    if not (given := given_inputs(graph, inputs)):
        return {}
    ((_, arrays),), position = given, functions(module).index(graph)
    twin = functions(copy := module.clone())[position]
    Rewriter.replace_op(list(twin.body.block.ops)[-1], func.ReturnOp(*_tensors_in(twin)))
    twin.res_attrs = None
    twin.update_function_type()
    lowered = next(f for f in functions(converted(copy)) if f.sym_name == graph.sym_name)
    return dict(zip(_tensors_in(graph), evaluate(lowered.body.block, arrays), strict=True))


def _tensors_in(graph: func.FuncOp) -> list[SSAValue]:
    values = [*graph.args, *(result for op in graph.body.ops for result in op.results)]
    return [value for value in values if isinstance(value.type, TensorType)]


def _cut_graph(function: func.FuncOp, gone: set[Operation]) -> list[SSAValue]:
    """What the ops that go gave becomes an input, and what only they took becomes an output.

    Gives the values that the inputs stand for.
    """
    *body, _ = function.body.block.ops
    kept = [op for op in body if op not in gone]
    used = {operand for op in kept for operand in used_by(op)}
    outputs = [r for op in kept for r in op.results if r not in used and not constant_source(r)]
    needed = set[SSAValue](outputs)
    for op in reversed(kept):
        needed.update(used_by(op) if needed.intersection(op.results) else ())
    kept = [op for op in kept if needed.intersection(op.results)]
    block, sources, returned = outlined(kept, outputs)
    block.add_op(func.ReturnOp(*returned))
    function.body.erase_block(function.body.block, safe_erase=False)
    Region(block).move_blocks(function.body)
    function.arg_attrs = function.res_attrs = None
    function.update_function_type()
    return sources

"""Converts a program of `torch.export`. A dimension that is given no size stays a name."""

import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np
import torch
from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import (
    ConstantArgument,
    InputKind,
    InputSpec,
    OutputKind,
    TensorArgument,
)
from torch.fx.traceback import preserve_node_meta
from torch.utils._sympy.value_ranges import ValueRanges
from xdsl.dialects.builtin import ModuleOp

from ...dialects.ccuo.folding import known_array
from ...dialects.ccuo.graph import Tensor
from ...dialects.program.signature import check_dims, typical_sizes
from ...support.errors import TegulaError, crash
from ...support.sizes import typical as typical_size
from ...support.sizes.guards import Assumptions, asking_for, assuming
from ...support.tensors.elements import Array, TensorSpec
from .archive import Exported
from .call import checked
from .coverage import drop_type_checks, summary, unsupported
from .decompositions import decompositions, keeping_operators_whole
from .dimensions import Dimensions
from .importer import FxImporter
from .logs import quietly
from .nodes import digest_of_graph, is_assertion
from .storage import reads_outside_inputs
from .symbols import Expression, SizeSymbols, expression_of
from .tensors import dtype_of, snapshot_of, spec_of, tensor_of

_TRACED: Any = ValueRanges(2, cast(Any, ValueRanges).unknown_int().upper)


class _Decomposed:
    """A program whose operators are all supported, with its weights as they are now."""

    def __init__(self, program: ExportedProgram, name: str) -> None:
        program = _decomposed(program, name)
        self.graph, self.ranges = program.graph, cast(Any, program).range_constraints
        drop_type_checks(self.graph)
        uses = unsupported(self.graph, name, binds_sizes=True)
        lacking = [*summary(uses.values()), *_lacks(program)]
        if lacking:
            raise TegulaError("this program needs what is not supported", name, lacking)
        stored: dict[Any, Any] = {**program.state_dict, **program.constants}
        nodes = self.graph.find_nodes(op="placeholder")
        self._specs = dict(zip(nodes, program.graph_signature.input_specs, strict=True))
        self.arguments = [x for x, spec in self._specs.items() if spec.kind == InputKind.USER_INPUT]
        self.inputs = [x for x, spec in self._specs.items() if _is_tensor_input(spec)]
        self.results = cast(list[fx.Node | None], self.graph.output_node().args[0])
        self.weights: dict[str | None, Array] = {
            spec.target: snapshot_of(stored[spec.target])
            for node, spec in self._specs.items()
            if spec.kind != InputKind.USER_INPUT and node.users
        }

    def convert(self, conversion: FxImporter, inputs: Sequence[Tensor]) -> list[Tensor]:
        """The results that are not None."""
        values = conversion.values
        for node, spec in self._specs.items():
            if spec.target in self.weights:
                values[node] = conversion.graph.constant(self.weights[spec.target])
            elif isinstance(spec.arg, ConstantArgument):
                values[node] = spec.arg.value
        values.update(zip(self.inputs, inputs, strict=True))
        conversion.convert(node for node in self.graph.nodes if node.op == "call_function")
        results: list[Tensor] = [values[node] for node in self.results if node]
        passed: list[Tensor] = [values[node] for node in self.graph.nodes if is_assertion(node)]
        if any(x.spec.count for x in inputs):
            _keep_alive([x for x in passed if known_array(x.value) is None], results)
        return results


def _is_tensor_input(spec: InputSpec) -> bool:
    return spec.kind == InputKind.USER_INPUT and isinstance(spec.arg, TensorArgument)


def _keep_alive(assertions: Sequence[Tensor], results: list[Tensor]) -> None:
    """Makes the smallest result wait for the assertions, which have no user of their own."""
    if not assertions:
        return

    def preference(n: int) -> tuple[bool, int]:
        return not results[n].spec.is_static, typical_size(results[n].spec.nbytes)

    candidates = sorted(range(len(results)), key=preference)
    if (smallest := next((n for n in candidates if results[n].spec.count > 0), None)) is None:
        raise TegulaError("a program whose results are all empty cannot check its assertions")
    passed, *others = assertions
    for other in others:
        passed &= other
    results[smallest] = checked(results[smallest], passed, "an assertion failed")


class ExportedModel:
    """`name` is what messages call it."""

    optional = ()

    def __init__(self, exported: Exported, name: str) -> None:
        self.name, self._guards = name, exported.guards
        self._module, self._signature = (
            exported.program.graph_module,
            exported.program.graph_signature,
        )
        try:
            self._program = program = _Decomposed(exported.program, name)
            names = [x.arg.name for x in self._signature.input_specs if _is_tensor_input(x)]
            inputs = dict(zip(names, program.inputs, strict=True))
            examples = {name: node.meta["val"] for name, node in inputs.items()}
            self._dimensions = Dimensions(examples, program.ranges)
            port = self._dimensions.port
            self.inputs = [port(name, example) for name, example in examples.items()]
            results = enumerate(zip(exported.results.names(), program.results, strict=True))
            self.outputs = [port(path or f"out{n}", x.meta["val"]) for n, (path, x) in results if x]
        except TegulaError as error:
            raise error.at(name) from None

    def overriding(self, names: Collection[str]) -> "ExportedModel":
        return self

    def digest(self) -> str:
        return digest_of_graph(self._program.graph.nodes, self._program.weights)

    def module(self, dims: Mapping[str, int], typical: Mapping[str, int] | None = None) -> ModuleOp:
        """`typical` answers the questions about those names that `dims` leaves open."""
        try:
            check_dims(self.inputs, dims)
            with assuming(Assumptions(self._typical(dims, typical or {}))):
                return self._converted(dims)
        except TegulaError as error:
            raise error.at(self.name) from None

    def _converted(self, dims: Mapping[str, int]) -> ModuleOp:
        program, specs = self._program, [port.given(dims).spec for port in self.inputs]
        unmet = self._check(dims)
        if all(spec.is_static for spec in specs):
            if unmet is not None or 0 in dims.values():
                program = _Decomposed(self._traced_at(specs), self.name)
        elif unmet is not None:
            raise TegulaError(f"PyTorch has decomposed the program only for {unmet}")
        is_original = program is self._program
        symbols = self._dimensions.symbols.given(dims) if is_original else SizeSymbols()
        conversion = FxImporter(self.name, symbols)
        inputs = [conversion.input(x.name, y) for x, y in zip(self.inputs, specs, strict=True)]
        results = zip(self.outputs, program.convert(conversion, inputs), strict=True)
        return conversion.module({port.name: x for port, x in results})

    def _check(self, dims: Mapping[str, int]) -> Expression | None:
        """Refuses sizes that it was not exported for. Gives an assumption that they do not meet."""
        program, symbols = self._program, self._dimensions.symbols.given(dims)
        pairs = zip(program.inputs, self.inputs, strict=True)
        shapes = {node: port.given(dims).spec.shape for node, port in pairs}
        with asking_for(lambda: self.name):
            self._dimensions.require_ranges(symbols)
            self._guards.require([shapes.get(node, ()) for node in program.arguments])
            return self._dimensions.unmet_assumption(symbols)

    def _typical(self, dims: Mapping[str, int], given: Mapping[str, int]) -> dict[str, int]:
        """An example is often tiny, so its sizes serve only where the usual ones do not suit."""
        usual = self._dimensions.within_ranges(typical_sizes(self.inputs))
        names = [name for name in usual if name not in dims]
        try:
            suits = not names or self._check({**usual, **given, **dims}) is None
        except TegulaError:
            suits = False
        defaults = usual if suits else self._dimensions.examples
        return {name: defaults[name] for name in names} | dict(given)

    def _traced_at(self, specs: Sequence[TensorSpec]) -> ExportedProgram:
        """The program for just these inputs, where its decomposition has assumed other sizes."""
        module, weights = self._module, self._program.weights
        fixed: dict[int, Any] = {}
        nodes = module.graph.find_nodes(op="placeholder")
        for n, (node, spec) in enumerate(zip(nodes, self._signature.input_specs, strict=True)):
            if spec.target in weights:
                fixed[n] = tensor_of(np.array(weights[spec.target]))
            elif isinstance(spec.arg, ConstantArgument):
                fixed[n] = spec.arg.value
            elif spec.kind != InputKind.USER_INPUT:
                fixed[n] = _zeros(spec_of(node.meta["val"]))

        class Static(torch.nn.Module):
            def forward(self, *inputs: torch.Tensor) -> Any:
                given = iter(inputs)
                arguments = [fixed[n] if n in fixed else next(given) for n in range(len(nodes))]
                return fx.Interpreter(module).run(*arguments)

        try:
            with keeping_operators_whole(), quietly(), preserve_node_meta():
                return torch.export.export(Static(), tuple(map(_zeros, specs)))
        except Exception as error:
            cause = str(error).partition("\n")[0]
            raise TegulaError(f"the program cannot take these sizes: {cause}") from None


def _zeros(spec: TensorSpec) -> torch.Tensor:
    return torch.zeros(spec.shape, dtype=dtype_of(spec.element), device="cpu")


def _decomposed(program: ExportedProgram, name: str) -> ExportedProgram:
    try:
        with warnings.catch_warnings(), torch.autocast("cpu", enabled=False):
            warnings.simplefilter("ignore", FutureWarning)  # PyTorch uses what it has deprecated.
            _restore_ranges(program)
            with keeping_operators_whole(), quietly():
                return cast(Any, program).run_decompositions(decompositions())
    except Exception as error:
        if any(
            getattr(x.target, "__name__", "") == "_unwrap_for_grad" for x in program.graph.nodes
        ):
            cause = "PyTorch cannot decompose a program with this derivative of torch.func"
            notes = ["use torch.func.jvp, or torch.autograd.grad in an export that is not strict"]
            raise TegulaError(cause, name, notes) from error
        raise crash("PyTorch's decomposition", error).at(name) from error


def _restore_ranges(program: ExportedProgram) -> None:
    """Makes those of a program from a file what they were when it was traced.

    `torch.export.load` files those of sizes such as `2*batch` as symbols', which fails later. It
    also forgets that no size was taken for 0 or 1, so that every broadcast would add a guard.
    """
    for node in program.graph.find_nodes(op="placeholder"):
        for size in cast(list[Any], getattr(node.meta.get("val"), "shape", [])):
            if (expression := expression_of(size)) is None:
                continue
            environment = size.node.shape_env
            if not expression.is_symbol:
                environment.var_to_range.pop(expression, None)
            for symbol in expression.free_symbols:
                if environment.backed_var_to_val[symbol] >= _TRACED.lower:
                    environment.var_to_range[symbol] &= _TRACED


def _lacks(program: ExportedProgram) -> Iterator[str]:
    """What is wrong with its inputs and outputs."""
    for spec in program.graph_signature.input_specs:
        if not isinstance(spec.arg, TensorArgument | ConstantArgument):
            yield f"the input '{spec.arg.name}' is not a tensor"
    for node in reads_outside_inputs(program.graph):
        yield f"'{node.name}' depends on where an input is in memory"
    for position, spec in enumerate(program.graph_signature.output_specs):
        is_none = isinstance(spec.arg, ConstantArgument) and spec.arg.value is None
        if spec.kind != OutputKind.USER_OUTPUT:
            yield f"it changes '{spec.target or spec.arg.name}' in place; return the new value"
        elif not (isinstance(spec.arg, TensorArgument) or is_none):
            yield f"output {position} is not a tensor"

"""Reads a program of `torch.export`, and converts it for given sizes of its named dimensions."""

import io
import logging
import warnings
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, cast

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind, TensorArgument

from ...support.elements import Array
from ...support.errors import TegulaError, crash
from ...support.files import read_bytes
from ...support.signature import Port, specialized
from ..parts import Part
from .conversion import Conversion
from .coverage import decompositions, drop_checks, summary, unsupported
from .dimensions import Dimensions
from .tensors import snapshot_of, spec_of


class ExportedModel:
    """A program whose operators are all supported, with its weights as they are now.

    `name` is what messages call it.
    """

    optional = ()

    def __init__(self, program: ExportedProgram, name: str) -> None:
        program = _decomposed(program, name)
        self.name, self._graph = name, program.graph
        drop_checks(self._graph, of_elements=True)
        lacking = [*summary(unsupported(self._graph, name).values()), *_lacks(program)]
        if lacking:
            raise TegulaError("this program needs what is not supported", name, lacking)
        self._weights: dict[fx.Node, Array] = {}
        self._inputs: list[fx.Node] = []
        stored: dict[Any, Any] = {**program.state_dict, **program.constants}
        signature, nodes = program.graph_signature, self._graph.find_nodes(op="placeholder")
        results = cast(list[Any], self._graph.output_node().args[0])
        names = _names(program.call_spec.out_spec)
        self._outputs: dict[str, fx.Node] = {
            path or f"out{position}": result
            for position, (path, result) in enumerate(zip(names, results, strict=True))
            if result is not None
        }
        try:
            for node, spec in zip(nodes, signature.input_specs, strict=True):
                if spec.kind != InputKind.USER_INPUT and node.users:
                    self._weights[node] = snapshot_of(stored[spec.target])
                elif spec.kind == InputKind.USER_INPUT and isinstance(spec.arg, TensorArgument):
                    self._inputs.append(node)
            examples = {node.name: node.meta["val"] for node in self._inputs}
            self._dimensions = Dimensions(examples, cast(Any, program).range_constraints)
            self.inputs = [self._port(node.name, node) for node in self._inputs]
            self.outputs = [self._port(name, node) for name, node in self._outputs.items()]
        except TegulaError as error:
            raise error.at(name) from None

    @staticmethod
    def load(path: Path) -> "ExportedModel":
        data, log = io.BytesIO(read_bytes(path)), logging.getLogger("torch.export")
        was_disabled, log.disabled = log.disabled, True  # It logs a traceback for a bad file.
        try:
            program = torch.export.load(data)
        except Exception as error:  # Which it is depends on where the file goes wrong.
            cause = str(error.__context__ or error).partition("\n")[0]
            message = f"PyTorch cannot read this as an exported program: {cause}"
            raise TegulaError(message, str(path)) from None
        finally:
            log.disabled = was_disabled
        return ExportedModel(program, str(path))

    def _port(self, name: str, node: fx.Node) -> Port:
        spec = spec_of(node.meta["val"])
        return Port(name, tuple(map(self._dimensions.name_of, spec.shape)), spec.element)

    def overriding(self, names: Collection[str]) -> "ExportedModel":
        return self

    def first_part(self, dims: Mapping[str, int]) -> Part:
        try:
            specs = specialized(self.inputs, self._dimensions.completed(self.inputs, dims))
        except TegulaError as error:
            raise error.at(self.name) from None
        conversion = Conversion(self.name)
        values = conversion.values
        for node, spec in zip(self._inputs, specs, strict=True):
            values[node] = conversion.input(node.name, spec)
        values.update({node: conversion.graph.constant(x) for node, x in self._weights.items()})
        conversion.convert(node for node in self._graph.nodes if node.op == "call_function")
        return Part(conversion.module({name: values[x] for name, x in self._outputs.items()}))


def _decomposed(program: ExportedProgram, name: str) -> ExportedProgram:
    try:
        with warnings.catch_warnings():  # PyTorch uses what it has deprecated itself.
            warnings.simplefilter("ignore", FutureWarning)
            _forget_derived_ranges(program)
            return cast(Any, program).run_decompositions(decompositions())
    except Exception as error:
        raise crash("PyTorch's decomposition", error).at(name) from error


def _forget_derived_ranges(program: ExportedProgram) -> None:
    """`torch.export.load` files those of sizes such as `2*batch` as symbols', which fails later."""
    for node in program.graph.find_nodes(op="placeholder"):
        for size in cast(list[Any], getattr(node.meta.get("val"), "shape", [])):
            if type(size) is not int and not size.node.expr.is_symbol:
                size.node.shape_env.var_to_range.pop(size.node.expr, None)


def _lacks(program: ExportedProgram) -> Iterator[str]:
    """What is wrong with its inputs and outputs."""
    for spec in program.graph_signature.input_specs:
        if not isinstance(spec.arg, TensorArgument | ConstantArgument):
            yield f"the input '{spec.arg.name}' is not a tensor"
    for position, spec in enumerate(program.graph_signature.output_specs):
        is_none = isinstance(spec.arg, ConstantArgument) and spec.arg.value is None
        if spec.kind != OutputKind.USER_OUTPUT:
            yield f"it changes '{spec.target or spec.arg.name}' in place; return the new value"
        elif not (isinstance(spec.arg, TensorArgument) or is_none):
            yield f"output {position} is not a tensor"


def _names(tree: Any, path: str = "") -> Iterator[str]:
    """A name for each leaf of what the model returns: its keys, or "" if no key leads to it."""
    if tree.is_leaf():
        yield path
        return
    children = tree.children()
    keys: Any = getattr(tree.context, "_fields", tree.context)
    if not (isinstance(keys, list | tuple) and len(cast(Any, keys)) == len(children)):
        keys = range(len(children)) if path else [""] * len(children)
    for key, child in zip(cast(list[object], keys), children, strict=True):
        yield from _names(child, f"{path}.{key}" if path else str(key))

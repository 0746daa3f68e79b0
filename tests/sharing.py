"""Records which of the project's functions and constants a reference or an implementation uses."""

import sys
from types import ModuleType
from typing import get_origin

from harness import graph_module

from tegula.dialects.ccuo.composite import Composite
from tegula.dialects.ccuo.contract import Anchor, Contract, Inlinable
from tegula.dialects.ccuo.folding import fold
from tegula.dialects.tile import dsl
from tegula.support.tensors.elements import Element, TensorSpec

# What both sides may use, and why.
PLUMBING = {
    "tegula.support.tensors.elements": "element types; test_narrow_types.py holds native code to them",
    "tegula.support.python.frozen": "makes an instance of a contract",
    "tegula.support.python.lazy": "keeps the value of a property",
    "tegula.dialects.ccuo.ops": "finds an operator by its name",
    "tegula.dialects.ccuo.requirements": "only refuses",
    "tegula.dialects.ccuo.tolerance:working_type": "an element type",
    "tegula.support.maths.shapes:ceil_div": "an arithmetic operation that Python lacks",
    "Running.exclusive": "an attribute of cumsum, which scan leaves false",
    "Running.reverse": "the same",
}


def is_empty(contract, operands):
    """Such results are folded, so neither the reference nor the implementation is asked."""
    return not any(result.count for result in contract.results(list(map(TensorSpec.of, operands))))


def run_reference(contract, operands):
    contract.evaluate(operands)


def run_implementation(contract, operands):
    """Each of the decomposition, the kernel and the function of an index that it has."""
    specs, n = list(map(TensorSpec.of, operands)), len(operands)
    arguments = [("x", spec) for spec in (*specs, *contract.results(specs))]

    def inlined(*buffers):
        for index in dsl.points(buffers[n].shape):
            contract.element_at(buffers[:n], index)
        for index in dsl.points(specs[0].shape) if specs else ():
            contract.result_index(specs[0], index)

    if isinstance(contract, Composite):
        graph_module(lambda *tensors: contract.decompose(tensors[:n]), *operands, "f32")
    if isinstance(contract, Anchor):
        dsl.trace("kernel", lambda *buffers: contract.kernel(buffers[:n], buffers[n:]), arguments)
    if isinstance(contract, Inlinable):
        dsl.trace("kernel", inlined, arguments)


def _is_exempt(frame):
    """Under type inference, which moves no element, or under the folding of another operator."""
    while frame.f_code is not used_by.__code__:
        if frame.f_code.co_name in ("infer", "results") or frame.f_code is fold.__code__:
            return True
        frame = frame.f_back
    return False


def _is_constant(value):
    is_type = isinstance(value, type | Element) or get_origin(value)
    return not (is_type or isinstance(value, ModuleType) or hasattr(value, "__get__"))


def _constants(code, namespace, owner):
    """Those of modules and of classes that the code names. An op's attributes are none, nor are
    those that describe every contract, such as its name."""
    named = [namespace[name] for name in code.co_names if name in namespace]
    modules = [x for x in named if isinstance(x, ModuleType) and x.__name__.startswith("tegula.")]
    contracts = [x for x in (owner, *named) if isinstance(x, type) and issubclass(x, Contract)]
    for name in code.co_names:
        if any(name in x and _is_constant(x[name]) for x in (namespace, *map(vars, modules))):
            yield name
        for contract in contracts:
            holder = next((base for base in contract.__mro__ if name in vars(base)), None)
            is_attribute = name in contract.__dataclass_fields__
            if holder and not is_attribute and _is_constant(vars(holder)[name]):
                yield f"{holder.__name__}.{name}"


def used_by(run, samples):
    """The functions, as `module:name`, and the constants that `run` uses on these samples."""
    names, seen = set(), set()

    def on_call(frame, event, argument):
        code, module = frame.f_code, frame.f_globals.get("__name__", "")
        if not module.startswith("tegula.") or module in PLUMBING:
            return
        owner = type(frame.f_locals.get("self")) if ".ccuo." in module else None
        if (code, owner) not in seen and not _is_exempt(frame):
            seen.add((code, owner))
            names.add(f"{module}:{code.co_qualname.partition('.<')[0]}")
            names.update(_constants(code, frame.f_globals, owner))

    samples, previous = [sample for sample in samples if not is_empty(*sample)], sys.gettrace()
    sys.settrace(on_call)
    try:
        for sample in samples:
            run(*sample)
    finally:
        sys.settrace(previous)
    return names - PLUMBING.keys()

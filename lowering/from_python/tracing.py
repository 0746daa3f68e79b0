"""Runs a user's function, and returns the kernel that it wrote."""

import inspect
import re
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.ir import Block, SSAValue
from xdsl.rewriter import Rewriter

from ...dialects.tile import dsl
from ...dialects.tile.memory import BufferOp, StoreOp
from ...passes.plugins import members_of
from ...support.corrections.verifier import verify
from ...support.errors import TegulaError
from ...support.ir.ir_types import memref_type, spec_of
from ...support.ir.labels import set_label
from ...support.ir.locations import inherit_location
from ...support.ir.rewriting import ops_in
from ...support.tensors.elements import TensorSpec, element_for
from .arrays import BufferView
from .elementwise import as_array
from .frames import is_users, users_location
from .sizes import EXTENT, keep_guards, own_guards, parse_shape
from .storing import Intermediate, assign
from .tidying import tidy
from .trace_state import STATE, TraceState, state
from .uniform_bounds import hoist_uniform_bounds

RESULTS = "tile.results"  # Of a kernel: how many of its last arguments a call may allocate.
_VARIADIC = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD


def spec_for(example: Any, parameter: str) -> TensorSpec:
    """From text such as `64x32xf32` or `[n]x?xf32`, or an array, a number or an IR value."""
    if isinstance(example, SSAValue):
        return spec_of(cast(SSAValue, example))
    if isinstance(example, tuple):
        raise TegulaError("a shape is not an example; give an array, or a type such as '8x8xf32'")
    if not isinstance(example, str):
        return TensorSpec.of(np.asarray(example))
    if not (parts := re.fullmatch(rf"(?P<shape>({EXTENT})*)(?P<element>[a-z]\w*)", example)):
        raise TegulaError(f"{example!r} is not a type such as 64x32xf32 or [n]x?xf32")
    spec = TensorSpec(parse_shape(parts["shape"], parameter), element_for(parts["element"]))
    return spec_of(memref_type(spec))  # Refuses one that is too large.


def trace(
    function: Callable[..., Any], examples: Sequence[Any], named: Mapping[str, Any]
) -> func.FuncOp:
    if not callable(function):
        raise TegulaError(f"trace takes a function first, but has {type(function).__name__}")
    name = re.sub(r"\W", "", getattr(function, "__name__", "kernel"), flags=re.ASCII) or "kernel"
    try:
        bound = inspect.signature(function).bind(*examples, **named)
    except (TypeError, ValueError) as error:  # The latter for a built-in without a signature.
        raise TegulaError(f"cannot trace {name}: {error}") from None
    specs: dict[str, TensorSpec] = {}
    for parameter, example in bound.arguments.items():
        if (own := bound.signature.parameters[parameter]).kind in _VARIADIC:
            raise TegulaError(
                f"cannot trace {name} with '{own}': give each array its own parameter"
            )
        try:
            specs[parameter] = spec_for(example, parameter)
        except (TegulaError, ValueError) as error:
            cause = error.message if isinstance(error, TegulaError) else error
            raise TegulaError(f"cannot trace {name} with this '{parameter}': {cause}") from None
    results: list[Any] = []

    def body(*buffers: dsl.Buffer) -> None:
        for parameter, view in zip(specs, map(BufferView, buffers), strict=True):
            view.is_weak = type(bound.arguments[parameter]) in (int, float)
            bound.arguments[parameter] = view
        returned: Any = function(*bound.args, **bound.kwargs)
        if state().masks:
            raise TegulaError(f"{name} leaves a kernel.when early, which a trace cannot record")
        if returned is not None:
            results.extend(members_of(returned))
        for number, result in enumerate(results):
            _return(result, state().new_name(f"out{number}" if len(results) > 1 else "out"))

    token = STATE.set(TraceState(set(specs)))
    try:
        with own_guards() as guards:
            kernel = dsl.trace(name, body, list(specs.items()), users_location)
    except TegulaError as error:
        raise error.at(_users_location(error)).with_traceback(None) from None
    except TypeError as error:  # As from a call in the function that does not fit its signature.
        raise TegulaError(f"cannot trace {name}: {error}", _users_location(error)) from error
    finally:
        STATE.reset(token)
    is_written = any(store.buffer in kernel.args for store in ops_in(kernel, StoreOp))
    if not (results or is_written) and all(spec.count for spec in specs.values()):
        hint = "return a result, or assign to an argument's elements, as in y[...] = x"
        raise TegulaError(f"{name} returns nothing and writes no argument", notes=[hint])
    kernel.update_function_type()
    if results:
        kernel.attributes[RESULTS] = IntegerAttr(len(results), i64)
    if guards:
        keep_guards(kernel, guards, list(specs.values()))
    hoist_uniform_bounds(kernel)
    tidy(kernel)
    inherit_location(kernel, users_location())
    verify(kernel)
    return kernel


def _users_location(error: Exception) -> str | None:
    theirs = [f for f in traceback.extract_tb(error.__traceback__) if is_users(f.filename)]
    if not theirs:
        return None
    last = theirs[-1]
    return f"{last.filename}:{last.lineno}:{(last.colno or 0) + 1}"


def _return(given: Any, name: str) -> None:
    """Give the kernel one more argument for a result. One that has a buffer is made right there."""
    value = as_array(given)
    block: Block = dsl.current_block()
    argument = block.insert_arg(
        memref_type(TensorSpec(value.shape, value.element)), len(block.args)
    )
    own = value.buffer.value.owner if isinstance(value, BufferView) and value.is_whole else None
    if isinstance(own, BufferOp) and own.parent is block:
        assert isinstance(value, BufferView)
        if isinstance(value, Intermediate):
            value.rename(None)
        Rewriter.replace_op(own, [], [argument])
        value.buffer.value = argument
    else:
        assign(BufferView(dsl.Buffer(argument)), value)
    set_label(argument, name)

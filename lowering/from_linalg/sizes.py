"""Names for the `?` of arguments, and the equations between them that ops imply."""

import itertools
import math

from xdsl.dialects import arith, func
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    MemRefType,
    NoneAttr,
    StridedLayoutAttr,
    TensorType,
)
from xdsl.ir import Attribute, Operation
from xdsl.utils.hints import isa

from ...dialects.program.module import input_names
from ...dialects.tile.indexed import variable
from ...dialects.tile.loops import loops_around
from ...dialects.tile.memory import AccessOp, StoreOp
from ...support.errors import TegulaError
from ...support.ir.assumptions import bindings_in, recording_guards, specialize
from ...support.ir.ir_types import element_of, has_named_sizes, spec_of
from ...support.ir.rewriting import fresh_name, ops_in
from ...support.ir.size_attributes import size_names
from ...support.sizes import Size, is_static, names_in, require_equal
from ...support.sizes.unification import Unifier
from ...support.tensors.elements import TensorSpec


def argument_specs(function: func.FuncOp) -> list[TensorSpec]:
    """A number is an array without axes, and a bare `?` is named after its input and its axis."""
    types = function.body.block.arg_types
    is_bare = any(isa(x, TensorType | MemRefType) and not x.has_static_shape() for x in types)
    taken = set(size_names(function.parent_op() or function) if is_bare else ())

    def spec(type: Attribute, stem: str) -> TensorSpec:
        if not isa(type, TensorType | MemRefType):
            return TensorSpec((), element_of(type))
        if has_named_sizes(type):
            return spec_of(type)
        shape = (
            Size.named(fresh_name(f"{stem}.{axis}", taken)) if n == DYNAMIC_INDEX else n
            for axis, n in enumerate(type.get_shape())
        )
        dense = TensorSpec(tuple(shape), element_of(type.element_type))
        if isa(type, MemRefType) and not _may_be_dense(type, dense):
            raise TegulaError(f"an argument must be dense and row-major, but one is {type}")
        return dense

    return list(map(spec, types, input_names(function)))


def _may_be_dense(type: MemRefType, dense: TensorSpec) -> bool:
    """Bufferization gives arguments a layout that is all `?`, which any buffer fits."""
    if not isinstance(type.layout, StridedLayoutAttr):
        return isinstance(type.layout, NoneAttr)
    strides = (math.prod(dense.shape[axis + 1 :]) for axis in range(dense.rank))
    pairs = zip(type.layout.get_strides(), strides, strict=False)
    return not type.layout.get_offset() and all(own in (None, needed) for own, needed in pairs)


def equate(op: Operation, a: int, b: int, what: str) -> None:
    """`op` needs equal sizes. If a name can say so it does, in the whole module; else a guard."""
    if a == b:
        return
    module = op.get_toplevel_object()
    assert isinstance(module, Operation)
    names = sorted(names_in([a, b]) - {name for name, _ in bindings_in(module)})
    unifier = Unifier({name: position for position, name in enumerate(names)})
    if not is_static(a - b) and (solution := unifier.solution(a, b)):
        specialize(module, solution)
        return
    with recording_guards(module):
        require_equal(a, b, f"'{op.name}' needs equal extents for {what}, but has {a} and {b}")


def equate_factors(kernel: func.FuncOp, bare: set[str]) -> None:
    """In a sum of products, an axis that was a `bare` `?` is as long as the loop that indexes it.

    Loops do not say that the depth of A is that of B, and without that every access is checked.
    """
    for update in ops_in(kernel, StoreOp):
        product, loops = update.value.owner, loops_around(update)
        is_product = update.combiner == "add" and isinstance(product, arith.MulfOp | arith.MuliOp)
        if not is_product or len(loops) < 3 or any(loop.conditions for loop in loops):
            continue
        for access, loop in itertools.product(ops_in(loops[0], AccessOp), loops):
            for axis in range(len(access.expressions)):
                extents = spec_of(access.buffer).shape[axis], loop.trips
                is_bare = all(isinstance(x, Size) and x.name in bare for x in extents)
                if is_bare and access.expressions[axis] == variable(loop.index):
                    equate(access, *extents, f"axis {axis} and the loop '{loop.label.data}'")

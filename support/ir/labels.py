"""Labels: what schedules and messages call buffers, since SSA names mean nothing.

An op keeps its label as a property, and a kernel's argument as an attribute. The custom syntax
spells a label as the value's name, and writes it out only if the two differ.
"""

import re

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, MemRefType, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

ARGUMENT_LABEL = "tile.label"


class Labelled:
    """An op whose property `label` is that of its result."""


def name_hint(name: str) -> str | None:
    """`name` as a value's name that prints and parses back unchanged; None if there is none.

    xDSL tells equal names apart by a suffix `_1`, `_2`, ..., so a name must not end in one.
    """
    hint = re.sub(r"(_\d+)+$", "", re.sub(r"[^A-Za-z0-9_.]", "_", name))
    return hint if hint and not hint[0].isdigit() else None


def label_of(value: SSAValue) -> str | None:
    """What schedules and messages call a buffer, or else the value's name."""
    # Stock xDSL's parser makes no labels.
    owner, label = value.owner, None
    if isinstance(owner, Operation):
        label = owner.properties.get("label")
    elif isinstance(value, BlockArgument) and isinstance(parent := owner.parent_op(), FuncOp):
        label = _argument_attributes(parent)[value.index].data.get(ARGUMENT_LABEL)
    return label.data if isinstance(label, StringAttr) else value.name_hint


def set_label(value: SSAValue, label: str | None) -> None:
    """Label a buffer, an argument of a kernel, or a loop by its index."""
    value.name_hint = name_hint(label or "")
    owner = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
    assert owner is not None
    if isinstance(owner, FuncOp):
        assert isinstance(value, BlockArgument)
        attributes = _argument_attributes(owner)
        own = dict(attributes[value.index].data)
        _put(own, ARGUMENT_LABEL, label)
        attributes[value.index] = DictionaryAttr(own)
        owner.arg_attrs = ArrayAttr(attributes) if any(x.data for x in attributes) else None
    else:
        _put(owner.properties, "label", label)


def add_argument(kernel: FuncOp, type: Attribute, label: str | None) -> BlockArgument:
    """A further, last argument."""
    argument = kernel.body.block.insert_arg(type, len(kernel.args))
    set_label(argument, label)
    kernel.update_function_type()
    return argument


def read_labels(op: Operation) -> None:
    """For an op that was just parsed: make each label and its value's name agree."""
    for value in _labelled_values(op):
        set_label(value, label_of(value))


def _labelled_values(op: Operation) -> tuple[SSAValue, ...]:
    if isinstance(op, Labelled):
        return op.results
    if not isinstance(op, FuncOp) or op.function_type.outputs or len(op.body.blocks) != 1:
        return ()
    return tuple(x for x in op.args if isinstance(x.type, MemRefType))


def _argument_attributes(function: FuncOp) -> list[DictionaryAttr]:
    given = list(function.arg_attrs or ())
    return given + [DictionaryAttr({})] * (len(function.args) - len(given))


def _put(attributes: dict[str, Attribute], key: str, label: str | None) -> None:
    if label:
        attributes[key] = StringAttr(label)
    else:
        attributes.pop(key, None)

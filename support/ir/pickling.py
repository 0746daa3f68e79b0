"""A function as bytes that only this very compiler reads back, many times faster than text.

Where an op came from is left out: it is a position in a list of origins that the reader supplies.
So one snapshot serves all functions that differ only in that.
"""

import pickle
from collections.abc import Iterable, Sequence
from typing import Any

from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr, UnknownLoc
from xdsl.ir import Block, Operation, Region, SSAValue


class Origins:
    """The locations of a function's ops. Its `pattern` says which of its ops share one."""

    def __init__(self, function: Operation) -> None:
        self.locations = list({id(op.location): op.location for op in function.walk()}.values())
        self._positions = {id(location): n for n, location in enumerate(self.locations)}
        self.pattern = [self.position(op.location) for op in function.walk()]

    def position(self, location: LocationAttr) -> int | None:
        """None for the unknown location. Raises `KeyError` for one that none of the ops has."""
        return None if isinstance(location, UnknownLoc) else self._positions[id(location)]


def snapshot(function: Operation, origins: Origins) -> bytes | None:
    """None unless it has only these origins, and defines each value before it is used."""
    numbers: dict[SSAValue, int] = {}

    def define(values: Iterable[SSAValue]) -> list[Any]:
        return [(numbers.setdefault(x, len(numbers)), x.type, x.name_hint)[1:] for x in values]

    def of_block(block: Block) -> Any:
        places = [origins.position(argument.location) for argument in block.args]
        return define(block.args), places, list(map(of_op, block.ops))

    def of_op(op: Operation) -> Any:
        operands = [numbers[operand] for operand in op.operands]
        regions = [list(map(of_block, region.blocks)) for region in op.regions]
        facts = type(op), op.properties, op.attributes, origins.position(op.location)
        return facts, operands, regions, define(op.results)

    try:
        return pickle.dumps(of_op(function))
    except (KeyError, AttributeError, pickle.PicklingError):  # Or it has a user's own kind of op.
        return None


def restored(data: bytes, origins: Origins) -> Operation:
    values: list[SSAValue] = []

    def location(position: int | None) -> LocationAttr:
        return UNKNOWN_LOC if position is None else origins.locations[position]

    def define(new: Sequence[SSAValue], stored: Sequence[Any]) -> None:
        values.extend(new)
        for value, (_, hint) in zip(new, stored, strict=True):
            value.name_hint = hint

    def block_of(arguments: Any, places: Any, ops: Any) -> Block:
        block = Block(arg_types=[type for type, _ in arguments])
        for argument, place in zip(block.args, places, strict=True):
            argument.location = location(place)
        define(block.args, arguments)
        block.add_ops([op_of(*each) for each in ops])
        return block

    def op_of(facts: Any, operands: Any, regions: Any, results: Any) -> Operation:
        kind, properties, attributes, place = facts
        op = kind.create(
            operands=[values[number] for number in operands],
            result_types=[type for type, _ in results],
            properties=properties,
            attributes=attributes,
            location=location(place),
            regions=[Region([block_of(*each) for each in blocks]) for blocks in regions],
        )
        define(op.results, results)
        return op

    return op_of(*pickle.loads(data))

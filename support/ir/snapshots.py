"""A function as JSON that this very compiler reads back, many times faster than text.

Where an op came from is left out: it is a position in a list of origins that the reader supplies.
So one snapshot serves all functions that differ only in that.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr, UnknownLoc
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.utils.exceptions import ParseError, UnregisteredConstructException

from .attribute_tables import AttributeTable, attributes_in


def origins_of(function: Operation) -> list[LocationAttr]:
    """The distinct locations of its ops."""
    locations = [UNKNOWN_LOC, *(op.location for op in function.walk())]
    return list({id(location): location for location in locations}.values())


class _Writer:
    def __init__(self, origins: Sequence[LocationAttr]) -> None:
        self.table = AttributeTable()
        self._origins = {id(location): n for n, location in enumerate(origins)}
        self._values: dict[SSAValue, int] = {}

    def _origin(self, location: LocationAttr) -> int:
        return self._origins[id(UNKNOWN_LOC if isinstance(location, UnknownLoc) else location)]

    def _numbered(self, attributes: Mapping[str, Attribute]) -> dict[str, int]:
        return {name: self.table.number(attribute) for name, attribute in attributes.items()}

    def _define(self, values: Sequence[SSAValue]) -> list[tuple[int, str | None]]:
        for value in values:
            self._values[value] = len(self._values)
        return [(self.table.number(value.type), value.name_hint) for value in values]

    def _block(self, block: Block) -> Any:
        origins = [self._origin(argument.location) for argument in block.args]
        return self._define(block.args), origins, [self.op(op) for op in block.ops]

    def op(self, op: Operation) -> Any:
        return (
            op.name,
            self._origin(op.location),
            [self._values[operand] for operand in op.operands],
            self._numbered(op.properties),
            self._numbered(op.attributes),
            [[self._block(block) for block in region.blocks] for region in op.regions],
            self._define(op.results),
        )


class _Reader:
    def __init__(self, context: Context, origins: Sequence[LocationAttr], rows: Any) -> None:
        self._context = context
        self._origins: Any = origins
        self._table: Any = attributes_in(context, rows)
        self._values: Any = []

    def _define(self, values: Sequence[SSAValue], stored: Any) -> None:
        self._values.extend(values)
        for value, (_, hint) in zip(values, stored, strict=True):
            value.name_hint = hint

    def _block(self, stored: Any) -> Block:
        arguments, origins, ops = stored
        block = Block(arg_types=[self._table[n] for n, _ in arguments])
        for argument, origin in zip(block.args, origins, strict=True):
            argument.location = self._origins[origin]
        self._define(block.args, arguments)
        block.add_ops([self.op(op) for op in ops])
        return block

    def op(self, stored: Any) -> Operation:
        name, origin, operands, properties, attributes, regions, results = stored
        op = self._context.get_op(name).create(
            operands=[self._values[number] for number in operands],
            result_types=[self._table[n] for n, _ in results],
            properties={key: self._table[n] for key, n in properties.items()},
            attributes={key: self._table[n] for key, n in attributes.items()},
            location=self._origins[origin],
            regions=[Region([self._block(block) for block in blocks]) for blocks in regions],
        )
        self._define(op.results, results)
        return op


def snapshot(function: Operation, origins: Sequence[LocationAttr]) -> bytes | None:
    """None unless it has only these origins, and defines each value before it is used."""
    writer = _Writer(origins)
    try:
        stored = writer.op(function)
    except KeyError:
        return None
    return json.dumps([list(writer.table.rows), stored], separators=(",", ":")).encode()


def restored(context: Context, data: bytes, origins: Sequence[LocationAttr]) -> Operation | None:
    """None if it has an op or an attribute that `context` does not know."""
    rows, stored = json.loads(data)
    try:
        return _Reader(context, origins, rows).op(stored)
    except (ParseError, UnregisteredConstructException):
        return None

"""Looks up symbols in constant time. xDSL scans the whole table for each."""

import weakref

from xdsl.dialects.builtin import StringAttr, SymbolRefAttr
from xdsl.ir import Operation
from xdsl.traits import SymbolTable

from ..ir.rewriting import ancestors

_tables = weakref.WeakKeyDictionary[Operation, weakref.WeakValueDictionary[StringAttr, Operation]]()


def _member(table: Operation, name: StringAttr) -> Operation | None:
    """The remembered answer is checked, so that changing the IR cannot make it stale."""
    known = _tables[table].get(name) if table in _tables else None
    if (
        known is None
        or known.parent_op() is not table
        or known.get_attr_or_prop("sym_name") != name
    ):
        members = ((op.get_attr_or_prop("sym_name"), op) for op in table.regions[0].blocks[0].ops)
        named = {own: op for own, op in members if isinstance(own, StringAttr)}
        _tables[table] = weakref.WeakValueDictionary(named)
    return _tables[table].get(name)


def lookup(user: Operation, symbol: SymbolRefAttr) -> Operation | None:
    """What `symbol` names, in the nearest table around `user`."""
    found = next((op for op in ancestors(user) if op.has_trait(SymbolTable)), None)
    for name in (symbol.root_reference, *symbol.nested_references):
        is_table = found is not None and found.has_trait(SymbolTable) and found.regions[0].blocks
        found = _member(found, name) if found is not None and is_table else None
    return found

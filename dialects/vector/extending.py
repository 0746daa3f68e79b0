"""One of xDSL's dialects with further ops."""

from collections.abc import Iterable

from xdsl.dialect_interfaces import DialectInterface
from xdsl.ir import Dialect, Operation


def extended(
    stock: Dialect, ops: Iterable[type[Operation]], *interfaces: DialectInterface
) -> Dialect:
    """Each of `ops` takes the place of any op of its name in `stock`."""
    by_name = {op.name: op for op in (*stock.operations, *ops)}
    return Dialect(stock.name, list(by_name.values()), list(stock.attributes), list(interfaces))

"""Checks the class of a user's operator, so that a mistake is named where it was made."""

import inspect
import re
from collections.abc import Sequence
from typing import Any, cast

from ...support.errors import TegulaError, require
from .contract import Contract
from .tolerance import Tolerance

_METHODS = ("reference", "scalar", "infer", "decompose")


def check_declaration(contract: Any) -> None:
    if not (isinstance(contract, type) and issubclass(contract, Contract)):
        raise TegulaError("an operator must be a subclass of Pointwise or of Composite")
    own = f"the contract {contract.__name__}"
    if missing := sorted(contract.__abstractmethods__):
        raise TegulaError(f"{own} needs {' and '.join(missing)}")
    if not re.fullmatch(r"[a-z][a-z0-9_]*", str(getattr(contract, "name", ""))):
        raise TegulaError(f"{own} needs a name in lower case")
    for member, example in (("operands", '("a", "b")'), ("elements", '("f32",)')):
        expected = f"the {member} of {own} must be a tuple such as {example}"
        require(getattr(contract, member), tuple | list, expected)
    for name in cast(Sequence[object], contract.operands):
        require(name, str, f"each of the operands of {own} must be a name")
    require(contract.tolerance, Tolerance, f"the tolerance of {own} must be a Tolerance")
    for name in _METHODS:
        if inspect.isfunction(method := inspect.getattr_static(contract, name, None)):
            try:
                inspect.signature(method).bind("self", "operands")
            except TypeError:
                form = f"{name}(self, operands), with all operands in one list"
                raise TegulaError(f"{own} must define {form}") from None

"""What is known while a user's function is traced."""

import inspect
from collections import Counter
from collections.abc import Generator, Hashable
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count, islice
from pathlib import Path
from types import FrameType

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import FileLineColLoc, IntAttr, LocationAttr, StringAttr, UnknownLoc
from xdsl.ir import Block, SSAValue

from ...dialects.tile import dsl
from ...dialects.tile.loops import loops_around
from ...support.affine import Affine
from ...support.errors import PACKAGES, TegulaError

_ROOT = Path(__file__).parents[2]
_NOT_THE_USERS = (*(str(_ROOT / name) for name in PACKAGES), str(Path(np.__file__).parent))
_AXES = "ijklmn"


@dataclass
class State:
    names: set[str]
    """Of the buffers so far."""
    masks: list[dsl.Scalar] = field(default_factory=list[dsl.Scalar])
    stores: Counter[SSAValue] = field(default_factory=Counter[SSAValue])
    checked: dict[Hashable, Affine] = field(default_factory=dict)
    is_repeating: bool = False

    @property
    def mask(self) -> dsl.Scalar | None:
        return self.masks[-1] if self.masks else None

    @contextmanager
    def masking(self, mask: dsl.Scalar) -> Generator[None]:
        self.masks.append(mask if self.mask is None else self.mask & mask)
        yield
        self.masks.pop()

    def new_name(self, stem: str) -> str:
        """`stem`, or else the first of `stem2`, `stem3`, ... that is free."""
        names = (f"{stem}{number}" if number > 1 else stem for number in count(1))
        self.names.add(name := next(name for name in names if name not in self.names))
        return name

    def as_index(self, value: dsl.Scalar, extent: int) -> Affine:
        """Data as an index. Asking twice gives one variable, so that `a[x] += 1` is one update."""
        key = dsl.current_block(), value.value, extent, *(mask.value for mask in self.masks)
        if key not in self.checked:
            live = value if self.mask is None else self.mask.select(value, 0)
            self.checked[key] = live.index_into(extent)
        return self.checked[key]


STATE = ContextVar[State | None]("state", default=None)


def state() -> State:
    if (current := STATE.get()) is None:
        raise TegulaError("this works only inside a function that kernel.trace is running")
    return current


def open_loops() -> list[str]:
    innermost = dsl.current_block().parent_op()
    assert innermost is not None
    labels = (op.properties.get("label") for op in (*loops_around(innermost), innermost))
    return [label.data for label in labels if isinstance(label, StringAttr)]


def axis_names(rank: int, prefix: str = "") -> list[str]:
    """`i`, `j`, `k`, ..., but for those of the loops that are open."""
    names = (prefix + (_AXES[n] if n < len(_AXES) else f"i{n}") for n in count())
    taken = open_loops()
    return list(islice((name for name in names if name not in taken), rank))


def require_visible(value: SSAValue) -> None:
    owner = value.owner
    block = owner if isinstance(owner, Block) else owner.parent
    if not isinstance(owner, arith.ConstantOp) and not (
        block and block.is_ancestor(dsl.current_block())
    ):
        raise TegulaError(
            "this uses a value after the iteration that made it",
            notes=["to accumulate, update a kernel.buffer in place, with +="],
        )


def _users_frame() -> FrameType | None:
    """The innermost."""
    frame = inspect.currentframe()
    while frame and not is_users(frame.f_code.co_filename):
        frame = frame.f_back
    return frame


def users_numbers() -> dict[str, str]:
    """The local variables of the user's function that are Python's numbers, such as counters."""
    variables = frame.f_locals if (frame := _users_frame()) else {}
    return {name: repr(x) for name, x in variables.items() if isinstance(x, int | float)}


def users_location() -> LocationAttr:
    frame = _users_frame()
    if frame is None:
        return UnknownLoc()
    *_, column, _ = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
    file = StringAttr(frame.f_code.co_filename)
    return FileLineColLoc(file, IntAttr(frame.f_lineno), IntAttr((column or 0) + 1))


def is_users(file: str) -> bool:
    return not file.startswith(_NOT_THE_USERS) and not file.endswith("contextlib.py")

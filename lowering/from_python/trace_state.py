"""What is known while a user's function is traced."""

from collections import Counter
from collections.abc import Generator, Hashable
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count, islice

from xdsl.ir import SSAValue

from ...dialects.tile import dsl
from ...dialects.tile.loops import ForOp, loops_around
from ...support.errors import TegulaError
from ...support.maths.affine import Affine

_AXES = "ijklmn"


@dataclass(eq=False)
class BodyScope:
    """The body of a loop or of a `when`. What is made in it means nothing once it has ended."""

    name: str = "the function"
    advice: str = ""
    is_open: bool = True

    def require_open(self) -> None:
        if not self.is_open:
            raise TegulaError(f"this uses a value after {self.name}", notes=[self.advice])


@dataclass
class TraceState:
    names: set[str]
    """Of the buffers so far."""
    scope: BodyScope = field(default_factory=BodyScope)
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

    @contextmanager
    def entering(self, scope: BodyScope) -> Generator[None]:
        outer, self.scope = self.scope, scope
        yield
        self.scope, scope.is_open = outer, False

    def new_name(self, stem: str) -> str:
        """`stem`, or else the first of `stem2`, `stem3`, ... that is free."""
        names = (f"{stem}{number}" if number > 1 else stem for number in count(1))
        self.names.add(name := next(name for name in names if name not in self.names))
        return name

    def as_index(self, value: dsl.Scalar, extent: int, *, nonnegative: bool = False) -> Affine:
        """Data as an index. Asking twice gives one variable, so that `a[x] += 1` is one update."""
        nonnegative = nonnegative or value.element.kind == "unsigned"
        if (key := self.key(value.value, extent, nonnegative)) not in self.checked:
            live = value if self.mask is None else self.mask.select(value, 0)
            self.checked[key] = live.index_into(extent, nonnegative=nonnegative)
        return self.checked[key]

    def as_variable(self, index: Affine, extent: int) -> Affine:
        """An index expression as one variable, which is checked when the kernel runs."""
        if (key := self.key(index, extent)) not in self.checked:
            self.checked[key] = self.as_index(dsl.Scalar.of_index(index), extent, nonnegative=True)
        return self.checked[key]

    def check(self, index: Affine, extent: int) -> None:
        """Have the kernel fail here if `index` is not in `range(extent)`."""
        if not is_proved(index, extent):
            self.as_variable(index, extent)

    def key(self, *parts: Hashable) -> Hashable:
        """For a value that can be used again within this block, under these masks."""
        return dsl.current_block(), parts, *(mask.value for mask in self.masks)


STATE = ContextVar[TraceState | None]("state", default=None)


def state() -> TraceState:
    if (current := STATE.get()) is None:
        raise TegulaError("this works only inside a function that kernel.trace is running")
    return current


def _loops() -> list[ForOp]:
    innermost = dsl.current_block().parent_op()
    return [*loops_around(innermost), innermost] if isinstance(innermost, ForOp) else []


def open_loops() -> list[str]:
    return [loop.label.data for loop in _loops()]


def loop_conditions() -> list[Affine]:
    """Expressions that are negative within the loops that are open."""
    return [condition for loop in _loops() for condition in loop.conditions]


def is_proved(index: Affine, extent: int) -> bool:
    return index.is_within(extent, loop_conditions())


def axis_names(rank: int, prefix: str = "") -> list[str]:
    """`i`, `j`, `k`, ..., but for those of the loops that are open."""
    names = (prefix + (_AXES[n] if n < len(_AXES) else f"i{n}") for n in count())
    taken = open_loops()
    return list(islice((name for name in names if name not in taken), rank))

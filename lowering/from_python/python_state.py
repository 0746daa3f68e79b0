"""The state of the traced Python program, to find what a loop or a condition changes in it.

A kernel records only loads and stores. Whatever else one iteration leaves for the next, in a
variable or in an object that one leads to, would be lost.
"""

import functools
import gc
import io
import sys
import warnings
import zlib
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from types import CellType, CodeType, FrameType, FunctionType, GeneratorType, ModuleType
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from ...support.sizes import Size
from ...support.tensors.elements import TensorSpec
from .arrays import Array
from .bytecode import is_live
from .frames import users_frames

_Variable: TypeAlias = tuple[FrameType, str]
_UNBOUND = object()
_COMPILERS = "tegula", "xdsl"
_CACHED_FUNCTION: type = type(functools.cache(len))


class _Traced(NamedTuple):
    """A kernel's array. It has no identity after its scope, since no use of it is valid then."""

    spec: TensorSpec
    identity: object | None


class Snapshot:
    """For each variable of the traced functions, a description of everything that it leads to."""

    def __init__(self) -> None:
        with warnings.catch_warnings(action="ignore"):  # Of iterators that will not pickle one day.
            self._variables = {
                (frame, name): _described(value)
                for frame in users_frames()
                for name, value in _variables(frame).items()
            }

    def changed_since(self, earlier: "Snapshot") -> str | None:
        """The name of a variable that differs, if there is one."""
        return next((name for (_, name), _, _ in self._changes(earlier)), None)

    def escaping_since(self, earlier: "Snapshot") -> str | None:
        """The name of one whose change could show later, without being refused then."""
        for (frame, name), old, new in self._changes(earlier):
            is_new = old == [_UNBOUND]
            is_guarded = len(old) == len(new) and all(map(_is_same_or_unusable, old, new))
            if not (is_new or is_guarded) and is_live(frame.f_code, frame.f_lasti, name):
                return name
        return None

    def _changes(
        self, earlier: "Snapshot"
    ) -> Iterator[tuple[_Variable, list[Hashable], list[Hashable]]]:
        for variable, new in self._variables.items():
            if (old := earlier._variables.get(variable, [_UNBOUND])) != new:
                yield variable, old, new


def _is_same_or_unusable(old: Hashable, new: Hashable) -> bool:
    if isinstance(new, _Traced) and new.identity is None:
        return old is _UNBOUND or (isinstance(old, _Traced) and old.spec == new.spec)
    return old == new


def _variables(frame: FrameType) -> dict[str, Any]:
    named = _globals(frame.f_code, frame.f_globals) | dict(frame.f_locals)
    return named | _library_members(frame.f_code, named)


def _library_members(code: CodeType, named: Mapping[str, Any]) -> dict[str, Any]:
    """What the code may take from libraries, as `np.random.rand`, which has a generator's state."""
    found: dict[str, Any] = {}
    waiting, seen = list(named.items()), {"sys"}  # Printing changes `sys.stdout`, to no effect.
    while waiting:
        path, value = waiting.pop()
        if not isinstance(value, ModuleType):
            found[path] = value
        elif value.__name__ not in seen and not _is_own(value.__name__):
            seen.add(value.__name__)
            waiting += [(f"{path}.{name}", x) for name, x in _globals(code, vars(value)).items()]
    return {path: value for path, value in found.items() if path not in named}


def _globals(code: CodeType, namespace: Mapping[str, Any]) -> dict[str, Any]:
    """Those that the code may use."""
    found = {name: namespace[name] for name in code.co_names if name in namespace}
    for inner in (x for x in code.co_consts if isinstance(x, CodeType)):
        found |= _globals(inner, namespace)
    return found


def _described(root: object) -> list[Hashable]:
    description: list[Hashable] = []
    seen: dict[int, tuple[int, object]] = {}  # It keeps each object, whose id could be used again.
    waiting = [root]
    while waiting:
        if id(value := waiting.pop()) in seen:
            description.append(seen[id(value)][0])
            continue
        label, parts = _parts(value)
        if parts := list(parts):
            seen[id(value)] = len(seen), value
        description.append(label)
        waiting += parts
    return description


def _parts(value: Any) -> tuple[Hashable, Iterable[object]]:
    """What an object is, and the objects that it holds."""
    kind = type(cast(object, value))
    if value is _UNBOUND:
        return value, ()
    if isinstance(value, Array):
        spec = TensorSpec(value.shape, value.element)
        return _Traced(spec, value.identity if value.scope.is_open else None), ()
    if kind in (bool, int, Size, str, bytes, range, type(None)):
        return (kind, value), ()
    if kind in (float, complex):
        return (kind, repr(value)), ()  # So NaN equals itself, and -0.0 differs from 0.0.
    if kind in (list, tuple, set, frozenset):
        return (kind, len(value)), value
    if kind is dict:
        return (kind, len(value)), [*value, *value.values()]
    if issubclass(kind, np.ndarray | np.generic) and not value.dtype.hasobject:
        array = np.asarray(value)
        return (array.dtype.str, array.shape, zlib.crc32(array.tobytes())), ()
    if kind is CellType:
        with suppress(ValueError):
            return kind, [value.cell_contents]
        return kind, [_UNBOUND]
    if isinstance(value, FunctionType):
        used = _globals(value.__code__, value.__globals__) if _is_own(value.__module__) else {}
        used |= _library_members(value.__code__, used)
        held = value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value), used
        return value.__code__, held
    if isinstance(value, type | ModuleType):
        module = value.__module__ if isinstance(value, type) else value.__name__
        is_from_exec = module == "builtins" and "__module__" in vars(value)
        members = vars(value).items() if is_from_exec or _is_own(module) else ()
        bases = value.__bases__ if isinstance(value, type) and members else ()
        own = {name: member for name, member in members if not name.startswith("__")}
        return (module, value.__name__), [own, bases]
    if kind is GeneratorType:
        frame = None if value.gi_running else value.gi_frame
        if frame is None or not _is_own(frame.f_globals.get("__name__")):
            return kind, ()
        return (kind, frame.f_lasti), [_variables(frame)]
    if kind is _CACHED_FUNCTION and _is_own(value.__module__):
        return _CACHED_FUNCTION, [x for x in _cache_contents(value) if not _is_immutable(x)]
    return kind.__qualname__, _pickled_parts(value)


def _cache_contents(function: Any) -> list[object]:
    """A bounded cache refers to its results directly, and an unbounded one through its table."""
    held: list[Any] = [x for x in gc.get_referents(function) if x is not vars(function)]
    table = cast(dict[object, object], [x for x in held if type(x) is dict][-1])
    is_bounded = function.cache_info().maxsize is not None
    return [*(x for x in held if x is not table), *(() if is_bounded else table.values())]


def _is_immutable(value: object) -> bool:
    """Caching such a result changes nothing that the program can see."""
    if isinstance(value, tuple | frozenset):
        return all(map(_is_immutable, cast(Iterable[object], value)))
    return isinstance(value, int | float | complex | str | bytes | type | np.generic | None)


def _pickled_parts(value: Any) -> list[object]:
    """Pickle's protocol shows the state of most other objects, also of iterators and deques."""
    if type(value).__module__.partition(".")[0] in _COMPILERS:
        return []
    try:
        recipe = value.__reduce_ex__(4)
    except Exception:  # A queue or a lock; and a user's own method may raise anything.
        held = [_position(value)] if isinstance(value, io.IOBase) else gc.get_referents(value)
        return [getattr(value, "__dict__", None), *held]
    if isinstance(recipe, str):
        return [recipe]
    return [*recipe[1:3], *(list(items or ()) for items in recipe[3:5])]


def _position(file: io.IOBase) -> int | None:
    """Where it is read next. Printing to a log has no effect on the kernel."""
    with suppress(OSError, ValueError):  # It is a pipe, is being iterated over, or is closed.
        return file.tell() if file.readable() else None


def _is_own(module: str | None) -> bool:
    """Whether it is the user's own. A library's variables, such as its caches, are left out."""
    file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    package = (module or "").partition(".")[0]
    return package not in (*_COMPILERS, *sys.stdlib_module_names) and "-packages" not in file

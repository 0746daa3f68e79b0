"""The one record that defines an instruction, whether it is Tegula's or a user's."""

import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Protocol, cast, runtime_checkable

from xdsl.dialects import func

from ....support.errors import TegulaError, require
from ....support.ir.ir_types import spec_of
from ....support.python.lazy import cached_property
from .meaning import Meaning, WindowLayout


class HasFeatures(Protocol):
    def offers(self, feature: str, /) -> bool: ...


@runtime_checkable
class _Kernel(Protocol):
    @property
    def function(self) -> func.FuncOp: ...


def _require_all(values: object, kind: type, what: str) -> None:
    require(values, list | tuple, f"{what} must be a list")
    for value in cast(Sequence[object], values):
        require(value, kind, f"each of {what} must be of the type {kind.__name__}")


@dataclass(frozen=True, eq=False)
class Form:
    """An instruction on one kind of hardware: its lowering and its cost there."""

    hardware: str
    """The features that a device must offer, such as `"avx512bw gfni"`, or the name of an NPU."""
    lowering: Callable[..., None] | str | None = None
    """For a CPU, a function of an `Emitter` and a `Window` for each operand. For a GPU, statements
    of C in which `$a` is the meaning's argument `a`. The NPU's simulator needs none."""
    _: KW_ONLY
    rate: float | Callable[[Any], float] = 1
    """Iterations of the meaning in a cycle, or a function that reads that from the device."""
    temporaries: int = 0
    """The vector registers that it needs besides those of its operands."""
    fits: Callable[..., bool] | None = None
    """If it is only for some operands: a function of the `shape` and `strides` of each."""

    def __post_init__(self) -> None:
        require(self.hardware, str, "a form's hardware must be the names of features")
        if not callable(self.lowering):
            require(self.lowering, str | None, "a form's lowering must be a function or text")
        if self.lowering == "":
            raise TegulaError("a form's lowering is empty; give None if it has none")
        if not (callable(self.rate) or (type(self.rate) in (int, float) and self.rate > 0)):
            raise TegulaError(f"a form's rate must be a positive number, but is {self.rate!r}")
        if not callable(self.fits):
            require(self.fits, type(None), "a form's 'fits' must be a function")

    @property
    def features(self) -> list[str]:
        return self.hardware.split()

    def rate_on(self, device: HasFeatures) -> float:
        return self.rate(device) if callable(self.rate) else self.rate


@dataclass(frozen=True, eq=False)
class Registers:
    """A memory of `count` numbered registers, which only instructions can load, use and store."""

    name: str
    count: int
    bytes: int
    """Of one register, which is what one operand fills."""
    _: KW_ONLY
    setup: "Instruction | None" = None
    """Runs on a thread before that uses the registers. Like `teardown`, it has no meaning."""
    teardown: "Instruction | None" = None

    def __post_init__(self) -> None:
        require(self.name, str, "the name of registers must be text")
        if not all(type(number) is int and number > 0 for number in (self.count, self.bytes)):
            raise TegulaError(f"'{self.name}' needs a positive whole count and number of bytes")
        _require_all(self.brackets, Instruction, "setup and teardown")
        if any(each.meaning is not None for each in self.brackets):
            raise TegulaError(f"the setup and teardown of '{self.name}' must have no meaning")

    @property
    def brackets(self) -> "list[Instruction]":
        return [each for each in (self.setup, self.teardown) if each is not None]


@dataclass(frozen=True)
class Operand:
    """What an instruction needs of one argument. By default: dense, in any addressable memory."""

    memory: str | Registers | None = None
    strided: Sequence[int] = ()
    """The axes that may have any stride. Each other one steps over just the axis after it."""
    _: KW_ONLY
    fragment: bool = False
    """Whether the threads of a GPU's subgroup hold it between them, each in its own registers.
    Its first axis is then the thread, and may have any stride."""
    alignment: int = 1
    """In elements: of the window within its buffer, and of each step along a strided axis."""

    def __post_init__(self) -> None:
        if type(self.alignment) is not int or self.alignment < 1:
            raise TegulaError(f"an alignment must be a positive integer, not {self.alignment!r}")
        require(self.fragment, bool, "an operand's 'fragment' must be True or False")
        require(self.memory, str | Registers | None, "a memory must be a name or Registers")
        _require_all(self.strided, int, "the strided axes")

    def is_strided(self, axis: int) -> bool:
        return axis in self.strided or (self.fragment and axis == 0)

    @property
    def memory_name(self) -> str | None:
        return self.memory.name if isinstance(self.memory, Registers) else self.memory

    @property
    def registers(self) -> Registers | None:
        return self.memory if isinstance(self.memory, Registers) else None


@dataclass(frozen=True, eq=False, repr=False)
class Instruction:
    """An instruction for `tensorize`: what it computes, on what, where, and at what cost."""

    name: str
    meaning: _Kernel | func.FuncOp | Callable[[], _Kernel | func.FuncOp] | None
    """A kernel of one perfect nest with one store, or a function that makes it when needed."""
    forms: Sequence[Form]
    """The first that a device has, and that fits the operands, is used."""
    _: KW_ONLY
    operands: Sequence[Operand] = ()
    """One for each argument of the meaning, unless all have the defaults."""
    open_loops: Sequence[str] = ()
    """The loops of the meaning that may have any extent."""
    tolerance: float = 0
    """The relative error of a float result, beyond that of adding in another order."""

    def __post_init__(self) -> None:
        require(self.name, str, "an instruction's name must be text")
        if not re.fullmatch(r"[A-Za-z][\w.-]*", self.name, re.ASCII):
            raise TegulaError(f"cannot name an instruction {self.name!r}: use letters, digits, _.-")
        if not callable(self.meaning):
            require(self.meaning, func.FuncOp | None, "an instruction's meaning must be a kernel")
        _require_all(self.forms, Form, "an instruction's forms")
        _require_all(self.operands, Operand, "an instruction's operands")
        _require_all(self.open_loops, str, "the open loops")
        require(self.tolerance, int | float, "an instruction's tolerance must be a number")

    def __repr__(self) -> str:
        return f"<the instruction {self.name}>"

    @cached_property
    def nest(self) -> Meaning:
        """The meaning, once it is found to agree with the rest of the record."""
        try:
            nest = Meaning(self._kernel(), self.open_loops)
            self._check_operands(nest)
        except TegulaError as error:
            raise TegulaError(f"the meaning of '{self.name}' {error.message}") from None
        return nest

    def _kernel(self) -> func.FuncOp:
        given = self.meaning
        if callable(given) and not isinstance(given, _Kernel):
            try:
                given = given()
            except TypeError:
                raise TegulaError(
                    "is a function with parameters; give kernel.trace of it"
                ) from None
        if isinstance(given, _Kernel):
            return given.function
        if not isinstance(given, func.FuncOp):
            raise TegulaError("is no kernel")
        return given

    def _check_operands(self, nest: Meaning) -> None:
        arguments = nest.kernel.args
        if self.operands and len(self.operands) != len(arguments):
            raise TegulaError(f"has {len(arguments)} arguments, for {len(self.operands)} operands")
        for number, operand in enumerate(self.operands):
            spec, registers = spec_of(arguments[number]), operand.registers
            for axis in [*operand.strided, *([0] if operand.fragment else [])]:
                if axis not in range(spec.rank) or not nest.stepping_loop(number, axis):
                    raise TegulaError(f"needs one loop along axis {axis} of its argument {number}")
            if registers and (spec.nbytes != registers.bytes or operand.strided):
                one = f"one dense register of '{registers.name}', which has {registers.bytes} bytes"
                raise TegulaError(f"needs its argument {number} to be {one}, but that is {spec}")
        if len(threads := {spec_of(arguments[number]).shape[0] for number in self.fragments}) > 1:
            raise TegulaError(f"has fragments for different numbers of threads: {sorted(threads)}")

    def operand(self, number: int) -> Operand:
        return self.operands[number] if self.operands else Operand()

    @property
    def fragments(self) -> list[int]:
        """The numbers of those operands."""
        return [number for number, each in enumerate(self.operands) if each.fragment]

    @property
    def threads(self) -> int:
        """How many issue it together."""
        return next((spec_of(self.nest.kernel.args[n]).shape[0] for n in self.fragments), 1)

    @property
    def registers(self) -> list[Registers]:
        return list(dict.fromkeys(each.registers for each in self.operands if each.registers))

    def form_on(
        self, device: HasFeatures, layouts: Sequence[WindowLayout] | None = None
    ) -> Form | None:
        """The best that the device has; with `layouts`, for such operands."""
        for form in self.forms:
            is_fit = layouts is None or form.fits is None or form.fits(*layouts)
            if is_fit and all(map(device.offers, form.features)):
                return form
        return None
